package gate

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/gate/pin"
	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

// maxCredentials bounds the credentials that are kept out of answers, which
// include earlier ones: an answer may be to a request that carried the old token.
const maxCredentials = 64

var errNoPins = errors.New("the server's tools are pinned, but the gate's Config has no Pins")

// Terms are what holds for the next call. A gate takes equal pointers to mean
// that nothing has changed.
type Terms struct {
	Server *server.Record
	// Agent is nil for a transparent relay, which judges and audits nothing and
	// only keeps the server's credentials out of its answers.
	Agent *agent.Agent
	// Pins is nil if tools are not pinned.
	Pins *pin.Set
	// Paused refuses every request, and stops those under way.
	Paused bool
	// Meter counts the agent's calls at all its gates. If it is nil, this gate counts alone.
	Meter *Meter
}

// Fixed gives terms that never change: one server, and the agent whose rules apply.
func Fixed(record server.Record, settings agent.Agent) func(context.Context) (Terms, error) {
	return func(context.Context) (Terms, error) { return Terms{Server: &record, Agent: &settings}, nil }
}

// Removed marks the error of terms whose server no longer exists, as opposed to a
// store that failed. It ends the session and stops the calls in flight.
type Removed struct{ Err error }

func (r Removed) Error() string { return r.Err.Error() }

// Unwrap returns the error that names the server.
func (r Removed) Unwrap() error { return r.Err }

// view is the terms with what follows from them.
type view struct {
	Terms
	lane        policy.Lane
	credentials []secret.Text
	redactor    *redact.Redactor
}

// views is how the terms stand.
type views struct {
	mu   sync.Mutex // keeps an older reading from replacing a newer one
	last atomic.Pointer[view]
}

// view returns the present terms, or why no call may go through now.
func (g *Gate) view() (*view, error) {
	g.views.mu.Lock()
	v, ended, err := g.refresh()
	g.views.mu.Unlock()
	if ended {
		g.link.Reset()
	}
	return v, err
}

// refresh also reports whether the session that the earlier terms led to must end.
func (g *Gate) refresh() (v *view, ended bool, err error) {
	last := g.views.last.Load()
	if g.config.Terms == nil || g.config.Dial == nil || g.config.Now == nil {
		return nil, false, errors.New("the gate's Config needs Terms, Dial and Now")
	}
	terms, err := g.config.Terms(g.life)
	if err != nil {
		_, removed := errors.AsType[Removed](err)
		return nil, removed, err
	}
	if v = last; v == nil || v.Terms != terms {
		if v, err = g.newView(terms, last); err != nil {
			return nil, false, err
		}
		g.views.last.Store(v)
	}
	err = terms.Server.Usable()
	changed := last != nil && (!last.Server.Updated.Equal(terms.Server.Updated) || terms.Paused && !last.Paused)
	return v, err != nil || changed, err
}

func (g *Gate) newView(terms Terms, last *view) (v *view, err error) {
	if terms.Pins != nil && g.config.Pins == nil {
		return nil, errNoPins
	}
	v = &view{Terms: terms, lane: g.config.Lane, credentials: terms.Server.Secrets()}
	if last != nil {
		for _, earlier := range last.credentials {
			if len(v.credentials) < maxCredentials && !slices.ContainsFunc(v.credentials, earlier.Equal) {
				v.credentials = append(v.credentials, earlier)
			}
		}
		if last.Agent == terms.Agent && slices.EqualFunc(last.credentials, v.credentials, secret.Text.Equal) {
			v.redactor = last.redactor
			return v, nil
		}
	}
	options := redact.Options{Credentials: v.credentials}
	if terms.Agent != nil && redact.UsesPlaceholders(terms.Agent.Redaction) {
		if g.config.Placeholders == nil {
			return nil, errors.New("the agent redacts, but the gate has no ledger for placeholders")
		}
		options.Settings = terms.Agent.Redaction
		options.Key, err = g.config.Placeholders.Key(g.life, terms.Agent.Name)
	}
	v.redactor = redact.New(options)
	return v, err
}

func (g *Gate) dial(ctx context.Context, receive func(jsonrpc.Message)) (ports.Connection, error) {
	record := g.views.last.Load().Server
	if err := record.Usable(); err != nil {
		return nil, err
	}
	return g.config.Dial(ctx, *record, receive)
}

// restricted reports whether any rule or a lane applies.
func (v *view) restricted() bool { return v.Agent.Policy.Restricts(v.lane) }
