package gateway

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
)

var errDeclined = errors.New("nothing was changed")

func mayAsk(c *cli.Context) bool { return console.Interactive() && !c.Bool("yes") }

// goAhead returns errDeclined if a person says no. With nobody to ask, the command itself was the consent.
func goAhead(c *cli.Context, question string) error {
	if !mayAsk(c) {
		return nil
	}
	agreed, err := askYes(c, question)
	if err == nil && !agreed {
		return errDeclined
	}
	return err
}

func askYes(c *cli.Context, question string) (bool, error) {
	answer, err := askLine(c, question+" [y/N] ")
	return strings.EqualFold(answer, "y") || strings.EqualFold(answer, "yes"), err
}

// askLine reads no further than the line's end, which leaves the rest to a hidden prompt.
func askLine(c *cli.Context, prompt string) (string, error) {
	fmt.Fprint(c.App.ErrWriter, plaintext.Line(prompt))
	var line []byte
	read := make(chan error, 1)
	go func() { // a read of a terminal cannot be called off, so this may end with the process
		for key := []byte{0}; ; line = append(line, key[0]) {
			if _, err := io.ReadFull(c.App.Reader, key); err != nil || key[0] == '\n' {
				read <- err
				return
			}
		}
	}()
	select {
	case err := <-read:
		if err == nil {
			return strings.TrimSpace(string(line)), nil
		}
	case <-c.Done():
	}
	console.Tell(c, "")
	return "", errDeclined
}
