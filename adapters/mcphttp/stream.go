package mcphttp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/retry"
)

const (
	maxFailedResumptions = 5
	maxResumptions       = 20
	// drainTimeout is how long a stream may stay open after its response. Reading
	// it to the end is what lets its connection be used again.
	drainTimeout = 250 * time.Millisecond
)

// answerStream is the event stream that answers one request.
type answerStream struct {
	*call
	events  *eventStream
	id      jsonrpc.ID
	deliver answerFunc
	// resumptions counts the GETs so far, and failures those since the last new event.
	resumptions, failures int
}

// readStream reads an event stream up to the request's response, and resumes it after a break
// if the era and the server allow that.
func (k *call) readStream(request jsonrpc.Message, resp *http.Response, s *session, answer answerFunc) error {
	stream := answerStream{call: k, events: k.newEventStream(k.ctx, resp.Body), id: request.ID, deliver: answer}
	defer stream.events.close()
	for body := resp.Body; ; {
		before := stream.events.LastID()
		finished, err := stream.scan()
		body.Close()
		switch {
		case finished:
			return err
		case k.version == "" && stream.events.LastID() != "":
		case errors.Is(err, io.EOF):
			return fmt.Errorf("%s ended its answer stream (HTTP %d) without a response; the request may have run", k.host, resp.StatusCode)
		default:
			return k.brokenError()
		}
		if stream.events.LastID() != before {
			stream.failures = 0
		}
		if body, err = stream.resume(s); err != nil {
			return fmt.Errorf("the answer from %s broke off and could not be resumed, and the request may have run: %w", k.host, err)
		}
		stream.events.Resume(body)
	}
}

// scan reads the events of one connection. Finished reports whether the request has its
// outcome. If it has not, the error is what ended the connection.
func (s *answerStream) scan() (finished bool, err error) {
	for {
		data, tooLarge, err := s.events.nextMessage()
		if err != nil {
			return false, err
		}
		if tooLarge != nil {
			if s.handleMalformed(tooLarge); tooLarge.Kind != jsonrpc.Request && tooLarge.Kind != jsonrpc.Notification {
				return true, fmt.Errorf("%s: %w", s.host, errTooLarge)
			}
			continue
		}
		response, fault := s.dispatch(s.id, data)
		switch {
		case response.Kind == jsonrpc.Response:
			s.deliver(response)
			s.drain()
			return true, nil
		case errors.Is(fault, errWrongID) && s.resumptions > 0: // some servers replay all their streams
		case fault != nil:
			return true, fmt.Errorf("%s answered with an event stream, but %w", s.host, fault)
		}
	}
}

// drain reads what follows the response, so that the connection can be used again.
func (s *answerStream) drain() {
	if !s.finished.Load() {
		return // the call continues with another request, which must not be aborted
	}
	if !s.events.Ended() {
		abort := s.abort
		defer time.AfterFunc(drainTimeout, func() { abort(nil) }).Stop()
	}
	s.forward(s.events)
}

// resume reconnects and returns the rest of the stream.
func (s *answerStream) resume(in *session) (io.ReadCloser, error) {
	cause := errors.New("it brought no response")
	for s.failures < maxFailedResumptions && s.resumptions < maxResumptions {
		if !retry.Sleep(s.ctx, s.events.retryDelay(s.failures)) {
			return nil, context.Cause(s.ctx)
		}
		s.failures++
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
