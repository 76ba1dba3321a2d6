package stdio

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"time"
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

func startChild(cmd *exec.Cmd) (*child, error) {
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
	err := errors.Join(inErr, outErr, errErr)
	if err == nil {
		started := make(chan error, 1)
		go c.run(cmd, started, stopping)
		err = <-started
	}
	if err != nil {
		closeAll(ourStdin, ourStdout, ourStderr)
		return nil, explainStart(err)
	}
	return c, nil
}

func (c *child) run(cmd *exec.Cmd, started chan<- error, stopping <-chan struct{}) {
	// Linux signals the child when the thread that started it ends, so no other
	// goroutine may get hold of this thread and end it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	tree, err := startTree(cmd)
	started <- err
	if err != nil {
		return
	}
	tree.guard()
	go c.supervise(tree, stopping)
	c.fate = describeExit(cmd.Wait())
	c.stdout.childExited()
	c.stderr.childExited()
	close(c.exited)
}

func (c *child) supervise(tree *tree, stopping <-chan struct{}) {
	defer close(c.gone)
	select {
	case <-c.exited:
	case <-stopping:
	}
	_ = c.stdin.Close() // which also frees a blocked write
	within(eofGrace, c.exited)
	tree.end(termGrace)
	<-c.exited
}

func describeExit(err error) string {
	exit, failed := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil:
		return "exited with code 0"
	case failed && exit.Exited():
		return fmt.Sprintf("exited with code %d", exit.ExitCode())
	}
	return fmt.Sprintf("ended (%v)", err)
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
