package mcphttp

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
)

const (
	// A message needs one of maxLargeBodies slots from when it passes largeBody
	// until it is delivered, so that a slow client does not make us grow.
	largeBody      = 256 << 10
	maxLargeBodies = 4
	// maxBody leaves room for a line end after a message of the largest size.
	maxBody = jsonrpc.MaxSize + len("\r\n")
)

var errTooLarge error = unreadable{
	fmt.Errorf("the answer is larger than %d MiB: ask for less at a time", jsonrpc.MaxSize>>20),
	&jsonrpc.Malformed{Code: jsonrpc.CodeInvalidRequest, Kind: jsonrpc.Response},
}

// slot is one reader's claim on memory for a large message.
type slot struct {
	slots chan struct{}
	held  bool
}

func (s *slot) take(ctx context.Context) error {
	select {
	case s.slots <- struct{}{}:
		s.held = true
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s *slot) release() {
	if s.held {
		<-s.slots
		s.held = false
	}
}

// readBody reads a whole body, into a buffer of its size where that is known.
func readBody(ctx context.Context, resp *http.Response, room *slot) ([]byte, error) {
	size := resp.ContentLength
	switch {
	case size < 0:
		return readUnsized(ctx, resp.Body, room)
	case size > int64(maxBody):
		return nil, errTooLarge
	case size > largeBody:
		if err := room.take(ctx); err != nil {
			return nil, err
		}
	}
	body := make([]byte, size)
	_, err := io.ReadFull(resp.Body, body)
	return body, err
}

func readUnsized(ctx context.Context, source io.Reader, room *slot) ([]byte, error) {
	start, err := io.ReadAll(io.LimitReader(source, largeBody+1))
	if err != nil || len(start) <= largeBody {
		return start, err
	}
	if err := room.take(ctx); err != nil {
		return nil, err
	}
	body, err := io.ReadAll(io.LimitReader(io.MultiReader(bytes.NewReader(start), source), int64(maxBody)+1))
	if len(body) > maxBody {
		return nil, errTooLarge
	}
	return body, err
}
