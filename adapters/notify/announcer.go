// Package notify announces what waits for a person, by webhook and by command.
//
// Each notice is tried once, in the background. A failure is logged and holds
// up no call.
package notify

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/server"
)

const (
	// deliveryTimeout bounds one notice, its wait for a turn included.
	deliveryTimeout = 10 * time.Second
	// flushTimeout is how long an exit waits for notices under way.
	flushTimeout = 2 * time.Second
	// maxAtOnce keeps a burst of cards from becoming a burst of processes.
	maxAtOnce = 4
)

// Options say where notices go.
type Options struct {
	// Webhook is asked for every notice, so that a change holds at once.
	Webhook func(context.Context) (approval.Webhook, error)
	// Client returns the guarded client for a webhook.
	Client func(approval.Webhook) (*http.Client, error)
	// Command, if any, is a program and its arguments.
	Command []string
	// PublicURL, if any, is the dashboard's origin, to which notices link.
	PublicURL string
	Log       zerolog.Logger
}

// Notifier is a [ports.Notifier]. Its owner must call Close.
type Notifier struct {
	options Options
	turns   chan struct{}
	ctx     context.Context // ends when Close gives up
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	closed bool
}

// New starts nothing.
func New(options Options) *Notifier {
	ctx, cancel := context.WithCancel(context.Background())
	return &Notifier{options: options, turns: make(chan struct{}, maxAtOnce), ctx: ctx, cancel: cancel}
}

// Announce implements [ports.Notifier].
func (a *Notifier) Announce(notice approval.Notice) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return
	}
	a.running.Go(func() {
		if err := a.Send(a.ctx, notice); err != nil {
			a.options.Log.Warn().Err(err).Str("notice", string(notice.Type)).Msg("could not announce; `toolgate approvals webhook test` tries again")
		}
	})
}

// SignInNeeded announces that a connection needs a person to sign in again.
func (a *Notifier) SignInNeeded(id server.ID) {
	a.Announce(approval.Notice{Type: approval.SignInNeeded, Agent: id.Agent, Server: id.Name})
}

// Send delivers a notice to the webhook and the command, and waits for both.
func (a *Notifier) Send(ctx context.Context, notice approval.Notice) error {
	ctx, cancel := context.WithTimeout(ctx, deliveryTimeout)
	defer cancel()
	select {
	case a.turns <- struct{}{}:
		defer func() { <-a.turns }()
	case <-ctx.Done():
		return errors.New("earlier notices took too long, so this one was dropped")
	}
	now := time.Now()
	body := encode(notice, a.options.PublicURL, now)
	ran := make(chan error, 1)
	go func() { ran <- run(ctx, a.options.Command, body) }()
	posted := a.post(ctx, body, now)
	return errors.Join(posted, <-ran)
}

// Close gives the notices under way a moment, then ends them.
func (a *Notifier) Close() {
	a.mu.Lock()
	a.closed = true
	a.mu.Unlock()
	defer a.cancel()
	defer time.AfterFunc(flushTimeout, a.cancel).Stop()
	a.running.Wait()
}
