package install

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/catalogue"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/server/sandbox"
)

// Preview is a plan as a person may see it. It holds no secret.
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
		if entry, found := catalogue.ForPackage(p.Scan.Package); found {
			v.Notes = append(v.Notes, "The catalogue's effects for "+entry.Title+"'s tools go into agent.toml; any that you have set stay.")
		}
	case err == nil:
		v.showRemote(record.Remote, slices.ContainsFunc(c.Remote.URL, func(part registry.Part) bool { return !p.Values[part.Input].IsZero() }))
	}
	return v
}

func (v *Preview) showRemote(remote *server.Remote, typed bool) {
	u, err := url.Parse(remote.URL.Reveal())
	if err != nil || u.Host == "" {
		return
	}
	if typed { // its path may be a key
		v.URL = u.Scheme + "://" + u.Host + "/..."
	}
	if strings.HasSuffix(strings.TrimRight(u.Path, "/"), "/sse") { // only the provider knows what is at the other address
		v.Notes = append(v.Notes, "Its address ends in /sse, which providers are retiring. It is kept; if calls are refused, "+
			"`toolgate connect` it with /mcp in place of /sse.")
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
		if variable.Secret || server.IsSecretName(variable.Name) || strings.Contains(value, "://") && strings.ContainsAny(value, "@?") {
			value = "[secret]"
		}
		v.Env = append(v.Env, variable.Name+"="+redact.Scrub(value, secrets))
	}
}
