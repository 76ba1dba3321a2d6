package mcphttp

import (
	"context"
	"io"
	"time"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/sse"
)

const (
	firstBackoff = time.Second
	maxBackoff   = 30 * time.Second
)

// events reads an event stream within the connection's bounds on memory.
type events struct {
	*sse.Reader
	room    slot
	sniffer jsonrpc.Sniffer
}

func (c *connection) newEvents(ctx context.Context, body io.Reader) *events {
	e := &events{room: slot{slots: c.largeSlots}}
	e.Reader = sse.NewReader(body, sse.Limits{
		Max: maxBody, Large: largeBody,
		Reserve: func() error { return e.room.take(ctx) },
		Overflow: func(part []byte) {
			e.room.release() // nothing is kept any more, and the event may never end
			e.sniffer.Feed(part)
		},
	})
	return e
}

// message returns the data of the next message event, or else what could be
// made out of one that was too large. Calling it says that the last was delivered.
func (e *events) message() (data []byte, tooLarge *jsonrpc.Malformed, err error) {
	for {
		e.room.release()
		e.sniffer = jsonrpc.Sniffer{}
		event, err := e.Next()
		switch {
		case err != nil:
			e.room.release()
			return nil, nil, err
		case event.Type != "message":
		case event.TooLarge:
			return nil, e.sniffer.TooLarge(), nil
		default:
			return event.Data, nil, nil
		}
	}
}

func (e *events) close() {
	e.room.release()
	e.Release()
}

// wait is the time before the next try, after this many that brought nothing.
func (e *events) wait(fruitless int) time.Duration {
	if wait, asked := e.Retry(); asked {
		return min(wait, maxBackoff)
	}
	return backoff(fruitless)
}

func backoff(fruitless int) time.Duration {
	return min(firstBackoff<<min(fruitless, 5), maxBackoff)
}
