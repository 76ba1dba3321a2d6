// Package gate remembers who started each task at a server.
//
// A server tells tasks apart by the credential that started them, which the
// lanes of an agent have in common, and so do agents that share a connection.
// An owner is remembered for at least four weeks, by every process of the home.
package gate

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/vault"
)

// started has keys that sort by server and week, so that the old ones come first.
const started vault.Table[taskEntry] = "tasks"

const (
	week      = 7 * 24 * time.Hour
	keptWeeks = 4
)

type taskEntry struct {
	Key  string `json:"key"`
	Week int64  `json:"week"`
}

// TaskOwner is an agent in one lane, at one of its servers.
type TaskOwner struct {
	Server server.ID
	Lane   policy.Lane
}

func (o TaskOwner) key(week int64, id string) string {
	return fmt.Sprintf("%s/%06d/%.16x", o.Server.Key(), week, sha256.Sum256([]byte(o.Lane.String()+" "+id)))
}

// Tasks holds the owners. It is safe for concurrent use.
type Tasks struct {
	Vault *vault.Vault
	Now   func() time.Time
}

func (l *Tasks) week() int64 { return l.Now().Unix() / int64(week.Seconds()) }

// Remember notes that o has started a task.
func (l *Tasks) Remember(ctx context.Context, o TaskOwner, id string) error {
	now := l.week()
	return l.Vault.Update(ctx, func(tx vault.Tx) error {
		var old []string
		for e, err := range started.All(tx, o.Server.Key()+"/") {
			if err != nil || e.Week >= now-keptWeeks {
				break
			}
			old = append(old, e.Key)
		}
		if err := drop(tx, old); err != nil {
			return err
		}
		key := o.key(now, id)
		return started.Put(tx, key, taskEntry{Key: key, Week: now})
	})
}

// Owned reports for each id whether it is a task of o's.
func (l *Tasks) Owned(ctx context.Context, o TaskOwner, ids ...string) ([]bool, error) {
	now, owned := l.week(), make([]bool, len(ids))
	return owned, l.Vault.View(ctx, func(tx vault.Tx) error {
		for i, id := range ids {
			for week := now; week >= now-keptWeeks && !owned[i]; week-- {
				owned[i] = started.Has(tx, o.key(week, id))
			}
		}
		return nil
	})
}

// ForgetTasks drops what is known of a server's tasks, or of all the agent's if id has no name.
func ForgetTasks(tx vault.Tx, id server.ID) error {
	prefix := id.Key()
	if id.Name != "" {
		prefix += "/"
	}
	return drop(tx, started.Keys(tx, prefix))
}

func drop(tx vault.Tx, keys []string) error {
	for _, key := range keys {
		if err := started.Delete(tx, key); err != nil {
			return err
		}
	}
	return nil
}
