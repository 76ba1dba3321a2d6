package admin

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

// The methods for a sign-in that waits for a person.
var (
	RemoteComplete = changes("mcp.remote_complete", Admins, call.complete)
	RemoteProgress = reads("mcp.remote_progress", Admins, call.progress)
)

// These bound how long [RemoteProgress] waits. The long one is shorter than the time that a stopping gateway gives its requests.
const shortPollTimeout, longPollTimeout = 200 * time.Millisecond, 18 * time.Second

// CallbackAddress is the address that a provider sent the browser to.
type CallbackAddress struct {
	URL secret.Text `json:"url"`
	// For holds the agent's and the server's name, as far as a command was given them. The address must answer that sign-in.
	For server.ID `json:"-"`
}

func (c call) complete(ctx context.Context, p CallbackAddress) (Connection, error) {
	var taken bool
	// The code works once, so a browser that leaves must not cut its exchange short.
	outcome, err := c.SignIn.Complete(context.WithoutCancel(ctx), p.URL, func(id server.ID) (err error) {
		if cmp.Or(p.For.Agent, id.Agent) != id.Agent || cmp.Or(p.For.Name, id.Name) != id.Name {
			return fmt.Errorf("that address answers the sign-in of server %s for agent %q", id.Name, id.Agent)
		}
		if taken = true; id.Agent != "" {
			_, err = c.Servers.Entries.Prepare(ctx, id, false)
		}
		return err
	})
	switch {
	case err == nil:
		return c.connected(ctx, outcome)
	case !taken:
		err = problem.InField("url", err)
	}
	return Connection{}, err
}

// Callback is [RemoteComplete] for the browser that a provider sent back. It needs
// no caller: only an administrator's sign-in has a state, which works once.
func (api *API) Callback(ctx context.Context, address secret.Text) (Connection, error) {
	return call{Dependencies: &api.parts}.complete(ctx, CallbackAddress{URL: address})
}

// Progress asks for the state of a pending sign-in.
type Progress struct {
	Ticket string `json:"ticket"`
	// Wait holds the answer for a while.
	Wait bool `json:"wait"`
}

func (c call) progress(ctx context.Context, p Progress) (Connection, error) {
	wait := shortPollTimeout
	if p.Wait {
		wait = longPollTimeout
	}
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	if c.devices.await(waiting, p.Ticket) != nil {
		return Connection{Status: Pending, Ticket: p.Ticket}, nil
	}
	return c.await(waiting, p.Ticket)
}

// await follows a sign-in until ctx ends, which leaves it pending.
func (c call) await(ctx context.Context, ticket string) (Connection, error) {
	outcome, err := c.SignIn.Await(ctx, ticket)
	switch {
	case err == nil:
		return c.connected(ctx, outcome)
	case ctx.Err() != nil:
		return Connection{Status: Pending, Ticket: ticket}, nil //nolint:nilerr // only the wait has ended
	}
	return Connection{}, err
}

// devices polls the providers for the sign-ins by device code. It does so in the
// background, since a person may take longer to consent than a request can last.
type devices struct {
	ctx  context.Context
	stop context.CancelFunc

	mu      sync.Mutex
	polling map[string]chan struct{} // by ticket; closed when the poll has ended
	polls   sync.WaitGroup
}

func newDevices() *devices {
	d := &devices{polling: map[string]chan struct{}{}}
	d.ctx, d.stop = context.WithCancel(context.Background())
	return d
}

func (d *devices) follow(ticket string, poll func(context.Context)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ctx.Err() != nil {
		return
	}
	ended := make(chan struct{})
	d.polling[ticket] = ended
	d.polls.Go(func() {
		poll(d.ctx)
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.polling, ticket)
		close(ended)
	})
}

// await returns once nobody polls for the ticket: a second poller could spend its code.
func (d *devices) await(ctx context.Context, ticket string) error {
	d.mu.Lock()
	ended, polling := d.polling[ticket]
	d.mu.Unlock()
	if !polling {
		return nil
	}
	select {
	case <-ended:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Close ends the polls for sign-ins by device code, which stay pending.
func (api *API) Close() {
	api.devices.mu.Lock()
	api.devices.stop()
	api.devices.mu.Unlock()
	api.devices.polls.Wait()
}
