package events

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/retry"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
)

const leaderLock = "events"

// Receiver receives events for one running gateway. It is safe for concurrent use.
type Receiver struct {
	*Subscriber
	onEvent    OnEvent
	onError    func(error)
	subscribed func(context.Context) (map[string]subscription.Subscription, error)
	auditLimit auditLimiter

	mu      sync.Mutex
	sources map[server.ID]*source
}

// NewReceiver returns a receiver that does nothing until [Receiver.Run]. OnError gets the failures
// that do not belong to one subscription, such as those of the store.
func NewReceiver(sr *Subscriber, onEvent OnEvent, onError func(error)) *Receiver {
	return &Receiver{
		Subscriber: sr, onEvent: onEvent, onError: onError, sources: map[server.ID]*source{},
		auditLimit: auditLimiter{written: map[auditKind]int{}, held: map[audit.Record]int{}},
		subscribed: vault.Watch(sr.Vault, func(tx vault.Tx) (map[string]subscription.Subscription, error) {
			all, err := subscriptions.List(tx, "")
			byID := make(map[string]subscription.Subscription, len(all))
			for _, sub := range all {
				byID[sub.ID] = sub
			}
			return byID, err
		}),
	}
}

// Run acts as the leader whenever it can get the lock. It returns once ctx has ended and its requests
// have finished.
func (r *Receiver) Run(ctx context.Context) {
	var minutes sync.WaitGroup
	defer r.flushAudit()
	defer minutes.Wait()
	minutes.Go(func() {
		for retry.Sleep(ctx, time.Minute) {
			r.flushAudit()
		}
	})
	for ctx.Err() == nil {
		if err := r.Locks.Lead(ctx, leaderLock, r.lead); err != nil && ctx.Err() == nil {
			r.onError(err)
		}
		retry.Sleep(ctx, time.Second)
	}
}

// sourceOf returns the same source for as long as the gateway runs, so that a server's earlier
// credentials are still redacted.
func (r *Receiver) sourceOf(id server.ID) (*source, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s := r.sources[id]; s != nil {
		return s, nil
	}
	s, err := r.source(id)
	if err == nil {
		r.sources[id] = s
	}
	return s, err
}

// How many audit records of one kind a subscription may cause in a minute. Further ones are
// counted, and written as one record when the minute ends.
const (
	maxDeliveryRecords = 60
	maxOtherRecords    = 10
)

// auditEntry is an audit record with the number of times that it applies.
type auditEntry struct {
	auditKind
	record audit.Record
	count  int
}

type auditKind struct {
	subscription string
	event        audit.Event
}

func auditRecord(sub subscription.Subscription, event audit.Event, words ...string) audit.Record {
	detail := strings.TrimSpace(sub.ID + " " + strings.Join(words, " "))
	return audit.Record{Event: event, Agent: sub.Agent, Server: sub.Server, Detail: detail}
}

func newAuditEntry(sub subscription.Subscription, event audit.Event, word, name string, count int) auditEntry {
	return auditEntry{auditKind{sub.ID, event}, auditRecord(sub, event, word, name), count}
}

func withCount(r audit.Record, count int) audit.Record {
	r.Detail += fmt.Sprint(" count=", count)
	return r
}

// auditLimiter keeps servers and unauthenticated senders from flooding the audit log.
type auditLimiter struct {
	mu      sync.Mutex
	written map[auditKind]int
	held    map[audit.Record]int
}

func (r *Receiver) audit(entries ...auditEntry) {
	var records []audit.Record
	limit := &r.auditLimit
	limit.mu.Lock()
	for _, entry := range entries {
		allowed := maxOtherRecords
		if entry.event == audit.EventDelivered {
			allowed = maxDeliveryRecords
		}
		if limit.written[entry.auditKind] >= allowed {
			limit.held[entry.record] += entry.count
			continue
		}
		limit.written[entry.auditKind]++
		records = append(records, withCount(entry.record, entry.count))
	}
	limit.mu.Unlock()
	r.appendAudit(records)
}

// flushAudit writes the records that were held back, and starts a new minute.
func (r *Receiver) flushAudit() {
	var records []audit.Record
	limit := &r.auditLimit
	limit.mu.Lock()
	for record, count := range limit.held {
		records = append(records, withCount(record, count))
	}
	clear(limit.held)
	clear(limit.written)
	limit.mu.Unlock()
	r.appendAudit(records)
}

// appendAudit only reports a failure, because what the records describe is stored already.
func (r *Receiver) appendAudit(records []audit.Record) {
	if len(records) == 0 {
		return
	}
	if err := r.Audit.Append(records...); err != nil {
		r.onError(err)
	}
}
