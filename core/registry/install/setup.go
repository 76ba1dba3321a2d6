package install

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/admin/plan"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/ports"
)

// Setup moves the servers in the clients' configs behind the gate, for the importer's agent. Each client
// and each project ends with the servers that it had, and a server that several have is stored once.
//
// A server is taken over only if it works under Toolgate, or lacks no more than a sign-in. Any other keeps
// its entry. Servers are stored before the files are written, so a crash loses nothing, and running again
// finishes the job.
//
// A known gap: a server that needs a variable which its entry does not name, and lists its tools without
// it, passes the trial and then no longer inherits that variable.
type Setup struct {
	// Importer must have NoEntry set.
	Importer *Importer
	Clients  ports.Clients
	// DialIn starts a server as a client would that works in a project. If that is empty, the server gets none.
	DialIn func(project string) ports.Dial
	Here   PresentFolder
	// NoSandbox reports whether the system lacks a sandbox.
	NoSandbox func() bool
	// Wording words the remedies in the entries' notes.
	Wording problem.Wording
	// ApprovalTTL is the longest that a call may wait for a person.
	ApprovalTTL time.Duration
}

// SetupRequest says what to set up. A name in it is that of an entry, or of its server in Toolgate.
type SetupRequest struct {
	// Client is empty for all the clients on the machine. File, if set, is the only config to change.
	Client, File string
	// Values are described at [ChooseImports].
	Values registry.Values
	// Limits are given to the named local servers.
	Limits map[string]server.Limits
	// Add names stored servers that the client is to have too, and Skip what is to stay as it is.
	Add, Skip []string
	// Accept and Keep name the changed committed entries in which the user follows the project, and those in which they do not.
	Accept, Keep []string
	// MayAsk is set if a person will be asked about the plan. Only then does it give
	// a server what takes their consent.
	MayAsk bool
}

// SetupAction is what becomes of an entry.
type SetupAction string

// The actions.
const (
	TakeOver   SetupAction = "take_over"
	AddEntry   SetupAction = "add" // Another server of the agent's gets an entry.
	KeepEntry  SetupAction = "keep"
	KeepMerged SetupAction = "merged"    // The entry serves the agent's merged view.
	DropEntry  SetupAction = "drop"      // The entry's server has been removed.
	TakeBack   SetupAction = "take_back" // An earlier set-up added the entry for another client's server.
	LeaveAlone SetupAction = "leave_alone"

	// DropPrivate removes a private entry, since the user accepts that the committed one is gone or rejected.
	DropPrivate SetupAction = "drop_private"
	// DropMoved removes the entry of a project whose folder is gone, since the folder's new name gets its server.
	DropMoved SetupAction = "drop_moved"
)

// SetupPlan is what a set-up would do. [Setup.Review] makes it, [Setup.Try] completes it, and
// [Setup.Apply] notes in it what was done.
type SetupPlan struct {
	plan.Plan
	Files []*SetupFile
	// Servers are those of the entries that are taken over or added, each once.
	Servers []*SetupServer
	// Restricted names the servers that an earlier set-up took from a client, and that
	// will no longer be offered everywhere.
	Restricted []string
	// Unused names the servers that were installed for any client, and that none has. It is
	// set only in a plan for all clients.
	Unused []string
	// NotAdded names those that a named client does not get, since it has other servers of their names.
	NotAdded []string
	// HiddenData is that of servers which are stored already.
	HiddenData []HiddenData
	// Copies are the files that still hold a secret of the servers, once the plan has been applied.
	Copies []Copies
	// StoredChanges give variables to servers whose entries are gated already.
	StoredChanges []*StoredChange

	basis  setupBasis
	mayAsk bool
	// storedValues are the values that were given for live variables, by the name of their stored server.
	storedValues map[string]registry.Values
}

// SetupFile is what becomes of one config.
type SetupFile struct {
	ports.ClientPlace
	// Problem says why it cannot be read or written.
	Problem error
	Steps   []*SetupStep
	// Changes is false if it is already as it should be.
	Changes bool
	// Exposed names the entries whose secrets are still elsewhere in the file after it has been written.
	Exposed []string

	file ports.ClientFile
}

// SetupStep is what becomes of one entry.
type SetupStep struct {
	Action SetupAction
	// Key is the entry's name in the file.
	Key string
	ImportItem
	// Reason says in one line why it is left alone.
	Reason error
	// Server is set if the entry is, or was to be, taken over or added.
	Server *SetupServer

	// outdated is set if the entry is as set-up once found it, and gets the stored server that a person has changed since.
	outdated bool
	// wasGated is set if set-up has gated an entry in this place, and follows is that entry's server if this one describes another.
	wasGated bool
	follows  *server.Record
	// movedFrom is its entry under the former name of its project's folder.
	movedFrom *SetupStep
	// unset names the variables that leave the entry.
	unset []string
}

func (s *SetupStep) leave(reason error) {
	if s.Action, s.Reason = LeaveAlone, reason; s.movedFrom != nil {
		s.movedFrom.Action = KeepEntry
	}
}

func (s *SetupStep) isNamed(name string) bool { return name == s.Key || name == s.Spec.ID.Name }

// SetupServer is a server that one or more entries will start.
type SetupServer struct {
	// ImportItem is that of the entry from which it is made, unless it is Stored.
	ImportItem
	// Consent is what a person gives it by agreeing to the plan. It is started only after that.
	Consent *Consent
	// Unconnected is set for a remote server that cannot be called until somebody connects it.
	Unconnected bool
	// Probe holds its tools, once it has been tried. Failure says in full why that did not work, with its last output.
	gate.Probe
	Failure error
	// Verdicts say what the gate will make of its tools, as far as they are known.
	Verdicts []gate.Explanation
	// DataNotes say what became of the data that it had saved without Toolgate. They are set when it is stored.
	DataNotes []string
	// RulesFrom names the servers whose ask and block rules it gets.
	RulesFrom []string

	inherited []policy.Rule
	steps     []*SetupStep
	// inWorkspace is set if it comes from the .mcp.json of the agent's own workspace.
	inWorkspace bool
}

// HasChanges reports whether applying the plan would do anything.
func (p *SetupPlan) HasChanges() bool {
	return len(p.Restricted) > 0 || slices.ContainsFunc(p.Files, func(f *SetupFile) bool { return f.Changes }) ||
		slices.ContainsFunc(p.HiddenData, func(hidden HiddenData) bool { return hidden.Given }) ||
		slices.ContainsFunc(p.StoredChanges, func(c *StoredChange) bool { return c.Reason == nil })
}

func (p *SetupPlan) steps() (all []*SetupStep) {
	for _, file := range p.Files {
		all = append(all, file.Steps...)
	}
	return all
}

// setupBasis is what a set-up is planned from. It leaves out the rest of the files,
// in which a running client may keep its state.
type setupBasis struct {
	Entries []string
	Servers []string
}

func (b *setupBasis) addEntries(entries []manifest.Server) {
	for _, entry := range entries {
		b.Entries = append(b.Entries, fmt.Sprintf("%q %x %s", entry.Path, sha256.Sum256([]byte(entry.Entry.Reveal())), cmp.Or(entry.Committed, &manifest.Committed{}).Digest))
	}
}

func (b *setupBasis) addServers(stored []server.Record) {
	for _, record := range stored {
		b.Servers = append(b.Servers, fmt.Sprint(record.Name, " ", record.Updated.UnixNano()))
	}
}

// Review reads the configs, and starts and stores nothing. A config that could not be written has a
// problem, and stops the review only if it is the one that was asked for.
func (s *Setup) Review(ctx context.Context, req SetupRequest) (*SetupPlan, error) {
	if req.Client == "" && (req.File != "" || len(req.Add) > 0) {
		return nil, problem.New(problem.Invalid, "a file to change and a server to add are for one client").With(problem.Advise("name the client"))
	}
	p := &SetupPlan{mayAsk: req.MayAsk}
	stored, err := s.Importer.Servers.Records.List(ctx, s.Importer.Agent)
	if p.basis.addServers(stored); err != nil {
		return nil, err
	}
	if err := s.readEntries(ctx, p, req, stored); err != nil {
		return nil, err
	}
	earlier, err := s.takeBack(ctx, p, req)
	if err == nil {
		err = s.addEntries(p, req, stored, earlier)
	}
	if err == nil {
		settleCommitted(p)
		err = s.settlePredecessors(ctx, p, stored)
	}
	if err == nil {
		err = s.planStoredChanges(ctx, p, req)
	}
	if err := cmp.Or(err, checkNames(p, req, stored), checkDecisions(p, req)); err != nil {
		return nil, err
	}
	if s.checkFiles(ctx, p); req.Client != "" && p.Files[0].Problem != nil {
		return nil, p.Files[0].Problem
	}
	s.findHiddenData(p, req)
	return p, s.collectServers(p, req)
}

// Files returns the configs that a request covers.
func (s *Setup) Files(req SetupRequest) ([]ports.ClientFile, error) {
	if req.File == "" {
		return s.Clients.Files(req.Client)
	}
	file, err := s.Clients.File(req.Client, req.File)
	return []ports.ClientFile{file}, err
}

func (s *Setup) entriesOf(ctx context.Context, file ports.ClientFile) ([]manifest.Server, error) {
	return file.Servers(ctx, manifest.Options{Wording: s.Wording})
}

// readEntries gives the plan its files, with a step for each of their entries.
func (s *Setup) readEntries(ctx context.Context, p *SetupPlan, req SetupRequest, stored []server.Record) error {
	files, err := s.Files(req)
	if err != nil {
		return err
	}
	var entries []manifest.Server
	var fileOf []*SetupFile
	for _, file := range files {
		f := &SetupFile{ClientPlace: file.Place(), file: file}
		found, err := s.entriesOf(ctx, file)
		p.Files, f.Problem = append(p.Files, f), err
		p.basis.addEntries(found)
		decide(found, req)
		for _, entry := range found {
			if entry.Project = cmp.Or(entry.Project, f.Project); entry.Installable() && len(entry.LostSettings) > 0 {
				entry.Obstacle = registry.Obstacle{Reason: reasonRefused, Detail: "it would lose " + strings.Join(entry.LostSettings, ", ")}
			}
			entries, fileOf = append(entries, entry), append(fileOf, f)
		}
	}
	manifest.AssignIDs(entries)
	byName := map[string]*server.Record{}
	for i, record := range stored {
		byName[record.Name] = &stored[i]
	}
	if req.Values, p.storedValues, err = s.takeStoredValues(entries, byName, req.Values); err != nil {
		return err
	}
	choices, err := ChooseImports(entries, nil, req.Values)
	if err != nil {
		return err
	}
	for i := range choices {
		choices[i].Client = fileOf[i].Client
	}
	items, err := s.Importer.Review(ctx, choices)
	for i, item := range items {
		step := s.stepFor(item, byName)
		if step.Action == TakeOver && slices.ContainsFunc(req.Skip, step.isNamed) {
			step.leave(errors.New("you chose to skip it"))
		}
		fileOf[i].Steps = append(fileOf[i].Steps, step)
	}
	return err
}

func (s *Setup) stepFor(item ImportItem, stored map[string]*server.Record) *SetupStep {
	step := &SetupStep{Action: TakeOver, Key: item.Path[len(item.Path)-1], ImportItem: item}
	relay, home := cmp.Or(item.Relay, &manifest.Relay{}), s.Importer.Servers.config.Home
	switch ours := s.isOurs(*relay); {
	case ours && stored[relay.Server] != nil:
		step.Action, step.Stored, step.Spec.ID = KeepEntry, stored[relay.Server], stored[relay.Server].ID
	case ours:
		step.Action = DropEntry
	case item.Merges(s.Importer.Agent) && cmp.Or(relay.Home, home) == home:
		step.Action = KeepMerged
	case item.Obstacle.Reason == manifest.AlreadyGated:
		step.leave(errors.New("it starts Toolgate, but for no server that this agent has in this home"))
	case item.Obstacle.Reason == manifest.NotApproved, item.Obstacle.Reason == manifest.InCommittedFile:
		cause, wayOut, _ := strings.Cut(item.Obstacle.Detail, "; ")
		step.leave(problem.New(problem.Denied, "%s", cause).With(problem.Advise(wayOut)))
	case item.Stored != nil && item.Stored.Status == server.Disabled:
		step.leave(problem.New(problem.Conflict, "it is the same as server %s, which is disabled", item.Stored.Name).With(
			problem.Do("first enable that", problem.EnableServer, s.Importer.Agent, item.Stored.Name)))
	case item.Stored != nil, item.Obstacle.Reason == reasonRepeated:
	case item.Installable() && len(item.Spec.Missing()) > 0:
		missing := item.Spec.Missing()[0].Name
		step.leave(problem.New(problem.Invalid, "it needs a value for %s", missing).With(problem.Advise("give it").Set("set", item.ID+"."+missing+"=VALUE")))
	case item.Err() != nil:
		step.leave(briefly(item.Err()))
	}
	return step
}

// isOurs reports whether a relay serves a stored server of this agent and this home.
func (s *Setup) isOurs(relay manifest.Relay) bool {
	return relay.Stored && relay.Agent == s.Importer.Agent && relay.Home == s.Importer.Servers.config.Home
}

// addEntries gives a named client the servers that were asked for, and those that were installed for any
// client and that it lacks. If no client is named, it only notes which of those nobody has.
func (s *Setup) addEntries(p *SetupPlan, req SetupRequest, stored []server.Record, takenEarlier map[string]bool) error {
	// The user's scope is the one that holds in every project.
	var merged bool
	anywhere, inUserScope, keys := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, step := range p.steps() {
		own := step.Project == "" || req.File != "" && step.Project == p.Files[0].Project
		if step.Stored != nil {
			anywhere[step.Stored.Name] = true
			inUserScope[step.Stored.Name] = inUserScope[step.Stored.Name] || own
		}
		merged = merged || own && step.Action == KeepMerged
		keys[strings.ToLower(step.Key)] = keys[strings.ToLower(step.Key)] || own
	}
	for i, record := range stored {
		offered := record.Everywhere() && record.Status != server.Disabled && !takenEarlier[record.Name] && !slices.Contains(req.Skip, record.Name)
		switch asked := slices.Contains(req.Add, record.Name); {
		case inUserScope[record.Name], merged && offered, !asked && (!offered || anywhere[record.Name]):
		case req.Client == "":
			p.Unused = append(p.Unused, record.Name)
		case keys[strings.ToLower(record.Name)] && asked:
			return problem.New(problem.Conflict, "the client has another server called %s", record.Name).With(problem.Advise("first rename its entry"))
		case keys[strings.ToLower(record.Name)]:
			p.NotAdded = append(p.NotAdded, record.Name)
		default:
			step := &SetupStep{Action: AddEntry, Key: record.Name}
			step.Stored, step.Spec.ID = &stored[i], record.ID
			p.Files[0].Steps = append(p.Files[0].Steps, step)
		}
	}
	for _, name := range req.Add {
		if !slices.ContainsFunc(stored, func(record server.Record) bool { return record.Name == name }) {
			return problem.New(problem.NotFound, "agent %s has no server to add by one of these names", s.Importer.Agent).With(
				problem.Do("see its servers", problem.ListServers, s.Importer.Agent))
		}
	}
	return nil
}

// checkNames refuses a name that nothing has, since a mistyped one would be ignored otherwise.
func checkNames(p *SetupPlan, req SetupRequest, stored []server.Record) error {
	steps := p.steps()
	for _, name := range slices.Concat(req.Skip, slices.Collect(maps.Keys(req.Limits))) {
		if !slices.ContainsFunc(steps, func(step *SetupStep) bool { return step.isNamed(name) }) &&
			!slices.ContainsFunc(stored, func(record server.Record) bool { return record.Name == name && slices.Contains(req.Skip, name) }) {
			return problem.New(problem.Invalid, "no client's config has an entry called %s", registry.SanitizeName(name)).With(
				problem.Advise("see the entries in the plan").Set("dry_run", ""))
		}
	}
	return nil
}

// collectServers gives the steps that are to start one server the same [SetupServer], and settles what each may reach.
func (s *Setup) collectServers(p *SetupPlan, req SetupRequest) error {
	made, servers := map[string]ImportItem{}, map[string]*SetupServer{}
	for _, step := range p.steps() {
		if step.Action != AddEntry && step.Installable() {
			made[step.Spec.ID.Name] = step.ImportItem
		}
	}
	var workspaceFile string
	var rules []policy.Rule
	if owner, err := s.Importer.Servers.Planner.agents.Get(s.Importer.Agent); err == nil {
		workspaceFile, rules = configOf(owner), owner.Policy.Rules
	}
	for _, file := range p.Files {
		for _, step := range file.Steps {
			if file.Problem != nil || step.Action != TakeOver && step.Action != AddEntry {
				continue
			}
			name := step.Spec.ID.Name
			if servers[name] == nil {
				item := step.ImportItem
				if item.Stored == nil {
					item = made[name]
				}
				servers[name] = &SetupServer{ImportItem: item, Unconnected: item.Stored != nil && needsConnecting(*item.Stored)}
				p.Servers = append(p.Servers, servers[name])
			}
			step.Server = servers[name]
			step.Server.steps = append(step.Server.steps, step)
			step.Server.inWorkspace = step.Server.inWorkspace || file.Path == workspaceFile
		}
	}
	for _, planned := range p.Servers {
		if err := s.settleLimits(planned, req); err != nil {
			return err
		}
		s.settleFolder(planned, req.MayAsk)
		planned.awaitPlan()
		planned.inheritRules(rules)
	}
	return nil
}

func needsConnecting(record server.Record) bool {
	return record.Remote != nil && record.WithDisabled(false).Status != server.Connected
}

// OverlapsMerged reports whether an entry is taken over although a merged entry in the same file offers its server
// too. Such a server keeps its own entry, since the client's settings for its tools use that name.
func (f *SetupFile) OverlapsMerged() bool {
	return slices.ContainsFunc(f.Steps, func(step *SetupStep) bool { return step.Action == KeepMerged }) &&
		slices.ContainsFunc(f.Steps, func(step *SetupStep) bool {
			return step.Action == TakeOver && step.Stored != nil && step.Stored.Everywhere()
		})
}

// InPlace returns parts for a [Setup], which install packages with the given installer. Their commands go
// on running wherever the client does, as they did before, and are not tied to the current folder.
// In a trial without a project, emptyFolder stands for a variable such as ${workspaceFolder}.
func (s *Servers) InPlace(packages ports.Packages, emptyFolder string) *Servers {
	config := s.config
	config.Packages, config.TrialFolder = packages, emptyFolder
	config.ResolvePaths = func(command server.Command) (server.Command, error) {
		resolved, err := s.config.ResolvePaths(command)
		if command.Dir == "" && scan.PythonModuleIndex(command.Words()) == 0 { // A Python module is found only if its folder is stored.
			resolved.Program, resolved.Dir = command.Program, ""
		} else if command.FollowsClient { // Each work tree has its own program.
			resolved.Program = command.Program
		}
		return resolved, err
	}
	return New(config)
}
