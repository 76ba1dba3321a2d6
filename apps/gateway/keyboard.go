package gateway

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"
)

// quietPeriod is how long no key must have been pressed before a question appears.
const quietPeriod = 250 * time.Millisecond

// errQuit is the cause with which a keyboard's context ends on Ctrl-C or Ctrl-D.
var errQuit = errors.New("the person quit")

// keyboard asks questions that only keys pressed after them can answer. It keeps
// the terminal raw, so that no half-typed line waits unseen in the kernel.
type keyboard struct {
	screen  *os.File
	keys    chan byte
	restore func()
}

// openKeyboard returns nil if there is no terminal to ask at. The context that it
// returns ends when the person quits. The caller must call restore.
func openKeyboard(ctx context.Context) (*keyboard, context.Context) {
	input, screen := os.Stdin, os.Stdout
	if !term.IsTerminal(int(screen.Fd())) {
		return nil, ctx
	}
	previous, err := term.MakeRaw(int(input.Fd()))
	if err != nil {
		return nil, ctx
	}
	ctx, quit := context.WithCancelCause(ctx)
	k := &keyboard{screen: screen, keys: make(chan byte, 4096), restore: func() { _ = term.Restore(int(input.Fd()), previous) }}
	go func() { // A read of a terminal cannot be cancelled, so this ends with the process.
		defer quit(errQuit)
		const ctrlC, ctrlD = 3, 4
		key := []byte{0}
		for {
			if _, err := input.Read(key); err != nil || key[0] == ctrlC || key[0] == ctrlD {
				return
			}
			select {
			case k.keys <- key[0]:
			default: // The buffer is full because no question is being asked.
			}
		}
	}()
	return k, ctx
}

// print writes text, which a raw terminal needs with carriage returns.
func (k *keyboard) print(text string) {
	_, _ = io.WriteString(k.screen, strings.ReplaceAll(text, "\n", "\r\n"))
}

// drain throws keys away until none has come for a while.
func (k *keyboard) drain(ctx context.Context, quiet time.Duration) {
	for {
		select {
		case <-k.keys:
		case <-time.After(quiet):
			if len(k.keys) == 0 {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

// ask shows a question and reads a line, or returns why ctx ended.
func (k *keyboard) ask(ctx context.Context, question, prompt string) (string, error) {
	if k.drain(ctx, quietPeriod); ctx.Err() != nil {
		return "", context.Cause(ctx)
	}
	k.print(question)
	editor := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{keyReader{ctx, k.keys}, k.screen}, prompt)
	if width, height, err := term.GetSize(int(k.screen.Fd())); err == nil && width > 0 {
		_ = editor.SetSize(width, height)
	}
	line, err := editor.ReadLine()
	if err != nil {
		k.print("\n")
	}
	return strings.TrimSpace(line), err
}

type keyReader struct {
	ctx  context.Context
	keys <-chan byte
}

func (r keyReader) Read(into []byte) (int, error) {
	select {
	case into[0] = <-r.keys:
		return 1, nil
	case <-r.ctx.Done():
		return 0, context.Cause(r.ctx)
	}
}
