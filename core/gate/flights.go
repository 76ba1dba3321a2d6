package gate

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
)

// flights are the calls that have come in and have no answer yet. While there
// are any, the gate looks at its terms every [agent.PauseCheckInterval], apart from any call.
type flights struct {
	mu      sync.Mutex
	stops   map[*call]context.CancelCauseFunc
	watched bool
}

// halted cuts a call short. The server is told its text, and only the agent why.
type halted struct{ why error }

func (halted) Error() string { return "the call was stopped" }

// follow makes a call one that a pause or a removal can cut short.
func (g *Gate) follow(c *call) {
	derived := c.Cancel == nil
	if derived {
		c.Context, c.Cancel = context.WithCancelCause(c.Context)
	}
	f, done := &g.flights, c.Done
	c.Done = func(answer jsonrpc.Message) {
		f.mu.Lock()
		delete(f.stops, c)
		f.mu.Unlock()
		if h, cut := errors.AsType[halted](context.Cause(c.Context)); cut && answer.Failed {
			answer = jsonrpc.NewFailure(c.Message.ID, refusal("the call was stopped, and may have run in part, because "+g.describe(h.why)))
		}
		if done(answer); derived {
			c.Cancel(nil)
		}
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	if f.stops == nil {
		f.stops = map[*call]context.CancelCauseFunc{}
	}
	f.stops[c] = c.Cancel
	if !f.watched {
		f.watched = g.background(g.watchFlights) == nil
	}
}

// tick waits until it is time to look at the terms again, and reports false if the gate closes first.
func (g *Gate) tick() bool {
	select {
	case <-g.lifetime.Done():
		return false
	case <-time.After(agent.PauseCheckInterval):
		return true
	}
}

func (g *Gate) watchFlights() {
	f := &g.flights
	for g.tick() {
		f.mu.Lock()
		f.watched = len(f.stops) > 0
		idle := !f.watched
		f.mu.Unlock()
		if idle {
			return
		}
		if why := g.haltingCause(); why != nil {
			f.mu.Lock()
			for _, stop := range f.stops {
				stop(halted{why})
			}
			f.mu.Unlock()
		}
	}
}

// haltingCause leaves calls alone when the terms merely cannot be read.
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
