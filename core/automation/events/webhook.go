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
	"github.com/toolgate/toolgate/core/retry"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
)

const (
	// MaxDelivery is the size of the largest webhook body, in bytes.
	MaxDelivery = 256 << 10

	maxChallenge = 4 << 10
	// A delivery can arrive before the state that it needs has been stored. A challenge waits for
	// secretWait for a new secret to reach this replica, and an event waits for remoteIDWait for the
	// server's answer that gives the subscription's id.
	secretWait, remoteIDWait = 500 * time.Millisecond, 2 * time.Second
)

// The errors with which a delivery is refused, besides [ErrUnknown], [subscription.ErrForged] and [subscription.ErrStale].
var (
	ErrTooLarge        = fmt.Errorf("a delivery has %d KiB at most", MaxDelivery>>10)
	ErrMalformed       = errors.New("the body is neither an event nor a known control message")
	ErrUnknownRemoteID = errors.New("X-MCP-Subscription-Id is not one that the server has given")
	ErrTerminated      = errors.New("the subscription was terminated")
	ErrNotSubscribed   = errors.New("the subscription does not include this event")
	ErrRateLimited     = errors.New("too many deliveries in a minute")

	errRemoteIDPending = fmt.Errorf("%w yet", ErrUnknownRemoteID)
)

// WebhookRequest is a request to a subscription's callback.
type WebhookRequest struct {
	Subscription string
	// RemoteID is the header X-MCP-Subscription-Id.
	RemoteID string
	subscription.SignedMessage
}

// Receive returns nil once a delivery is stored, or needs no storing. For a verification request it
// returns the challenge to echo. A delivery without a valid signature causes no transaction.
func (r *Receiver) Receive(ctx context.Context, req WebhookRequest) (challenge rawjson.Value, err error) {
	if len(req.Body) <= maxChallenge {
		if body, err := rawjson.Parse(req.Body); err == nil && body.Get("type").Is("verification") && body.Get("challenge").IsString() {
			challenge = body.Get("challenge")
		}
	}
	sub, err := r.authenticate(ctx, req)
	for left := secretWait; challenge != nil && left > 0; left -= storePollInterval {
		secretMayBeNew := errors.Is(err, ErrUnknown) || errors.Is(err, subscription.ErrForged)
		if !secretMayBeNew || !retry.Sleep(ctx, storePollInterval) {
			break
		}
		sub, err = r.authenticate(ctx, req)
	}
	if err == nil && challenge != nil {
		r.audit(newAuditEntry(sub, audit.EventControl, "verification", "", 1))
		return challenge, nil
	}
	if err == nil {
		err = r.storeDelivery(ctx, sub, req)
	}
	if word := auditReason(err); word != "" {
		r.audit(newAuditEntry(sub, audit.EventRejected, word, "", 1))
	}
	return nil, err
}

// auditReason returns the word for a refusal in the audit log, or "" if err is not audited.
func auditReason(err error) string {
	for refusal, word := range map[error]string{
		ErrTooLarge: "too_large", subscription.ErrForged: "bad_signature", subscription.ErrStale: "stale", ErrMalformed: "malformed",
		ErrUnknownRemoteID: "unknown_subscription_id", ErrTerminated: "terminated", ErrNotSubscribed: "unasked_name", ErrRateLimited: "too_many",
	} {
		if errors.Is(err, refusal) {
			return word
		}
	}
	return ""
}

func (r *Receiver) authenticate(ctx context.Context, req WebhookRequest) (subscription.Subscription, error) {
	subs, err := r.subscribed(ctx)
	switch sub := subs[req.Subscription]; {
	case err != nil:
		return sub, err
	case sub.Delivery != subscription.Webhook:
		return sub, ErrUnknown
	case len(req.Body) > MaxDelivery:
		return sub, ErrTooLarge
	default:
		return sub, sub.Verify(r.Now(), req.SignedMessage)
	}
}

func (r *Receiver) storeDelivery(ctx context.Context, sub subscription.Subscription, req WebhookRequest) error {
	handle, err := r.parseDelivery(ctx, sub, req)
	if err != nil {
		return err
	}
	for left := remoteIDWait; ; left -= storePollInterval {
		err := r.update(ctx, sub.ID, handle)
		if refusal, ok := errors.AsType[throttledError](err); ok {
			return cmp.Or(r.update(ctx, sub.ID, refusal.record), err)
		}
		if !errors.Is(err, errRemoteIDPending) || left <= 0 || !retry.Sleep(ctx, storePollInterval) {
			return err
		}
	}
}

// parseDelivery does the work that needs no transaction, and returns a function that does the rest.
func (r *Receiver) parseDelivery(ctx context.Context, sub subscription.Subscription, req WebhookRequest) (func(feedTx) error, error) {
	s, err := r.sourceOf(sub.Source())
	if err != nil {
		return nil, err
	}
	if terms, err := s.terms(ctx); err == nil && terms.Server.Status == server.Disabled {
		return nil, terms.Server.Usable() // The sender may try again, and no work starts meanwhile.
	}
	parsed, err := rawjson.Parse(req.Body)
	if err != nil {
		return nil, ErrMalformed
	}
	body := parsed.Object()
	name, named := body.Get("name").Text()
	switch kind := body.Get("type"); {
	case kind.Is("gap"):
		return req.applyControl(func(e *feedTx) { e.advance(cursorIn(body), true, "") }), nil
	case kind.Is("terminated"):
		refusal := errorIn(body)
		_, retryable := terminatesFeed(refusal)
		reason := s.sanitize(ctx, sub, refusal).Error()
		return req.applyControl(func(e *feedTx) { e.terminate(reason, retryable) }), nil
	case !named:
		return nil, ErrMalformed
	}
	clean, err := s.credentialFilter(ctx, sub)
	if err != nil {
		return nil, err
	}
	incoming, ok := parseEvent(sub, name, body, clean)
	if !ok {
		return nil, ErrMalformed
	}
	s.answered.notify()
	incoming.DedupKeys = append(incoming.DedupKeys, dedupKey(sub.ID, name, "webhook", req.ID)) // The key includes the name, since the sketch uses the eventId as the webhook's id.
	return func(e feedTx) error { return req.applyEvent(e, incoming, cursorIn(body)) }, nil
}

// throttledError is [ErrRateLimited] for an event of the feed with that index.
type throttledError struct {
	error
	index int
}

func (t throttledError) Unwrap() error { return t.error }

// record notes the refusal in the feed. It needs its own transaction, since the refusal has rolled
// back the delivery's.
func (t throttledError) record(e feedTx) error {
	return e.changeFeed(t.index, func(e *feedTx) error {
		e.feed.RecordThrottled(e.now)
		return nil
	})
}

// applyEvent stores a delivered event, unless it is a duplicate.
func (req WebhookRequest) applyEvent(e feedTx, incoming incomingEvent, cursor rawjson.Value) error {
	i := slices.Index(e.sub.Names, incoming.Event.Name)
	if i < 0 {
		_, err := req.addressedFeeds(e)
		return cmp.Or(err, ErrNotSubscribed)
	}
	return e.changeFeed(i, func(e *feedTx) error {
		if !slices.Contains(e.feed.RemoteIDs, digest(req.RemoteID)) {
			if _, err := req.addressedFeeds(*e); err != nil {
				return err
			}
		}
		switch {
		case incoming.isDuplicate(e.tx):
			return nil
		case e.feed.Status == subscription.Terminated:
			return ErrTerminated
		}
		if err := e.countDelivery(); errors.Is(err, ErrRateLimited) {
			return throttledError{err, i}
		} else if err != nil {
			return err
		}
		e.feed.Advance(cursor)
		return e.storeEvents(incoming)
	})
}

// applyControl applies a "gap" or "terminated" message to the feeds that it addresses, once for each
// id.
func (req WebhookRequest) applyControl(apply func(*feedTx)) func(feedTx) error {
	return func(e feedTx) error {
		addressed, err := req.addressedFeeds(e)
		for _, i := range addressed {
			err = cmp.Or(err, e.changeFeed(i, func(e *feedTx) error {
				switch {
				case !e.feed.RememberControl(digest(req.ID)):
					return nil
				case e.feed.Status == subscription.Terminated && len(addressed) == 1:
					return ErrTerminated
				}
				apply(e)
				return e.countDelivery()
			}))
		}
		return err
	}
}

// addressedFeeds returns the indexes of the feeds to which the server has given the request's
// RemoteID.
func (req WebhookRequest) addressedFeeds(e feedTx) (addressed []int, err error) {
	all, err := feeds.List(e.tx, e.sub.ID+"/")
	id, refusal := digest(req.RemoteID), ErrUnknownRemoteID
	for i, f := range all {
		if slices.Contains(f.RemoteIDs, id) {
			addressed = append(addressed, i)
		} else if req.RemoteID != "" && f.DueIn(e.now, e.sub.Rotations) == 0 {
			refusal = errRemoteIDPending
		}
	}
	if err == nil && addressed == nil {
		err = refusal
	}
	return addressed, err
}

// countDelivery counts a delivery towards the rate limit, which all replicas share.
func (e *feedTx) countDelivery() error {
	stats, err := statsOf(e.tx, e.sub)
	if err != nil {
		return err
	}
	if !stats.RateWindow.Allow(e.now, e.Settings.WebhookRate) {
		return ErrRateLimited
	}
	return logStatsTable.Put(e.tx, e.sub.ID, stats)
}
