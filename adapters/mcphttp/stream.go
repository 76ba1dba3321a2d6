package mcphttp

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
)

const (
	maxFruitlessResumptions = 5
	maxResumptions          = 20
	// drainTimeout is how long a stream may stay open after its response. Reading
	// it to the end is what lets its connection be used again.
	drainTimeout = 250 * time.Millisecond
)

// answerStream is the event stream that answers one request.
type answerStream struct {
	*call
	events  *events
	id      jsonrpc.ID
	deliver answerFunc
	// resumptions counts the GETs so far; fruitless those since the last new event.
	resumptions, fruitless int
}

// follow reads an event stream up to the request's response, resuming it where
// the era and the server allow.
func (k *call) follow(request jsonrpc.Message, resp *http.Response, s *session, answer answerFunc) error {
	stream := answerStream{call: k, events: k.newEvents(k.ctx, resp.Body), id: request.ID, deliver: answer}
	defer stream.events.close()
	for body := resp.Body; ; {
		before := stream.events.LastID()
		settled, err := stream.scan()
		body.Close()
		switch {
		case settled:
			return err
		case k.version == "" && stream.events.LastID() != "":
		case errors.Is(err, io.EOF):
			return fmt.Errorf("%s ended its answer stream (HTTP %d) without a response; the request may have run", k.host, resp.StatusCode)
		default:
			return k.brokeOff()
		}
		if stream.events.LastID() != before {
			stream.fruitless = 0
		}
		if body, err = stream.resume(s); err != nil {
			return fmt.Errorf("the answer from %s broke off and could not be resumed, and the request may have run: %w", k.host, err)
		}
		stream.events.Resume(body)
	}
}

// scan reads one connection's events. If they do not settle the request, its
// error is what ended the connection.
func (s *answerStream) scan() (settled bool, err error) {
	for {
		data, tooLarge, err := s.events.message()
		if err != nil {
			return false, err
		}
		if tooLarge != nil {
			if s.refuse(tooLarge); tooLarge.Kind != jsonrpc.Request && tooLarge.Kind != jsonrpc.Notification {
				return true, fmt.Errorf("%s: %w", s.host, errTooLarge)
			}
			continue
		}
		response, problem := s.sift(s.id, data)
		switch {
		case response.Kind == jsonrpc.Response:
			s.deliver(response)
			s.drain()
			return true, nil
		case errors.Is(problem, errWrongID) && s.resumptions > 0: // some servers replay all their streams
		case problem != nil:
			return true, fmt.Errorf("%s answered with an event stream, but %w", s.host, problem)
		}
	}
}

func (s *answerStream) drain() {
	if !s.finished.Load() {
		return // the call goes on with another request, which an abort would hit
	}
	if !s.events.Ended() {
		abort := s.abort
		defer time.AfterFunc(drainTimeout, func() { abort(nil) }).Stop()
	}
	s.forward(s.events)
}

// resume opens the rest of the stream.
func (s *answerStream) resume(in *session) (io.ReadCloser, error) {
	cause := errors.New("it brought no response")
	for s.fruitless < maxFruitlessResumptions && s.resumptions < maxResumptions {
		if err := sleep(s.ctx, s.events.wait(s.fruitless)); err != nil {
			return nil, err
		}
		s.fruitless++
		s.resumptions++
		resp, _, err := s.attempt(s.ctx, s.streamGet(in, s.events.LastID()))
		switch {
		case err != nil:
			cause = err
		case resp.StatusCode/100 != 2:
			r := s.readRejection(resp)
			if r.offersNoStream() {
				return nil, fmt.Errorf("it answered HTTP %d", r.status)
			}
			if cause = r.err(); r.status == http.StatusUnauthorized || r.status == http.StatusForbidden {
				return nil, cause
			}
		case hasType(resp, streamType):
			return resp.Body, nil
		default:
			resp.Body.Close()
			return nil, fmt.Errorf("it answered HTTP %d with no event stream", resp.StatusCode)
		}
	}
	return nil, fmt.Errorf("after %d tries, %w", s.resumptions, cause)
}
