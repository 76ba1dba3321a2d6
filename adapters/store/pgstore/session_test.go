package pgstore_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/toolgate/toolgate/adapters/runtimes"
	"github.com/toolgate/toolgate/adapters/store/pgstore"
	"github.com/toolgate/toolgate/fixtures/peers/postgres"
	"github.com/toolgate/toolgate/ports"
)

// revision retries if a loaded machine has delayed the heartbeat.
func revision(t *testing.T, s *pgstore.Store, table string) (n uint64) {
	t.Helper()
	eventually(t, "a revision", func() bool {
		err := s.CatchUp(t.Context())
		if err == nil {
			n, err = s.Revision(table)
		}
		return err == nil
	})
	return n
}

func seesOtherProcessesChanges(t *testing.T, url string) {
	a, b := open(t, url), open(t, url)
	other := revision(t, b, "other")
	for range 50 {
		before := revision(t, b, "t")
		must(t, put(t.Context(), a, "a"))
		if revision(t, b, "t") == before {
			t.Fatal("a change went unnoticed")
		}
	}
	before := revision(t, b, "t")
	must(t, a.Update(t.Context(), func(tx ports.Tx) error { return tx.Delete("t", "missing") }))
	if revision(t, b, "t") != before || revision(t, b, "other") != other {
		t.Error("a revision changed though its table did not")
	}
}

func noticesFrozenConnection(t *testing.T, url string) {
	proxy := postgres.NewProxy(t, url)
	s := open(t, proxy.URL)
	before := revision(t, s, "t")
	proxy.Freeze()
	time.Sleep(time.Second + 10*time.Millisecond)
	_, err := s.Revision("t")
	wantError(t, err, "cannot be reached (it does not answer)")
	postgres.Query(t, url, endSessions)
	must(t, put(t.Context(), open(t, url), "missed"))
	proxy.Resume()
	if revision(t, s, "t") == before {
		t.Error("a change went unnoticed")
	}
}

func frozenLeaderLosesLock(t *testing.T, url string) {
	proxy := postgres.NewProxy(t, url)
	frozen, other := open(t, proxy.URL), open(t, url)
	err := frozen.Lead(t.Context(), "leader", func(ctx context.Context) error {
		must(t, put(ctx, frozen, "as leader"))
		wantError(t, frozen.Update(ctx, func(tx ports.Tx) error {
			proxy.Freeze()
			must(t, other.Lead(t.Context(), "leader", func(ctx context.Context) error { return put(ctx, other, "successor") }))
			<-ctx.Done()
			proxy.Resume()
			return tx.Put("t", "under way", nil)
		}), "cannot be reached")
		wantError(t, put(context.WithoutCancel(ctx), frozen, "deposed"), "lost the leader's lock")
		return nil
	})
	wantError(t, err, "lost the leader's lock")
	if got := keys(t, other); !slices.Equal(got, []string{"as leader", "successor"}) {
		t.Errorf("the store holds %q", got)
	}
}

func keepsSlowUpdate(t *testing.T, url string) {
	must(t, open(t, url).Update(t.Context(), func(tx ports.Tx) error {
		time.Sleep(5500 * time.Millisecond)
		return tx.Put("t", "slow", nil)
	}))
}

func waitsWithoutConnections(t *testing.T, url string) {
	stores := []*pgstore.Store{open(t, url), open(t, url)}
	var group sync.WaitGroup
	for i := range 60 {
		group.Go(func() {
			s, name := stores[i%2], fmt.Sprint(i%15)
			unlock, err := s.Lock(t.Context(), name)
			if err != nil {
				t.Error(err)
				return
			}
			defer unlock()
			err = s.Update(t.Context(), func(tx ports.Tx) error {
				if tx.Get("t", name) != nil {
					return errors.New("two holders")
				}
				return tx.Put("t", name, nil)
			})
			if err = errors.Join(err, s.Update(t.Context(), func(tx ports.Tx) error { return tx.Delete("t", name) })); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	if held := postgres.Query(t, url, `select 1 from pg_stat_activity where datname = current_database() and application_name = 'toolgate'`); len(held) != 4 {
		t.Errorf("two processes have %d connections, want a session and a writer each", len(held))
	}
}

func knowsLiveRuns(t *testing.T, url string) {
	there, here := open(t, url), open(t, url).RunFolders(runtimes.RunFolders{Dir: t.TempDir()})
	folder, err := there.RunFolders(runtimes.RunFolders{Dir: t.TempDir()}).Create(t.Context(), "live")
	must(t, err)
	defer func() { must(t, folder.Remove()) }()
	alive := func(want ...string) func() bool {
		return func() bool {
			got, err := here.Alive(t.Context(), []string{"dead", "live"})
			return err == nil && slices.Equal(got, want)
		}
	}
	eventually(t, "the run to be alive", alive("live"))
	postgres.Query(t, url, endSessions)
	eventually(t, "its lock to be taken again", alive("live"))
	there.Close()
	eventually(t, "the run to be dead", alive())
}
