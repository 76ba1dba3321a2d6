package events

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/retry"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/vault"
)

const (
	// maxRequests limits the concurrent polls of a gateway, and the concurrent renewals of one
	// subscription.
	maxRequests = 4
	// reconcileInterval is how often the leader checks for changed subscriptions and servers.
	reconcileInterval = 200 * time.Millisecond
	// storeRetryDelay is the wait after the store has failed.
	storeRetryDelay = 5 * time.Second
)

// leaderTokens holds a fencing token: only the leader that has stored it may write. The lock alone is
// not enough, because a process learns late that it has lost the lock.
var leaderTokens = vault.Declare[string]("event_leader", vault.HomeOwned, vault.KeepUnlessLost)

var errReplaced = errors.New("another gateway has taken over the events")

// leader runs the workers of every server that has subscriptions, while it holds the leader lock.
type leader struct {
	*Receiver
	ctx        context.Context
	stepDown   context.CancelCauseFunc
	goroutines sync.WaitGroup
	token      string
	polls      semaphore
	servers    map[server.ID]*serverWorkers
}

func (r *Receiver) lead(ctx context.Context) error {
	l := &leader{Receiver: r, polls: make(semaphore, maxRequests), servers: map[server.ID]*serverWorkers{}}
	l.ctx, l.stepDown = context.WithCancelCause(ctx)
	defer l.goroutines.Wait()
	defer l.stepDown(nil)
	l.goroutines.Go(func() {
		for wait := time.Duration(0); retry.Sleep(l.ctx, wait); wait = subscription.CheckInterval {
			l.failed(l.ctx, l.prune(l.ctx))
		}
	})
	for wait := time.Duration(0); retry.Sleep(l.ctx, wait); {
		if wait = reconcileInterval; l.failed(l.ctx, l.reconcile()) {
			wait = storeRetryDelay
		}
	}
	for _, c := range l.servers {
		c.close()
	}
	return context.Cause(l.ctx)
}

// failed reports whether err is not nil. It passes err to onError, unless the work was stopped or its
// subscription is gone.
func (l *leader) failed(ctx context.Context, err error) bool {
	if err != nil && ctx.Err() == nil && !errors.Is(err, ErrUnknown) {
		l.onError(err)
	}
	return err != nil
}

// reconcile starts and stops each server's workers to match the store.
func (l *leader) reconcile() error {
	subs, err := l.subscribed(l.ctx)
	if err == nil && len(subs) > 0 && l.token == "" {
		err = l.storeToken()
	}
	if err != nil {
		return err
	}
	bySource := map[server.ID][]subscription.Subscription{}
	for _, sub := range subs {
		bySource[sub.Source()] = append(bySource[sub.Source()], sub)
	}
	for id, c := range l.servers {
		if bySource[id] == nil || c.generation != generationOf(l.ctx, c.source) {
			c.close()
			delete(l.servers, id)
		}
	}
	for id, serverSubs := range bySource {
		if l.servers[id] == nil {
			s, err := l.sourceOf(id)
			if err != nil {
				return err
			}
			l.servers[id] = l.startServerWorkers(s)
		}
		l.servers[id].reconcile(serverSubs)
	}
	return nil
}

// storeToken stores a new fencing token, after which no earlier leader can write.
func (l *leader) storeToken() error {
	token := rand.Text()
	err := l.Vault.Update(l.ctx, func(tx vault.Tx) error { return leaderTokens.Put(tx, leaderLock, token) })
	if err == nil {
		l.token = token
	}
	return err
}

// updateAsLeader is like [Receiver.update], but writes nothing if ctx has ended or another leader has
// taken over.
func (l *leader) updateAsLeader(ctx context.Context, id string, write func(feedTx) error) error {
	return l.update(ctx, id, func(e feedTx) error {
		switch token, _, err := leaderTokens.Get(e.tx, leaderLock); {
		case err != nil:
			return err
		case token != l.token:
			l.stepDown(errReplaced)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return write(e)
	})
}

// signal wakes one goroutine, now or when it next waits. It needs a capacity of one.
type signal chan struct{}

func (s signal) notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// semaphore limits concurrent work to its capacity.
type semaphore chan struct{}

func (s semaphore) do(ctx context.Context, work func() error) error {
	select {
	case s <- struct{}{}:
		defer func() { <-s }()
		return work()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// serverWorkers runs the workers of one server's subscriptions, until its generation changes.
type serverWorkers struct {
	*connection
	leader        *leader
	generation    generation
	ctx           context.Context
	stop          context.CancelFunc
	goroutines    sync.WaitGroup
	listChanged   signal // The server's listing may have changed.
	subscriptions map[string]*subscriptionWorkers
}

// generation changes when the server's settings change or it becomes available or unavailable. Its
// workers must then restart.
type generation struct {
	updated   int64
	available bool
}

func generationOf(ctx context.Context, s *source) generation {
	terms, err := s.checkAvailable(ctx)
	if err != nil {
		return generation{}
	}
	return generation{terms.Server.Updated.UnixNano(), true}
}

// subscriptionWorkers controls the workers of one subscription, of which each feed has two.
type subscriptionWorkers struct {
	stop     context.CancelFunc
	revision int
	wakeups  []signal
}

func (l *leader) startServerWorkers(s *source) *serverWorkers {
	c := &serverWorkers{leader: l, generation: generationOf(l.ctx, s), listChanged: make(signal, 1), subscriptions: map[string]*subscriptionWorkers{}}
	c.ctx, c.stop = context.WithCancel(l.ctx)
	c.connection = s.connect(func(kind string, _ rawjson.Object) {
		if kind == "list_changed" {
			c.listChanged.notify()
		}
	})
	if c.generation.available {
		c.goroutines.Go(c.listenForListChanges)
		c.goroutines.Go(c.refreshListing)
		c.goroutines.Go(c.retryWhenAnswered)
	}
	return c
}

// close stops the workers, and closes the connection once they have finished.
func (c *serverWorkers) close() {
	c.stop()
	c.leader.goroutines.Go(func() {
		c.goroutines.Wait()
		c.link.Close()
	})
}

// reconcile starts, wakes and stops workers, so that they serve exactly these subscriptions.
func (c *serverWorkers) reconcile(subs []subscription.Subscription) {
	for id, s := range c.subscriptions {
		if !slices.ContainsFunc(subs, func(sub subscription.Subscription) bool { return sub.ID == id }) {
			s.stop()
			delete(c.subscriptions, id)
		}
	}
	for _, sub := range subs {
		switch s := c.subscriptions[sub.ID]; {
		case s == nil:
			c.subscriptions[sub.ID] = c.startWorkers(sub)
		case s.revision != sub.Revision:
			s.revision = sub.Revision
			for _, wakeup := range s.wakeups {
				wakeup.notify()
			}
		}
	}
}

func (c *serverWorkers) startWorkers(sub subscription.Subscription) *subscriptionWorkers {
	ctx, stop := context.WithCancel(c.ctx)
	s := &subscriptionWorkers{stop: stop, revision: sub.Revision}
	polling, renewing := make(semaphore, 1), make(semaphore, maxRequests)
	for i := range sub.Names {
		w := &feedWorker{leader: c.leader, conn: c.connection, id: sub.ID, index: i, polling: polling, renewing: renewing}
		due, backfillDue := make(signal, 1), make(signal, 1)
		s.wakeups = append(s.wakeups, due, backfillDue)
		c.goroutines.Go(func() { w.run(ctx, due) })
		c.goroutines.Go(func() { w.backfill(ctx, backfillDue) })
	}
	return s
}

// listenForListChanges keeps open the request on which the server announces changes to its listing. It
// returns at once if the server announces none.
func (c *serverWorkers) listenForListChanges() {
	backoff := retry.Backoff{First: time.Second, Max: subscription.MaxBackoff}
	for failures := 1; ; failures++ {
		began := c.leader.Now()
		if declared, err := c.handshake(c.ctx); err == nil && !declared.listChanged {
			return
		} else if err == nil {
			ended := make(chan struct{})
			request := modernRequest(mcp.Listen, rawjson.Object{}.With("notifications", rawjson.Value(`{"eventsListChanged":true}`)))
			c.link.Call(c.ctx, request, nil, func(jsonrpc.Message, error) { close(ended) })
			<-ended
		}
		if c.leader.Now().Sub(began) > time.Minute {
			failures = 1
		}
		if !retry.Sleep(c.ctx, backoff.Delay(failures)) {
			return
		}
		c.listChanged.notify()
	}
}

// refreshListing reads the listing whenever it may have changed, and at regular intervals.
func (c *serverWorkers) refreshListing() {
	for retry.Wait(c.ctx, subscription.CheckInterval, c.listChanged) {
		if listing, err := c.list(c.ctx); err == nil {
			c.leader.failed(c.ctx, c.leader.applyListing(c.ctx, c.id, listing))
		}
		retry.Sleep(c.ctx, c.leader.Settings.PollFloor)
	}
}

// applyListing updates all feeds of a server from its listing.
func (l *leader) applyListing(ctx context.Context, id server.ID, listing subscription.Listing) error {
	subs, err := l.listSubscriptions(ctx, id)
	for _, sub := range subs {
		err = cmp.Or(l.updateAsLeader(ctx, sub.ID, func(e feedTx) (err error) {
			for i := range sub.Names {
				err = cmp.Or(err, e.changeFeed(i, func(e *feedTx) error {
					e.feed.ApplyListing(listing)
					return nil
				}))
			}
			return err
		}), err)
	}
	return err
}
