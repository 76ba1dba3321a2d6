package extrahttp

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"syscall"
)

// shell hands line over as it is, since cmd.exe does not read Go's quoting.
func shell(ctx context.Context, line string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, cmp.Or(os.Getenv("ComSpec"), "cmd.exe"))
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd.exe /d /s /c "` + line + `"`, HideWindow: true}
	return cmd
}
