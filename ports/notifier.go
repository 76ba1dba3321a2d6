package ports

import "github.com/toolgate/toolgate/core/approval"

// Notifier tells people that something waits for them.
type Notifier interface {
	// Announce returns at once. A notice that cannot be delivered is dropped:
	// the card that it is about can still be listed.
	Announce(notice approval.Notice)
}
