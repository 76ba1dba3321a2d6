// Package install installs the servers that a manifest describes, through the
// same scan and writer as any other install.
//
// A [ImportChoice] is reviewed into an [ImportItem], which contacts nothing and can be
// shown, and then installed. Importing a server again changes nothing. Only a
// value that the user gave for a server, or that a config on their own disk
// names, reaches that server.
package install

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/server/signin"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

// Importer imports for one agent.
type Importer struct {
	Agent    string
	Installs *Installer
	SignIn   *signin.Connector
	Fetcher  ports.Fetcher
	// IgnoreStored keeps a review from comparing with the stored servers, for somebody
	// to whom "already installed" would confirm a guess at a stored secret.
	IgnoreStored bool
	// NoEntry leaves the workspace's .mcp.json alone.
	NoEntry bool
	// AllowPrivate are the hosts and ranges on a private network that the remote servers may use.
	AllowPrivate []string
	// Limits are the user's for every server that is reviewed, so they suit an import of one.
	Limits server.Limits
}

// Fetch reads the manifest at an address. For a repository it takes the first
// file that has a server to install, and also returns that file's name.
func (im *Importer) Fetch(ctx context.Context, url secret.Text, options manifest.Options) (servers []manifest.Server, file string, err error) {
	locations, err := manifest.Locations(url)
	if err != nil {
		return nil, "", err
	}
	var unreadable error
	for _, location := range locations {
		text, err := im.Fetcher.Fetch(ctx, location.URL, manifest.MaxTextSize)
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

// ErrNeedsSignIn is why a remote server that wants a sign-in is not connected.
var ErrNeedsSignIn = errors.New("it needs a sign-in")

// Install stores a reviewed server, and connects a remote one that needs no
// person for that. With NoProbe nothing is started or contacted.
func (im *Importer) Install(ctx context.Context, item ImportItem, o Options) (outcome ImportResult, err error) {
	if err := item.Err(); err != nil {
		return outcome, err
	}
	if outcome.Result, err = im.Installs.Install(ctx, item.Spec, o); err != nil || item.Remote == nil {
		return outcome, err
	}
	if o.NoProbe {
		outcome.Unconnected = errors.New("it was not contacted")
	} else {
		outcome.Unconnected = im.Connect(ctx, item, &outcome.Record)
	}
	return outcome, nil
}

// Connect connects an item's stored remote server, or says why it has not.
func (im *Importer) Connect(ctx context.Context, item ImportItem, record *server.Record) error {
	if u, err := address.Parse(record.Remote.URL.Reveal()); err == nil && address.IsLoopback(u.Hostname()) && !item.FromLocalFile {
		return errors.New("somebody else's text names this address on your own machine, so it was not contacted")
	}
	if item.Remote.SignIn.Auth != server.AuthClientCredentials {
		if err := im.Try(ctx, item); err != nil {
			return err
		}
	}
	noBrowser := func(string) (string, error) { return "", ErrNeedsSignIn }
	connected, err := im.SignIn.Connect(ctx, signin.Request{ID: record.ID, Redirect: noBrowser})
	if err == nil && connected.Pending != nil {
		return ErrNeedsSignIn
	} else if err == nil {
		*record = connected.Record
	}
	return err
}

// Try contacts a remote server with what its entry gives, and stores nothing.
// It returns [ErrNeedsSignIn] if that is all that the server lacks.
func (im *Importer) Try(ctx context.Context, item ImportItem) error {
	record, err := item.Spec.Candidate.Resolve(item.Spec.Values)
	if err != nil {
		return err
	}
	record.ID = item.Spec.ID
	err = im.SignIn.ProbeRecord(ctx, record)
	_, refused := errors.AsType[*signin.RequiredError](err)
	if record.Remote.Token.IsZero() && record.Remote.Authorization().IsZero() && (refused || err == nil && record.Remote.OAuth.Settings.ImplySignIn()) {
		return ErrNeedsSignIn
	}
	return err
}
