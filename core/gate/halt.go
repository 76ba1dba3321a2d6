package gate

import (
	"context"
	"errors"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/retry"
)

// halted is the cause with which a call is cancelled when its agent is paused or
// loses the server. Only the agent is told why; the server gets the text of Error.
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
	case v != nil && v.Paused:
		return agent.PausedError(v.Agent.Name)
	}
	return nil
}
