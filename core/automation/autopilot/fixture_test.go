package autopilot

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
	"github.com/toolgate/toolgate/core/automation/launch"
	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/config"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/fixtures/fakes/memory"
	"github.com/toolgate/toolgate/ports"
)

// fixture is a dispatcher with a fake launcher, under a fake clock that starts at midnight UTC.
type fixture struct {
	*Dispatcher
	t     *testing.T
	store *memory.Store
	log   *memory.AuditLog
	// clockOffset is added to the clock, and runTime is how long each run lasts.
	clockOffset, runTime atomic.Int64
	failing              atomic.Bool
	skills               sync.Map
	emitted              int
	events               map[string]subscription.Event
	subscriptions        []subscription.Subscription
	// replace lets a rule or responsibility replace one of the same name.
	replace bool

	mu       sync.Mutex
	requests []launch.Request
	notices  []approval.Notice
}

type anyAgent struct{ ports.Agents }

func (anyAgent) Get(name string) (*agent.Agent, error) {
	if name == "broken" {
		return nil, errors.New("agent.toml is faulty")
	}
	if name == "modelless" {
		return &agent.Agent{Name: name, Runtime: "openai"}, nil
	}
	return &agent.Agent{Name: name}, nil
}

func withFixture(t *testing.T, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, store: memory.NewStore(), log: &memory.AuditLog{}, events: map[string]subscription.Event{}}
		f.subscriptions = []subscription.Subscription{{Agent: "nova", Server: "git", Names: []string{"push"}, Mode: subscription.Normal}}
		f.Dispatcher = &Dispatcher{
			Vault: vault.New(f.store, &memory.Keys{}), Locks: f.store, Agents: anyAgent{}, Audit: f.log, Settings: config.Default().Autopilot,
			Now: func() time.Time { return time.Now().Add(time.Duration(f.clockOffset.Load())) }, Zone: time.LoadLocation,
			Launch: f.launch, Skill: f.skill, Notify: f.notify, HasNotifyCommand: true,
			Subscriptions: func(vault.Tx) ([]subscription.Subscription, error) { return f.subscriptions, nil },
			StoredEvent: func(_ vault.Tx, _, id string) (subscription.Event, bool, error) {
				e, found := f.events[id]
				return e, found, nil
			},
			Redact: func(_ context.Context, agent string, e subscription.Event) (subscription.Event, error) {
				e.Data = rawjson.Value(strings.ReplaceAll(string(e.Data), "hunter2", "hidden from "+agent))
				return e, nil
			},
		}
		test(f)
	})
}

func (f *fixture) launch(ctx context.Context, request launch.Request) (launch.Run, error) {
	f.mu.Lock()
	f.requests = append(f.requests, request)
	run := launch.Run{ID: fmt.Sprint("run", len(f.requests)), Outcome: launch.Succeeded}
	f.mu.Unlock()
	request.Started(run)
	select {
	case <-ctx.Done():
		run.Outcome = launch.Stopped
	case <-time.After(time.Duration(f.runTime.Load())):
		if f.failing.Load() {
			run.Outcome, run.Reason = launch.Failed, "exit status 1"
		}
	}
	return run, nil
}

func (f *fixture) skill(agent, name string) (string, error) {
	if text, ok := f.skills.Load(agent + "/" + name); ok {
		return fmt.Sprint(text), nil
	}
	return "", fs.ErrNotExist
}

func (f *fixture) notify(_ context.Context, notice approval.Notice) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.notices = append(f.notices, notice)
	return nil
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func equal[T any](f *fixture, what string, want, got T) {
	f.t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		f.t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// serve runs a dispatcher, as a gateway would.
func (f *fixture) serve(d *Dispatcher) (stop func()) {
	ctx, cancel := context.WithCancel(f.t.Context())
	var worker sync.WaitGroup
	worker.Go(func() { d.Run(ctx, func(err error) { f.t.Log(err) }) })
	stop = func() { cancel(); worker.Wait() }
	f.t.Cleanup(stop)
	synctest.Wait()
	return stop
}

func (f *fixture) advance(length time.Duration) {
	time.Sleep(length)
	synctest.Wait()
}

func (f *fixture) rule(r Rule) Source {
	f.t.Helper()
	r.Trigger, r.Created = OnEvent, f.Now()
	if r.Action == "" {
		r.Action, r.Prompt = Delegate, "Look."
	}
	if r.Budget == 0 {
		r.Budget = maxBudget
	}
	f.must(f.AddRule(f.t.Context(), "ada", r, f.replace))
	return r.Source()
}

func (f *fixture) responsibility(r Responsibility) Source {
	f.t.Helper()
	r.Name, r.Agent, r.Objective, r.Created = "watch", "nova", "Watch.", f.Now()
	if r.Budget == 0 {
		r.Budget = maxBudget
	}
	_, err := f.AddResponsibility(f.t.Context(), "ada", r, f.replace)
	f.must(err)
	return r.Source()
}

// emit queues the work of n events, whose ids count up from e1.
func (f *fixture) emit(n int, agent string, mode subscription.Mode, data string) {
	f.t.Helper()
	f.must(f.Vault.Update(f.t.Context(), func(tx vault.Tx) (err error) {
		for range n {
			f.emitted++
			e := subscription.Subscription{Agent: agent, Server: "git", Mode: mode}.NewEvent("push", fmt.Sprint("e", f.emitted), time.Time{}, rawjson.Value(data))
			e.ID = e.EventID
			f.events[e.ID] = e
			err = errors.Join(err, f.Enqueue(tx, e, rawjson.Value(data)))
		}
		return err
	}))
}

func (f *fixture) pauseNova(paused bool) {
	f.must(f.Vault.Update(f.t.Context(), func(tx vault.Tx) error {
		if paused {
			return vault.PausedAgents.Put(tx, "nova", vault.Pause{})
		}
		return vault.PausedAgents.Delete(tx, "nova")
	}))
}

// items returns all work, oldest first.
func (f *fixture) items() []Item {
	items, _, err := f.Log(f.t.Context(), 0, 2*MaxFinishedItems, func(Item) bool { return true })
	f.must(err)
	slices.Reverse(items)
	return items
}

// outcome returns the state, with the reason for dropped work, as in "dropped(explore_lane)".
func outcome(i Item) string {
	if i.State == Dropped {
		return "dropped(" + i.Reason + ")"
	}
	return string(i.State)
}

// outcomes describes all work, oldest first, as in "2 succeeded, 1 waiting".
func (f *fixture) outcomes() string {
	var parts []string
	items := f.items()
	for from, i := 0, 0; i < len(items); i++ {
		if i+1 == len(items) || outcome(items[i+1]) != outcome(items[i]) {
			parts, from = append(parts, fmt.Sprint(i+1-from, " ", outcome(items[i]))), i+1
		}
	}
	return strings.Join(parts, ", ")
}

// runs describes each run as "AGENT LANE EVENT...".
func (f *fixture) runs() (all []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, r := range f.requests {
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

// firstActivity returns the activity of the first rule, or else of the first responsibility.
func (f *fixture) firstActivity() Activity {
	rules, responsibilities, err := f.List(f.t.Context(), "")
	if f.must(err); len(rules) > 0 {
		return rules[0].Activity
	}
	return responsibilities[0].Activity
}

func (f *fixture) audited(line string) (n int) {
	for _, r := range f.log.Records() {
		if string(r.Event)+" "+r.Detail == line {
			n++
		}
	}
	return n
}
