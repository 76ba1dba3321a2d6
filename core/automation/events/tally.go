package events

import (
	"fmt"
	"strings"
	"sync"

	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/store/audit"
)

// How many records of one kind a subscription may cause in a minute. The rest
// are added up, and written when the minute ends.
const (
	MaxDeliveryRecords = 60
	MaxOtherRecords    = 10
)

// note is something to audit, so many times over.
type note struct {
	kind
	record audit.Record
	count  int
}

type kind struct {
	subscription string
	event        audit.Event
}

func recordOn(sub subscription.Subscription, event audit.Event, words ...string) audit.Record {
	detail := strings.TrimSpace(sub.ID + " " + strings.Join(words, " "))
	return audit.Record{Event: event, Agent: sub.Agent, Server: sub.Server, Detail: detail}
}

func noteOn(sub subscription.Subscription, event audit.Event, word, name string, count int) note {
	return note{kind{sub.ID, event}, recordOn(sub, event, word, name), count}
}

func counted(r audit.Record, count int) audit.Record {
	r.Detail += fmt.Sprint(" count=", count)
	return r
}

// tally keeps servers and strangers from flooding the audit log.
type tally struct {
	mu      sync.Mutex
	written map[kind]int
	held    map[audit.Record]int
}

func (g *Receiver) audit(notes ...note) {
	var records []audit.Record
	t := &g.tally
	t.mu.Lock()
	for _, n := range notes {
		allowed := MaxOtherRecords
		if n.event == audit.EventDelivered {
			allowed = MaxDeliveryRecords
		}
		if t.written[n.kind] >= allowed {
			t.held[n.record] += n.count
			continue
		}
		t.written[n.kind]++
		records = append(records, counted(n.record, n.count))
	}
	t.mu.Unlock()
	g.append(records)
}

// closeMinute writes what was held back.
func (g *Receiver) closeMinute() {
	var records []audit.Record
	t := &g.tally
	t.mu.Lock()
	for record, count := range t.held {
		records = append(records, counted(record, count))
	}
	clear(t.held)
	clear(t.written)
	t.mu.Unlock()
	g.append(records)
}

// append cannot refuse: what the records tell of is stored already.
func (g *Receiver) append(records []audit.Record) {
	if len(records) == 0 {
		return
	}
	if err := g.Audit.Append(records...); err != nil {
		g.complain(err)
	}
}
