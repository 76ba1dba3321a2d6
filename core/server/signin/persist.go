package signin

import (
	"context"
	"time"
)

// persistInterval is far below the time for which a store that is back keeps new locks waiting.
const persistInterval = 100 * time.Millisecond

// RetryUnsaved keeps trying, until ctx ends, to store the renewals that the store could
// not take. Otherwise another replica would spend their refresh tokens again.
func (k *Connector) RetryUnsaved(ctx context.Context) {
	for sleep(ctx, persistInterval) == nil {
		for spent, held := range k.unsaved.Range {
			if r, ok := held.(*renewal); ok {
				if _, err := k.replace(ctx, r.id, r.spent, r.fresh); err == nil {
					k.unsaved.CompareAndDelete(spent, r)
				}
			}
		}
	}
}
