package vault

import (
	"context"
	"sync"
)

// Watch returns a function that gives what read would give now, but opens the
// store only after it has changed. That is how the per-call path stays current.
// Callers share the value and must not modify it.
func Watch[T any](v *Vault, read func(Tx) (T, error)) func(context.Context) (T, error) {
	var (
		mu       sync.Mutex
		value    T
		revision uint64
		valid    bool
	)
	return func(ctx context.Context) (T, error) {
		mu.Lock()
		defer mu.Unlock()
		current, err := v.store.Revision()
		if err == nil && (!valid || current != revision) {
			err = v.View(ctx, func(tx Tx) (err error) {
				value, err = read(tx)
				return err
			})
		}
		if revision, valid = current, err == nil; err != nil {
			var none T
			return none, err
		}
		return value, nil
	}
}
