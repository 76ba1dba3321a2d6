package ports

import (
	"context"

	"github.com/toolgate/toolgate/core/approval"
)

// Approve decides a call that a rule asks about. It may block until ctx ends, and may be called
// concurrently. An error refuses the call, and the model reads its text.
type Approve func(ctx context.Context, call approval.Call) (bool, error)

// Notifier tells people that something waits for them.
type Notifier interface {
	// Announce returns at once. A notice that still cannot be delivered when its card expires is
	// dropped.
	Announce(notice approval.Notice)
}
