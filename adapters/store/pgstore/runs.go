package pgstore

import (
	"context"
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/retry"
	"github.com/toolgate/toolgate/ports"
)

// RunFolders shows every machine which runs are alive: each holds a lock for as long as it has its folder.
func (s *Store) RunFolders(local ports.RunFolders) ports.SharedRunFolders {
	return runFolders{local, s}
}

type runFolders struct {
	ports.RunFolders
	store *Store
}

type runFolder struct {
	ports.RunFolder
	unlock func()
}

func runLock(id string) string { return "run/" + id }

func (f runFolders) Create(ctx context.Context, id string) (ports.RunFolder, error) {
	unlock, err := f.store.Lock(ctx, runLock(id))
	if err != nil {
		return nil, err
	}
	folder, err := f.RunFolders.Create(ctx, id)
	if err != nil {
		unlock()
		return nil, err
	}
	return runFolder{folder, unlock}, nil
}

func (f runFolder) Remove() error {
	defer f.unlock()
	return f.RunFolder.Remove()
}

// Alive looks twice for a lock that is free, since its holder may be connecting again.
func (f runFolders) Alive(ctx context.Context, ids []string) (alive []string, err error) {
	for _, pause := range []time.Duration{0, reclaimWait} {
		var probes []statement
		for _, id := range ids {
			probes = append(probes, sql(`select not pg_try_advisory_xact_lock_shared($1)`, bigint(lockKey(runLock(id)))))
		}
		retry.Sleep(ctx, pause)
		err = f.store.pool.use(ctx, f.store.pool.readers, probes, func(_ *conn, held []rows) error {
			for i, id := range ids {
				if held[i].yes() && !slices.Contains(alive, id) {
					alive = append(alive, id)
				}
			}
			return nil
		})
		if err != nil || len(alive) == len(ids) {
			break
		}
	}
	return alive, err
}
