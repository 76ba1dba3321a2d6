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
	"github.com/toolgate/toolgate/core/retry"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
)

const (
	leaderLock = "autopilot"
	// pollInterval is how often the leader checks for work. A check reads no records unless the store
	// has changed.
	pollInterval = 200 * time.Millisecond
	// retryDelay is the wait after a failure of the store or of the lock.
	retryDelay = 2 * time.Second
	// shutdownGrace is how long a shutdown waits for runs before it stops them.
	shutdownGrace = 5 * time.Second
)

// leader starts the queued work, for as long as this process holds the leader lock.
type leader struct {
	*Dispatcher
	onError     func(error)
	sources     func(context.Context) ([]sourceState, error)
	paused      func(context.Context) ([]string, error)
	jobs        sync.WaitGroup
	activeRuns  atomic.Int64
	jobFinished chan struct{}
}

// Run starts queued work whenever this process holds the leader lock. It passes failures to onError
// and continues. It returns once ctx has ended and its runs have finished.
func (d *Dispatcher) Run(ctx context.Context, onError func(error)) {
	for ctx.Err() == nil {
		err := d.Locks.Lead(ctx, leaderLock, func(leading context.Context) error {
			l := &leader{Dispatcher: d, onError: onError, sources: vault.Watch(d.Vault, readSources), jobFinished: make(chan struct{}, 1)}
			l.paused = vault.Watch(d.Vault, func(tx vault.Tx) ([]string, error) { return pausedAgents(tx), nil })
			return l.lead(ctx, leading)
		})
		if err != nil && ctx.Err() == nil {
			onError(err)
		}
		retry.Sleep(ctx, retryDelay)
	}
}

// lead dispatches work until leading ends. If serving has ended too, that is a shutdown, and the runs
// get a grace period.
func (l *leader) lead(serving, leading context.Context) error {
	if err := l.interruptLeftovers(leading); err != nil {
		return err
	}
	working, stop := context.WithCancel(context.WithoutCancel(leading))
	defer stop()
	for leading.Err() == nil {
		switch busy, err := l.dispatchAll(leading, working); {
		case err != nil && leading.Err() == nil:
			l.onError(err)
			retry.Wait(leading, retryDelay, l.jobFinished)
		case !busy:
			retry.Wait(leading, pollInterval, l.jobFinished)
		}
	}
	if serving.Err() == nil { // The lock is lost, and another leader may be running already.
		stop()
	}
	defer time.AfterFunc(shutdownGrace, stop).Stop()
	l.jobs.Wait()
	return nil
}

// interruptLeftovers marks as interrupted the work that an earlier leader left running.
func (l *leader) interruptLeftovers(ctx context.Context) error {
	var leftovers []string
	err := l.Vault.View(ctx, func(tx vault.Tx) error {
		leftovers = running.Keys(tx, "")
		return nil
	})
	if err != nil || len(leftovers) == 0 {
		return err
	}
	var records []audit.Record
	err = l.Vault.Update(ctx, func(tx vault.Tx) (err error) {
		records = nil
		for _, key := range leftovers {
			if entry, found, damaged := running.Get(tx, key); found && damaged == nil {
				records = append(records, auditRecord(audit.AutopilotInterrupted, entry.Item, entry.Item.ID))
				err = errors.Join(err, putFinished(tx, entry.Item, Interrupted, reasonGatewayDied, l.Now()))
			}
			err = errors.Join(err, running.Delete(tx, key))
		}
		return err
	})
	if err == nil {
		l.audit(records...)
	}
	return err
}

func auditRecord[T any](event audit.Event, item Item, detail T) audit.Record {
	return audit.Record{Event: event, Agent: item.Agent, Server: item.Server, Detail: fmt.Sprint(item.Key(), " ", detail)}
}

func (l *leader) audit(records ...audit.Record) {
	if err := l.Audit.Append(records...); err != nil {
		l.onError(err)
	}
}

// dispatchAll gives each source one chance to start work, and reports whether any did. Those that have
// waited longest go first, so that a flood from one source delays no other.
func (l *leader) dispatchAll(ctx, working context.Context) (busy bool, err error) {
	sources, err := l.sources(ctx)
	for _, s := range slices.SortedStableFunc(slices.Values(sources), func(a, b sourceState) int { return a.LastStart.Compare(b.LastStart) }) {
		acted, failure := l.dispatch(ctx, working, &s)
		busy, err = busy || acted, errors.Join(err, failure)
	}
	return busy, err
}

// dispatch applies one source's schedule, or starts its next job. Jobs run in the context working.
func (l *leader) dispatch(ctx, working context.Context, s *sourceState) (acted bool, err error) {
	key := s.Source.Key()
	if s.scheduleDue(l.Now()) {
		err := l.Vault.Update(ctx, func(tx vault.Tx) error { return l.applySchedule(tx, key, l.Now()) })
		return err == nil, err
	}
	full := !s.notifies() && l.activeRuns.Load() >= int64(l.Settings.MaxRuns)
	if status, _ := l.status(s, l.Now()); status != Active || full || len(s.Waiting) == 0 {
		return false, nil
	}
	paused, err := l.paused(ctx)
	if err != nil {
		return false, err
	}
	var ready []string
	for name := range s.Waiting {
		if err := l.checkAgent(s, name, paused); err == nil || errors.Is(err, agent.ErrUnknown) { // The work of a removed agent starts, fails and so leaves the queue.
			ready = append(ready, name)
		}
	}
	if len(ready) == 0 {
		return false, nil
	}
	var j *job
	err = l.Vault.Update(ctx, func(tx vault.Tx) (err error) {
		j, err = l.claim(tx, key, ready)
		return err
	})
	if err != nil || j == nil {
		return false, err
	}
	l.start(working, j)
	return true, nil
}

func (l *leader) notifyFinished() {
	select {
	case l.jobFinished <- struct{}{}:
	default:
	}
}
