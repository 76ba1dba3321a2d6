package admin

import (
	"context"
	"sync"
)

// devices follows the sign-ins by device code. They move on only while somebody
// polls the provider, at its pace, which no request lasts long enough to keep.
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
