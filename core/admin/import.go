package admin

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"strings"

	"github.com/toolgate/toolgate/core/admin/plan"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

// The methods for importing. Only [ImportRead] reads a file as the user's own, with the environment that it names.
var (
	ImportRead    = reads("servers.import.read", LocalUser, call.readManifest)
	ImportPreview = reads("mcp.import.preview", SignedIn, call.previewImport)
	ImportInstall = changes("mcp.import.install", Admins, call.installImport)
)

// Source is a client's config, a server.json or a README, either pasted or at an address. Whoever gives
// it, it is treated as untrusted, so it reaches neither the gateway's files nor its environment.
type Source struct {
	URL  secret.Text `json:"url"`
	Text secret.Text `json:"text"`
	// Only picks servers, each by name or by the pick of its preview.
	Only []string `json:"only"`
	// Digest, from a preview, refuses a source that has changed since.
	Digest string `json:"digest"`
	// AllowPrivate is an administrator's exception to the address guard, for the URL and for the imported servers.
	AllowPrivate []string `json:"allow_private"`
	// Manifest, from [ImportRead], takes the place of URL and Text.
	Manifest *Manifest `json:"-"`
}

// Import installs a source's servers for an agent.
type Import struct {
	Agent string `json:"agent_id"`
	Source
	// Env names an input as INPUT or, if several servers have it, as SERVER.INPUT.
	Env     registry.Values `json:"env"`
	NoProbe bool            `json:"no_probe"`
	// ServerName and Limits are for an import of one server.
	ServerName string        `json:"server_name"`
	Limits     server.Limits `json:"limits"`
}

func (p Import) subject() (server.ID, error) {
	return Install{Agent: p.Agent, ServerName: p.ServerName}.subject()
}

var (
	errNotPublic = fmt.Errorf("%w: below admin, an import comes from a public https address; or paste the text", ErrForbidden)
	// errUnfetched does not tell a private name from an unknown one, since that would reveal the gateway's network.
	errUnfetched = errors.New("that address is not public, did not answer, or has no document of a size to import: check it, or paste the text")
)

// fetcher fetches on a caller's behalf, and hashes all that it gets.
type fetcher struct {
	ports.Fetcher
	admin bool
	sum   hash.Hash
}

// Fetch checks each URL just before it is fetched. The address guard refuses private addresses by itself,
// but lets a URL name loopback, which only an administrator may do.
func (f fetcher) Fetch(ctx context.Context, url secret.Text, limit int) ([]byte, error) {
	u, err := address.Parse(url.Reveal())
	switch {
	case err != nil:
		return nil, err
	case !f.admin && address.Scope{}.CheckURL(u) != nil:
		return nil, errNotPublic
	}
	text, err := f.Fetcher.Fetch(ctx, url, limit)
	if f.sum.Write(text); err != nil && !f.admin && !errors.Is(err, ports.ErrNoDocument) {
		err = errUnfetched
	}
	return text, err
}

// ManifestSource is where a manifest is read from: the URL, or else the Text.
type ManifestSource struct {
	URL, Text    secret.Text
	AllowPrivate []string
	// Options are set by a command: its wording, and where the file lies if it has read one of the user's.
	Options manifest.Options
}

// Manifest is a source that has been read.
type Manifest struct {
	Servers []manifest.Server
	// File is the one that was chosen, if the source is a repository.
	File string

	// sum is the hash of all that was read.
	sum []byte
}

func (c call) readManifest(ctx context.Context, p ManifestSource) (read Manifest, err error) {
	fetcher := fetcher{c.Fetcher(p.AllowPrivate), Admins.Includes(c.caller), sha256.New()}
	p.Options.ParseRelay = c.Servers.Entries.ParseRelay
	parameter := "url"
	switch {
	case p.URL.IsZero():
		text := []byte(strings.TrimPrefix(p.Text.Reveal(), "\ufeff"))
		fetcher.sum.Write(text)
		parameter = "text"
		read.Servers, err = manifest.Parse(text, p.Options)
	case !fetcher.admin && len(p.AllowPrivate) > 0:
		err = errNotPublic
	default:
		read.Servers, read.File, err = install.FetchManifest(ctx, fetcher, p.URL, manifest.Options{ParseRelay: p.Options.ParseRelay, Wording: p.Options.Wording})
	}
	read.sum = fetcher.sum.Sum(nil)
	return read, problem.InField(parameter, err)
}

// choose picks a source's servers, and reads the source if a command has not done so.
func (c call) choose(ctx context.Context, p *Import) ([]install.ImportChoice, error) {
	if p.Manifest == nil {
		if p.URL.IsZero() == p.Text.IsZero() {
			return nil, problem.InField("url", errors.New("give either a url or a text"))
		}
		read, err := c.readManifest(ctx, ManifestSource{URL: p.URL, Text: p.Text, AllowPrivate: p.AllowPrivate})
		if err != nil {
			return nil, err
		}
		p.Manifest = &read
	}
	if err := plan.New(plan.Changes{}, p.Manifest.sum).Check(p.Digest); err != nil {
		return nil, err
	}
	choices, err := install.ChooseImports(p.Manifest.Servers, p.Only, p.Env)
	return choices, cmp.Or(err, c.checkTarget(p.Agent), checkLimits(p.Limits))
}

// reviewImport settles the names of the chosen servers and scans their commands.
func (c call) reviewImport(ctx context.Context, p *Import) (*install.Importer, []install.ImportItem, error) {
	choices, err := c.choose(ctx, p)
	switch {
	case err != nil:
		return nil, nil, err
	case len(choices) == 1:
		choices[0].As = p.ServerName
	case p.ServerName != "" || !p.Limits.IsZero():
		return nil, nil, problem.New(problem.Invalid, "a name and limits are for one server at a time").With(problem.Advise("choose one").Set("only", ""))
	}
	importer := &install.Importer{Agent: p.Agent, Servers: c.Servers, SignIn: c.SignIn, Limits: p.Limits, IgnoreStored: true}
	if Admins.Includes(c.caller) {
		importer.IgnoreStored, importer.AllowPrivate = false, p.AllowPrivate
	}
	items, err := importer.Review(ctx, choices)
	return importer, items, err
}

// ImportPreviews is what would be installed. None of the servers has been contacted.
type ImportPreviews struct {
	Servers []install.ImportPreview `json:"servers"`
	plan.Plan
	// Items are the same servers, for a command to ask for their values.
	Items []install.ImportItem `json:"-"`
}

func (c call) previewImport(ctx context.Context, p Import) (shown ImportPreviews, err error) {
	if _, shown.Items, err = c.reviewImport(ctx, &p); err != nil {
		return ImportPreviews{}, err
	}
	var changes plan.Changes
	for _, item := range shown.Items {
		if shown.Servers = append(shown.Servers, item.Preview()); item.Installable() {
			changes.Adds = append(changes.Adds, plan.Item{Kind: plan.Server, Name: item.Spec.ID.Name})
		}
	}
	shown.Plan = plan.New(changes, p.Manifest.sum)
	return shown, nil
}

// Imported is what became of one server.
type Imported struct {
	Name      string `json:"name"`
	Installed bool   `json:"installed"`
	// Skipped is set for one that is there already, or switched off in its file.
	Skipped bool `json:"skipped"`
	// Problem says why it was left out or, if it is installed, what it still needs.
	Problem  string           `json:"problem,omitzero"`
	Remedies []problem.Remedy `json:"remedies,omitempty"`

	// The rest is for a command to print. Err and Unconnected are the two kinds of problem.
	Preview     install.ImportPreview `json:"-"`
	Report      InstallReport         `json:"-"`
	Err         error                 `json:"-"`
	Unconnected error                 `json:"-"`
}

// Imports has every chosen server, since one that fails does not stop the others.
type Imports struct {
	Servers []Imported `json:"servers"`
}

func (c call) installImport(ctx context.Context, p Import) (done Imports, err error) {
	importer, items, err := c.reviewImport(ctx, &p)
	if err != nil {
		return done, err
	}
	for _, item := range items {
		result, err := importer.Install(ctx, item, install.Options{By: c.caller.Name, NoProbe: p.NoProbe})
		if result.Record.Status == server.Connected {
			c.storeFirstListing(ctx, result.Record.ID)
		}
		report, unreported := c.report(ctx, result.Result)
		imported := Imported{
			Name: item.Spec.ID.Name, Installed: result.Record.Name != "", Skipped: item.Skipped(),
			Preview: item.Preview(), Report: report, Err: cmp.Or(notSaved(err), unreported), Unconnected: result.Unconnected,
		}
		if err := cmp.Or(imported.Err, imported.Unconnected); err != nil {
			imported.Problem, imported.Remedies = problem.Describe(err, c.Wording), problem.Remedies(err)
		}
		done.Servers = append(done.Servers, imported)
	}
	return done, nil
}
