package upstream

import (
	"context"
	"time"

	"github.com/toolgate/toolgate/ports"
)

// These are how long server/discover waits before initialize is tried beside
// it: some legacy servers ignore what they do not know. Where the transport
// obliges them to answer, silence is more likely a modern one that is waking up.
const (
	silentPatience = 3 * time.Second
	slowPatience   = 15 * time.Second
)

// deafPatience is how long both may go unanswered before the server is started
// afresh. It is short of listingPatience, so that such a server is not listed as empty.
const deafPatience = 20 * time.Second

func (s *session) probePatience() time.Duration {
	if conn, ok := s.conn.(ports.AnswerGuarantor); ok && conn.AnswersAll() {
		return slowPatience
	}
	return silentPatience
}

func (s *session) probedInTime(probed <-chan struct{}) bool {
	ctx, cancel := s.link.withPatience(context.Background(), s.probePatience(), nil)
	defer cancel()
	select {
	case <-probed:
		return true
	case <-ctx.Done():
		return false
	}
}

// withPatience is a timeout that begins anew if a sign-in had any part of it.
func (l *Link) withPatience(parent context.Context, patience time.Duration, cause error) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	go func() {
		for {
			before, _ := l.signIns()
			if within(patience, ctx.Done()) {
				return
			}
			if ended, underWay := l.signIns(); !underWay && ended == before {
				cancel(cause)
				return
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

func (l *Link) signIns() (ended int, underWay bool) {
	if conn := l.signing.Load(); conn != nil {
		return (*conn).SignIns()
	}
	return 0, false
}
