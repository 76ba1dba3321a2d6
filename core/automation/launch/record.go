package launch

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

const (
	// keptRuns is how many of one agent's runs stay on record.
	keptRuns = 200
	maxNotes = 20
	// maxText bounds a record's prompt, its reason and each note, in bytes.
	maxText  = 2 << 10
	idLength = 10
)

// The tables have the keys AGENT/START/ID. A run whose record is removed stops, in whichever process it is.
var (
	runs    = vault.Declare[Run]("runs", vault.AgentInKey, vault.KeepUnlessLost).Holding("run records")
	outputs = vault.Declare[Output]("run_outputs", vault.AgentInKey, vault.KeepUnlessLost)
	// unfinished lists the runs that are on record as running.
	unfinished = vault.Declare[bool]("runs_unfinished", vault.AgentInKey, vault.KeepUnlessLost)
)

// ErrUnknown means that no run has that id.
var ErrUnknown = errors.New("there is no such run: `toolgate runs` lists them")

// Status is how a run stands.
type Status string

// The outcomes.
const (
	Running   Status = "running"
	Succeeded Status = "succeeded"
	Failed    Status = "failed"
	TimedOut  Status = "timed_out"
	// Stopped was ended by a signal, or by whoever asked for it.
	Stopped Status = "stopped"
	Refused Status = "refused"
	// Interrupted lost its launcher. Its calls may have run.
	Interrupted Status = "interrupted"
)

// Run is the record of one run. Its texts may come from an agent or a server.
type Run struct {
	ID      string `json:"id"`
	Agent   string `json:"agent"`
	Runtime string `json:"runtime"`
	Trigger string `json:"trigger"`
	Lane    string `json:"lane"`
	// Prompt is the start of it.
	Prompt  string    `json:"prompt"`
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended,omitzero"`
	Outcome Status    `json:"outcome"`
	// ExitStatus means nothing until Ended is set.
	ExitStatus int `json:"exit_status"`
	// Reason explains any outcome but success.
	Reason string `json:"reason,omitzero"`
	// Notes say which servers were left out, and why.
	Notes []string `json:"notes,omitempty"`
}

// Report is a run with its output.
type Report struct {
	Run
	Output
}

func newRun(request Request, now time.Time) Run {
	return Run{
		ID: strings.ToLower(rand.Text()[:idLength]), Agent: request.Agent, Runtime: request.Runtime,
		Trigger: clip(request.Trigger), Lane: request.Lane.String(), Prompt: clip(request.Prompt), Started: now, Outcome: Running,
	}
}

func (r Run) key() string { return fmt.Sprintf("%s/%016x/%s", r.Agent, r.Started.UnixNano(), r.ID) }

func (r Run) audited(event audit.Event) audit.Record {
	return audit.Record{Event: event, Agent: r.Agent, Detail: strings.Join([]string{r.ID, r.Runtime, r.Lane, string(r.Outcome)}, " ")}
}

func clip(text string) string {
	if len(text) > maxText {
		return strings.ToValidUTF8(text[:maxText], "") + "…"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

func (r *launch) finish(ctx context.Context, event audit.Event, secrets []secret.Text) error {
	r.record.Ended, r.record.Reason = r.Now(), clip(redact.Scrub(r.record.Reason, secrets))
	return r.store(context.WithoutCancel(ctx), event, r.output.kept(secrets))
}

// store writes the record even if the audit log fails, and drops the agent's oldest.
func (r *launch) store(ctx context.Context, event audit.Event, output Output) error {
	unaudited := r.Audit.Append(r.record.audited(event))
	return errors.Join(unaudited, r.Vault.Update(ctx, func(tx vault.Tx) error {
		if err := outputs.Put(tx, r.record.key(), output); err != nil {
			return err
		}
		if err := note(tx, r.record); err != nil {
			return err
		}
		keys := runs.Keys(tx, r.record.Agent+"/")
		for _, key := range keys[:max(0, len(keys)-keptRuns)] {
			if old, _, _ := runs.Get(tx, key); old.Outcome == Running || old.ID == r.record.ID { // a damaged one goes too
				continue
			}
			if err := errors.Join(runs.Delete(tx, key), outputs.Delete(tx, key)); err != nil {
				return err
			}
		}
		return nil
	}))
}

// note stores a run as it stands.
func note(tx vault.Tx, run Run) error {
	if run.Outcome == Running {
		return errors.Join(runs.Put(tx, run.key(), run), unfinished.Put(tx, run.key(), true))
	}
	return errors.Join(runs.Put(tx, run.key(), run), unfinished.Delete(tx, run.key()))
}

// List returns an agent's runs, or everyone's for "", newest first.
func (l *Launcher) List(ctx context.Context, agent string) ([]Run, error) {
	if err := l.settle(ctx); err != nil {
		return nil, err
	}
	all, err := l.read(ctx, agent)
	slices.SortStableFunc(all, func(a, b Run) int { return b.Started.Compare(a.Started) })
	return all, err
}

// Show returns one run, or [ErrUnknown].
func (l *Launcher) Show(ctx context.Context, id string) (report Report, err error) {
	if err := l.settle(ctx); err != nil {
		return report, err
	}
	err = l.Vault.View(ctx, func(tx vault.Tx) (err error) {
		keys := runs.Keys(tx, "")
		at := slices.IndexFunc(keys, func(key string) bool { return strings.HasSuffix(key, "/"+id) })
		if at < 0 {
			return ErrUnknown
		}
		if report.Run, _, err = runs.Get(tx, keys[at]); err == nil {
			report.Output, _, err = outputs.Get(tx, keys[at])
		}
		return err
	})
	return report, err
}

// read passes over a damaged record, which must not keep every agent from running.
func (l *Launcher) read(ctx context.Context, agent string) (all []Run, err error) {
	if agent != "" {
		agent += "/"
	}
	err = l.Vault.View(ctx, func(tx vault.Tx) error {
		for run, err := range runs.All(tx, agent) {
			if err == nil {
				all = append(all, run)
			}
		}
		return nil
	})
	return all, err
}

// abandoned returns the keys of the runs whose launchers have died, and sweeps up
// after those. The records are read before the folders, since a run has its folder first.
func (l *Launcher) abandoned(ctx context.Context) (keys []string, err error) {
	err = l.Vault.View(ctx, func(tx vault.Tx) error {
		keys = unfinished.Keys(tx, "")
		return nil
	})
	if err != nil {
		return nil, err
	}
	live, err := l.Folders.RemoveAbandoned(ctx)
	without := func(ids []string) []string {
		return slices.DeleteFunc(keys, func(key string) bool { return slices.Contains(ids, path.Base(key)) })
	}
	keys = without(live)
	if shared, ok := l.Folders.(ports.SharedRunFolders); ok && err == nil && len(keys) > 0 {
		var ids []string
		for _, key := range keys {
			ids = append(ids, path.Base(key))
		}
		live, err = shared.Alive(ctx, ids)
		keys = without(live)
	}
	return keys, err
}

// settle ends the records of crashed runs. It reads each again, since it may just have ended.
func (l *Launcher) settle(ctx context.Context) error {
	lost, err := l.abandoned(ctx)
	if err != nil || len(lost) == 0 {
		return err
	}
	var records []audit.Record
	err = l.Vault.Update(ctx, func(tx vault.Tx) error {
		records = nil
		for _, key := range lost {
			run, _, _ := runs.Get(tx, key)
			if err := unfinished.Delete(tx, key); err != nil {
				return err
			} else if run.Outcome != Running {
				continue
			}
			run.Outcome, run.Reason = Interrupted, "its launcher died; `toolgate audit` shows the calls that it made"
			records = append(records, run.audited(audit.RunEnded))
			if err := runs.Put(tx, run.key(), run); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil || len(records) == 0 {
		return err
	}
	return l.Audit.Append(records...)
}
