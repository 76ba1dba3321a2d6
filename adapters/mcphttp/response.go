package mcphttp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/toolgate/toolgate/adapters/internal/heap"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
)

var errWrongID = errors.New("the answer bears another request's id")

// readResponse finds a request's response in a 2xx answer, and closes the answer's body.
func (k *call) readResponse(request jsonrpc.Message, resp *http.Response, s *session, answer answerFunc) error {
	if hasType(resp, streamType) && resp.StatusCode != http.StatusAccepted {
		return k.readStream(request, resp, s, answer)
	}
	defer resp.Body.Close()
	if hasType(resp, "text/html") {
		return fmt.Errorf("%s answered HTTP %d with a web page, not MCP: check the URL, and any login page in front of it", k.host, resp.StatusCode)
	}
	memory := slot{slots: k.largeSlots}
	defer memory.release()
	body, err := readBody(k.ctx, resp, &memory)
	switch {
	case errors.Is(err, errTooLarge):
		return fmt.Errorf("%s: %w", k.host, err)
	case err != nil:
		return k.brokenError()
	}
	response, err := k.dispatch(request.ID, bytes.TrimPrefix(body, []byte("\ufeff")))
	switch {
	case response.Kind == jsonrpc.Response:
		answer(response)
		return nil
	case err != nil:
		return fmt.Errorf("%s answered HTTP %d, but %w", k.host, resp.StatusCode, err)
	}
	return fmt.Errorf("%s answered HTTP %d with no JSON-RPC response: check the URL", k.host, resp.StatusCode)
}

// brokenError reports a connection that broke. It leaves out the cause, which may quote what
// the server wrote.
func (k *call) brokenError() error {
	return unreachable(fmt.Errorf("the connection to %s broke during its answer; the request may have run", k.host))
}

// dispatch passes on the server's requests and notifications in text, and returns the response
// with this id if it is there. The error says what came instead of that response.
func (k *call) dispatch(id jsonrpc.ID, text []byte) (response jsonrpc.Message, fault error) {
	for m, err := range jsonrpc.ParseAll(bytes.TrimRight(text, "\r\n")) {
		switch {
		case err != nil:
			k.handleMalformed(err)
			if bad, ok := errors.AsType[*jsonrpc.Malformed](err); ok && (bad.Kind == jsonrpc.Response || bad.Kind != jsonrpc.Request && sameID(id, bad.ID)) {
				fault = malformedError(bad)
			}
		case m.Kind != jsonrpc.Response && k.reply.Related != nil && !k.finished.Load():
			k.reply.Related(m)
		case m.Kind != jsonrpc.Response:
			k.receive(m)
		case m.ID != nil && !sameID(id, m.ID):
			fault = errWrongID
		case response.Kind != jsonrpc.Response:
			response = m.WithID(id)
		}
	}
	return response, fault
}

// handleMalformed deals with text that is not a valid message. If it was meant as a request,
// it gets an error response so that the server does not wait.
func (c *connection) handleMalformed(err error) {
	if bad, ok := errors.AsType[*jsonrpc.Malformed](err); ok && bad.Kind == jsonrpc.Request && !bad.Foreign {
		c.Send(bad.Answer())
	}
	if m, lost := mcp.LostEvent(err); lost {
		c.receive(m)
	}
	c.Log.Debug().Str("host", c.host).Msg("the server sent text that is no acceptable message")
}

// malformedError describes a malformed response without the parser's reason, which may quote the text.
func malformedError(bad *jsonrpc.Malformed) error {
	if bad.Code == jsonrpc.CodeParse {
		return hiddenCause{errors.New("the answer is malformed JSON, has a duplicate key or is nested too deeply"), bad}
	}
	return hiddenCause{fmt.Errorf("the answer is no valid JSON-RPC response of at most %d MiB", jsonrpc.MaxSize>>20), bad}
}

// hiddenCause wraps a [jsonrpc.Malformed] without showing its text.
type hiddenCause struct {
	error
	cause *jsonrpc.Malformed
}

func (e hiddenCause) Unwrap() error { return e.cause }

func sameID(sent, echoed jsonrpc.ID) bool {
	return bytes.Equal(sent, echoed) || sent.Key() == echoed.Key() || sent.RoundsTo(echoed) || bytes.Equal(sent, echoed.Retyped())
}

const (
	// A message holds one of maxLargeBodies slots from when it grows past largeBody until it
	// is delivered. That bounds our memory when a client reads slowly.
	largeBody      = 256 << 10
	maxLargeBodies = 4
	// maxBody leaves room for a line end after a message of the largest size.
	maxBody = jsonrpc.MaxSize + len("\r\n")
)

var errTooLarge error = hiddenCause{
	fmt.Errorf("the answer is larger than %d MiB: ask for less at a time", jsonrpc.MaxSize>>20),
	&jsonrpc.Malformed{Code: jsonrpc.CodeInvalidRequest, Kind: jsonrpc.Response},
}

// slot is one place in a semaphore. It remembers whether it is held, so it can be released twice.
type slot struct {
	slots chan struct{}
	held  bool
}

func (s *slot) acquire(ctx context.Context) error {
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
func readBody(ctx context.Context, resp *http.Response, memory *slot) ([]byte, error) {
	size := resp.ContentLength
	switch {
	case size < 0:
		return readUnsized(ctx, resp.Body, memory)
	case size > int64(maxBody):
		return nil, errTooLarge
	case size > largeBody:
		if err := memory.acquire(ctx); err != nil {
			return nil, err
		}
	}
	body := make([]byte, size)
	defer heap.PreferHugePages(body)()
	_, err := io.ReadFull(resp.Body, body)
	return body, err
}

func readUnsized(ctx context.Context, source io.Reader, memory *slot) ([]byte, error) {
	start, err := io.ReadAll(io.LimitReader(source, largeBody+1))
	if err != nil || len(start) <= largeBody {
		return start, err
	}
	if err := memory.acquire(ctx); err != nil {
		return nil, err
	}
	body, err := io.ReadAll(io.LimitReader(io.MultiReader(bytes.NewReader(start), source), int64(maxBody)+1))
	if len(body) > maxBody {
		return nil, errTooLarge
	}
	return body, err
}
