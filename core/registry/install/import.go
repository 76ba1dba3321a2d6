package install

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/core/server/signin"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

// Importer installs a manifest's servers for one agent, through the same scan as any other install.
//
// Each [ImportChoice] is reviewed into an [ImportItem], which can be shown and then installed. Importing a
// server again changes nothing. A server gets only the values that the user gave for it, or that a config
// on their own disk names.
type Importer struct {
	Agent   string
	Servers *Servers
	SignIn  *signin.Connector
	// IgnoreStored keeps a review from comparing with the stored servers. It is for callers who are not
	// administrators, since "already installed" would confirm a guess at a stored secret.
	IgnoreStored bool
	// NoEntry leaves the workspace's .mcp.json alone.
	NoEntry bool
	// AllowPrivate are the hosts and ranges on a private network that the remote servers may use.
	AllowPrivate []string
	// Limits are given to every server that is reviewed, so they are meant for an import of one.
	Limits server.Limits
}

// FetchManifest reads the manifest at an address. For a repository it takes the first
// file that has a server to install, and also returns that file's name.
func FetchManifest(ctx context.Context, fetcher ports.Fetcher, url secret.Text, options manifest.Options) (servers []manifest.Server, file string, err error) {
	locations, err := manifest.Locations(url)
	if err != nil {
		return nil, "", err
	}
	var unreadable error
	for _, location := range locations {
		text, err := fetcher.Fetch(ctx, location.URL, manifest.MaxTextSize)
		if errors.Is(err, ports.ErrNoDocument) && location.File != "" {
			continue
		} else if err != nil {
			return nil, "", err
		}
		switch found, err := manifest.Parse(text, options); {
		case err != nil && location.File == "":
			return nil, "", fmt.Errorf("read the document at that address: %w", err)
		case err != nil && !errors.Is(err, manifest.ErrNoServers):
			unreadable = errors.Join(unreadable, fmt.Errorf("%s: %w", location.File, err))
		case slices.ContainsFunc(found, manifest.Server.Installable):
			return found, location.File, nil
		case servers == nil:
			servers, file = found, location.File
		}
	}
	if servers == nil {
		return nil, "", errors.Join(errNothingThere, unreadable)
	}
	return servers, file, nil
}

var errNothingThere = errors.New("found no server.json, README or client's config with a server there: " +
	"give the address of its folder or file, or import from a clone if the repository is private")

// ImportResult is an imported server.
type ImportResult struct {
	Result
	// Unconnected says why a remote server cannot be called yet.
	Unconnected error
}

// errNeedsSignIn says that a remote server was not connected because a person must sign in.
var errNeedsSignIn = errors.New("it needs a sign-in")

// errOnlyWithClient says that a remote server answers, and that only its client has the values to get further.
var errOnlyWithClient = errors.New("it can be used only with its client's values")

// Install stores a reviewed server. It also connects a remote one, if no person is needed for that. With
// NoProbe nothing is started or contacted.
func (im *Importer) Install(ctx context.Context, item ImportItem, o Options) (result ImportResult, err error) {
	if err := item.Err(); err != nil {
		return result, err
	}
	if result.Result, err = im.Servers.Installer.Install(ctx, item.Spec, o); err != nil || item.Remote == nil {
		return result, err
	}
	if o.NoProbe {
		result.Unconnected = errors.New("it was not contacted")
	} else {
		result.Unconnected = im.Connect(ctx, item, &result.Record)
	}
	return result, nil
}

// Connect connects an item's stored remote server, or says why it has not.
func (im *Importer) Connect(ctx context.Context, item ImportItem, record *server.Record) error {
	if u, err := address.Parse(record.Remote.URL.Reveal()); err == nil && address.IsLoopback(u.Hostname()) && !item.FromLocalFile {
		return errors.New("somebody else's text names this address on your own machine, so it was not contacted")
	}
	var unprobed bool
	if item.Remote.SignIn.Auth != server.AuthClientCredentials {
		err := im.tryServer(ctx, item)
		if unprobed = errors.Is(err, errOnlyWithClient); err != nil && !unprobed {
			return err
		}
	}
	noBrowser := func(string) (string, error) { return "", errNeedsSignIn }
	connected, err := im.SignIn.Connect(ctx, signin.Request{ID: record.ID, Redirect: noBrowser, Unprobed: unprobed})
	if err == nil && connected.Pending != nil {
		return errNeedsSignIn
	} else if err == nil {
		*record = connected.Record
	}
	return err
}

// tryServer contacts a remote server with what its entry gives, and stores nothing.
// It returns [errNeedsSignIn] or [errOnlyWithClient] if that is all that the server lacks.
func (im *Importer) tryServer(ctx context.Context, item ImportItem) error {
	record, err := item.Spec.Candidate.Resolve(item.Spec.Values)
	if err != nil {
		return err
	}
	record.ID = item.Spec.ID
	variables := im.Servers.Variables.of(item.Spec.Candidate)
	if err := variables.checkTriable(record); err != nil {
		return err
	}
	unset := variables.unset(record)
	err = im.SignIn.ProbeRecord(ctx, variables.forTrial(variables.bound(record)))
	_, refused := errors.AsType[*signin.RequiredError](err)
	if refused && slices.ContainsFunc(unset, func(v server.LiveVariable) bool { return v.Secret }) {
		return errOnlyWithClient
	}
	if record.Remote.Token.IsZero() && record.Remote.Authorization().IsZero() && (refused || err == nil && record.Remote.OAuth.Settings.ImplySignIn()) {
		return errNeedsSignIn
	}
	if err == nil && len(im.Servers.Variables.unset(record)) > 0 {
		return errOnlyWithClient
	}
	return variables.explainUnset(record, err)
}

// ImportPreview is an item as a person may see it. It holds no secret. In an
// argument or a URL, a value from the environment reads "${NAME}".
type ImportPreview struct {
	Name string `json:"name"`
	// Way is set if there are Alternatives.
	Way string `json:"way,omitzero"`
	// Installable can be true while values are still Missing.
	Installable bool `json:"installable"`
	// Reason is the obstacle's name and sentence, and Remedies are the ways around it.
	Reason   string           `json:"reason"`
	Remedies []problem.Remedy `json:"remedies,omitempty"`
	registry.Display
	Dir          string          `json:"dir,omitzero"`
	Origin       registry.Origin `json:"origin,omitzero"`
	Missing      []string        `json:"missing"`
	Findings     []scan.Finding  `json:"findings"`
	Notes        []string        `json:"notes"`
	Reach        *sandbox.Reach  `json:"reach,omitzero"`
	Alternatives []ImportPreview `json:"alternatives,omitempty"`
	// Pick is the text with which [ChooseImports] selects this server and this way to run it.
	Pick string `json:"pick"`
	// Project is the folder that its entry is limited to.
	Project string `json:"project,omitzero"`
}

// Preview shows what would be installed, or why it would not.
func (i ImportItem) Preview() ImportPreview {
	shown := registry.Values{}
	if i.Command != nil { // The values of a remote server are never shown, since one in a URL may be a key.
		maps.Copy(shown, i.Given)
	}
	var taken []string
	for _, name := range slices.Sorted(maps.Keys(i.Spec.Values)) {
		if _, given := i.Given[name]; !given && !i.Values[name].IsZero() {
			shown[name], taken = secret.New("${"+name+"}"), append(taken, name)
		} else if i.Command == nil {
			shown[name] = secret.New("{" + name + "}")
		}
	}
	p := ImportPreview{
		Name: i.Spec.ID.Name, Pick: label(i.Server), Project: i.Project, Way: i.Way,
		Installable: i.Installable(), Reason: i.Obstacle.String(), Remedies: problem.Remedies(i.refusal), Origin: i.Origin,
		Display: i.Spec.Candidate.Display(shown), Findings: i.Spec.Scan.Findings, Notes: i.Notes,
	}
	if i.Installable() {
		spec := i.Spec.Preview()
		p.Dir, p.Missing, p.Notes, p.Reach = spec.Dir, spec.Missing, slices.Concat(spec.Notes, i.Escapes), spec.Reach
		if taken != nil {
			p.Notes = append(p.Notes, "it is stored with this environment's "+strings.Join(taken, ", "))
		}
	}
	for _, other := range i.Others {
		p.Alternatives = append(p.Alternatives, other.Preview())
	}
	return p
}
