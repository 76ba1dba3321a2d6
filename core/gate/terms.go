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
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/profile"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

// maxCredentials bounds the credentials that are kept out of answers. They include
// earlier ones, because an answer may belong to a request that carried an old token.
const maxCredentials = 64

var errNoPins = errors.New("the server's tools are pinned, but the gate's Config has no Pins")

// Terms are the settings under which the next call is judged. A gate takes equal
// pointers to mean that nothing has changed.
type Terms struct {
	Server *server.Record
	// Agent is nil for a transparent relay, which judges and audits nothing and
	// only keeps the server's credentials out of its answers.
	Agent *agent.Agent
	// Pins is nil if tools are not pinned.
	Pins *pin.Set
	// NoProfile is set if the agent may have written the server, whose command then says nothing about it.
	NoProfile bool
	// Paused refuses every request, and stops those under way.
	Paused bool
	// Failure is the server's stored failure, if it has one.
	Failure *server.Failure
	// Meter counts the agent's calls at all its gates. If it is nil, this gate counts alone.
	Meter *Meter
	// Source, if set, is the store that the server comes from, and through which its token is renewed.
	Source Source
}

// Source is a store as one process uses it. A vault.Vault is one.
type Source interface {
	// Transactions stays the same for as long as the process has read and written nothing.
	Transactions() uint64
}

// Fixed returns terms that never change: one server, and the agent whose rules apply.
func Fixed(record server.Record, settings agent.Agent) func(context.Context) (Terms, error) {
	return func(context.Context) (Terms, error) { return Terms{Server: &record, Agent: &settings}, nil }
}

// Removed marks the error of terms whose server no longer exists, as opposed to a
// store that failed. It ends the session and stops the calls in flight.
type Removed struct{ Err error }

func (r Removed) Error() string { return r.Err.Error() }

// Unwrap returns the error that names the server.
func (r Removed) Unwrap() error { return r.Err }

// rules returns the evaluator for a principal's requests.
func (t Terms) rules(who policy.Principal) policy.Evaluator { return t.Agent.Policy.In(who.Lane) }

// snapshot holds the current terms, with the server's profile and the redactor that follow from them.
type snapshot struct {
	Terms
	profile     *profile.Profile // is nil if the server has none
	credentials []secret.Text
	redactor    *redact.Redactor
	// hidden returns what an error must not quote: all that is masked where the server's settings are shown.
	hidden func() []secret.Text
	// transactions is what Source had counted before the terms were last found to be these.
	transactions atomic.Uint64
}

// snapshot reads the terms. An error says why no call may go through now.
func (g *Gate) snapshot() (*snapshot, error) {
	g.reading.Lock()
	s, endSession, err := g.readTerms()
	g.reading.Unlock()
	if endSession {
		g.link.Reset()
	}
	return s, err
}

// readTerms updates g.latest, and reports whether the session that was opened under
// the earlier terms must end. The caller holds g.reading.
func (g *Gate) readTerms() (s *snapshot, endSession bool, err error) {
	last := g.latest.Load()
	if g.config.Terms == nil || g.config.Dial == nil || g.config.Now == nil {
		return nil, false, errors.New("the gate's Config needs Terms, Dial and Now")
	}
	var transactions uint64
	if last != nil && last.Source != nil {
		transactions = last.Source.Transactions()
	}
	terms, err := g.config.Terms(g.lifetime)
	if err != nil {
		_, removed := errors.AsType[Removed](err)
		return nil, removed, err
	}
	if s = last; s == nil || s.Terms != terms {
		if s, err = g.newSnapshot(terms, last); err != nil {
			return nil, false, err
		}
		g.latest.Store(s)
		g.noteServer(last, s)
	}
	s.transactions.Store(transactions)
	err = terms.Server.Usable()
	changed := last != nil && (!last.Server.Updated.Equal(terms.Server.Updated) || terms.Paused && !last.Paused)
	return s, err != nil || changed, err
}

// newSnapshot carries over the credentials of the last snapshot, and its redactor if that still fits.
func (g *Gate) newSnapshot(terms Terms, last *snapshot) (s *snapshot, err error) {
	if terms.Pins != nil && g.config.Pins == nil {
		return nil, errNoPins
	}
	s = &snapshot{Terms: terms, credentials: terms.Server.Secrets()}
	s.hidden = sync.OnceValue(func() []secret.Text { return scan.Masked(*terms.Server).Hidden })
	if terms.Agent != nil && !terms.NoProfile {
		s.profile = profile.Of(terms.Server)
	}
	if last != nil {
		for _, earlier := range last.credentials {
			if len(s.credentials) < maxCredentials && !slices.ContainsFunc(s.credentials, earlier.Equal) {
				s.credentials = append(s.credentials, earlier)
			}
		}
		if last.Agent == terms.Agent && slices.EqualFunc(last.credentials, s.credentials, secret.Text.Equal) {
			s.redactor = last.redactor
			return s, nil
		}
	}
	options := redact.Options{Credentials: s.credentials}
	if options.Settings = g.redactionOf(terms.Agent); redact.UsesPlaceholders(options.Settings) {
		if g.config.Placeholders == nil {
			return nil, errors.New("the agent redacts, but the gate's Config has no Placeholders")
		}
		options.Key, err = g.config.Placeholders.Key(g.lifetime, terms.Agent.Name)
	}
	s.redactor = redact.New(options)
	return s, err
}

// redactionOf returns what the gate hides from an agent, which may be nil. A gate that could
// not put values back hides only what somebody has asked it to.
func (g *Gate) redactionOf(owner *agent.Agent) (settings agent.Redaction) {
	if owner != nil {
		settings = owner.Redaction
	}
	if settings.DetectsByDefault && g.config.Placeholders == nil {
		settings.Detect = nil
	}
	return settings
}

// snapshotForAnswer returns the snapshot by which to read what the server has sent. It
// reads the terms again if the request may have renewed the server's token, so that the
// new token is redacted too. It returns nil if the terms have never been read.
func (g *Gate) snapshotForAnswer() *snapshot {
	s := g.latest.Load()
	if s == nil {
		return nil
	}
	if remote := s.Server.Remote; remote == nil || remote.HeaderCommand.IsZero() && (remote.Auth == server.AuthNone || remote.Auth == server.AuthBearer) {
		return s
	}
	if s.Source != nil && s.Source.Transactions() == s.transactions.Load() {
		return s // A new token would have taken a transaction.
	}
	_, _ = g.snapshot() // If this fails, the last terms that could be read are used.
	return g.latest.Load()
}

func (g *Gate) dial(ctx context.Context, receive func(jsonrpc.Message)) (ports.Connection, error) {
	record := g.latest.Load().Server
	if err := record.Usable(); err != nil {
		return nil, err
	}
	g.health.dialled.Store(record)
	return g.config.Dial(ctx, *record, receive)
}
