package console

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/store/secret"
)

const maxSecret = 64 << 10

// Interactive reports whether a person can be asked something.
func Interactive() bool {
	return term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stderr.Fd()))
}

// ReadSecret reads stdin without the space around it. At a terminal it asks
// with prompt, and hides what is typed.
func ReadSecret(c *cli.Context, prompt string) (secret.Text, error) {
	stdin := int(os.Stdin.Fd())
	if !term.IsTerminal(stdin) {
		text, err := plaintext.Read(c.App.Reader, maxSecret)
		return secret.New(strings.TrimSpace(text)), err
	}
	state, err := term.GetState(stdin)
	if err != nil {
		return secret.Text{}, err
	}
	fmt.Fprint(c.App.ErrWriter, prompt+": ")
	defer fmt.Fprintln(c.App.ErrWriter)
	var typed []byte
	read := make(chan error, 1)
	go func() {
		var err error
		typed, err = term.ReadPassword(stdin)
		read <- err
	}()
	select {
	case err := <-read:
		return secret.New(strings.TrimSpace(string(typed))), err
	case <-c.Done():
		_ = term.Restore(stdin, state) // otherwise the terminal is left without echo
		return secret.Text{}, ErrReported
	}
}

// maxSecretFile has room for as many headers as a server may have, each of the greatest size.
const maxSecretFile = 512 << 10

// ReadSecretFile reads a file's text without the space around it. No error
// repeats the path, which may be the secret itself.
func ReadSecretFile(path string) (secret.Text, error) {
	file, err := os.Open(path)
	if err != nil {
		return secret.Text{}, fmt.Errorf("open its file: %w", errors.Unwrap(err))
	}
	defer file.Close()
	text, err := plaintext.Read(file, maxSecretFile)
	return secret.New(strings.TrimSpace(text)), err
}
