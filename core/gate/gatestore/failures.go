package gatestore

import (
	"context"
	"errors"
	"regexp"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/vault"
)

// failures has a row for each server that did not work when it was last used.
var failures = vault.Declare[server.Failure]("server_failures", vault.ServerInKey, vault.Discard)

// causeLifetime is how long a stored cause stands for others that differ only in what [varying] matches.
const causeLifetime = time.Minute

// varying matches a time, an address, a port or an id, which may differ for every call. It matches no HTTP or exit status.
var varying = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\d+(?:[-:.]\d+)+|[\da-fA-F-]{8,}|\d{4,}`) })

// failureKey returns the key of a server's row. A shared remote server is the same for all its agents, so it has its
// owner's. A local one runs in a process for each agent, with that agent's files.
func failureKey(s server.Summary) string {
	if s.Owner != "" && s.Host != "" {
		s.Agent = s.Owner
	}
	return s.Key()
}

// LoadFailure returns a server's failure. It returns nil if there is none that can be read, if the
// server has been changed since, or if its status already says that it takes no calls. The cause is
// scrubbed again, since an earlier version may have stored it.
func LoadFailure(tx vault.Tx, record server.Record) *server.Failure {
	failure := storedFailure(tx, record.Summary())
	if failure != nil {
		failure.Cause = redact.OutputScrubber(record)(failure.Cause)
	}
	return failure
}

func storedFailure(tx vault.Tx, record server.Summary) *server.Failure {
	failure := loadRow(tx, failureKey(record), record)
	if failure == nil {
		return ownersFailedStart(tx, record)
	}
	return failure
}

// ownersKey returns the key of the owner's row for a local server that is borrowed, and otherwise "".
// A failure to start is stored there too, since all its agents run the same command.
func ownersKey(s server.Summary) string {
	if s.Owner == "" || s.Host != "" {
		return ""
	}
	return server.ID{Agent: s.Owner, Name: s.Name}.Key()
}

func ownersFailedStart(tx vault.Tx, record server.Summary) *server.Failure {
	if key := ownersKey(record); key != "" {
		if failure := loadRow(tx, key, record); failure != nil && failure.AtStart {
			return failure
		}
	}
	return nil
}

func loadRow(tx vault.Tx, key string, record server.Summary) *server.Failure {
	failure, found, err := failures.Get(tx, key)
	if !found || err != nil || !failure.Updated.Equal(record.Updated) || record.Status != server.Connected && record.Status != server.Local {
		return nil
	}
	return &failure
}

// SaveFailure returns the [gate.Config.SaveFailure] for stored servers. It writes only what is news.
func SaveFailure(v *vault.Vault) func(context.Context, server.Record, *server.Failure) error {
	return func(ctx context.Context, record server.Record, failure *server.Failure) error {
		var news bool
		if err := v.View(ctx, func(tx vault.Tx) error { news = isNews(tx, record, failure); return nil }); err != nil || !news {
			return err
		}
		return v.Update(ctx, func(tx vault.Tx) error {
			summary := record.Summary()
			own, owners := failureKey(summary), ownersKey(summary)
			switch {
			case !isNews(tx, record, failure):
				return errUnchanged
			case failure == nil && ownersFailedStart(tx, summary) != nil:
				return errors.Join(failures.Delete(tx, own), failures.Delete(tx, owners))
			case failure == nil:
				return failures.Delete(tx, own)
			case failure.AtStart && owners != "":
				return errors.Join(failures.Put(tx, own, *failure), failures.Put(tx, owners, *failure))
			}
			return failures.Put(tx, own, *failure)
		})
	}
}

func isNews(tx vault.Tx, record server.Record, failure *server.Failure) bool {
	current, found, err := vault.Servers.Get(tx, record.Key())
	if !found || err != nil || !current.Updated.Equal(record.Updated) || current.Usable() != nil {
		return false
	}
	stored := storedFailure(tx, current.Summary())
	switch {
	case stored == nil || failure == nil:
		return stored != failure
	case stored.Code != failure.Code, varying().ReplaceAllString(stored.Cause, "") != varying().ReplaceAllString(failure.Cause, ""):
		return true
	}
	return stored.Cause != failure.Cause && failure.Time.Sub(stored.Time) >= causeLifetime
}
