package events

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
)

// crew works for one server's subscriptions, until its footing changes.
type crew struct {
	*peer
	leader  *leader
	footing footing
	life    context.Context
	stop    context.CancelFunc
	work    sync.WaitGroup
	stale   bell // the server's list may have changed
	shifts  map[string]*shift
}

// footing is what a session with a server rests on.
type footing struct {
	updated   int64
	available bool
}

func footingOf(ctx context.Context, s *source) footing {
	terms, err := s.available(ctx)
	if err != nil {
		return footing{}
	}
	return footing{terms.Server.Updated.UnixNano(), true}
}

// shift is the workers of one subscription.
type shift struct {
	stop   context.CancelFunc
	nudges int
	bells  []bell
}

func (l *leader) newCrew(s *source) *crew {
	c := &crew{leader: l, footing: footingOf(l.life, s), stale: make(bell, 1), shifts: map[string]*shift{}}
	c.life, c.stop = context.WithCancel(l.life)
	c.peer = s.connect(func(kind string, _ rawjson.Object) {
		if kind == "list_changed" {
			c.stale.ring()
		}
	})
	if c.footing.available {
		c.work.Go(c.listen)
		c.work.Go(c.followList)
	}
	return c
}

// dismiss stops the workers, and closes the connection once they have finished.
func (c *crew) dismiss() {
	c.stop()
	c.leader.work.Go(func() {
		c.work.Wait()
		c.link.Close()
	})
}

// assign starts, wakes and stops workers, so that they serve these subscriptions.
func (c *crew) assign(subs []subscription.Subscription) {
	for id, s := range c.shifts {
		if !slices.ContainsFunc(subs, func(sub subscription.Subscription) bool { return sub.ID == id }) {
			s.stop()
			delete(c.shifts, id)
		}
	}
	for _, sub := range subs {
		switch s := c.shifts[sub.ID]; {
		case s == nil:
			c.shifts[sub.ID] = c.newShift(sub)
		case s.nudges != sub.Nudges:
			s.nudges = sub.Nudges
			for _, b := range s.bells {
				b.ring()
			}
		}
	}
}

func (c *crew) newShift(sub subscription.Subscription) *shift {
	ctx, stop := context.WithCancel(c.life)
	s := &shift{stop: stop, nudges: sub.Nudges}
	polling, renewing := make(slots, 1), make(slots, MaxRequests)
	for at := range sub.Names {
		w := &worker{leader: c.leader, peer: c.peer, id: sub.ID, at: at, polling: polling, renewing: renewing}
		due, gapped := make(bell, 1), make(bell, 1)
		s.bells = append(s.bells, due, gapped)
		c.work.Go(func() { w.run(ctx, due) })
		c.work.Go(func() { w.mend(ctx, gapped) })
	}
	return s
}

// listen holds the request on which a server announces changes to its list, if it does.
func (c *crew) listen() {
	for wait := time.Second; ; wait = min(2*wait, subscription.MaxBackoff) {
		began := c.leader.Now()
		if declared, err := c.greet(c.life); err == nil && !declared.listChanged {
			return
		} else if err == nil {
			ended := make(chan struct{})
			request := modernRequest(mcp.Listen, rawjson.Object{}.With("notifications", rawjson.Value(`{"eventsListChanged":true}`)))
			c.link.Call(c.life, request, nil, func(jsonrpc.Message, error) { close(ended) })
			<-ended
		}
		if c.leader.Now().Sub(began) > time.Minute {
			wait = time.Second
		}
		if !sleep(c.life, wait) {
			return
		}
		c.stale.ring()
	}
}

// followList reads the list when it may have changed, and at each sweep.
func (c *crew) followList() {
	for c.stale.await(c.life, subscription.Sweep) {
		if offer, err := c.list(c.life); err == nil {
			c.leader.report(c.life, c.leader.relist(c.life, c.id, offer))
		}
		sleep(c.life, c.leader.Settings.PollFloor)
	}
}

func (l *leader) relist(ctx context.Context, id server.ID, offer subscription.Listing) error {
	subs, err := l.inScope(ctx, id)
	for _, sub := range subs {
		err = cmp.Or(l.write(ctx, sub.ID, func(e edit) (err error) {
			for at := range sub.Names {
				err = cmp.Or(err, e.amend(at, func(e *edit) error {
					e.feed.Relisted(offer)
					return nil
				}))
			}
			return err
		}), err)
	}
	return err
}
