// Package launch runs an agent's runtime with exactly that agent's servers, all
// behind the gate, and keeps a record of each run.
//
// The launcher holds the credentials and fixes the agent and the lane: all that
// a runtime can choose is which of the run's servers it talks to. A run that
// cannot be gated, isolated or kept to its lane is refused before anything starts.
package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// MaxPrompt is the longest prompt, in bytes.
const MaxPrompt = 1 << 20

// The exit statuses of a run that its runtime did not end, as timeout(1) and shells give them.
const (
	statusTimedOut = 124
	statusStopped  = 130
)

var errTimedOut = errors.New("the run's time is up")

// Launcher starts runs. It is safe for concurrent use.
type Launcher struct {
	Vault    *vault.Vault
	Agents   ports.Agents
	Audit    ports.AuditLog
	Folders  ports.RunFolders
	Runtimes map[string]ports.Runtime
	// Gate configures the gate to an agent's server: the stored one, or given if that is not nil.
	Gate func(id server.ID, given *server.Record) (gate.Config, error)
	// Ceiling returns the widest lane that a run can be in. Nil sets no limit.
	Ceiling func() (policy.Lane, error)
	// Isolation returns nil if programs can be isolated here, and otherwise why not.
	Isolation func() error
	// Workspace reads the .mcp.json of an agent's workspace.
	Workspace func(*agent.Agent) (Workspace, error)
	// Confined starts servers with no more access than the agent's runtime has.
	Confined    func(*agent.Agent) ports.Dial
	ApprovalTTL time.Duration
	Now         func() time.Time
}

// Request asks for one run.
type Request struct {
	Agent  string
	Prompt string
	Lane   policy.Lane
	// Trigger says what started the run, such as "cli".
	Trigger string
	// Runtime and Timeout, if set, replace those of the agent's file.
	Runtime string
	Timeout time.Duration

	// Stdout and Stderr, if set, get the runtime's output as it comes, one write at a time.
	Stdout, Stderr io.Writer
	// Started, if set, gets the record once it is stored and before the runtime starts.
	Started func(Run)
}

// Refusal is the error of a run that was not started.
type Refusal struct {
	Code  audit.Event
	Cause error
}

func (r *Refusal) Error() string { return fmt.Sprintf("the run was refused (%s): %v", r.Code, r.Cause) }

func (r *Refusal) Unwrap() error { return r.Cause }

// launch is a run under way.
type launch struct {
	*Launcher
	request Request
	owner   *agent.Agent
	runtime ports.Runtime
	record  Run
	output  tail
	servers map[string]*server.Command // nil for a stored server
}

// Run returns once the runtime, its servers and its folder are gone. How the
// runtime fared is in the record. An error is a [*Refusal], or a fault of Toolgate's.
// The refusal of a paused agent wraps [agent.ErrPaused].
func (l *Launcher) Run(ctx context.Context, request Request) (Run, error) {
	ctx, err := l.withPrincipal(ctx, &request)
	if err != nil {
		return Run{}, err
	}
	r, err := l.accept(request)
	if err != nil {
		return Run{}, err
	}
	if err := r.checkPause(ctx); err != nil {
		return Run{}, err
	}
	if err := l.settle(ctx); err != nil {
		return Run{}, err
	}
	folder, err := l.Folders.Create(ctx, r.record.ID)
	if err != nil {
		return r.refuse(ctx, &Refusal{audit.GateConfigUnavailable, err})
	}
	// It outlasts the record's last write, since a run without one counts as interrupted.
	defer func() { _ = folder.Remove() }() // the next run sweeps what stays
	prepared, refusal := r.prepare(ctx, folder.Paths())
	if refusal != nil {
		return r.refuse(ctx, refusal)
	}
	if err := r.store(ctx, audit.RunStarted, Output{}); err != nil {
		return Run{}, err
	}
	if request.Started != nil {
		request.Started(r.record)
	}
	look := r.standing(r.record.key())
	r.execute(ctx, folder, prepared, look)
	if now, _ := look(context.WithoutCancel(ctx)); now.removed { // a namesake must not find its record
		r.record.Ended = r.Now()
		return r.record, r.Audit.Append(r.record.audited(audit.RunEnded))
	}
	err = r.finish(ctx, audit.RunEnded, prepared.Secrets)
	return r.record, err
}

// withPrincipal returns the context in which the run's calls are made, whether they come
// through its socket or from the tool loop. It sets the request's lane to the one that applies.
func (l *Launcher) withPrincipal(ctx context.Context, request *Request) (_ context.Context, err error) {
	var ceiling policy.Lane
	if l.Ceiling != nil {
		ceiling, err = l.Ceiling()
	}
	ctx = policy.WithPrincipal(ctx, policy.Principal{Agent: request.Agent, Lane: request.Lane})
	request.Lane = policy.PrincipalOf(ctx, ceiling).Lane
	return ctx, err
}

func (l *Launcher) accept(request Request) (*launch, error) {
	switch {
	case strings.TrimSpace(request.Prompt) == "":
		return nil, errors.New("the prompt is empty: say what the agent is to do")
	case len(request.Prompt) > MaxPrompt:
		return nil, fmt.Errorf("the prompt is longer than %d MiB: put the material in the workspace, and name its file", MaxPrompt>>20)
	}
	owner, err := l.Agents.Get(request.Agent)
	if err != nil {
		return nil, err
	}
	request.Runtime = cmp.Or(request.Runtime, owner.Runtime, agent.DefaultRuntime)
	request.Timeout = cmp.Or(request.Timeout, owner.Run.Timeout, agent.DefaultRunTimeout)
	runtime := l.Runtimes[request.Runtime]
	if runtime == nil {
		return nil, fmt.Errorf("there is no runtime %q: choose from %s", request.Runtime, strings.Join(slices.Sorted(maps.Keys(l.Runtimes)), ", "))
	}
	return &launch{Launcher: l, request: request, owner: owner, runtime: runtime, record: newRun(request, l.Now())}, nil
}

func (r *launch) prepare(ctx context.Context, paths ports.RunPaths) (none ports.PreparedJob, _ *Refusal) {
	if r.request.Lane != policy.Normal && !r.runtime.Capabilities().ReadOnly {
		return none, &Refusal{audit.ExploreLaneUnsupported, fmt.Errorf("%s cannot be kept to the read-only lane: choose another runtime", r.request.Runtime)}
	}
	if !r.owner.Isolation.Off {
		if err := r.Isolation(); err != nil {
			return none, &Refusal{audit.IsolationUnavailable, fmt.Errorf(`%w. To run without it, put isolation = "none" in the agent.toml of %s`, err, r.owner.Name)}
		}
	}
	entries, err := r.chooseServers(ctx)
	if err != nil {
		return none, &Refusal{audit.GateConfigUnavailable, err}
	}
	open := func(missing func(string, error)) ports.ToolSession { return r.open(ctx, missing) }
	prepared, err := r.runtime.Prepare(ctx, ports.Job{
		Agent: r.owner, Lane: r.request.Lane, Prompt: r.request.Prompt, Paths: paths,
		Servers: slices.Sorted(maps.Keys(r.servers)), Open: open, Entries: entries,
		ToolTimeout: r.ApprovalTTL + r.request.Timeout,
		Stdout:      r.output.beside(r.request.Stdout), Stderr: r.output.beside(r.request.Stderr),
	})
	switch {
	case errors.Is(err, ports.ErrNoRuntime):
		return none, &Refusal{audit.RuntimeUnavailable, err}
	case err != nil:
		return none, &Refusal{audit.GateConfigUnavailable, err}
	}
	return prepared, nil
}

func (r *launch) refuse(ctx context.Context, refusal *Refusal) (Run, error) {
	r.record.Outcome, r.record.ExitStatus, r.record.Reason = Refused, 1, refusal.Error()
	err := r.finish(ctx, refusal.Code, nil)
	return r.record, errors.Join(refusal, err)
}

func (r *launch) execute(ctx context.Context, folder ports.RunFolder, prepared ports.PreparedJob, look func(context.Context) (standing, error)) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	ctx, cancel := context.WithTimeoutCause(ctx, r.request.Timeout, errTimedOut)
	var relays sync.WaitGroup
	defer relays.Wait()
	defer cancel()
	relays.Go(func() { r.serve(ctx, folder) })
	relays.Go(func() { r.watch(ctx, look, stop) })

	exit, err := prepared.Run(ctx)
	run := &r.record
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, agent.ErrPaused), errors.Is(cause, errRemoved):
		run.Outcome, run.ExitStatus, run.Reason = Stopped, statusStopped, "the run was stopped, because "+cause.Error()
	case errors.Is(cause, errTimedOut):
		run.Outcome, run.ExitStatus = TimedOut, statusTimedOut
		run.Reason = fmt.Sprintf("the run was ended after %s; timeout under [run] in agent.toml allows more", r.request.Timeout)
	case ctx.Err() != nil:
		run.Outcome, run.ExitStatus, run.Reason = Stopped, statusStopped, "the run was stopped"
	case err != nil:
		run.Outcome, run.ExitStatus, run.Reason = Failed, 1, err.Error()
	case exit.Code != 0:
		run.Outcome, run.ExitStatus, run.Reason = Failed, exit.Code, r.request.Runtime+" "+exit.String()
	default:
		run.Outcome = Succeeded
	}
}
