package notify

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"slices"
	"time"
)

// run discards the command's output: our stdout carries the protocol, and what
// it writes to stderr may quote a URL that is a secret.
func run(ctx context.Context, argv []string, body []byte) error {
	if len(argv) == 0 {
		return nil
	}
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stdin = bytes.NewReader(slices.Concat(body, []byte("\n")))
	cmd.WaitDelay = time.Second
	if err := cmd.Run(); err != nil {
		if ctx.Err() != nil {
			err = fmt.Errorf("it was stopped for taking too long: %w", err)
		}
		return fmt.Errorf("run notify_command of config.toml: %w", err)
	}
	return nil
}
