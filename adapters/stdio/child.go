package stdio

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/toolgate/toolgate/ports"
)

const (
	// eofGrace is the time to exit after stdin closes.
	eofGrace = 800 * time.Millisecond
	// termGrace is the time to exit after SIGTERM.
	termGrace = 700 * time.Millisecond
)

// child is a running program and everything that it starts.
type child struct {
	stdin          *os.File
	stdout, stderr *output

	// stop asks the child to end, with rising force, and returns at once.
	stop   func()
	exited chan struct{} // closed when the program itself has ended
	fate   string        // how, once exited is closed
	gone   chan struct{} // closed when its descendants have too
}

func startChild(cmd *exec.Cmd, spawn func(*exec.Cmd) (ports.Process, error)) (*child, error) {
	stdin, ourStdin, inErr := os.Pipe()
	ourStdout, stdout, outErr := os.Pipe()
	ourStderr, stderr, errErr := os.Pipe()
	defer closeAll(stdin, stdout, stderr)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, stderr

	stopping := make(chan struct{})
	c := &child{
		stdin: ourStdin, stdout: &output{File: ourStdout}, stderr: &output{File: ourStderr},
		stop:   sync.OnceFunc(func() { close(stopping) }),
		exited: make(chan struct{}), gone: make(chan struct{}),
	}
	var process ports.Process
	err := errors.Join(inErr, outErr, errErr)
	if err == nil {
		process, err = spawn(cmd)
	}
	if err != nil {
		closeAll(ourStdin, ourStdout, ourStderr)
		return nil, explainStart(err)
	}
	go c.await(process)
	go c.supervise(process, stopping)
	return c, nil
}

func (c *child) await(process ports.Process) {
	c.fate = process.Wait().String()
	c.stdout.childExited()
	c.stderr.childExited()
	close(c.exited)
}

func (c *child) supervise(process ports.Process, stopping <-chan struct{}) {
	defer close(c.gone)
	select {
	case <-c.exited:
	case <-stopping:
	}
	_ = c.stdin.Close() // which also frees a blocked write
	within(eofGrace, c.exited)
	process.End(termGrace)
	<-c.exited
}

// explainStart is for a program that is known to exist.
func explainStart(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the interpreter that it names is missing; check its #! line, also for a Windows line ending: %w", err)
	}
	return err
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}
