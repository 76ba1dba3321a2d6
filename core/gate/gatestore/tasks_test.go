package gatestore

import (
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/fixtures/fakes/memory"
)

func TestOwnersAreDeletedWhenOldOrWithTheirServer(t *testing.T) {
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	l := Tasks{Vault: vault.New(memory.NewStore(), new(memory.Keys)), Now: func() time.Time { return now }}
	leaves := func(want int, err error) {
		t.Helper()
		var keys []string
		if err == nil {
			err = l.Vault.View(t.Context(), func(tx vault.Tx) error {
				keys = taskOwners.Keys(tx, "")
				return nil
			})
		}
		if err != nil || len(keys) != want {
			t.Fatalf("got %v and %v, want %d keys", keys, err, want)
		}
	}
	remember := func(name, id string) error {
		return l.Remember(t.Context(), gate.TaskOwner{Server: server.ID{Agent: "nova", Name: name}}, id)
	}
	forget := func(name string) error {
		return l.Vault.Update(t.Context(), func(tx vault.Tx) error { return vault.Remove(tx, server.ID{Agent: "nova", Name: name}) })
	}
	leaves(1, remember("depot", "first"))
	now = now.Add(keptWeeks * week)
	leaves(2, remember("depot", "second"))
	for _, want := range []bool{true, false} {
		if owned, err := l.Owned(t.Context(), gate.TaskOwner{Server: server.ID{Agent: "nova", Name: "depot"}}, "first"); err != nil || owned[0] != want {
			t.Fatalf("on %v: got %v and %v, want %v", now, owned, err, want)
		}
		now = now.Add(week)
	}
	leaves(2, remember("depot", "third"))
	leaves(3, remember("depot2", "fourth"))
	leaves(1, forget("depot"))
	leaves(0, forget(""))
}
