package gatestore_test

import (
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/gate/gatestore"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/vault"
)

func TestAFailureIsWrittenOnlyWhenItIsNews(t *testing.T) {
	h, start := newHome(t), time.Unix(1e9, 0)
	record := server.Record{ID: files, Status: server.Local, Updated: start, Command: &server.Command{Program: "files"}}
	put := func(r server.Record) {
		must(t, h.vault.Update(t.Context(), func(tx vault.Tx) error { return vault.Servers.Put(tx, r.Key(), r) }))
	}
	save := func(failure *server.Failure) { must(t, gatestore.SaveFailure(h.vault)(t.Context(), record, failure)) }
	fail := func(cause string, after time.Duration) {
		save(&server.Failure{Time: start.Add(after), Code: problem.Unavailable, Cause: cause, Updated: record.Updated})
	}
	stored := func(r server.Record) (cause string) {
		must(t, h.vault.View(t.Context(), func(tx vault.Tx) error {
			if failure := gatestore.LoadFailure(tx, r); failure != nil {
				cause = failure.Cause
			}
			return nil
		}))
		return cause
	}
	put(record)
	h.writesNothing(func() { save(nil) })
	const first, later = "10:15:01 port 40001: HTTP 503", "10:15:02 port 40002: HTTP 503"
	fail(first, 0)
	h.writesNothing(func() { fail(first, time.Hour); fail(later, time.Second) })
	equal(t, first, stored(record))
	fail(later, time.Hour)
	equal(t, later, stored(record))
	fail("10:15:02 port 40002: HTTP 502", time.Hour)
	equal(t, "10:15:02 port 40002: HTTP 502", stored(record))
	save(nil)
	equal(t, "", stored(record))

	fail("third", 0)
	changed := record
	changed.Updated = start.Add(time.Hour)
	put(changed)
	equal(t, "", stored(changed))
	h.writesNothing(func() { fail("from the earlier session", time.Hour) })
}

func TestAFailureThatWasStoredWithASecretIsReadWithoutIt(t *testing.T) {
	h, command := newHome(t), server.NewCommand([]string{"files", "--hook", "https://hooks.example.com/hunter2"})
	record := server.Record{ID: files, Status: server.Local, Command: &command}
	must(t, h.vault.Update(t.Context(), func(tx vault.Tx) error { return vault.Servers.Put(tx, record.Key(), record) }))
	must(t, gatestore.SaveFailure(h.vault)(t.Context(), record, &server.Failure{Cause: "cannot post to https://hooks.example.com/hunter2"}))
	must(t, h.vault.View(t.Context(), func(tx vault.Tx) error {
		equal(t, "cannot post to https://hooks.example.com/[secret]", gatestore.LoadFailure(tx, record).Cause)
		return nil
	}))
}
