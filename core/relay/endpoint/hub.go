// Package endpoint serves agents that hold a token and nothing else: the rules
// of Streamable HTTP in both eras, without the HTTP.
//
// A session has a [relay.Target] of its own and belongs to one token and one
// address. A legacy client opens its session with initialize. The modern
// requests of one token share one, in which no client gets another's progress
// or subscription, whatever ids they choose.
//
// Each request gets one answer, unless its client cancels it. A client that
// reads slowly holds up no other. A session ends within a second of its token.
//
// Known gaps: a broken stream cannot be resumed, and what an open session holds
// (questions, subscriptions, requests to cancel) is known to one gateway only.
package endpoint

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/relay"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/config"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// The refusals that a transport has its own words for. Any other is a [*jsonrpc.Error] about the request itself.
var (
	ErrNoServer  = errors.New("this agent has no such server: `toolgate list` shows its servers")
	ErrNoSession = errors.New("this session has ended or is not this token's: send initialize again, without Mcp-Session-Id")
	ErrBusy      = errors.New("try again later")
	ErrStopping  = errors.New("the gateway is stopping; the request has not run, so send it again")
)

// Config is what a hub works with.
type Config struct {
	config.Endpoint
	// Open says how to reach a route's server, or returns [ErrNoServer].
	Open func(context.Context, Route) (relay.Open, error)
	// NewSealer seals the handshake into a session id.
	NewSealer ports.NewSealer
	Now       func() time.Time
}

// CheckServer returns [ErrNoServer] unless a server is stored.
func CheckServer(ctx context.Context, v *vault.Vault, id server.ID) error {
	return v.View(ctx, func(tx vault.Tx) error {
		if !vault.Servers.Has(tx, id.Key()) {
			return ErrNoServer
		}
		return nil
	})
}

// Route says whose a request is and where it is going.
type Route struct {
	Caller accounts.Caller
	Token  secret.Text
	// Server is empty for all of the agent's servers as one.
	Server string
	// Session is the id that a legacy client was given.
	Session string
}

// Hub holds the sessions of all agents. It is safe for concurrent use.
type Hub struct {
	config  Config
	book    *accounts.Directory
	closing sync.WaitGroup

	mu       sync.Mutex
	tenants  map[string]*tenant
	ended    tombstones
	stopping bool
}

// tenant is one agent's share of the hub.
type tenant struct {
	sessions        map[sessionKey]*session // guarded by the hub's mutex
	requests, bytes atomic.Int64
}

type sessionKey struct{ token, server, id string }

func (r Route) key() sessionKey { return sessionKey{r.Token.Reveal(), r.Server, r.Session} }

// New starts nothing. The caller must [Hub.Run] it.
func New(config Config, book *accounts.Directory) *Hub {
	return &Hub{config: config, book: book, tenants: map[string]*tenant{}}
}

// tenant needs h.mu.
func (h *Hub) tenant(agent string) *tenant {
	t := h.tenants[agent]
	if t == nil {
		t = &tenant{sessions: map[sessionKey]*session{}}
		h.tenants[agent] = t
	}
	return t
}

// find returns the route's session if it is open, and the caller must then leave it.
func (h *Hub) find(r Route) (*session, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.use(r)
}

// use needs h.mu.
func (h *Hub) use(r Route) (*session, error) {
	switch s := h.tenant(r.Caller.Agent).sessions[r.key()]; {
	case h.stopping:
		return nil, ErrStopping
	case s != nil:
		s.users++
		return s, nil
	case h.ended.has(r.Session):
		return nil, ErrNoSession
	}
	return nil, nil
}

// open returns the route's session, which the caller must leave, and whether it is new.
func (h *Hub) open(ctx context.Context, r Route) (s *session, fresh bool, err error) {
	open, err := h.config.Open(ctx, r)
	if err != nil {
		return nil, false, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if s, err := h.use(r); s != nil || err != nil {
		return s, false, err
	}
	t := h.tenant(r.Caller.Agent)
	if len(t.sessions) >= h.config.MaxSessions && !h.evict(t) {
		return nil, false, fmt.Errorf("this agent has %d sessions in use, which is max_sessions under [endpoint]: %w", len(t.sessions), ErrBusy)
	}
	s = newSession(r, t, open)
	s.users, t.sessions[r.key()] = 1, s
	return s, true, nil
}

func (h *Hub) leave(s *session) {
	now := h.config.Now()
	h.mu.Lock()
	defer h.mu.Unlock()
	s.users, s.used = s.users-1, now
}

// evict ends the session that has been out of use for longest. Its id will open it again. It needs h.mu.
func (h *Hub) evict(t *tenant) bool {
	var oldest *session
	for _, s := range t.sessions {
		if s.users == 0 && (oldest == nil || s.used.Before(oldest.used)) {
			oldest = s
		}
	}
	if oldest != nil {
		h.remove(oldest, errIdle)
	}
	return oldest != nil
}

func (h *Hub) end(s *session, cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.remove(s, cause)
}

// remove needs h.mu, and so leaves the work to a goroutine.
func (h *Hub) remove(s *session, cause error) {
	if key := s.route.key(); s.tenant.sessions[key] == s {
		delete(s.tenant.sessions, key)
		h.closing.Go(func() { s.close(cause) })
	}
}

// Delete ends a legacy session for good, as far as this gateway is concerned.
func (h *Hub) Delete(r Route) error {
	if _, issued := h.readTicket(r); !issued {
		return ErrNoSession
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ended.has(r.Session) {
		return ErrNoSession
	}
	h.ended.add(r.Session)
	if s := h.tenant(r.Caller.Agent).sessions[r.key()]; s != nil {
		h.remove(s, errDeleted)
	}
	return nil
}

// Stats is what a hub holds now.
type Stats struct{ Agents, Sessions, Requests int64 }

// Stats counts the agents that have a session, the sessions, and the unanswered requests.
func (h *Hub) Stats() (load Stats) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, t := range h.tenants {
		load.Agents += int64(min(1, len(t.sessions)))
		load.Sessions += int64(len(t.sessions))
		load.Requests += t.requests.Load()
	}
	return load
}
