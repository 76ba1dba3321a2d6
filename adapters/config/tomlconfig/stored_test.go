package tomlconfig_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"testing"

	"github.com/toolgate/toolgate/adapters/config/tomlconfig"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/fixtures/fakes/memory"
	"github.com/toolgate/toolgate/ports"
	"github.com/toolgate/toolgate/ports/porttest"
)

func TestStoredAgentsContract(t *testing.T) {
	porttest.Agents(t, func(t *testing.T) func() ports.Agents {
		home, store, keys := t.TempDir(), memory.NewStore(), &memory.Keys{}
		return func() ports.Agents { return tomlconfig.NewStoredAgents(home, vault.New(store, keys), store) }
	})
}

type countingStore struct {
	*memory.Store
	views int
}

func (s *countingStore) View(ctx context.Context, read func(ports.Tx) error) error {
	s.views++
	return s.Store.View(ctx, read)
}

func TestAReplicaRereadsOnlyThePolicyThatChanged(t *testing.T) {
	store := &countingStore{Store: memory.NewStore()}
	v := vault.New(store, &memory.Keys{})
	agents := tomlconfig.NewStoredAgents(t.TempDir(), v, store)
	put := func(name, text string, times int) {
		must(t, v.Update(t.Context(), func(tx vault.Tx) (err error) {
			for range times {
				err = errors.Join(err, vault.PutDocument(tx, agent.Document{Agent: name}, text))
			}
			return err
		}))
	}
	readsOfAll := func(rulesOfNova int) int {
		before := store.views
		wantRules(t, agents, rulesOfNova)
		for i := range 20 {
			_, err := agents.Get(fmt.Sprint("other", i))
			must(t, err)
		}
		return store.views - before
	}
	for i := range 20 {
		put(fmt.Sprint("other", i), oneRule, 1)
	}
	put("nova", oneRule, 1)
	readsOfAll(1)
	idle := readsOfAll(1)
	put("nova", twoRules, 1)
	if edited := readsOfAll(2); idle != 0 || edited != 2 {
		t.Errorf("%d reads when idle, and %d after an edit; want none, and the journal and the policy", idle, edited)
	}

	put("nova", oneRule, 1)
	put("other0", oneRule, 1001) // These edits push nova's out of the journal.
	readsOfAll(1)

	store.Fail(fmt.Errorf("its socket: %w", fs.ErrNotExist))
	if got, err := agents.Get("nova"); got != nil || err == nil || errors.Is(err, agent.ErrUnknown) {
		t.Errorf("without the store, Get = %v, %v", got, err)
	}
}
