package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// Withdrawal says that the registry has deleted or deprecated the version that a server was installed
// from.
type Withdrawal struct {
	server.ID
	Origin registry.Origin
	// Obstacle has the reason [registry.Deleted] or [registry.Deprecated], and the registry's message.
	registry.Obstacle
	// Failure is set in place of the obstacle if the registry could not be asked.
	Failure error
}

// Withdrawals asks the registry about the installed version of each server that came from it, local or
// remote. Asking for the latest version would not do, since an older one takes the place of a deleted one.
// The registry is opened only if there is such a server, and is not asked again once it has failed.
func Withdrawals(ctx context.Context, v *vault.Vault, open func() (ports.Registry, error), records []server.Record) (found []Withdrawal, err error) {
	installed, err := origins(ctx, v, records)
	if err != nil || len(installed) == 0 {
		return nil, err
	}
	asked := map[registry.Origin]registry.Obstacle{} // Each version is looked up once, however many agents have it.
	reg, failure := open()
	for _, w := range installed {
		var known bool
		if w.Obstacle, known = asked[w.Origin]; !known {
			if failure == nil {
				w.Obstacle, failure = withdrawalOf(ctx, reg, w.Origin)
			}
			if w.Failure = failure; failure == nil {
				asked[w.Origin] = w.Obstacle
			}
		}
		if w.Reason != "" || w.Failure != nil {
			found = append(found, w)
		}
	}
	return found, nil
}

// KnownWithdrawals is [Withdrawals] by what the registry has said earlier, so it leaves out
// a server that has been removed or upgraded since.
func KnownWithdrawals(ctx context.Context, v *vault.Vault, earlier []Withdrawal, records []server.Record) (found []Withdrawal, err error) {
	if len(earlier) == 0 {
		return nil, nil
	}
	installed, err := origins(ctx, v, records)
	for _, w := range installed {
		if at := slices.IndexFunc(earlier, func(e Withdrawal) bool { return e.Origin == w.Origin && e.Failure == nil }); at >= 0 {
			w.Obstacle = earlier[at].Obstacle
			found = append(found, w)
		}
	}
	return found, err
}

// origins returns the servers that came from the registry, each with its origin.
func origins(ctx context.Context, v *vault.Vault, records []server.Record) (installed []Withdrawal, err error) {
	err = v.View(ctx, func(tx vault.Tx) error {
		for _, record := range records {
			from, _, err := sources.Get(tx, record.OwnerID().Key())
			if err != nil {
				return err
			}
			if origin := from.Spec.Candidate.Origin; origin.Server != "" {
				installed = append(installed, Withdrawal{ID: record.ID, Origin: origin})
			}
		}
		return nil
	})
	return installed, err
}

// noteWithdrawals adds to the rows of [Upgrader.Outdated] what the registry says of the installed versions.
func (up *Upgrader) noteWithdrawals(ctx context.Context, reg ports.Registry, records []server.Record, rows []Outdated) ([]Outdated, error) {
	found, err := Withdrawals(ctx, up.vault, func() (ports.Registry, error) { return reg, nil }, records)
	for _, w := range found {
		at := slices.IndexFunc(rows, func(row Outdated) bool { return row.ID == w.ID })
		if at < 0 {
			at, rows = len(rows), append(rows, Outdated{ID: w.ID, Package: cmp.Or(w.Origin.Identifier, w.Origin.Server), Current: w.Origin.ServerVersion})
		}
		row := &rows[at]
		row.Withdrawn, row.Deleted = w.Detail, w.Reason == registry.Deleted
		if w.Failure != nil {
			row.Problem = cmp.Or(row.Problem, w.Failure.Error())
		}
	}
	return rows, err
}

// checkNotDeleted explains why a server is ahead of the registry's latest version, if that is because its
// own was deleted.
func checkNotDeleted(ctx context.Context, reg ports.Registry, origin registry.Origin, latest string) error {
	obstacle, err := withdrawalOf(ctx, reg, origin)
	if obstacle.Reason == registry.Deleted {
		return fmt.Errorf("version %s is deleted, and the latest is now the older %s: name that version to move to it, or remove the server", origin.ServerVersion, latest)
	}
	return err
}

// withdrawalOf returns the registry's obstacle to a version. It is zero for a version that the registry
// does not know, such as that of an imported server.json.
func withdrawalOf(ctx context.Context, reg ports.Registry, origin registry.Origin) (registry.Obstacle, error) {
	entry, err := reg.Get(ctx, origin.Server, origin.ServerVersion)
	switch {
	case errors.Is(err, registry.ErrNotFound):
	case err != nil:
		return registry.Obstacle{}, err
	case entry.Obstacle().Reason == registry.Deleted, entry.Obstacle().Reason == registry.Deprecated:
		return entry.Obstacle(), nil
	}
	return registry.Obstacle{}, nil
}
