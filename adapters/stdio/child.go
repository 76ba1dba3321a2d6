package stdio

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/toolgate/toolgate/adapters/internal/exit"
	"github.com/toolgate/toolgate/core/retry"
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

	// stop starts to end the child, first by closing its input and then by signals. It returns at once.
	stop       func()
	exited     chan struct{} // closed when the program itself has ended
	exitStatus string        // how it ended; set before exited is closed
	gone       chan struct{} // closed when its descendants have ended too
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
	c.exitStatus = process.Wait().String()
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
	_ = c.stdin.Close() // this also unblocks a write
	retry.Wait(context.Background(), eofGrace, c.exited)
	process.End(termGrace)
	<-c.exited
}

// explainStart explains why a program that is known to exist could not be started.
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

type process struct {
	tree            *tree
	watchdogStarted sync.WaitGroup // done once the watchdog runs
	exit            ports.Exit
	exited          chan struct{}
}

// Spawn starts a program without isolation, and keeps track of what it starts.
// If a stream of cmd is not a file, set WaitDelay: a descendant may hold it open.
func Spawn(cmd *exec.Cmd) (ports.Process, error) {
	p := &process{exited: make(chan struct{})}
	started := make(chan error, 1)
	go p.run(cmd, started)
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

func (p *process) run(cmd *exec.Cmd, started chan<- error) {
	// Linux signals the child when the thread that started it ends, so no other goroutine may
	// run on this thread and end it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	tree, err := startTree(cmd)
	if err != nil {
		started <- err
		return
	}
	p.tree = tree
	p.watchdogStarted.Add(1)
	started <- nil
	tree.startWatchdog()
	p.watchdogStarted.Done()
	if _ = cmd.Wait(); cmd.ProcessState != nil {
		status, _ := cmd.ProcessState.Sys().(syscall.WaitStatus)
		p.exit = exit.Of(status)
	}
	close(p.exited)
}

func (p *process) Wait() ports.Exit {
	<-p.exited
	return p.exit
}

func (p *process) End(grace time.Duration) {
	p.watchdogStarted.Wait()
	p.tree.end(grace)
	<-p.exited
}
