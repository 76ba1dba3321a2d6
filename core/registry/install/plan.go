package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/catalogue"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// Installer installs servers that somebody else has described. Unlike
// [Roster.Add], it scans every command, and nothing can make it skip that.
type Installer struct {
	*Roster
	Machine scan.ProtectedFolders
	Dial    ports.Dial
	Locks   ports.Locks
	// Anchor makes a command independent of the terminal, or says that its program is missing.
	Anchor func(server.Command) (server.Command, error)
	// Reach returns what a local server would be given.
	Reach func(server.Record) sandbox.Reach
}

// Order says what to install, and for whom.
type Order struct {
	Agent string
	// Name must be free. If it is empty, the candidate's is made unique.
	Name      string
	Candidate registry.Candidate
	Values    registry.Values
	// Taken are further names to avoid, such as those of plans not yet installed.
	Taken []string
	// NoEntry leaves the workspace's .mcp.json alone, for a caller that writes the entry elsewhere.
	NoEntry bool
	// Own is set if the candidate is from a config of the user's, and not a publisher's.
	Own    bool
	Limits server.Limits
}

// Spec is an order with its name settled and its command scanned.
type Spec struct {
	ID        server.ID          `json:"id"`
	Candidate registry.Candidate `json:"candidate"`
	Values    registry.Values    `json:"values"`
	Scan      scan.Report        `json:"scan"`
	NoEntry   bool               `json:"no_entry,omitzero"`
	// Author is empty in a plan of store format 1.
	Author server.Author `json:"author,omitzero"`
	Limits server.Limits `json:"limits,omitzero"`
	// Reach is what a local server would be given. [Installer.Fill] sets it.
	Reach *sandbox.Reach `json:"-"`
}

// NewSpec saves and starts nothing, so it also serves as a preview. A plan may be
// blocked by the scan or lack values: see [Spec.Err].
func (in *Installer) NewSpec(ctx context.Context, order Order) (Spec, error) {
	name, err := in.freeName(ctx, order)
	if err != nil {
		return Spec{}, err
	}
	plan := Spec{ID: server.ID{Agent: order.Agent, Name: name}, Candidate: order.Candidate, NoEntry: order.NoEntry}
	if plan.Author, plan.Limits = server.Publisher, order.Limits; order.Own {
		plan.Author = server.User
	}
	return in.Fill(plan, order.Values)
}

// Fill returns a plan with further values, and scanned with them.
func (in *Installer) Fill(plan Spec, values registry.Values) (_ Spec, err error) {
	all := registry.Values{}
	maps.Copy(all, plan.Values)
	maps.Copy(all, values)
	plan.Values = all
	if plan.Scan, err = Scan(plan.Candidate, plan.Values, in.Machine); err != nil {
		return Spec{}, err
	}
	if plan.Candidate.Command == nil {
		if !plan.Limits.IsZero() {
			return Spec{}, fmt.Errorf("%s is a hosted server, and only a local one is confined", plan.ID.Name)
		}
		return plan, nil
	}
	partial := plan
	partial.Candidate = withStandIns(plan.Candidate, plan.Values)
	record, err := partial.resolve()
	if err == nil {
		err = CheckLimits(record.Command)
	}
	if err != nil {
		return Spec{}, err
	}
	if anchored, err := in.Anchor(*record.Command); err == nil { // a missing program is reported when it is installed
		record.Command = &anchored
	}
	plan.Reach = new(in.Reach(record))
	return plan, nil
}

func (in *Installer) freeName(ctx context.Context, order Order) (string, error) {
	id := server.ID{Agent: order.Agent, Name: cmp.Or(order.Name, registry.SanitizeName(order.Candidate.Name))}
	if err := id.Check(); err != nil {
		return "", err
	}
	owner, err := in.Agents.Get(id.Agent)
	if err != nil && (id.Agent != agent.Default || !errors.Is(err, agent.ErrUnknown)) {
		return "", err
	}
	taken := slices.Clone(order.Taken)
	err = in.Vault.View(ctx, func(tx vault.Tx) error {
		taken = append(taken, serverNames(tx, id.Agent)...)
		return nil
	})
	if err != nil {
		return "", err
	}
	for proposed := id.Name; ; taken = append(taken, id.Name) {
		if id.Name = registry.UniqueName(proposed, taken); order.Name != "" && id.Name != order.Name {
			return "", errTaken(server.ID{Agent: id.Agent, Name: order.Name})
		}
		if owner == nil || order.NoEntry {
			return id.Name, nil
		}
		if _, err := in.PlanEntry(ctx, id, order.Candidate.Command != nil); order.Name != "" || !errors.Is(err, ports.ErrForeignEntry) {
			return id.Name, err
		}
	}
}

func serverNames(tx vault.Tx, agentName string) (names []string) {
	prefix := server.ID{Agent: agentName}.Key()
	for _, key := range vault.Servers.Keys(tx, prefix) {
		names = append(names, strings.TrimPrefix(key, prefix))
	}
	return names
}

// isTaken disregards case, as some clients and disks do.
func isTaken(tx vault.Tx, id server.ID) bool {
	return slices.ContainsFunc(serverNames(tx, id.Agent), func(name string) bool { return strings.EqualFold(name, id.Name) })
}

func errTaken(id server.ID) error {
	return problem.New(problem.Conflict, "agent %s already has a server %s", id.Agent, id.Name).With(freeTheName(id)...)
}

// Scan judges the command that a candidate gives with these values. One that
// is still missing gets a stand-in, so the result holds only once none is.
func Scan(c registry.Candidate, values registry.Values, machine scan.ProtectedFolders) (scan.Report, error) {
	if c.Remote != nil {
		_, err := resolveRemote(c, values)
		return scan.Report{}, err
	}
	record, err := withStandIns(c, values).Resolve(values)
	if err != nil {
		return scan.Report{}, err
	}
	report := scan.Command(*record.Command, machine)
	if c.Origin.Server != "" && c.Origin.Identifier != "" && report.Err() == nil && !samePackage(c.Origin, report.Package) {
		report.Package.Genuine = false
		report.Findings = append(report.Findings, scan.Finding{
			Severity: scan.Block, Rule: scan.PackageSource, Reason: "the command runs another package than the one that the entry declares",
		})
	}
	return report, nil
}

func withStandIns(c registry.Candidate, values registry.Values) registry.Candidate {
	c.Inputs = slices.Clone(c.Inputs)
	for i, input := range c.Inputs {
		if lacks(input, values) {
			c.Inputs[i].Default = secret.New("1") // which passes for a version, a name or a volume
		}
	}
	return c
}

func samePackage(declared registry.Origin, run scan.Package) bool {
	plain := func(name string) string {
		if declared.Kind == registry.PyPI {
			name, _, _ = strings.Cut(name, "[")
			return strings.NewReplacer("_", "-", ".", "-").Replace(strings.ToLower(name))
		}
		return name
	}
	return declared.Kind == run.Kind && plain(declared.Identifier) == plain(run.Name)
}

func lacks(input registry.Input, values registry.Values) bool {
	return input.Needed() && values[input.Name].IsZero()
}

// Missing returns the inputs that need a value and have none.
func (p Spec) Missing() []registry.Input {
	return slices.DeleteFunc(slices.Clone(p.Candidate.Inputs), func(input registry.Input) bool { return !lacks(input, p.Values) })
}

// MissingValuesError says that a local server cannot be installed until its inputs have values.
type MissingValuesError struct {
	Server string
	Inputs []registry.Input
}

func (e *MissingValuesError) Error() string {
	var names []string
	for _, input := range e.Inputs {
		names = append(names, input.Name)
	}
	return e.Server + " needs a value for " + strings.Join(names, ", ")
}

// Err says why the spec cannot be installed, if it cannot. A hosted server can
// do without its values until it is connected.
func (p Spec) Err() error {
	if err := p.Scan.Err(); err != nil {
		return err
	}
	if missing := p.Missing(); p.Candidate.Command != nil && len(missing) > 0 {
		return problem.InField("env."+missing[0].Name, &MissingValuesError{p.ID.Name, missing})
	}
	_, err := p.resolve()
	return err
}

func (p Spec) resolve() (server.Record, error) {
	if p.Candidate.Remote != nil {
		remote, err := resolveRemote(p.Candidate, p.Values)
		return server.Record{ID: p.ID, Status: server.Disconnected, Remote: remote}, err
	}
	record, err := p.Candidate.Resolve(p.Values)
	if record.ID, record.Status = p.ID, server.Local; err == nil {
		record.Command.Limits = p.Limits
		p.attribute(record.Command)
	}
	return record, err
}

// attribute notes in a command who wrote it and, if that was a publisher, which values the user typed.
func (p Spec) attribute(command *server.Command) {
	if command.Author = p.Author; p.Author == "" {
		command.Author = map[bool]server.Author{true: server.User, false: server.Publisher}[p.Candidate.Origin == registry.Origin{}]
	}
	for _, input := range p.Candidate.Inputs {
		// A form sends a default back as if it had been typed.
		if value := p.Values[input.Name]; command.Author == server.Publisher && !value.IsZero() && !value.Equal(input.Default) {
			command.Typed = append(command.Typed, value)
		}
	}
}

// Amended returns the settings that an agent would have with the plan installed.
func (p Spec) Amended(current *agent.Agent) *agent.Agent {
	entry, _ := catalogue.ForPackage(p.Scan.Package)
	clauses := entry.Clauses(p.ID.Name, current)
	clauses.Rules = append(clauses.Rules, p.Candidate.Tools.Rules(p.ID.Name)...)
	return current.Amended(agent.Amendment{Add: clauses})
}
