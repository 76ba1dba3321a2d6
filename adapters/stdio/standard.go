package stdio

import (
	"os"
	"runtime"

	"github.com/toolgate/toolgate/adapters/internal/heap"
	"github.com/toolgate/toolgate/ports"
)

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
