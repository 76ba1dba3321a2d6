// Package autopilot keeps rules and responsibilities, queues what events and schedules
// ask of them, and starts it.
//
// Work is stored in its event's transaction, and marked before it starts, so it
// starts at most once: what a crash cuts short shows as interrupted. One process
// of a home works the queue. An event costs the same however much waits or has ended.
//
// Known gap: a leader that loses its lock takes a moment to stop its runs, in
// which the next may start another run of the same responsibility.
package autopilot

import (
	"context"
	"errors"
	"time"

	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/automation/launch"
	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/store/config"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

var (
	// These have the key of their source. An event opens every rule and responsibility.
	rules            = vault.Declare[Rule]("autopilot_rules", withAgent, vault.KeepUnlessLost).Holding("autopilot rules")
	responsibilities = vault.Declare[Responsibility]("autopilot_responsibilities", withAgent, vault.KeepUnlessLost).Holding("responsibilities")
	tallies          = vault.Declare[Counters]("autopilot_tallies", withAgent, vault.KeepUnlessLost)

	// Work that has not ended is in one of these, under SOURCE/AGENT/ID.
	waiting = vault.Declare[ticket]("work_waiting", withAgent, vault.KeepUnlessLost).Holding(vault.WaitingWorkRows)
	running = vault.Declare[ticket]("work_running", withAgent, vault.KeepUnlessLost)

	// items has all work by its id, and endings the ids in the order in which work ended.
	items    = vault.Declare[Item]("work_items", withAgent, vault.KeepUnlessLost)
	endings  = vault.Declare[int64]("work_endings", vault.HomeOwned, vault.KeepUnlessLost)
	counters = vault.Declare[int64]("work_counters", vault.HomeOwned, vault.KeepUnlessLost)
)

// ErrNoNoticeTarget fails a notice that has nowhere to go.
var ErrNoNoticeTarget = errors.New("notices go nowhere yet: run `toolgate approvals webhook set`, or set notify_command under [approvals] in config.toml")

// Dispatcher keeps the rules and responsibilities, and the work that they queue. It is safe for concurrent use.
type Dispatcher struct {
	Vault    *vault.Vault
	Locks    ports.Locks
	Agents   ports.Agents
	Audit    ports.AuditLog
	Settings config.Autopilot
	Now      func() time.Time

	// Launch is [launch.Launcher.Run].
	Launch func(context.Context, launch.Request) (launch.Run, error)
	// Redact returns an event as an agent may see it.
	Redact func(ctx context.Context, agent string, e subscription.Event) (subscription.Event, error)
	// Skill reads one of an agent's prompt files.
	Skill func(agent, name string) (string, error)
	// Notify delivers a notice, or returns [ErrNoNoticeTarget].
	Notify func(context.Context, approval.Notice) error
	// Zone finds a time zone, and Cron the first time after another that a cron line names.
	Zone func(name string) (*time.Location, error)
	Cron func(line string, after time.Time) (time.Time, error)
}
