package events

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/audit"
)

const (
	// MaxDelivery is the size of the largest webhook body, in bytes.
	MaxDelivery = 256 << 10

	maxChallenge = 4 << 10
	// A message can overtake the news that it depends on: a challenge that of a
	// new secret, at another replica, and an event the answer that gives its id.
	secretPatience, idPatience = 500 * time.Millisecond, 2 * time.Second
)

// The refusals of a delivery, beside [ErrUnknown], [subscription.ErrForged] and [subscription.ErrStale].
var (
	ErrTooLarge  = fmt.Errorf("a delivery has %d KiB at most", MaxDelivery>>10)
	ErrMalformed = errors.New("the body is no event and no known control message")
	ErrForeign   = errors.New("X-MCP-Subscription-Id is not one that the server has given")
	ErrEnded     = errors.New("the subscription was terminated")
	ErrUnasked   = errors.New("the subscription never asked for this event")
	ErrTooMany   = errors.New("too many deliveries in a minute")

	errEarly = fmt.Errorf("%w yet", ErrForeign)
)

// WebhookRequest is a request to a subscription's callback.
type WebhookRequest struct {
	Subscription string
	// RemoteID is the header X-MCP-Subscription-Id.
	RemoteID string
	subscription.SignedMessage
}

// Receive returns nil once a delivery is stored, or needs no storing. For a
// verification it returns the challenge to echo. What is not rightly signed does not open the store.
func (g *Receiver) Receive(ctx context.Context, p WebhookRequest) (challenge rawjson.Value, err error) {
	if len(p.Body) <= maxChallenge {
		if body, err := rawjson.Parse(p.Body); err == nil && body.Get("type").Is("verification") && body.Get("challenge").IsString() {
			challenge = body.Get("challenge")
		}
	}
	sub, err := g.authenticate(ctx, p)
	for left := secretPatience; challenge != nil && (errors.Is(err, ErrUnknown) || errors.Is(err, subscription.ErrForged)) && left > 0 && sleep(ctx, glance); left -= glance {
		sub, err = g.authenticate(ctx, p)
	}
	if err == nil && challenge != nil {
		g.audit(noteOn(sub, audit.EventControl, "verification", "", 1))
		return challenge, nil
	}
	if err == nil {
		err = g.accept(ctx, sub, p)
	}
	if word := reasonFor(err); word != "" {
		g.audit(noteOn(sub, audit.EventRejected, word, "", 1))
	}
	return nil, err
}

func reasonFor(err error) string {
	for refusal, word := range map[error]string{
		ErrTooLarge: "too_large", subscription.ErrForged: "bad_signature", subscription.ErrStale: "stale", ErrMalformed: "malformed",
		ErrForeign: "unknown_subscription_id", ErrEnded: "terminated", ErrUnasked: "unasked_name", ErrTooMany: "too_many",
	} {
		if errors.Is(err, refusal) {
			return word
		}
	}
	return ""
}

func (g *Receiver) authenticate(ctx context.Context, p WebhookRequest) (subscription.Subscription, error) {
	subs, err := g.subscribed(ctx)
	switch sub := subs[p.Subscription]; {
	case err != nil:
		return sub, err
	case sub.Delivery != subscription.Webhook:
		return sub, ErrUnknown
	case len(p.Body) > MaxDelivery:
		return sub, ErrTooLarge
	default:
		return sub, sub.Verify(g.Now(), p.SignedMessage)
	}
}

func (g *Receiver) accept(ctx context.Context, sub subscription.Subscription, p WebhookRequest) error {
	handle, err := g.read(ctx, sub, p)
	if err != nil {
		return err
	}
	for left := idPatience; ; left -= glance {
		err := g.update(ctx, sub.ID, handle)
		if refusal, ok := errors.AsType[throttled](err); ok {
			return cmp.Or(g.update(ctx, sub.ID, refusal.remember), err)
		}
		if !errors.Is(err, errEarly) || left <= 0 || !sleep(ctx, glance) {
			return err
		}
	}
}

// read does the work on a body that needs no transaction, and returns the rest.
func (g *Receiver) read(ctx context.Context, sub subscription.Subscription, p WebhookRequest) (func(edit) error, error) {
	s, err := g.sourceOf(sub.Source())
	if err != nil {
		return nil, err
	}
	parsed, err := rawjson.Parse(p.Body)
	if err != nil {
		return nil, ErrMalformed
	}
	body := parsed.Object()
	name, named := body.Get("name").Text()
	switch kind := body.Get("type"); {
	case kind.Is("gap"):
		return p.control(func(e *edit) { e.move(cursorIn(body), true) }), nil
	case kind.Is("terminated"):
		refusal := refusalIn(body)
		_, revivable := ending(refusal)
		problem := s.explain(ctx, sub, refusal)
		return p.control(func(e *edit) { e.terminate(problem, revivable) }), nil
	case !named:
		return nil, ErrMalformed
	}
	clean, err := s.filter(ctx, sub)
	if err != nil {
		return nil, err
	}
	a, ok := arrivalOf(sub, name, body, clean)
	if !ok {
		return nil, ErrMalformed
	}
	a.Marks = append(a.Marks, markOf(sub.ID, name, "webhook", p.ID)) // by name: the sketch sends the eventId here
	return func(e edit) error { return p.event(e, a, cursorIn(body)) }, nil
}

// throttled is [ErrTooMany] for an event of the feed at that place.
type throttled struct {
	error
	at int
}

func (t throttled) Unwrap() error { return t.error }

// remember has a transaction of its own, since the refusal has undone the delivery's.
func (t throttled) remember(e edit) error {
	return e.amend(t.at, func(e *edit) error {
		e.feed.Throttle(e.now)
		return nil
	})
}

func (p WebhookRequest) event(e edit, a arrival, cursor rawjson.Value) error {
	at := slices.Index(e.sub.Names, a.Event.Name)
	if at < 0 {
		_, err := p.addressees(e)
		return cmp.Or(err, ErrUnasked)
	}
	return e.amend(at, func(e *edit) error {
		if !slices.Contains(e.feed.RemoteIDs, digest(p.RemoteID)) {
			if _, err := p.addressees(*e); err != nil {
				return err
			}
		}
		switch {
		case a.seen(e.tx):
			return nil
		case e.feed.Status == subscription.Terminated:
			return ErrEnded
		}
		if err := e.spend(); errors.Is(err, ErrTooMany) {
			return throttled{err, at}
		} else if err != nil {
			return err
		}
		e.feed.Advance(cursor)
		return e.keep(a)
	})
}

// control applies a gap or a termination to the feeds that it is for, once.
func (p WebhookRequest) control(apply func(*edit)) func(edit) error {
	return func(e edit) error {
		addressed, err := p.addressees(e)
		for _, at := range addressed {
			err = cmp.Or(err, e.amend(at, func(e *edit) error {
				switch {
				case !e.feed.FirstControl(digest(p.ID)):
					return nil
				case e.feed.Status == subscription.Terminated && len(addressed) == 1:
					return ErrEnded
				}
				apply(e)
				return e.spend()
			}))
		}
		return err
	}
}

// addressees returns the feeds for which the server has given the post's id.
func (p WebhookRequest) addressees(e edit) (addressed []int, err error) {
	all, err := feeds.List(e.tx, e.sub.ID+"/")
	id, refusal := digest(p.RemoteID), ErrForeign
	for at, f := range all {
		if slices.Contains(f.RemoteIDs, id) {
			addressed = append(addressed, at)
		} else if p.RemoteID != "" && f.Wait(e.now, e.sub.Rotations) == 0 {
			refusal = errEarly
		}
	}
	if err == nil && addressed == nil {
		err = refusal
	}
	return addressed, err
}

// spend takes a delivery from the allowance, which all replicas share.
func (e *edit) spend() error {
	l, err := ledgerOf(e.tx, e.sub)
	if err != nil {
		return err
	}
	if !l.Allowance.Allow(e.now, e.Settings.WebhookRate) {
		return ErrTooMany
	}
	return ledgers.Put(e.tx, e.sub.ID, l)
}
