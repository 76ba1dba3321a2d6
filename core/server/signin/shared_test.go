package signin_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/signin"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

func docsOf(agent string) server.ID { return server.ID{Agent: agent, Name: docs.Name} }

func (w *harness) borrower(agent string) bridge {
	w.Helper()
	w.ok(w.connector.Vault.Update(w.Context(), func(tx vault.Tx) error {
		return vault.Servers.PutShared(tx, server.Record{ID: docsOf(agent), Owner: docs.Agent})
	}))
	record, err := w.connector.Stored(w.Context(), docsOf(agent))
	w.ok(err)
	return bridge{record, w.connector.Credentials(record)}
}

func (w *harness) handOver(from, to string) error {
	sharing := install.New(install.Config{Vault: w.connector.Vault, Audit: w.log, Locks: w.store}).Sharing
	return sharing.HandOver(w.Context(), docsOf(from), to, "")
}

func TestTenAgentsRenewOneGrantOnceAlsoWhileItIsHandedAround(t *testing.T) {
	w := newHarness(t, quirks{})
	all := []bridge{w.connected(signin.Request{})}
	for i := range 9 {
		all = append(all, w.borrower(fmt.Sprint("agent", i)))
	}
	for round, owner := range all[:9] {
		w.pass(time.Hour)
		failures := make([]error, len(all)+1)
		var work sync.WaitGroup
		for i, b := range all {
			work.Go(func() { failures[i] = b.call(t.Context(), "echo") })
		}
		work.Go(func() { failures[len(all)] = w.handOver(owner.dialled.Agent, all[round+1].dialled.Agent) })
		work.Wait()
		for _, err := range failures {
			w.ok(err)
		}
		equal(w, "renewals", w.Refreshes(), round+1)
	}
}

// interceptedLocks runs a change between a caller's choice of a lock and its getting it.
type interceptedLocks struct {
	ports.Locks
	change func()
	names  []string
}

func (m *interceptedLocks) Lock(ctx context.Context, name string) (func(), error) {
	m.change()
	m.names = append(m.names, name)
	return m.Locks.Lock(ctx, name)
}

func TestARenewalThatWaitedOutAHandoverTakesTheNewOwnersLock(t *testing.T) {
	w := newHarness(t, quirks{})
	w.connected(signin.Request{})
	b := w.borrower("ada")
	locks := &interceptedLocks{Locks: w.store, change: sync.OnceFunc(func() { w.ok(w.handOver("nova", "ada")) })}
	w.connector.Locks = locks
	w.pass(time.Hour)
	w.ok(b.call(t.Context(), "echo"))
	equal(w, "locks", locks.names, []string{"grant/nova/docs", "grant/ada/docs"})
}

func TestARotatedTokenIsKeptThoughTheBorrowerWhoAskedIsGone(t *testing.T) {
	w := newHarness(t, quirks{})
	owner, b := w.connected(signin.Request{}), w.borrower("ada")
	w.Change(func(q *quirks) {
		q.OnToken = func() {
			w.ok(w.connector.Vault.Update(t.Context(), func(tx vault.Tx) error { return vault.Servers.Delete(tx, b.dialled.Key()) }))
		}
	})
	w.pass(time.Hour)
	_, err := b.Token(t.Context())
	w.ok(err)
	w.ok(owner.call(t.Context(), "echo"))
	equal(w, "renewals", w.Refreshes(), 1)
}

func TestABorrowerCannotMoveRevokeOrReplaceTheGrant(t *testing.T) {
	w := newHarness(t, quirks{})
	w.connected(signin.Request{})
	_, earlier := w.consent(signin.Request{ID: docsOf("ada")})
	b := w.borrower("ada")
	w.fails(errOf(w.paste(earlier)), "while this sign-in was under way")
	w.fails(errOf(w.begin(signin.Request{ID: docsOf("ada"), URL: secret.New(w.URL() + "/other")})), "borrows server docs from nova")
	_, err := w.connector.Disconnect(t.Context(), docsOf("ada"), true, "")
	w.fails(err, "owner with --agent nova")
	w.ok(b.call(t.Context(), "echo"))

	w.EndGrants()
	w.fails(b.call(t.Context(), "echo"), "toolgate connect docs --agent nova")
	equal(w, "the owner's status", w.stored().Status, server.NeedsSignIn)
	w.connected(signin.Request{})
	w.ok(b.call(t.Context(), "echo"))
}
