package stdio

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/ports"
)

// inProcess is a connection to a server that runs as a goroutine.
type inProcess struct {
	*mcp.Mux
	input *input
	stop  func()

	returned chan struct{} // closed once the server has returned
	cause    error         // why it did
	ended    chan struct{} // closed once every call has its outcome too
}

// StartFunc runs a server within this process. The server reads and writes
// conn as it would its stdin and stdout, and must return once ctx ends.
func StartFunc(serve func(ctx context.Context, conn io.ReadWriteCloser) error, receive func(jsonrpc.Message)) ports.Connection {
	ctx, cancel := context.WithCancel(context.Background())
	ours, theirs := net.Pipe()
	stop := func() {
		cancel()
		_ = ours.Close()
	}
	c := &inProcess{input: &input{pipe: ours, broken: stop}, stop: stop, returned: make(chan struct{}), ended: make(chan struct{})}
	c.Mux = mcp.NewMux(c.write, receive)
	go func() {
		defer theirs.Close()
		defer close(c.returned)
		c.cause = fmt.Errorf("the server has stopped: %w", cmp.Or(serve(ctx, theirs), io.EOF))
	}()
	go func() {
		defer close(c.ended)
		c.readMessages(ours)
		stop()
		<-c.returned
		c.Mux.Close(c.cause)
	}()
	return c
}

func (c *inProcess) Call(ctx context.Context, request jsonrpc.Message, reply jsonrpc.Reply) {
	c.Mux.Call(ctx, request, reply.Done)
}

func (c *inProcess) Send(m jsonrpc.Message) {
	_ = c.write(m) // nobody waits for it, and a server that cannot be written to is stopped
}

func (*inProcess) Listen() {}

func (c *inProcess) Close() {
	c.stop()
	<-c.ended
}

func (c *inProcess) write(m jsonrpc.Message) error {
	err := c.input.send(m.Raw)
	if err == nil || errors.Is(err, errNotReading) {
		return err
	}
	<-c.returned // a failed write has stopped the server
	return fmt.Errorf("%w: %w", mcp.ErrSessionLost, c.cause)
}

// readMessages returns when the stream ends. It drops lines that are not messages.
func (c *inProcess) readMessages(stream io.Reader) {
	for lines := newLineReader(stream); ; {
		frames, err := lines.Receive()
		if err != nil {
			return
		}
		for _, frame := range frames {
			if frame.TooLarge != nil {
				c.Dispatch(jsonrpc.Message{}, frame.TooLarge)
				continue
			}
			for m, err := range jsonrpc.ParseAll(frame.Text) {
				c.Dispatch(m, err)
			}
		}
	}
}
