package gatestore

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/store/vault"
)

// started has keys that sort by server and week, so that the old ones come first.
var started = vault.Declare[taskEntry]("tasks", vault.ServerInKey, vault.KeepUnlessLost)

const (
	week      = 7 * 24 * time.Hour
	keptWeeks = 4
)

type taskEntry struct {
	Key  string `json:"key"`
	Week int64  `json:"week"`
}

func taskKey(o gate.TaskOwner, week int64, id string) string {
	return fmt.Sprintf("%s/%06d/%.16x", o.Server.Key(), week, sha256.Sum256([]byte(o.Lane.String()+" "+id)))
}

// Tasks holds the owners. It is safe for concurrent use.
type Tasks struct {
	Vault *vault.Vault
	Now   func() time.Time
}

func (l *Tasks) week() int64 { return l.Now().Unix() / int64(week.Seconds()) }

// Remember notes that o has started a task.
func (l *Tasks) Remember(ctx context.Context, o gate.TaskOwner, id string) error {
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
		key := taskKey(o, now, id)
		return started.Put(tx, key, taskEntry{Key: key, Week: now})
	})
}

// Owned reports for each id whether it is a task of o's.
func (l *Tasks) Owned(ctx context.Context, o gate.TaskOwner, ids ...string) ([]bool, error) {
	now, owned := l.week(), make([]bool, len(ids))
	return owned, l.Vault.View(ctx, func(tx vault.Tx) error {
		for i, id := range ids {
			for week := now; week >= now-keptWeeks && !owned[i]; week-- {
				owned[i] = started.Has(tx, taskKey(o, week, id))
			}
		}
		return nil
	})
}

func drop(tx vault.Tx, keys []string) error {
	for _, key := range keys {
		if err := started.Delete(tx, key); err != nil {
			return err
		}
	}
	return nil
}
