package admin

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

// Source is a client's config, a server.json or a README: pasted, or at an
// address. Whoever gives it, it is read as a stranger's, so it reaches neither
// the gateway's files nor its environment.
type Source struct {
	URL  secret.Text `json:"url"`
	Text secret.Text `json:"text"`
	// Only picks servers, each by name or by the pick of its preview.
	Only []string `json:"only"`
	// Digest, from a preview, refuses a source that has changed since.
	Digest string `json:"digest"`
	// AllowPrivate is an administrator's exception to the address guard.
	AllowPrivate []string `json:"allow_private"`
}

// Import installs a source's servers for an agent.
type Import struct {
	Agent string `json:"agent_id"`
	Source
	// Env names an input as INPUT or, if several servers have it, as SERVER.INPUT.
	Env     registry.Values `json:"env"`
	NoProbe bool            `json:"no_probe"`
}

func (p Import) subject() (server.ID, error) { return agentNamed(p.Agent) }

var (
	errNearby = fmt.Errorf("%w: below admin, an import comes from a public https address; or paste the text", ErrForbidden)
	// errUnfetched does not tell a private name from an unknown one, which would map the gateway's network.
	errUnfetched = errors.New("that address is not public, did not answer, or has no document of a size to import: check it, or paste the text")
)

// fetcher fetches on a caller's behalf, and digests all that it gets.
type fetcher struct {
	ports.Fetcher
	admin bool
	sum   hash.Hash
}

// Fetch judges the very URL that is fetched. The guard refuses private addresses
// by itself, but admits loopback to a URL that names it.
func (f fetcher) Fetch(ctx context.Context, url secret.Text, limit int) ([]byte, error) {
	u, err := address.Parse(url.Reveal())
	switch {
	case err != nil:
		return nil, err
	case !f.admin && address.Scope{}.CheckURL(u) != nil:
		return nil, errNearby
	}
	text, err := f.Fetcher.Fetch(ctx, url, limit)
	if f.sum.Write(text); err != nil && !f.admin && !errors.Is(err, ports.ErrNoDocument) {
		err = errUnfetched
	}
	return text, err
}

// choose reads a source, and picks its servers.
func (c call) choose(ctx context.Context, p Import) (im *install.Importer, choices []install.ImportChoice, digest string, err error) {
	fetcher := fetcher{c.Fetcher(p.AllowPrivate), Admins.Includes(c.caller), sha256.New()}
	im = &install.Importer{Agent: p.Agent, Installs: c.Installer, SignIn: c.SignIn, Fetcher: fetcher, IgnoreStored: !fetcher.admin}
	var servers []manifest.Server
	parameter := "url"
	switch {
	case p.URL.IsZero() == p.Text.IsZero():
		err = errors.New("give either a url or a text")
	case p.URL.IsZero():
		text := []byte(strings.TrimPrefix(p.Text.Reveal(), "\ufeff"))
		fetcher.sum.Write(text)
		parameter = "text"
		servers, err = manifest.Parse(text, manifest.Options{})
	case !fetcher.admin && len(p.AllowPrivate) > 0:
		err = errNearby
	default:
		servers, _, err = im.Fetch(ctx, p.URL)
	}
	digest = hex.EncodeToString(fetcher.sum.Sum(nil))
	if err == nil && p.Digest != "" && p.Digest != digest {
		err = errors.New("the source has changed since its preview: preview it again")
	}
	if err != nil {
		return nil, nil, "", problem.InField(parameter, err)
	}
	choices, err = install.ChooseImports(servers, p.Only, p.Env)
	return im, choices, digest, cmp.Or(err, c.checkTarget(p.Agent))
}

// ImportPreviews is what would be installed. None of the servers has been contacted.
type ImportPreviews struct {
	Servers []install.ImportPreview `json:"servers"`
	Digest  string                  `json:"digest"`
}

func (c call) previewImport(ctx context.Context, p Import) (ImportPreviews, error) {
	im, choices, digest, err := c.choose(ctx, p)
	if err != nil {
		return ImportPreviews{}, err
	}
	items, err := im.Review(ctx, choices)
	shown := ImportPreviews{Digest: digest}
	for _, item := range items {
		shown.Servers = append(shown.Servers, item.Preview())
	}
	return shown, err
}

// Imported is what became of one server.
type Imported struct {
	Name      string `json:"name"`
	Installed bool   `json:"installed"`
	// Skipped is set for one that is there already, or switched off in its file.
	Skipped bool `json:"skipped"`
	// Problem says why it was left out or, if it is installed, what it still needs.
	Problem string `json:"problem,omitzero"`
}

// Imports has every chosen server, since one that fails does not stop the others.
type Imports struct {
	Servers []Imported `json:"servers"`
}

func (c call) installImport(ctx context.Context, p Import) (done Imports, err error) {
	im, choices, _, err := c.choose(ctx, p)
	if err != nil {
		return done, err
	}
	items, err := im.Review(ctx, choices)
	if err != nil {
		return done, err
	}
	for _, item := range items {
		outcome, err := im.Install(ctx, item, install.Options{By: c.caller.Name, NoProbe: p.NoProbe})
		result := Imported{Name: item.Spec.ID.Name, Installed: outcome.Record.Name != "", Skipped: item.Skipped()}
		if err = errors.Join(err, outcome.Unconnected); err != nil {
			result.Problem = err.Error()
		}
		done.Servers = append(done.Servers, result)
	}
	return done, nil
}

func (c call) planImported(ctx context.Context, p RequestParams) (install.Spec, error) {
	im, choices, _, err := c.choose(ctx, Import{Agent: p.Agent, Source: p.Source, Env: p.Env})
	if err := cmp.Or(err, checkLimits(p.Limits)); err != nil {
		return install.Spec{}, err
	}
	if len(choices) > 1 {
		choices = slices.DeleteFunc(choices, func(choice install.ImportChoice) bool { return !choice.Installable() })
	}
	if len(choices) != 1 {
		return install.Spec{}, problem.InField("only", errors.New("a request is for one server that can be installed: pick it from the preview"))
	}
	im.IgnoreStored, im.Limits, choices[0].As, choices[0].Alternatives = true, p.Limits, p.ServerName, nil
	items, err := im.Review(ctx, choices)
	if err != nil {
		return install.Spec{}, err
	}
	if !items[0].Installable() {
		return install.Spec{}, items[0].Err()
	}
	return items[0].Spec, nil
}
