package stdio

import (
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/toolgate/toolgate/adapters/internal/exit"
	"github.com/toolgate/toolgate/ports"
)

type process struct {
	tree    *tree
	guarded sync.WaitGroup // done once the watchdog runs
	exit    ports.Exit
	exited  chan struct{}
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
	// Linux signals the child when the thread that started it ends, so no other
	// goroutine may get hold of this thread and end it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	tree, err := startTree(cmd)
	if err != nil {
		started <- err
		return
	}
	p.tree = tree
	p.guarded.Add(1)
	started <- nil
	tree.guard()
	p.guarded.Done()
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
	p.guarded.Wait()
	p.tree.end(grace)
	<-p.exited
}
