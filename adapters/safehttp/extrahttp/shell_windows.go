package extrahttp

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"syscall"
)

// shell passes line on unchanged, since cmd.exe does not understand Go's quoting.
func shell(ctx context.Context, line string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, cmp.Or(os.Getenv("ComSpec"), "cmd.exe"))
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd.exe /d /s /c "` + line + `"`, HideWindow: true}
	return cmd
}
