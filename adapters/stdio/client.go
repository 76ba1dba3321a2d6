// Package stdio carries MCP over standard input and output, one message a line:
// towards a client on our own streams, and towards a server that runs as a child.
//
// A child gets a minimal environment, and whatever it prints besides messages
// is scrubbed and logged. It and its descendants end with the connection, even
// if Toolgate is killed. That is housekeeping, not a sandbox: a process that
// sets out to escape can, and on macOS so does one that leaves its process group.
package stdio

import (
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/toolgate/toolgate/ports"
)

// surviveBrokenPipes makes a write to a closed stdout or stderr an error, where
// Go would end the process. Ignoring the signal would carry over to children.
var surviveBrokenPipes = sync.OnceFunc(func() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) })

type client struct {
	*lineReader
	*lineWriter
}

// NewClient serves the client that writes to in and reads from out.
func NewClient(in io.Reader, out io.Writer) ports.Client {
	surviveBrokenPipes()
	return client{newLineReader(in), &lineWriter{out: out}}
}
