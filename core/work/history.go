package work

import (
	"errors"

	"github.com/toolgate/toolgate/core/vault"
)

// ForgetHistory deletes the records of the work that an agent did, or that its
// events caused, so that a namesake sees none of it. It follows [Forget].
func ForgetHistory(tx vault.Tx, agent string) (err error) {
	for _, key := range running.Keys(tx, "") { // a worker whose ticket is gone records no end
		if t, _, damaged := running.Get(tx, key); damaged == nil && t.Item.Agent == agent {
			err = errors.Join(err, running.Delete(tx, key))
		}
	}
	var doomed []int64
	for item, damaged := range items.All(tx, "") {
		if damaged == nil && (item.Agent == agent || item.EventAgent == agent) {
			doomed = append(doomed, item.ID)
		}
	}
	for _, id := range doomed {
		err = errors.Join(err, items.Delete(tx, ordinal(id)))
	}
	return err
}
