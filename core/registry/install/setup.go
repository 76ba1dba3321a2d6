package install

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/admin/plan"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/ports"
)

// Setup moves the servers of one client's config behind the gate, for the importer's agent.
//
// A server is taken over only if it works under Toolgate, or lacks no more than a sign-in. Any other keeps
// its entry. Servers are stored before the file is written, so a crash loses nothing, and running again
// finishes the job.
//
// A known gap: a server that needs a variable which its entry does not name, and lists its tools without
// it, passes the trial and then no longer inherits that variable.
type Setup struct {
	Importer *Importer
	File     ports.ClientFile
	// Options say where the file lies, and how its notes are worded.
	Options manifest.Options
	// ApprovalTTL is the longest that a call may wait for a person.
	ApprovalTTL time.Duration
}

// SetupAction is what becomes of an entry.
type SetupAction string

// The actions.
const (
	TakeOver   SetupAction = "take_over"
	AddEntry   SetupAction = "add" // Another server of the agent's gets an entry.
	KeepEntry  SetupAction = "keep"
	KeepMerged SetupAction = "merged" // The entry serves all the agent's servers.
	DropEntry  SetupAction = "drop"   // The entry's server has been removed.
	LeaveAlone SetupAction = "leave_alone"
)

// SetupStep is what becomes of one entry.
type SetupStep struct {
	Action SetupAction
	// Key is the entry's name in the file.
	Key string
	ImportItem
	// Reason says why it is left alone.
	Reason error
	// Unconnected is set for a remote server that cannot be called until somebody connects it.
	Unconnected bool
	// Probe holds the server's tools, once it has been tried.
	gate.Probe
	// Verdicts say what the gate will make of its tools, as far as they are known.
	Verdicts []gate.Explanation
	// DataNotes say what became of the data that the server had saved without Toolgate. They are set when it
	// is stored.
	DataNotes []string
}

func (s *SetupStep) leave(reason error) { s.Action, s.Reason = LeaveAlone, reason }

// repeats reports whether an earlier entry, such as another project's, is the same server.
func (s SetupStep) repeats() bool { return s.Obstacle.Reason == reasonRepeated }

// SetupPlan is what a set-up would do. [Setup.Review] gives its steps, and [Setup.Try] the rest.
type SetupPlan struct {
	plan.Plan
	Steps []SetupStep
	// ChangesFile is false if the client's config is already as it should be.
	ChangesFile bool

	basis setupBasis
}

// setupBasis is what a set-up is planned from. It leaves out the rest of the file,
// in which a running client may keep its state.
type setupBasis struct {
	Entries []string
	Servers []string
}

func basisOf(entries []manifest.Server, stored []server.Record) (basis setupBasis) {
	for _, entry := range entries {
		basis.Entries = append(basis.Entries, fmt.Sprintf("%q %x", entry.Path, sha256.Sum256([]byte(entry.Entry.Reveal()))))
	}
	for _, record := range stored {
		basis.Servers = append(basis.Servers, fmt.Sprint(record.Name, " ", record.Updated.UnixNano()))
	}
	return basis
}

// Review reads the file, and starts and stores nothing. It fails if the file could
// not be written. See [ChooseImports] for the values. The entries that are named
// as unconfined are to run with all the user's files.
func (s *Setup) Review(ctx context.Context, values registry.Values, unconfined []string) (SetupPlan, error) {
	entries, stored, err := s.current(ctx)
	if err != nil {
		return SetupPlan{}, err
	}
	choices, err := ChooseImports(entries, nil, values)
	if err != nil {
		return SetupPlan{}, err
	}
	items, err := s.Importer.Review(ctx, choices)
	if err != nil {
		return SetupPlan{}, err
	}
	var steps []SetupStep
	for _, item := range items {
		step := s.stepFor(item, stored)
		step.Spec.Limits.Unconfined = step.Spec.Reach != nil && slices.Contains(unconfined, step.Key)
		steps = append(steps, step)
	}
	for _, record := range stored {
		if !slices.ContainsFunc(steps, func(step SetupStep) bool { return step.reaches(record.ID) }) {
			steps = append(steps, addition(record, steps))
		}
	}
	for _, key := range unconfined {
		if !slices.ContainsFunc(steps, func(step SetupStep) bool { return step.Key == key }) {
			return SetupPlan{}, problem.New(problem.Invalid, "the client's config has no entry of that name").With(
				problem.Advise("name one of its entries").Set("unconfined", ""))
		}
	}
	if err := s.applyLimits(steps); err != nil {
		return SetupPlan{}, err
	}
	_, err = s.changesFile(ctx, steps)
	return SetupPlan{Steps: steps, basis: basisOf(entries, stored)}, err
}

// current returns the file's entries and the agent's servers.
func (s *Setup) current(ctx context.Context) (entries []manifest.Server, stored []server.Record, err error) {
	if entries, err = s.File.Servers(ctx, s.Options); err == nil {
		stored, err = s.Importer.Servers.Records.List(ctx, s.Importer.Agent)
	}
	return entries, stored, err
}

// applyLimits works out anew what each local server may reach, after its limits have been set.
func (s *Setup) applyLimits(steps []SetupStep) (err error) {
	for i := range steps {
		if step := &steps[i]; step.Tried() && !step.Spec.Limits.IsZero() {
			if step.Spec, err = s.Importer.Servers.Planner.Fill(step.Spec, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// reaches reports whether the step's entry gives the client that server.
func (s SetupStep) reaches(id server.ID) bool {
	return s.Action == KeepMerged && s.Project == "" || s.Stored != nil && s.Stored.ID == id
}

// OverlapsMerged reports whether a server is taken over although a merged entry will offer it too. Such a
// server keeps its own entry, since the client's settings for its tools use that name.
func (p SetupPlan) OverlapsMerged() bool {
	has := func(action SetupAction) bool {
		return slices.ContainsFunc(p.Steps, func(step SetupStep) bool { return step.Action == action })
	}
	return has(KeepMerged) && has(TakeOver)
}

func (s *Setup) stepFor(item ImportItem, stored []server.Record) SetupStep {
	step := SetupStep{Action: TakeOver, Key: item.Path[len(item.Path)-1], ImportItem: item}
	relay, home := cmp.Or(item.Relay, &manifest.Relay{}), s.Importer.Servers.config.Home
	at := slices.IndexFunc(stored, func(record server.Record) bool { return record.Name == relay.Server })
	ours := relay.Stored && relay.Agent == s.Importer.Agent && relay.Home == home
	switch {
	case ours && at >= 0:
		step.Action, step.Stored, step.Spec.ID = KeepEntry, &stored[at], stored[at].ID
	case ours:
		step.Action = DropEntry
	case item.Merges(s.Importer.Agent) && cmp.Or(relay.Home, home) == home:
		step.Action = KeepMerged
	case item.Obstacle.Reason == manifest.AlreadyGated:
		step.leave(errors.New("it starts Toolgate, but for no server that this agent has in this home"))
	case len(item.LostSettings) > 0 && (item.Installable() || item.Stored != nil || step.repeats()):
		step.leave(errors.New("it would lose " + strings.Join(item.LostSettings, ", ")))
	case item.Stored != nil, step.repeats():
	case item.Err() != nil:
		step.leave(item.Err())
	}
	step.Unconnected = step.Stored != nil && step.Stored.Usable() != nil
	return step
}

func addition(record server.Record, steps []SetupStep) SetupStep {
	step := SetupStep{Action: AddEntry, Key: record.Name, Unconnected: record.Usable() != nil}
	step.Stored, step.Spec.ID = &record, record.ID
	if slices.ContainsFunc(steps, func(other SetupStep) bool { return other.Project == "" && strings.EqualFold(other.Key, record.Name) }) {
		step.leave(errors.New("the agent's server of this name gets no entry, since the file has another"))
	}
	return step
}

// InPlace returns parts for a [Setup]. Their commands go on running wherever the
// client does, as they did before, and are not tied to the current folder.
func (s *Servers) InPlace() *Servers {
	config := s.config
	config.ResolvePaths = func(command server.Command) (server.Command, error) {
		resolved, err := s.config.ResolvePaths(command)
		if command.Dir == "" && scan.PythonModuleIndex(command.Words()) == 0 { // A Python module is found only if its folder is stored.
			resolved.Program, resolved.Dir = command.Program, ""
		}
		return resolved, err
	}
	return New(config)
}
