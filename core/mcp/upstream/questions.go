package upstream

import (
	"context"
	"sync"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
)

// maxQuestions bounds a server's requests that wait for the client.
const maxQuestions = 256

const tooManyQuestions = "too many of the server's requests are waiting for the client"

// questions are a legacy server's requests that a legacy client has yet to answer.
type questions struct {
	mu   sync.Mutex
	open map[string]context.CancelCauseFunc
}

// ask puts a server's request to the client and returns the answer to this
// session, never to a later one that may use the same id.
func (s *session) ask(request jsonrpc.Message, c *call) {
	ctx, cancel := context.WithCancelCause(s.life)
	key := request.ID.Key()
	if !s.questions.add(key, cancel) {
		cancel(nil)
		s.refuse(request, tooManyQuestions)
		return
	}
	s.link.clientOf(c).Ask(ctx, request, func(answer jsonrpc.Message, err error) {
		withdrawn := ctx.Err() != nil
		s.questions.remove(key, nil)
		if err != nil {
			answer = jsonrpc.NewFailure(request.ID, err)
		}
		if !withdrawn {
			s.respond(answer)
		}
	})
}

func (q *questions) add(key string, cancel context.CancelCauseFunc) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.open) >= maxQuestions || q.open[key] != nil {
		return false
	}
	if q.open == nil {
		q.open = map[string]context.CancelCauseFunc{}
	}
	q.open[key] = cancel
	return true
}

func (q *questions) withdraw(cancellation jsonrpc.Message) {
	id := jsonrpc.ID(cancellation.Body.Get("requestId"))
	q.remove(id.Key(), &mcp.Cancellation{Reason: cancellation.Body.Get("reason")})
}

func (q *questions) remove(key string, cause error) {
	q.mu.Lock()
	cancel := q.open[key]
	delete(q.open, key)
	q.mu.Unlock()
	if cancel != nil {
		cancel(cause)
	}
}
