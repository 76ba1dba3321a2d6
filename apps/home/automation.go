package home

import (
	"cmp"
	"context"
	"os"
	"time"

	"github.com/rs/zerolog"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/adapters/notify"
	"github.com/toolgate/toolgate/adapters/runtimes"
	"github.com/toolgate/toolgate/adapters/runtimes/crontab"
	ossandbox "github.com/toolgate/toolgate/adapters/sandbox"
	"github.com/toolgate/toolgate/adapters/stdio"
	"github.com/toolgate/toolgate/adapters/web"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/automation/autopilot"
	"github.com/toolgate/toolgate/core/automation/events"
	"github.com/toolgate/toolgate/core/automation/launch"
	"github.com/toolgate/toolgate/core/automation/toolloop"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/ports"
)

// automation wires what starts work without a person: events, autopilot and runs.
type automation struct {
	*storage
	gates     *gates
	sandboxes sandboxes
	network   network
	relays    commandline.Relays
	notifier  *notify.Notifier
}

// mount has a gateway receive events, and work through the queue that they fill.
func (a automation) mount(s *web.Server, log zerolog.Logger) {
	queue := a.dispatcher()
	warn := func(message string) func(error) {
		return func(err error) { log.Warn().Str(zerolog.ErrorFieldName, commandline.Describe(err)).Msg(message) }
	}
	receiver := events.NewReceiver(a.subscriber(), queue.Enqueue, warn("events are delayed"))
	s.ReceiveEvents(receiver)
	s.AddWorker(receiver.Run)
	s.AddWorker(a.notifier.Run)
	s.AddWorker(func(ctx context.Context) {
		queue.Run(ctx, warn("autopilot had an error, and continues"))
	})
}

func (a automation) subscriber() *events.Subscriber {
	settings := a.config.Events
	settings.PublicBaseURL = cmp.Or(settings.PublicBaseURL, a.config.Gateway.PublicURL)
	return &events.Subscriber{
		Vault: a.vault, Locks: a.store, Audit: a.audit, Agents: a.agents, Settings: settings, Now: time.Now,
		Gate: func(id server.ID) (gate.Config, error) { return a.gates.configFor(id, nil) },
	}
}

func (a automation) dispatcher() *autopilot.Dispatcher {
	return &autopilot.Dispatcher{
		Vault: a.vault, Locks: a.store, Agents: a.agents, Audit: a.audit, Settings: a.config.Autopilot, Now: time.Now,
		Redact: a.subscriber().RedactFor, Skill: a.agents.Skill, Notify: a.notify, Zone: time.LoadLocation, Cron: crontab.Next,
		Launch: func(ctx context.Context, request launch.Request) (launch.Run, error) {
			return a.launcher().Run(ctx, request)
		},
		Subscriptions: events.Subscriptions, StoredEvent: events.StoredEvent, HasNotifyCommand: len(a.config.Approvals.NotifyCommand) > 0,
	}
}

// notify sends a notice. It waits only for that of a rule, whose outcome is the work's.
func (a automation) notify(ctx context.Context, notice approval.Notice) error {
	if notice.Type != approval.RuleFired {
		a.notifier.Announce(notice)
		return nil
	}
	return a.notifier.Send(ctx, notice)
}

func (a automation) launcher() *launch.Launcher {
	all := runtimes.All(a.runtimeHost())
	all[toolloop.Name] = toolloop.Runtime{Vault: a.vault, Connect: a.network.model}
	var folders ports.RunFolders = runtimes.RunFolders{Dir: a.path("runs"), NewClient: stdio.NewClient}
	if a.database != nil {
		folders = a.database.RunFolders(folders)
	}
	return &launch.Launcher{
		Vault: a.vault, Agents: a.agents, Audit: a.audit, Runtimes: all, Folders: folders,
		Gate: a.gateForRun, Workspace: a.createWorkspace, Confined: a.dialConfined,
		Isolation: func() error {
			_, err := ossandbox.Check()
			return err
		},
		Ceiling: laneCeiling, Wording: commandline.WordRemedy, ApprovalTTL: a.config.Approvals.TTL, Now: time.Now,
	}
}

func (a automation) runtimeHost() runtimes.Host {
	userHome, _ := os.UserHomeDir() // without it, no runtime has a login
	return runtimes.Host{
		CommandLine: a.relays, Environ: os.Environ(), Inherited: stdio.InheritedEnv(os.Environ()), UserHome: userHome,
		Secrets: func() []string { return a.sandboxes.host().Secrets }, Spawn: a.sandboxes.spawnRuntime,
	}
}

// readWorkspace reads an agent's .mcp.json, which may use only the variables that the agent has anyway.
func (a automation) readWorkspace(owner *agent.Agent) (launch.Workspace, error) {
	host := a.runtimeHost()
	text, err := runtimes.ReadFileWithin(owner.Workspace, ".mcp.json")
	return launch.Workspace{
		Text: text, Dir: owner.Workspace, UserHome: host.UserHome, Environ: host.AgentEnv(owner), ParseRelay: a.relays.Parse,
	}, err
}

func (a automation) createWorkspace(owner *agent.Agent) (launch.Workspace, error) {
	if err := os.MkdirAll(owner.Workspace, 0o700); err != nil {
		return launch.Workspace{}, err
	}
	return a.readWorkspace(owner)
}

func (a automation) gateForRun(id server.ID, given *server.Record) (gate.Config, error) {
	config, err := a.gates.configFor(id, given)
	config.Dial = a.gates.dialer.at(sandbox.RunPlace(a.workspace(id.Agent)))
	return config, err
}

// dialConfined starts the servers that an agent's own .mcp.json names, with no more access than its runtime.
func (a automation) dialConfined(owner *agent.Agent) ports.Dial {
	return func(ctx context.Context, record server.Record, receive func(jsonrpc.Message)) (ports.Connection, error) {
		return stdio.Start(stdio.Options{
			Command: record.Command, Environ: os.Environ(), Spawn: a.sandboxes.spawnRuntime(ctx, owner, sandbox.Run{}),
			Stderr: os.Stderr, Scrub: redact.OutputScrubber(record),
		}, receive)
	}
}
