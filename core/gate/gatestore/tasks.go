package gatestore

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/store/vault"
)

// taskOwners has a row for each task. Its keys sort by server and week, so that the oldest
// come first.
var taskOwners = vault.Declare[taskEntry]("tasks", vault.ServerInKey, vault.KeepUnlessLost)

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

// Tasks implements [gate.Tasks]. It remembers a task's owner for at least four weeks, and is
// safe for concurrent use.
type Tasks struct {
	Vault *vault.Vault
	Now   func() time.Time
}

func (t *Tasks) week() int64 { return t.Now().Unix() / int64(week.Seconds()) }

// Remember records that o has started a task, and deletes the server's rows that are too old.
func (t *Tasks) Remember(ctx context.Context, o gate.TaskOwner, id string) error {
	now := t.week()
	return t.Vault.Update(ctx, func(tx vault.Tx) error {
		var old []string
		for e, err := range taskOwners.All(tx, o.Server.Key()+"/") {
			if err != nil || e.Week >= now-keptWeeks {
				break
			}
			old = append(old, e.Key)
		}
		if err := deleteTasks(tx, old); err != nil {
			return err
		}
		key := taskKey(o, now, id)
		return taskOwners.Put(tx, key, taskEntry{Key: key, Week: now})
	})
}

// Owned reports for each id whether o started that task.
func (t *Tasks) Owned(ctx context.Context, o gate.TaskOwner, ids ...string) ([]bool, error) {
	now, owned := t.week(), make([]bool, len(ids))
	return owned, t.Vault.View(ctx, func(tx vault.Tx) error {
		for i, id := range ids {
			for week := now; week >= now-keptWeeks && !owned[i]; week-- {
				owned[i] = taskOwners.Has(tx, taskKey(o, week, id))
			}
		}
		return nil
	})
}

func deleteTasks(tx vault.Tx, keys []string) error {
	for _, key := range keys {
		if err := taskOwners.Delete(tx, key); err != nil {
			return err
		}
	}
	return nil
}
