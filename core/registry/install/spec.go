package install

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/admin/plan"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/catalogue"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/server/profile"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/core/store/secret"
)

// Spec is an order with its name settled and its command scanned.
type Spec struct {
	ID        server.ID          `json:"id"`
	Candidate registry.Candidate `json:"candidate"`
	Values    registry.Values    `json:"values"`
	Scan      scan.Report        `json:"scan"`
	NoEntry   bool               `json:"no_entry,omitzero"`
	// Author is empty in a spec of store format 1.
	Author server.Author `json:"author,omitzero"`
	Limits server.Limits `json:"limits,omitzero"`
	// Reach is what a local server would be given. [Planner.Fill] sets it.
	Reach *sandbox.Reach `json:"-"`
}

// Scan judges the command that a candidate gives with these values. A missing value gets a placeholder, so
// the result is final only once none is missing.
func Scan(c registry.Candidate, values registry.Values, machine scan.ProtectedFolders) (scan.Report, error) {
	if c.Remote != nil {
		_, err := resolveRemote(c, values)
		return scan.Report{}, err
	}
	record, err := withPlaceholders(c, values).Resolve(values)
	if err != nil {
		return scan.Report{}, err
	}
	report := scan.Stored(record, machine)
	if c.Origin.Server != "" && c.Origin.Identifier != "" && report.Err() == nil && !samePackage(c.Origin, report.Package) {
		report.Package.Genuine = false
		report.Findings = append(report.Findings, scan.Finding{
			Severity: scan.Block, Rule: scan.PackageSource, Reason: "the command runs another package than the one that the entry declares",
		})
	}
	return report, nil
}

func withPlaceholders(c registry.Candidate, values registry.Values) registry.Candidate {
	c.Inputs = slices.Clone(c.Inputs)
	for i, input := range c.Inputs {
		if lacks(input, values) {
			c.Inputs[i].Default = secret.New("1") // This is valid as a version, a name or a volume.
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
	return "server " + e.Server + " needs a value for " + strings.Join(names, ", ")
}

// Err says why the spec cannot be installed, if it cannot. A remote server can do without its values until
// it is connected.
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
		p.setAuthor(record.Command)
	}
	return record, err
}

// setAuthor notes in a command who wrote it and, if that was a publisher, which values the user typed.
func (p Spec) setAuthor(command *server.Command) {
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

// Amended returns the settings that an agent would have with the spec installed.
func (p Spec) Amended(current *agent.Agent) *agent.Agent {
	return current.Amended(agent.Amendment{Add: agent.Clauses{Rules: p.Candidate.Tools.Rules(p.ID.Name)}})
}

// Plan returns what installing the spec would add. It holds for as long as the
// publisher's description stays the same, whatever name and values are then given.
func (p Spec) Plan() plan.Plan {
	record, _ := p.resolve() // While values are missing, the plan names only the server.
	return plan.New(plan.Compare(server.Record{}, record), struct {
		Origin  registry.Origin
		Display registry.Display
	}{p.Candidate.Origin, p.Candidate.Display(nil)})
}

// Preview is a spec as a person may see it. It holds no secret.
type Preview struct {
	Agent  string          `json:"agent"`
	Name   string          `json:"server"`
	Origin registry.Origin `json:"origin"`
	// Package is the word of Command that names what it runs, if the scan found one.
	Package string `json:"package,omitzero"`
	// Command is the program and its arguments, and Env holds NAME=value.
	Command  []string       `json:"command,omitempty"`
	Env      []string       `json:"env,omitempty"`
	Dir      string         `json:"dir,omitzero"`
	URL      string         `json:"url,omitzero"`
	Headers  []string       `json:"headers,omitempty"`
	Missing  []string       `json:"missing,omitempty"`
	Findings []scan.Finding `json:"findings"`
	Notes    []string       `json:"notes,omitempty"`
	// Reach is set for a local server.
	Reach *sandbox.Reach `json:"reach,omitzero"`
}

// Preview shows what would be installed.
func (p Spec) Preview() Preview {
	c, display := p.Candidate, p.Candidate.Display(p.Values)
	v := Preview{Agent: p.ID.Agent, Name: p.ID.Name, Origin: c.Origin, URL: display.URL, Headers: display.Headers, Findings: p.Scan.Findings, Notes: slices.Clone(c.Notes)}
	for _, input := range p.Missing() {
		v.Missing = append(v.Missing, input.Name)
	}
	if c.Origin.UnpinnedReason != "" {
		v.Notes = append(v.Notes, "It cannot be pinned, so what runs may change at any start: "+c.Origin.UnpinnedReason)
	}
	record, err := p.resolve()
	switch {
	case c.Command != nil:
		v.Command, v.Env = append([]string{display.Command}, display.Args...), display.Env
		v.Reach, v.Package = p.Reach, p.Scan.Package.Spec
		if err == nil {
			v.showSettings(record)
		}
	case err == nil:
		v.showRemote(record.Remote, slices.ContainsFunc(c.Remote.URL, func(part registry.Part) bool { return !p.Values[part.Input].IsZero() }))
	}
	if known := profile.Of(&record); known != nil && len(known.Tools) > 0 {
		v.Notes = append(v.Notes, "Its tools' effects come from Toolgate's profile of "+known.String()+", unless you set them yourself.")
	}
	return v
}

func (v *Preview) showRemote(remote *server.Remote, typed bool) {
	u, err := url.Parse(remote.URL.Reveal())
	if err != nil || u.Host == "" {
		return
	}
	if typed { // The user typed part of the URL, so its path may be a key.
		v.URL = u.Scheme + "://" + u.Host + "/..."
	}
	// The address is not changed, since only the provider knows what is at /mcp.
	if strings.HasSuffix(strings.TrimRight(u.Path, "/"), "/sse") {
		v.Notes = append(v.Notes, "Its address ends in /sse, which providers are retiring. It is kept; if calls are refused, "+
			"connect it with /mcp in place of /sse.")
	}
	if settings := remote.OAuth.Settings; !settings.IsZero() {
		at := cmp.Or(oauth.Origin(cmp.Or(settings.TokenEndpoint, settings.Issuer)), "the provider that it names")
		v.Notes = append(v.Notes, "It comes with OAuth settings of its own, for a sign-in at "+at+".")
	}
	if notice := catalogue.Notice(u.Host); notice != "" {
		v.Notes = append(v.Notes, notice)
	}
}

func (v *Preview) showSettings(record server.Record) {
	v.Dir, v.Env = record.Command.Dir, nil
	secrets := record.Secrets()
	for _, variable := range record.Command.Env {
		value := variable.Value.Reveal()
		isSecret := variable.Secret || server.IsSecretName(variable.Name) || strings.Contains(value, "://") && strings.ContainsAny(value, "@?")
		if isSecret && !record.Command.Live.IsOnlyReferences(value) {
			value = "[secret]"
		}
		v.Env = append(v.Env, variable.Name+"="+redact.Scrub(value, secrets))
	}
}
