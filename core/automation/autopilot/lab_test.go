package autopilot_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/automation/autopilot"
	"github.com/toolgate/toolgate/core/automation/launch"
	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/config"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/fixtures/fakes/memory"
	"github.com/toolgate/toolgate/ports"
)

// A lab is a dispatcher whose agents do as they are told, under a clock that starts at midnight UTC.
type lab struct {
	*autopilot.Dispatcher
	t     *testing.T
	store *memory.Store
	log   *memory.AuditLog
	// skipped is added to the clock, and takes is how long a run lasts.
	skipped, takes atomic.Int64
	failing        atomic.Bool
	skills         sync.Map
	emitted        int
	// replace lets a rule or responsibility take its namesake's place.
	replace bool

	mu       sync.Mutex
	requests []launch.Request
	notices  []approval.Notice
}

type everyAgent struct{ ports.Agents }

func (everyAgent) Get(name string) (*agent.Agent, error) {
	if name == "broken" {
		return nil, errors.New("agent.toml is faulty")
	}
	return &agent.Agent{Name: name}, nil
}

func inLab(t *testing.T, test func(*lab)) {
	synctest.Test(t, func(t *testing.T) {
		l := &lab{t: t, store: memory.NewStore(), log: &memory.AuditLog{}}
		l.Dispatcher = &autopilot.Dispatcher{
			Vault: vault.New(l.store, &memory.Keys{}), Locks: l.store, Agents: everyAgent{}, Audit: l.log, Settings: config.Default().Autopilot,
			Now: func() time.Time { return time.Now().Add(time.Duration(l.skipped.Load())) }, Zone: time.LoadLocation,
			Launch: l.launch, Skill: l.skill, Notify: l.notify,
			Redact: func(_ context.Context, agent string, e subscription.Event) (subscription.Event, error) {
				e.Data = rawjson.Value(strings.ReplaceAll(string(e.Data), "hunter2", "hidden from "+agent))
				return e, nil
			},
		}
		test(l)
	})
}

func (l *lab) launch(ctx context.Context, request launch.Request) (launch.Run, error) {
	l.mu.Lock()
	l.requests = append(l.requests, request)
	run := launch.Run{ID: fmt.Sprint("run", len(l.requests)), Outcome: launch.Succeeded}
	l.mu.Unlock()
	request.Started(run)
	select {
	case <-ctx.Done():
		run.Outcome = launch.Stopped
	case <-time.After(time.Duration(l.takes.Load())):
		if l.failing.Load() {
			run.Outcome, run.Reason = launch.Failed, "exit status 1"
		}
	}
	return run, nil
}

func (l *lab) skill(agent, name string) (string, error) {
	if text, ok := l.skills.Load(agent + "/" + name); ok {
		return fmt.Sprint(text), nil
	}
	return "", fs.ErrNotExist
}

func (l *lab) notify(_ context.Context, notice approval.Notice) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.notices = append(l.notices, notice)
	return nil
}

func (l *lab) must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

func same[T any](l *lab, what string, want, got T) {
	l.t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		l.t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// serve starts a gateway's worker.
func (l *lab) serve(d *autopilot.Dispatcher) (stop func()) {
	ctx, cancel := context.WithCancel(l.t.Context())
	var worker sync.WaitGroup
	worker.Go(func() { d.Run(ctx, func(err error) { l.t.Log(err) }) })
	stop = func() { cancel(); worker.Wait() }
	l.t.Cleanup(stop)
	synctest.Wait()
	return stop
}

func (l *lab) pass(length time.Duration) {
	time.Sleep(length)
	synctest.Wait()
}

func (l *lab) rule(r autopilot.Rule) autopilot.Source {
	l.t.Helper()
	r.Trigger, r.Created = autopilot.OnEvent, l.Now()
	if r.Action == "" {
		r.Action, r.Prompt = autopilot.Delegate, "Look."
	}
	if r.Budget == 0 {
		r.Budget = autopilot.MaxBudget
	}
	l.must(l.AddRule(l.t.Context(), "ada", r, l.replace))
	return r.Source()
}

func (l *lab) duty(r autopilot.Responsibility) autopilot.Source {
	l.t.Helper()
	r.Name, r.Agent, r.Objective, r.Created = "duty", "nova", "Watch.", l.Now()
	if r.Budget == 0 {
		r.Budget = autopilot.MaxBudget
	}
	_, err := l.AddResponsibility(l.t.Context(), "ada", r, l.replace)
	l.must(err)
	return r.Source()
}

// emit numbers its events from e1.
func (l *lab) emit(n int, agent string, mode subscription.Mode, data string) {
	l.t.Helper()
	l.must(l.Vault.Update(l.t.Context(), func(tx vault.Tx) (err error) {
		for range n {
			l.emitted++
			e := subscription.Subscription{Agent: agent, Server: "git", Mode: mode}.NewEvent("push", fmt.Sprint("e", l.emitted), time.Time{}, rawjson.Value(data))
			err = errors.Join(err, l.Enqueue(tx, e, rawjson.Value(data)))
		}
		return err
	}))
}

func (l *lab) pauseNova(paused bool) {
	l.must(l.Vault.Update(l.t.Context(), func(tx vault.Tx) error {
		if paused {
			return vault.PausedAgents.Put(tx, "nova", vault.Pause{})
		}
		return vault.PausedAgents.Delete(tx, "nova")
	}))
}

// items are oldest first.
func (l *lab) items() []autopilot.Item {
	items, _, err := l.Log(l.t.Context(), 0, 2*autopilot.MaxFinishedItems, func(autopilot.Item) bool { return true })
	l.must(err)
	slices.Reverse(items)
	return items
}

// outcomes are oldest first, with equal neighbours counted: "2 succeeded, 1 waiting".
func (l *lab) outcomes() string {
	var parts []string
	items := l.items()
	for from, i := 0, 0; i < len(items); i++ {
		if i+1 == len(items) || items[i+1].Outcome() != items[i].Outcome() {
			parts, from = append(parts, fmt.Sprint(i+1-from, " ", items[i].Outcome())), i+1
		}
	}
	return strings.Join(parts, ", ")
}

// runs are worded "AGENT LANE EVENT...".
func (l *lab) runs() (all []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range l.requests {
		words := []string{r.Agent, r.Lane.String()}
		for line := range strings.Lines(r.Prompt) {
			if event, err := rawjson.Parse([]byte(line)); err == nil {
				id, _ := event.Get("event_id").Text()
				words = append(words, id)
			}
		}
		all = append(all, strings.Join(words, " "))
	}
	return all
}

// standing is that of the first rule, or else of the first responsibility.
func (l *lab) standing() autopilot.Activity {
	rules, duties, err := l.List(l.t.Context(), "")
	if l.must(err); len(rules) > 0 {
		return rules[0].Activity
	}
	return duties[0].Activity
}

func (l *lab) audited(line string) (n int) {
	for _, r := range l.log.Records() {
		if string(r.Event)+" "+r.Detail == line {
			n++
		}
	}
	return n
}
