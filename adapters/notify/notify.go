// Package notify sends notices to people, by webhook and by running a command.
//
// Each notice is tried once. [Notifier.Announce] sends it in the background, so a failure is only
// logged and delays no call.
package notify

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
)

const (
	// deliveryTimeout is the time allowed for one notice, including its wait behind others.
	deliveryTimeout = 10 * time.Second
	// flushTimeout is how long Close waits for the notices that are being sent.
	flushTimeout = 2 * time.Second
	// maxConcurrent keeps a burst of approval requests from starting a burst of processes.
	maxConcurrent = 4
)

// Options say where notices go.
type Options struct {
	// Webhook is called for every notice, so that a change takes effect at once.
	Webhook func(context.Context) (approval.Webhook, error)
	// Client returns the guarded client for a webhook.
	Client func(approval.Webhook) (*http.Client, error)
	// Command, if any, is a program and its arguments.
	Command []string
	// PublicURL, if any, is the dashboard's origin, to which notices link.
	PublicURL string
	// Log gets the failures of notices that are sent in the background, with their remedies in Wording.
	Log     zerolog.Logger
	Wording problem.Wording
}

// Notifier is a [ports.Notifier]. Its owner must call Close.
type Notifier struct {
	options   Options
	semaphore chan struct{}
	ctx       context.Context // Close cancels it after flushTimeout.
	cancel    context.CancelFunc
	running   sync.WaitGroup

	mu     sync.Mutex
	closed bool
}

// New returns a notifier. It starts no goroutine.
func New(options Options) *Notifier {
	ctx, cancel := context.WithCancel(context.Background())
	return &Notifier{options: options, semaphore: make(chan struct{}, maxConcurrent), ctx: ctx, cancel: cancel}
}

// Announce implements [ports.Notifier].
func (n *Notifier) Announce(notice approval.Notice) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed {
		return
	}
	n.running.Go(func() {
		if err := n.Send(n.ctx, notice); err != nil {
			n.options.Log.Warn().Str(zerolog.ErrorFieldName, problem.Describe(err, n.options.Wording)).Str("notice", string(notice.Type)).Msg("could not announce; `toolgate approvals webhook test` tries again")
		}
	})
}

// SignInNeeded announces that a connection needs a person to sign in again.
func (n *Notifier) SignInNeeded(id server.ID) {
	n.Announce(approval.Notice{Type: approval.SignInNeeded, Agent: id.Agent, Server: id.Name})
}

// Send delivers a notice to the webhook and the command, and waits for both.
func (n *Notifier) Send(ctx context.Context, notice approval.Notice) error {
	ctx, cancel := context.WithTimeout(ctx, deliveryTimeout)
	defer cancel()
	select {
	case n.semaphore <- struct{}{}:
		defer func() { <-n.semaphore }()
	case <-ctx.Done():
		return errors.New("earlier notices took too long, so this one was dropped")
	}
	now := time.Now()
	body := encode(notice, n.options.PublicURL, now)
	ran := make(chan error, 1)
	go func() { ran <- runCommand(ctx, n.options.Command, body) }()
	posted := n.post(ctx, body, now)
	return errors.Join(posted, <-ran)
}

// Close waits briefly for the notices that are being sent, and then cancels them.
func (n *Notifier) Close() {
	n.mu.Lock()
	n.closed = true
	n.mu.Unlock()
	defer n.cancel()
	defer time.AfterFunc(flushTimeout, n.cancel).Stop()
	n.running.Wait()
}

// runCommand runs the command with the notice on its stdin. Its output is discarded, because our
// stdout carries the protocol and its stderr may quote a secret URL.
func runCommand(ctx context.Context, argv []string, body []byte) error {
	if len(argv) == 0 {
		return nil
	}
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stdin = bytes.NewReader(slices.Concat(body, []byte("\n")))
	cmd.WaitDelay = time.Second
	if err := cmd.Run(); err != nil {
		if ctx.Err() != nil {
			err = fmt.Errorf("it was stopped for taking too long: %w", err)
		}
		return fmt.Errorf("run notify_command of config.toml: %w", err)
	}
	return nil
}
