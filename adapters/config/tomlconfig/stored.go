package tomlconfig

import (
	"context"
	"io/fs"
	"sync"
	"sync/atomic"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// NewStoredAgents keeps the documents in the store, so that they hold on every
// machine that shares it. It touches nothing yet.
func NewStoredAgents(home string, v *vault.Vault, locks ports.Locks) *Agents {
	a := &Agents{home: home}
	s := &stored{vault: v, locks: locks, parse: a.parse, readings: map[string]*reading{}}
	s.follow, a.storage = vault.Watch(v, s.catchUp), s
	return a
}

// stored is a shelf in the store.
type stored struct {
	vault *vault.Vault
	locks ports.Locks
	parse parser
	// follow marks what has changed as stale, and fails while the store is out of reach.
	follow func(context.Context) (struct{}, error)

	mu       sync.Mutex
	seen     vault.PolicyChange
	readings map[string]*reading
}

// reading is what one policy's text came to.
type reading struct {
	fresh atomic.Bool

	mu       sync.Mutex
	text     string
	settings *agent.Agent
	invalid  error
}

// storeError is a failure of the store itself, whatever it wraps.
type storeError struct{ error }

func (e storeError) Unwrap() error { return e.error }

// transact keeps work's own errors apart from the store's.
func transact(begin func(context.Context, func(vault.Tx) error) error, work func(vault.Tx) error) error {
	var own error
	err := begin(context.Background(), func(tx vault.Tx) error {
		own = work(tx)
		return own
	})
	if err != nil && err != own { //nolint:errorlint // a store that adds to it has failed itself
		return storeError{err}
	}
	return err
}

func (s *stored) path(doc agent.Document) string { return "the store's " + doc.Path() }

func textIn(tx vault.Tx, doc agent.Document) (string, error) {
	text, found, err := vault.GetDocument(tx, doc)
	if !found {
		err = fs.ErrNotExist
	}
	return text, err
}

func (s *stored) read(doc agent.Document) (text string, err error) {
	err = transact(s.vault.View, func(tx vault.Tx) error {
		text, err = textIn(tx, doc)
		return err
	})
	return text, err
}

func (s *stored) write(doc agent.Document, text string, accept func(string, error) error) error {
	return transact(s.vault.Update, func(tx vault.Tx) error {
		if err := accept(textIn(tx, doc)); err != nil {
			return err
		}
		return vault.PutDocument(tx, doc, text)
	})
}

func (s *stored) create(doc agent.Document, text string) error {
	return s.write(doc, text, func(_ string, err error) error {
		if isMissing(err) {
			return nil
		}
		return fs.ErrExist
	})
}

func (s *stored) remove(doc agent.Document) error {
	return transact(s.vault.Update, func(tx vault.Tx) error {
		found, err := vault.DeleteDocument(tx, doc)
		if !found {
			return fs.ErrNotExist
		}
		return err
	})
}

func (s *stored) agents() (names []string, err error) {
	err = transact(s.vault.View, func(tx vault.Tx) error {
		names = vault.AgentNames(tx)
		return nil
	})
	return names, err
}

func (s *stored) documents() (documents []agent.Document, err error) {
	err = transact(s.vault.View, func(tx vault.Tx) error {
		documents = nil
		for _, name := range vault.AgentNames(tx) {
			documents = append(documents, agent.PolicyOf(name))
			for _, skill := range vault.SkillNames(tx, name) {
				documents = append(documents, agent.Document{Agent: name, Skill: skill})
			}
		}
		return nil
	})
	return documents, err
}

func (s *stored) lock(ctx context.Context, name string) (unlock func(), err error) {
	return s.locks.Lock(ctx, agentFile+" of "+name)
}

func (*stored) stamp(string) string { return "" }

func (s *stored) catchUp(tx vault.Tx) (none struct{}, err error) {
	latest, changed, complete, err := vault.PolicyChangesSince(tx, s.seen) // the watch runs one of these at a time
	if err != nil {
		return none, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seen = latest
	if !complete {
		for _, r := range s.readings {
			r.fresh.Store(false)
		}
	}
	for _, name := range changed {
		if r := s.readings[name]; r != nil {
			r.fresh.Store(false)
		}
	}
	return none, nil
}

func (s *stored) settings(name string) (*agent.Agent, error) {
	if _, err := s.follow(context.Background()); err != nil {
		return nil, storeError{err}
	}
	s.mu.Lock()
	r := s.readings[name]
	if r == nil {
		r = &reading{}
		s.readings[name] = r
	}
	s.mu.Unlock()

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.fresh.Swap(true) { // before the read, so that a change during it is not forgotten
		return r.settings, r.invalid
	}
	text, err := s.read(agent.PolicyOf(name))
	if err != nil {
		r.fresh.Store(false)
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.readings, name) // made-up names must not fill the map
		return nil, err
	}
	if r.settings == nil || text != r.text {
		r.text = text
		r.settings, r.invalid = s.parse(name, text)
	}
	return r.settings, r.invalid
}
