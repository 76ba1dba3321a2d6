package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/toolgate/toolgate/core/server/sandbox"
)

const (
	// maxConnections is how many connections a program can have open through
	// the guard. One more fails with ENOBUFS.
	maxConnections = 512
	// maxCalls is how many system calls are handled at once. Further ones wait.
	maxCalls = 2 * maxConnections
	// timeout limits a name lookup and an attempt to connect.
	timeout = 30 * time.Second
	// retryMilliseconds is the pause before a file call that would block is tried again.
	retryMilliseconds = 5
)

// Options say what a program may reach. The functions are called concurrently.
type Options struct {
	// Allows says whether the program may reach a host (a lower-case name
	// without a final dot, or an IP address) at a port. Port 0 asks whether
	// any port is allowed. If it is nil, only Sockets is enforced.
	Allows func(host string, port int) bool
	// OwnNetwork is set if the program has a network namespace of its own.
	OwnNetwork bool
	// Sockets, if set, says whether the program may connect to the Unix socket
	// at a path that is free of links; abstract sockets are then refused. If
	// Allows is nil, it also says where the program may create one.
	//
	// With Allows set and without OwnNetwork, the guard connects in the
	// program's place, where the program's Landlock rules do not apply. A nil
	// Sockets then refuses every Unix socket.
	Sockets func(path string) bool
	// Refused is called for each refused name or TCP connection, with "host" or "host:port", before the
	// program learns of the refusal. It must not call Close.
	Refused func(target string)
	// Environ is the program's environment, whose proxy variables name the
	// corporate proxy if there is one.
	Environ []string

	// Hooks, if set, judges the writes that the guard carries out for the program.
	// Root is then the root folder of the program's mounts, once Serve is called.
	Hooks *sandbox.HookGuard
	Root  string

	// Lookup replaces the machine's resolver if it is set.
	Lookup func(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// A Guard enforces its Options on one program and that program's children.
type Guard struct {
	Options
	proxy       *proxy
	ctx         context.Context
	cancel      context.CancelFunc
	tasks       sync.WaitGroup
	connections chan struct{}
	fileCalls   map[int32]fileCall
	root        int

	mu      sync.Mutex
	answers []answer
}

// New returns a guard that has started nothing yet.
func New(o Options) (*Guard, error) {
	if auditArch == 0 {
		return nil, fmt.Errorf("a program's connections cannot be limited on %s", runtime.GOARCH)
	}
	if o.Allows == nil && o.Sockets == nil && o.Hooks == nil {
		return nil, errors.New("neither hosts nor sockets nor hooks are limited")
	}
	if o.Lookup == nil {
		o.Lookup = net.DefaultResolver.LookupNetIP
	}
	if o.Refused == nil {
		o.Refused = func(string) {}
	}
	g := &Guard{Options: o, connections: make(chan struct{}, maxConnections)}
	if o.Allows != nil {
		g.proxy = newProxy(g)
	}
	if o.Hooks != nil {
		g.fileCalls = fileCalls()
	}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	return g, nil
}

// Env returns NAME=value entries that replace the program's variables of the same names.
func (g *Guard) Env() []string {
	if g.Allows == nil {
		return nil
	}
	// The guard's own resolver applies the machine's search domains.
	env := []string{"RES_OPTIONS=use-vc", "LOCALDOMAIN=."}
	if g.proxy != nil {
		env = append(env, g.proxy.env...)
	}
	return env
}

// Serve answers the filter's notifications until Close is called or no process
// is left, and then closes the listener.
func (g *Guard) Serve(listener *os.File) {
	g.mu.Lock()
	if g.ctx.Err() == nil {
		g.tasks.Add(1)
		defer g.tasks.Done()
	}
	g.mu.Unlock()
	defer listener.Close()
	if g.Hooks == nil {
		g.serve(listener)
		return
	}
	// If this fails, so do the program's writes.
	_ = onDisposableThread(func() (err error) {
		if g.root, err = unix.Open(g.Root, unix.O_PATH|unix.O_CLOEXEC, 0); err != nil {
			return err
		}
		defer unix.Close(g.root)
		if err = unix.Unshare(unix.CLONE_FS); err == nil { // The thread gets a umask of its own.
			g.serve(listener)
		}
		return err
	})
}

func (g *Guard) serve(listener *os.File) {
	closed, closing, err := os.Pipe()
	if err != nil {
		return
	}
	defer closed.Close()
	defer closing.Close()
	defer context.AfterFunc(g.ctx, func() { _ = closing.Close() })()

	calls := make(chan struct{}, maxCalls)
	ready := []unix.PollFd{{Fd: int32(listener.Fd()), Events: unix.POLLIN}, {Fd: int32(closed.Fd())}}
	var writes []*call
	for g.ctx.Err() == nil {
		wait := -1
		if writes = slices.DeleteFunc(writes, g.answerWrite); len(writes) > 0 {
			wait = retryMilliseconds
		}
		if _, err := unix.Poll(ready, wait); err != nil && !errors.Is(err, unix.EINTR) || ready[0].Revents&(unix.POLLHUP|unix.POLLNVAL) != 0 {
			return
		}
		c := &call{listener: listener}
		if ready[0].Revents&unix.POLLIN == 0 {
			continue
		}
		if _, err := c.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&c.notification)); err != nil {
			continue // A signal has interrupted the call.
		}
		if _, isWrite := g.fileCalls[c.number]; isWrite {
			writes = append(writes, c)
			continue
		}
		calls <- struct{}{}
		g.tasks.Go(func() {
			c.reply(g.handle(c))
			<-calls
		})
	}
}

// Close ends every connection and waits for the guard's goroutines. From then on the program's
// attempts to connect fail.
func (g *Guard) Close() {
	g.mu.Lock()
	g.cancel()
	g.mu.Unlock()
	g.tasks.Wait()
}

// handle returns the result of a system call.
func (g *Guard) handle(c *call) (int, error) {
	if c.number == unix.SYS_SOCKET {
		return c.createSocket()
	}
	err := c.inspect()
	switch {
	case g.Allows == nil && (err != nil || c.path == ""):
		return 0, errContinue
	case err != nil:
		return 0, err
	case c.number == unix.SYS_BIND:
		return 0, g.bindUnix(c)
	case c.path != "":
		return 0, g.connectUnix(c)
	}
	return 0, g.connectIP(c)
}
