package gate

import (
	"context"
	"errors"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/retry"
	"github.com/toolgate/toolgate/core/server"
)

// halted is the cause with which a call is cancelled when its agent is paused or
// loses the server, or the server is disabled. Only the agent is told why; the server gets the text of Error.
type halted struct{ why error }

func (halted) Error() string { return "the call was stopped" }

// track keeps a call in the gate's table until it is answered, so that it can be halted.
func (g *Gate) track(c *call) {
	derived := c.Cancel == nil
	if derived {
		c.Context, c.Cancel = context.WithCancelCause(c.Context)
	}
	done := c.Done
	c.Done = func(answer jsonrpc.Message) {
		g.inflight.Remove(c, c)
		if h, stopped := errors.AsType[halted](context.Cause(c.Context)); stopped && answer.Failed {
			answer = jsonrpc.NewFailure(c.Message.ID, refusal("the call was stopped, and may have run in part, because "+g.describe(h.why)))
		}
		if done(answer); derived {
			c.Cancel(nil)
		}
	}
	if g.inflight.Add(c, c); !g.watching.Load() && !g.watching.Swap(true) {
		_ = g.background(g.watchCalls) // A closed gate fails its calls anyway.
	}
}

// watchCalls checks the terms at intervals for as long as there are unanswered
// calls, and halts those calls if the terms no longer allow them.
func (g *Gate) watchCalls() {
	for g.tick() {
		if calls := g.inflight.All(); len(calls) > 0 {
			if why := g.haltingCause(); why != nil {
				for _, c := range calls {
					c.Cancel(halted{why})
				}
			}
		}
		// The flag is cleared first, so that a call which arrives now either is counted here or starts a new watcher.
		if g.watching.Store(false); g.inflight.Len() == 0 || g.watching.Swap(true) {
			return
		}
	}
}

// tick waits until it is time to check the terms again, and reports false if the gate closes first.
func (g *Gate) tick() bool { return retry.Sleep(g.lifetime, agent.PauseCheckInterval) }

// haltingCause returns why the calls in progress must stop, or nil. Terms that
// merely cannot be read are no such reason.
func (g *Gate) haltingCause() error {
	v, err := g.snapshot()
	_, removed := errors.AsType[Removed](err)
	switch {
	case removed:
		return errors.New("the agent no longer has this server")
	case errors.Is(err, agent.ErrUnknown):
		return errors.New("the agent was removed")
	case errors.Is(err, server.ErrDisabled):
		return err
	case v != nil && v.Paused:
		return agent.PausedError(v.Agent.Name)
	}
	return nil
}

// noteServer is called with each new snapshot. The first starts [Gate.watchServer].
func (g *Gate) noteServer(last, next *snapshot) {
	switch {
	case g.config.WatchInterval == 0:
	case last == nil:
		_ = g.background(g.watchServer) // A closed gate has no client to tell.
	case !last.Server.Updated.Equal(next.Server.Updated), (last.Server.Status == server.Disabled) != (next.Server.Status == server.Disabled):
		g.serverChanged.Store(true)
	}
}

// watchServer reads the terms at intervals, which ends the session with a server that has changed, and tells the client.
func (g *Gate) watchServer() {
	for retry.Sleep(g.lifetime, g.config.WatchInterval) {
		_, _ = g.snapshot() // The client gets any error with its next request.
		if g.serverChanged.Swap(false) {
			g.link.AnnounceToolsChanged()
		}
	}
}

// answerForDisabled presents a disabled server as one that offers nothing, so that a client shows no error
// and stays connected. It reports false for a request that must be refused.
func (g *Gate) answerForDisabled(c *call) bool {
	switch _, isList := mcp.ListOf(c.Message.Method); {
	case c.Message.Method == mcp.Initialize, c.Message.Method == mcp.Discover:
		c.Done(g.link.AnswerHandshake(c.Message))
	case c.Message.Method == mcp.Listen:
		g.link.AnswerListen(c.Context, c.Message, c.Stream, func(answer jsonrpc.Message, err error) {
			if err != nil {
				answer = g.failure(c.Message.ID, err)
			}
			c.Done(answer)
		})
	case isList, c.Message.Method == mcp.SetLogLevel:
		c.Done(mcp.EmptyAnswer(c.Message))
	default:
		return false
	}
	return true
}
