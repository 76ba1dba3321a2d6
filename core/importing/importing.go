// Package importing installs the servers that a manifest describes, through the
// same scan and writer as any other install.
//
// A [Choice] is reviewed into an [Item], which contacts nothing and can be
// shown, and then installed. Importing a server again changes nothing. Only a
// value that the user gave for a server, or that a config on their own disk
// names, reaches that server.
package importing

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/core/address"
	"github.com/toolgate/toolgate/core/install"
	"github.com/toolgate/toolgate/core/manifest"
	"github.com/toolgate/toolgate/core/secret"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/signin"
	"github.com/toolgate/toolgate/core/vault"
	"github.com/toolgate/toolgate/ports"
)

// Importer imports for one agent.
type Importer struct {
	Agent    string
	Installs *install.Desk
	SignIn   *signin.Desk
	Fetcher  ports.Fetcher
	// NoEntry leaves the workspace's .mcp.json alone.
	NoEntry bool
}

// Fetch reads the manifest at an address. For a repository it takes the first
// file that has a server to install, and also returns that file's name.
func (im *Importer) Fetch(ctx context.Context, url secret.Text) (servers []manifest.Server, file string, err error) {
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
		switch found, err := manifest.Parse(text, manifest.Options{}); {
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

// Outcome is an imported server.
type Outcome struct {
	install.Outcome
	// Unconnected says why a remote server cannot be called yet.
	Unconnected error
}

// ErrSignIn is why a remote server that wants a sign-in is not connected.
var ErrSignIn = errors.New("it needs a sign-in")

// Install stores a reviewed server, and connects a remote one that needs no
// person for that. With NoProbe nothing is started or contacted.
func (im *Importer) Install(ctx context.Context, item Item, o install.Options) (outcome Outcome, err error) {
	if err := item.Err(); err != nil {
		return outcome, err
	}
	if outcome.Outcome, err = im.Installs.Install(ctx, item.Plan, o); err != nil {
		return outcome, err
	}
	return im.Finish(ctx, item, outcome.Outcome, o)
}

// Finish connects a stored remote server as [Importer.Install] does.
func (im *Importer) Finish(ctx context.Context, item Item, installed install.Outcome, o install.Options) (Outcome, error) {
	outcome := Outcome{Outcome: installed}
	if installed.Record.Remote == nil {
		return outcome, nil
	}
	if err := im.keepSignIn(ctx, item, installed.Record.ID); err != nil {
		return outcome, err
	}
	u, err := address.Parse(installed.Record.Remote.URL.Reveal())
	switch {
	case o.NoProbe:
		outcome.Unconnected = errors.New("it was not contacted")
	case err == nil && address.IsLoopback(u.Hostname()) && !item.Own:
		outcome.Unconnected = errors.New("somebody else's text names this address on your own machine, so it was not contacted")
	default:
		outcome.Unconnected = im.connect(ctx, item, &outcome.Record)
	}
	return outcome, nil
}

// keepSignIn stores the entry's OAuth settings, where a later connect finds them.
func (im *Importer) keepSignIn(ctx context.Context, item Item, id server.ID) error {
	settings := item.OAuth(item.Plan.Values)
	if settings.IsZero() && item.SignIn.Auth == "" {
		return nil
	}
	return im.Installs.Vault.Update(ctx, func(tx vault.Tx) error {
		record, err := vault.Server(tx, id)
		if err != nil || record.Remote == nil || record.Remote.Auth != "" || !record.Remote.OAuth.Settings.IsZero() {
			return err
		}
		record.Remote.OAuth.Settings, record.Remote.Auth = settings, item.SignIn.Auth
		return vault.Servers.Put(tx, id.Key(), record)
	})
}

func (im *Importer) connect(ctx context.Context, item Item, record *server.Record) error {
	if item.SignIn.Auth != server.AuthClientCredentials {
		if err := im.Try(ctx, item); err != nil {
			return err
		}
	}
	noBrowser := func() (string, error) { return "", ErrSignIn }
	connected, err := im.SignIn.Connect(ctx, signin.Request{ID: record.ID, Redirect: noBrowser})
	if err == nil && connected.Pending != nil {
		return ErrSignIn
	} else if err == nil {
		*record = connected.Record
	}
	return err
}

// Try contacts a remote server with what its entry gives, and stores nothing.
// It returns [ErrSignIn] if that is all that the server lacks.
func (im *Importer) Try(ctx context.Context, item Item) error {
	record, err := item.Plan.Candidate.Resolve(item.Plan.Values)
	if err != nil {
		return err
	}
	record.ID = item.Plan.ID
	err = im.SignIn.Try(ctx, record)
	_, refused := errors.AsType[*signin.Needed](err)
	if record.Remote.Token.IsZero() && (refused || err == nil && !item.OAuth(item.Plan.Values).IsZero()) {
		return ErrSignIn
	}
	return err
}
