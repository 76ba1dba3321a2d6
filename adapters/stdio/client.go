// Package stdio carries MCP over standard input and output, one message per line. It serves a
// client on our own streams, and runs a server as a child process.
//
// A child gets a minimal environment. Whatever it prints besides messages is logged with its
// secrets removed, and [Tails] can store the end of that. The child and its descendants end
// with the connection, even if Toolgate is killed. This is not a sandbox: a process that tries
// to escape can, and on macOS one that leaves its process group does.
package stdio

import (
	"io"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"

	"github.com/toolgate/toolgate/adapters/internal/heap"
	"github.com/toolgate/toolgate/ports"
)

// surviveBrokenPipes makes a write to a closed stdout or stderr return an error, where Go
// would otherwise end the process. The signal is caught, because children would inherit an ignored one.
var surviveBrokenPipes = sync.OnceFunc(func() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) })

type client struct {
	*lineReader
	*lineWriter
}

// Receive first lets the last requests be sent on, since a read now would mostly find nothing. Under
// load it then finds more lines, and requests that arrive together share their checks.
func (c client) Receive() ([]ports.Frame, error) {
	runtime.Gosched()
	return c.lineReader.Receive()
}

// NewClient serves the client that writes to in and reads from out.
func NewClient(in io.Reader, out io.Writer) ports.Client {
	surviveBrokenPipes()
	return client{newLineReader(in), &lineWriter{out: out}}
}

// NewProcessClient serves the client on this process's stdin and stdout, and tunes the
// process for doing nothing else. Call release before exiting.
//
// Most of a small call's time goes to waking threads. With stdin in the poller
// and one processor, the thread that reads a message also sends it on. And
// since a client runs one such process for each server, its heap is kept small.
func NewProcessClient() (client ports.Client, release func()) {
	stdin, restoreStdin := pollStdin()
	if stdin != os.Stdin && os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
	}
	const ballast, growthPercent = 10 << 20, 50
	restoreHeap := heap.Pace(ballast, growthPercent)
	return NewClient(stdin, os.Stdout), func() {
		restoreHeap()
		restoreStdin()
	}
}
