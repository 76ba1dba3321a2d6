package signin

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/toolgate/toolgate/core/audit"
	"github.com/toolgate/toolgate/core/secret"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/vault"
	"github.com/toolgate/toolgate/ports"
)

// Request says what to connect, and how. What it leaves out stays as stored.
type Request struct {
	ID  server.ID
	URL secret.Text
	// Auth is empty to find out what the server needs.
	Auth         server.Auth
	Token        secret.Text
	Headers      []server.Header
	ServerStream *bool
	AllowPrivate []string
}

// Outcome is how far a sign-in has come.
type Outcome struct {
	Record server.Record
}

// Connect probes a server and, if it answers, stores it.
func (d *Desk) Connect(ctx context.Context, req Request) (Outcome, error) {
	if err := req.ID.Check(); err != nil {
		return Outcome{}, err
	}
	old, err := d.load(ctx, req.ID)
	switch {
	case err != nil:
		return Outcome{}, err
	case old.Command != nil:
		return Outcome{}, fmt.Errorf("%s is a local server: choose another name, or remove it first", req.ID.Name)
	case old.Remote == nil && req.URL.IsZero():
		return Outcome{}, fmt.Errorf("agent %s has no server %s yet: give its URL", req.ID.Agent, req.ID.Name)
	}
	remote := server.Remote{URL: req.URL, Auth: cmp.Or(req.Auth, server.AuthNone), Headers: req.Headers, AllowPrivate: req.AllowPrivate}
	if req.URL.IsZero() {
		remote = *old.Remote
	}
	if !req.Token.IsZero() {
		remote.Auth, remote.Token = server.AuthBearer, req.Token
	}
	if req.ServerStream != nil {
		remote.ServerStream = *req.ServerStream
	}
	record := server.Record{ID: req.ID, Status: server.Connected, Created: cmp.Or(old.Created, d.Now()), Updated: d.Now(), Remote: &remote}
	if err := d.audit(audit.ConnectStarted, record); err != nil {
		return Outcome{}, err
	}
	if err := d.Probe(ctx, record, trial{remote.Token}); err != nil {
		return Outcome{}, errors.Join(err, d.audit(audit.ConnectFailed, record))
	}
	if err := d.Vault.Update(ctx, func(tx vault.Tx) error { return vault.Servers.Put(tx, record.Key(), record) }); err != nil {
		return Outcome{}, err
	}
	return Outcome{Record: record}, d.audit(audit.Connected, record)
}

// trial is credentials that are being tried, and so cannot be bettered.
type trial struct{ token secret.Text }

func (t trial) Token(context.Context) (secret.Text, error) { return t.token, nil }

func (trial) Refused(_ context.Context, r ports.Refusal) error {
	return fmt.Errorf("the server refused the credentials with HTTP %d: connect it with --token-stdin", r.Status)
}
