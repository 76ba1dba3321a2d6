package autopilot

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
)

const (
	leaderLock = "autopilot"
	// glance is how soon the leader notices new work. A look costs no read unless something has changed.
	glance = 200 * time.Millisecond
	// retry is the pause after a fault.
	retry = 2 * time.Second
	// grace is how long a shutdown waits for runs before it stops them.
	grace = 5 * time.Second
)

// worker is one term as the leader.
type worker struct {
	*Dispatcher
	report func(error)
	plans  func(context.Context) ([]plan, error)
	paused func(context.Context) ([]string, error)
	jobs   sync.WaitGroup
	runs   atomic.Int64
	freed  chan struct{}
}

// Run works the queue whenever this process holds the leader lock, and reports
// the faults that it outlasts. It returns once ctx has ended and its runs are over.
func (d *Dispatcher) Run(ctx context.Context, report func(error)) {
	for ctx.Err() == nil {
		err := d.Locks.Lead(ctx, leaderLock, func(leading context.Context) error {
			w := &worker{Dispatcher: d, report: report, plans: vault.Watch(d.Vault, readPlans), freed: make(chan struct{}, 1)}
			w.paused = vault.Watch(d.Vault, func(tx vault.Tx) ([]string, error) { return pausedAgents(tx), nil })
			return w.lead(ctx, leading)
		})
		if err != nil && ctx.Err() == nil {
			report(err)
		}
		sleep(ctx, retry, nil)
	}
}

func sleep(ctx context.Context, length time.Duration, early <-chan struct{}) {
	select {
	case <-ctx.Done():
	case <-early:
	case <-time.After(length):
	}
}

func (w *worker) lead(serving, leading context.Context) error {
	if err := w.settle(leading); err != nil {
		return err
	}
	working, stop := context.WithCancel(context.WithoutCancel(leading))
	defer stop()
	for leading.Err() == nil {
		switch busy, err := w.pass(leading, working); {
		case err != nil && leading.Err() == nil:
			w.report(err)
			sleep(leading, retry, w.freed)
		case !busy:
			sleep(leading, glance, w.freed)
		}
	}
	if serving.Err() == nil { // the lock is lost, and another may be leading already
		stop()
	}
	defer time.AfterFunc(grace, stop).Stop()
	w.jobs.Wait()
	return nil
}

// settle ends what an earlier leader left running.
func (w *worker) settle(ctx context.Context) error {
	var left []string
	err := w.Vault.View(ctx, func(tx vault.Tx) error {
		left = running.Keys(tx, "")
		return nil
	})
	if err != nil || len(left) == 0 {
		return err
	}
	var records []audit.Record
	err = w.Vault.Update(ctx, func(tx vault.Tx) (err error) {
		records = nil
		for _, key := range left {
			if t, found, damaged := running.Get(tx, key); found && damaged == nil {
				records = append(records, record(audit.AutopilotInterrupted, t.Item, t.Item.ID))
				err = errors.Join(err, end(tx, t.Item, Interrupted, "its gateway died or lost the lead; it is not repeated", w.Now()))
			}
			err = errors.Join(err, running.Delete(tx, key))
		}
		return err
	})
	if err == nil {
		w.audit(records...)
	}
	return err
}

func record[T any](event audit.Event, item Item, detail T) audit.Record {
	return audit.Record{Event: event, Agent: item.Agent, Server: item.Server, Detail: fmt.Sprint(item.Key(), " ", detail)}
}

func (w *worker) audit(records ...audit.Record) {
	if err := w.Audit.Append(records...); err != nil {
		w.report(err)
	}
}

// pass gives each source one turn, first those that have started nothing for
// longest, so that a flood from one holds up no other.
func (w *worker) pass(ctx, working context.Context) (busy bool, err error) {
	plans, err := w.plans(ctx)
	for _, p := range slices.SortedStableFunc(slices.Values(plans), func(a, b plan) int { return a.LastStart.Compare(b.LastStart) }) {
		acted, fault := w.turn(ctx, working, &p)
		busy, err = busy || acted, errors.Join(err, fault)
	}
	return busy, err
}

func (w *worker) turn(ctx, working context.Context, p *plan) (acted bool, err error) {
	key := p.Source.Key()
	if p.needsTending(w.Now()) {
		err := w.Vault.Update(ctx, func(tx vault.Tx) error { return w.tend(tx, key, w.Now()) })
		return err == nil, err
	}
	full := !p.notifies() && w.runs.Load() >= int64(w.Settings.MaxRuns)
	if status, _ := w.status(p, w.Now()); status != Active || full || len(p.Waiting) == 0 {
		return false, nil
	}
	paused, err := w.paused(ctx)
	if err != nil {
		return false, err
	}
	var ready []string
	for name := range p.Waiting {
		if err := w.ready(p, name, paused); err == nil || errors.Is(err, agent.ErrUnknown) { // its work fails, and so leaves the queue
			ready = append(ready, name)
		}
	}
	if len(ready) == 0 {
		return false, nil
	}
	var j *job
	err = w.Vault.Update(ctx, func(tx vault.Tx) (err error) {
		j, err = w.claim(tx, key, ready)
		return err
	})
	if err != nil || j == nil {
		return false, err
	}
	w.start(working, j)
	return true, nil
}

func (w *worker) wake() {
	select {
	case w.freed <- struct{}{}:
	default:
	}
}
