package endpoint

import (
	"context"
	"errors"
	"time"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

const (
	// sweepInterval is how soon a session ends after its token.
	sweepInterval = 200 * time.Millisecond
	// drainPatience is short of the HTTP server's, so that a call which takes too long is still answered.
	drainPatience = 20 * time.Second
	drainInterval = 10 * time.Millisecond
)

// Why a session ends, as its unanswered requests are told.
var (
	errIdle    = errors.New("the session was out of use and has been closed; the request may have run")
	errDeleted = errors.New("the client ended the session; the request may have run")
	errStopped = errors.New("the gateway stopped before the server answered; the request may have run")
	errRevoked = &jsonrpc.Error{
		Code: mcp.CodeRefused, Message: "refused by Toolgate: the token has been revoked or has expired; a request that was already sent may have run",
		Data: rawjson.Value(`{"reason":"the token has been revoked or has expired"}`),
	}
)

// Run ends the sessions that are out of use or have lost their token. When ctx
// ends it lets the calls under way finish, and returns once all sessions are gone.
func (h *Hub) Run(ctx context.Context) {
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			h.sweep(ctx)
		case <-ctx.Done():
			h.drain(context.WithoutCancel(ctx))
			return
		}
	}
}

func (h *Hub) sweep(ctx context.Context) {
	// Sessions first, since the token of a later one may be newer than the roll.
	if open := h.sessions(); len(open) > 0 {
		roll := h.book.SnapshotTokens(ctx)
		for _, s := range open {
			if roll.Invalid(s.route.Caller) {
				h.end(s, errRevoked)
			}
		}
	}
	now := h.config.Now()
	h.mu.Lock()
	defer h.mu.Unlock()
	for agent, t := range h.tenants {
		for _, s := range t.sessions {
			if s.users == 0 && now.Sub(s.used) >= h.config.IdleTimeout {
				h.remove(s, errIdle)
			}
		}
		if len(t.sessions) == 0 && t.requests.Load() == 0 && t.bytes.Load() == 0 {
			delete(h.tenants, agent)
		}
	}
}

func (h *Hub) drain(ctx context.Context) {
	h.mu.Lock()
	h.stopping = true
	h.mu.Unlock()
	for _, s := range h.sessions() {
		s.drain()
	}
	patience, cancel := context.WithTimeout(ctx, drainPatience)
	defer cancel()
	for h.Stats().Requests > 0 && patience.Err() == nil {
		time.Sleep(drainInterval)
		h.sweep(patience)
	}
	for _, s := range h.sessions() {
		h.end(s, errStopped)
	}
	h.closing.Wait()
}

func (h *Hub) sessions() (all []*session) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, t := range h.tenants {
		for _, s := range t.sessions {
			all = append(all, s)
		}
	}
	return all
}
