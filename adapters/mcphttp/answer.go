package mcphttp

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
)

var errWrongID = errors.New("the answer bears another request's id")

// read takes a request's response out of a 2xx answer, and closes that.
func (k *call) read(request jsonrpc.Message, resp *http.Response, s *session, answer answerFunc) error {
	if hasType(resp, streamType) && resp.StatusCode != http.StatusAccepted {
		return k.follow(request, resp, s, answer)
	}
	defer resp.Body.Close()
	if hasType(resp, "text/html") {
		return fmt.Errorf("%s answered HTTP %d with a web page, not MCP: check the URL, and any login page in front of it", k.host, resp.StatusCode)
	}
	room := slot{slots: k.largeSlots}
	defer room.release()
	body, err := readBody(k.ctx, resp, &room)
	switch {
	case errors.Is(err, errTooLarge):
		return fmt.Errorf("%s: %w", k.host, err)
	case err != nil:
		return k.brokeOff()
	}
	response, err := k.sift(request.ID, bytes.TrimPrefix(body, []byte("\ufeff")))
	switch {
	case response.Kind == jsonrpc.Response:
		answer(response)
		return nil
	case err != nil:
		return fmt.Errorf("%s answered HTTP %d, but %w", k.host, resp.StatusCode, err)
	}
	return fmt.Errorf("%s answered HTTP %d with no JSON-RPC response: check the URL", k.host, resp.StatusCode)
}

// brokeOff leaves out the cause, which may quote what the server wrote.
func (k *call) brokeOff() error {
	return unreachable(fmt.Errorf("the connection to %s broke during its answer; the request may have run", k.host))
}

// sift passes on the server's own messages in text, and returns the response
// with this id if it is there. An error says what stood in its place.
func (k *call) sift(id jsonrpc.ID, text []byte) (response jsonrpc.Message, problem error) {
	for m, err := range jsonrpc.ParseAll(bytes.TrimRight(text, "\r\n")) {
		switch {
		case err != nil:
			k.refuse(err)
			if bad, ok := errors.AsType[*jsonrpc.Malformed](err); ok && (bad.Kind == jsonrpc.Response || bad.Kind != jsonrpc.Request && sameID(id, bad.ID)) {
				problem = unacceptable(bad)
			}
		case m.Kind != jsonrpc.Response && k.reply.Related != nil && !k.finished.Load():
			k.reply.Related(m)
		case m.Kind != jsonrpc.Response:
			k.receive(m)
		case m.ID != nil && !sameID(id, m.ID):
			problem = errWrongID
		case response.Kind != jsonrpc.Response:
			response = m.WithID(id)
		}
	}
	return response, problem
}

// refuse deals with text that is no message. A request is answered, so that the
// server does not wait.
func (c *connection) refuse(err error) {
	if bad, ok := errors.AsType[*jsonrpc.Malformed](err); ok && bad.Kind == jsonrpc.Request && !bad.Foreign {
		c.Send(bad.Answer())
	}
	if m, lost := mcp.LostEvent(err); lost {
		c.receive(m)
	}
	c.Log.Debug().Str("host", c.host).Msg("the server sent text that is no acceptable message")
}

// unacceptable does not give the parser's reason, which may quote the text.
func unacceptable(bad *jsonrpc.Malformed) error {
	if bad.Code == jsonrpc.CodeParse {
		return unreadable{errors.New("the answer is malformed JSON, has a duplicate key or is nested too deeply"), bad}
	}
	return unreadable{fmt.Errorf("the answer is no valid JSON-RPC response of at most %d MiB", jsonrpc.MaxSize>>20), bad}
}

// unreadable keeps a [jsonrpc.Malformed] findable without showing its text.
type unreadable struct {
	error
	cause *jsonrpc.Malformed
}

func (e unreadable) Unwrap() error { return e.cause }

func sameID(sent, echoed jsonrpc.ID) bool {
	return bytes.Equal(sent, echoed) || sent.Key() == echoed.Key() || sent.RoundsTo(echoed) || bytes.Equal(sent, echoed.Retyped())
}
