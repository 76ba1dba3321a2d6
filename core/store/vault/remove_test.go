package vault_test

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/fixtures/fakes/memory"
)

var (
	homeRows   = vault.Declare[int]("home", vault.HomeOwned, vault.FromBackup)
	agentRows  = vault.Declare[int]("by_agent", vault.AgentInKey, vault.FromBackup).Holding("notes")
	serverRows = vault.Declare[int]("by_server", vault.ServerInKey, vault.FromBackup).Holding("notes")
	valueRows  = vault.Declare[vault.Owner]("by_value", vault.OwnerInValue(func(o vault.Owner) vault.Owner { return o }), vault.FromBackup)

	counted  = vault.RemovedBy(callCounter{})
	calls    = vault.Declare[int]("calls", counted, vault.FromBackup)
	_        = vault.Declare[int]("shares_the_call", counted, vault.FromBackup)
	novaDocs = server.ID{Agent: "nova", Name: "docs"}
)

// callCounter counts how often it is called.
type callCounter struct{}

func (callCounter) Remove(tx vault.Tx, _ server.ID) error {
	n, _, err := calls.Get(tx, "n")
	return errors.Join(err, calls.Put(tx, "n", n+1))
}

// vaultWithRows has rows of two agents and two servers whose names begin alike.
func vaultWithRows(t *testing.T) *vault.Vault {
	v := memory.NewVault()
	must(t, v.Update(t.Context(), func(tx vault.Tx) error {
		for _, key := range []string{"nova", "nova/docs", "nova/docs/1", "nova/docs2", "nova2/docs"} {
			must(t, errors.Join(homeRows.Put(tx, key, 0), agentRows.Put(tx, key, 0), serverRows.Put(tx, key, 0)))
		}
		for key, owner := range map[string]vault.Owner{
			"agent": {Agent: "nova"}, "server": {Agent: "nova", Server: "docs"}, "other": {Agent: "nova2", Server: "docs"}, "user": {User: "nova"},
		} {
			must(t, valueRows.Put(tx, key, owner))
		}
		return errors.Join(tx.Put(vault.Record{Table: string(valueRows), Key: "unreadable", Plain: []byte("1")}),
			vault.Servers.Put(tx, novaDocs.Key(), server.Record{ID: novaDocs}))
	}))
	return v
}

func allKeys(t *testing.T, v *vault.Vault) map[string]bool {
	keys := map[string]bool{}
	must(t, v.View(t.Context(), func(tx vault.Tx) error {
		for _, table := range tx.Tables() {
			for r := range tx.Records(table) {
				keys[table+" "+r.Key] = true
			}
		}
		return nil
	}))
	return keys
}

func TestARemovalDeletesExactlyItsOwnersRows(t *testing.T) {
	for name, c := range map[string]struct {
		id     server.ID // zero for the user
		gone   []string
		counts map[vault.Contents]int
	}{
		"a server": {
			novaDocs,
			[]string{"servers nova/docs", "by_server nova/docs", "by_server nova/docs/1", "by_value server"},
			map[vault.Contents]int{vault.ServerRows: 1, "notes": 2},
		},
		"an agent": {
			server.ID{Agent: "nova"},
			[]string{
				"servers nova/docs", "by_value server", "by_value agent", "by_value unreadable",
				"by_server nova", "by_server nova/docs", "by_server nova/docs/1", "by_server nova/docs2",
				"by_agent nova", "by_agent nova/docs", "by_agent nova/docs/1", "by_agent nova/docs2",
			},
			map[vault.Contents]int{vault.ServerRows: 1, "notes": 8},
		},
		"a user": {gone: []string{"by_value user", "by_value unreadable"}},
	} {
		t.Run(name, func(t *testing.T) {
			v := vaultWithRows(t)
			want := allKeys(t, v)
			for _, key := range c.gone {
				delete(want, key)
			}
			remove := func(tx vault.Tx) error { return vault.RemoveUserRows(tx, "nova") }
			if c.id.Agent != "" {
				remove, want["calls n"] = func(tx vault.Tx) error { return vault.Remove(tx, c.id) }, true
				must(t, v.View(t.Context(), func(tx vault.Tx) error {
					counts, err := vault.CountRemoval(tx, c.id)
					if diff := cmp.Diff(c.counts, counts); diff != "" {
						t.Error(diff)
					}
					return err
				}))
			}
			must(t, v.Update(t.Context(), func(tx vault.Tx) error {
				must(t, remove(tx))
				n, _, err := calls.Get(tx, "n")
				if n > 1 {
					t.Errorf("a remover that two tables share was called %d times", n)
				}
				return err
			}))
			if diff := cmp.Diff(want, allKeys(t, v)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestARemovalIsRefusedWhileAServerIsShared(t *testing.T) {
	v := vaultWithRows(t)
	must(t, v.Update(t.Context(), func(tx vault.Tx) error {
		return vault.Servers.PutShared(tx, server.Record{ID: server.ID{Agent: "vega", Name: "docs"}, Owner: "nova"})
	}))
	for _, id := range []server.ID{novaDocs, {Agent: "nova"}} {
		wantError(t, v.Update(t.Context(), func(tx vault.Tx) error { return vault.Remove(tx, id) }), "vega")
	}
}

func TestARemovalIsRefusedIfAnUndeclaredTableMentionsTheOwner(t *testing.T) {
	for _, row := range []vault.Record{{Key: "nova/docs", Plain: []byte("1")}, {Key: "1", Plain: []byte(`{"agent":"nova","server":"docs"}`)}} {
		v := vaultWithRows(t)
		row.Table = "later"
		must(t, v.Update(t.Context(), func(tx vault.Tx) error { return tx.Put(row) }))
		remove := func(id server.ID) error {
			return v.Update(t.Context(), func(tx vault.Tx) error { return vault.Remove(tx, id) })
		}
		wantError(t, remove(novaDocs), "table later mentions nova")
		wantError(t, remove(server.ID{Agent: "nova"}), "table later mentions nova")
		wantError(t, remove(server.ID{}), "must name an agent")
		must(t, v.Update(t.Context(), func(tx vault.Tx) error { return valueRows.DeleteOwned(tx, vault.Owner{User: "nova"}) }))
		if allKeys(t, v)["by_value user"] {
			t.Error("an undeclared table kept a row in another table from being deleted")
		}
		must(t, errors.Join(remove(server.ID{Agent: "nova", Name: "mail"}), remove(server.ID{Agent: "vega"})))
	}
}

func TestAnUndeclaredTableTakesNoRows(t *testing.T) {
	err := memory.NewVault().Update(t.Context(), func(tx vault.Tx) error { return vault.Table[int]("forgotten").Put(tx, "a", 1) })
	wantError(t, err, "forgotten is not declared")
}
