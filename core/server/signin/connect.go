package signin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/toolgate/toolgate/core/admin/plan"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
)

// Result is how far a sign-in has come: either Pending is set, or Record is stored.
type Result struct {
	Pending *Pending
	Record  server.Record
	Notes
}

// Notes are what to tell the person once the server is connected.
type Notes struct {
	// Moved is set if the server had another URL before.
	Moved bool `json:"moved,omitzero"`
	// Dropped names the credentials that were deleted, such as those of an earlier URL.
	Dropped    []string          `json:"dropped,omitempty"`
	Deviations []oauth.Deviation `json:"departures,omitempty"`
	// Unverified is set if the server answers the probe without any token too,
	// so that passing it says nothing about this one.
	Unverified bool `json:"unverified,omitzero"`
}

// candidate is a server record that is stored once its sign-in succeeds.
type candidate struct {
	Record server.Record `json:"record"`
	// Replaces is the Updated of the stored record that the candidate was made from.
	Replaces time.Time `json:"replaces,omitzero"`
	Unprobed bool      `json:"unprobed,omitzero"`
	// By is the person who began to connect it.
	By string `json:"by,omitzero"`
	Notes

	instructions string // from the latest probe
}

// PlanConnect returns what [Connector.Connect] would add, replace and delete. It contacts nobody.
func (k *Connector) PlanConnect(ctx context.Context, req Request) (plan.Plan, error) {
	_, planned, err := k.newDraft(ctx, req)
	return planned, err
}

func (k *Connector) newDraft(ctx context.Context, req Request) (*candidate, plan.Plan, error) {
	old, err := k.Stored(ctx, req.ID)
	if err := cmp.Or(err, old.CheckOwn(), plan.CheckDestination(req.ShownHost, old.Summary().Host)); err != nil {
		return nil, plan.Plan{}, err
	}
	if req.New || old.Name == "" {
		if err := k.Vault.View(ctx, func(tx vault.Tx) error { return tableOf(req.ID).CheckNameFree(tx, req.ID) }); err != nil {
			return nil, plan.Plan{}, problem.InField("name", err)
		}
	}
	remote, err := req.applyTo(old)
	if err != nil {
		return nil, plan.Plan{}, err
	}
	dr := &candidate{
		Record:   server.Record{ID: req.ID, Status: server.Connected, Created: old.Created, FromClient: old.FromClient, Remote: &remote},
		Replaces: old.Updated, Unprobed: req.Challenged != nil, By: audit.PersonOf(ctx),
	}
	next := remote
	if was := old.Remote; was != nil && !was.URL.IsZero() {
		dr.Moved = !was.URL.Equal(remote.URL)
		if oauth.SameServer(was.URL.Reveal(), remote.URL.Reveal()) && was.Auth == remote.Auth {
			next.OAuth.Grant = was.OAuth.Grant // Signing in again in the same way loses nothing.
		}
	}
	planned := plan.ForServer(old, server.Record{ID: req.ID, Remote: &next})
	dr.Dropped = plan.Describe(planned.Deletes)
	return dr, planned, nil
}

// Connect probes a server, signs in if it has to, and stores it. If a person
// has to consent first, it stores only a pending sign-in.
func (k *Connector) Connect(ctx context.Context, req Request) (Result, error) {
	dr, planned, err := k.newDraft(ctx, req)
	if err := cmp.Or(err, planned.Check(req.Digest)); err != nil {
		return Result{}, err
	}
	remote := dr.Record.Remote
	if req.Unprobed {
		remote.Auth = cmp.Or(remote.Auth, server.AuthNone)
		return k.save(ctx, dr)
	}
	if err := k.runFirstHeaderCommand(ctx, remote); err != nil {
		return Result{}, err
	}

	var anonymous error // the result of a probe without a token
	if remote.Auth != server.AuthBearer && !dr.Unprobed {
		dr.instructions, anonymous = k.probe(ctx, dr.Record, secret.Text{})
	}
	optional := remote.Auth == "" && anonymous == nil
	if remote.Auth == "" {
		remote.Auth = server.AuthNone
		if refusalIn(anonymous) != nil || optional && remote.OAuth.Challenge != nil {
			remote.Auth = server.AuthOAuth
		}
	}
	if err := k.Audit.Append(auditRecordBy(dr.By, audit.ConnectStarted, dr.Record, "")); err != nil {
		return Result{}, err
	}

	var outcome Result
	switch remote.Auth {
	case server.AuthNone:
		outcome, err = k.connectOpen(ctx, dr, anonymous)
	case server.AuthBearer:
		outcome, err = k.connectBearer(ctx, dr)
	default:
		outcome, err = k.connectOAuth(ctx, dr, req, anonymous)
		if optional && errors.Is(err, errNoOAuth) { // the kept challenge was about something else
			remote.Auth = server.AuthNone
			outcome, err = k.save(ctx, dr)
		}
	}
	return outcome, k.auditFailure(dr.By, dr.Record, err)
}

var useOAuth = problem.Advise("sign in").Set("auth", string(server.AuthOAuth))

func (k *Connector) connectOpen(ctx context.Context, dr *candidate, anonymous error) (Result, error) {
	switch {
	case refusalIn(anonymous) != nil && !dr.Record.Remote.Authorization().IsZero():
		return Result{}, problem.New(problem.SignInNeeded, "%w; it refused the Authorization header", refusalIn(anonymous)).With(
			problem.Advise("give a current one").Set("header_file", ""), useOAuth)
	case refusalIn(anonymous) != nil:
		return Result{}, problem.New(problem.SignInNeeded, "%w", refusalIn(anonymous)).With(useOAuth, problem.GiveToken, problem.GiveHeader)
	case anonymous != nil:
		return Result{}, fmt.Errorf("probe the server: %w", anonymous)
	}
	return k.save(ctx, dr)
}

func (k *Connector) connectBearer(ctx context.Context, dr *candidate) (_ Result, err error) {
	switch dr.instructions, err = k.probe(ctx, dr.Record, dr.Record.Remote.Token); {
	case refusalIn(err) != nil:
		return Result{}, problem.New(problem.SignInNeeded, "%w", refusalIn(err)).With(problem.Advise("give a current token").Set("token_stdin", ""), useOAuth)
	case err != nil:
		return Result{}, fmt.Errorf("probe the server: %w", err)
	}
	_, anonymous := k.probe(ctx, dr.Record, secret.Text{})
	dr.Unverified = anonymous == nil
	return k.save(ctx, dr)
}

// save stores a candidate, unless the server was changed while it was being made.
func (k *Connector) save(ctx context.Context, dr *candidate) (Result, error) {
	record := dr.Record
	record.Updated = k.timeAfter(dr.Replaces)
	record.Created = cmp.Or(record.Created, record.Updated)
	record.Remote.OAuth.Challenge = nil
	if err := k.leaveServer(ctx, dr); err != nil {
		return Result{}, err
	}
	connected := auditRecordBy(dr.By, audit.Connected, record, "")
	err := k.Vault.Update(ctx, func(tx vault.Tx) error {
		if err := dr.checkCurrent(tx); err != nil {
			return err
		}
		if stored, found, _ := tableOf(record.ID).Get(tx, record.Key()); found && !stored.SameTarget(record) {
			connected.Before = cmp.Or(stored.Summary().Host, audit.LocalServer)
		}
		return tableOf(record.ID).Put(tx, record.Key(), record)
	})
	if err != nil {
		return Result{}, err
	}
	if err := k.Audit.Append(connected); err != nil {
		return Result{}, fmt.Errorf("the server is stored, but: %w", err)
	}
	if k.OnConnected != nil {
		k.OnConnected(ctx, record, dr.instructions)
	}
	return Result{Record: record, Notes: dr.Notes}, nil
}

// leaveServer calls [Connector.BeforeMove] if the candidate is about to replace a server with one that its credentials do not follow to.
func (k *Connector) leaveServer(ctx context.Context, dr *candidate) error {
	if !dr.Moved || k.BeforeMove == nil || dr.Record.Agent == "" {
		return nil
	}
	stored, err := k.Stored(ctx, dr.Record.ID)
	if err != nil || !stored.Updated.Equal(dr.Replaces) || !stored.MovesAway(dr.Record.Remote.URL) {
		return err
	}
	deleted, err := k.BeforeMove(ctx, dr.Record.ID)
	dr.Dropped = append(dr.Dropped, plan.Describe(deleted)...)
	return err
}

func (dr *candidate) checkCurrent(tx vault.Tx) error {
	stored, _, err := tableOf(dr.Record.ID).Get(tx, dr.Record.Key())
	if err == nil && !stored.Updated.Equal(dr.Replaces) {
		return fmt.Errorf("server %s was connected, changed or removed while this sign-in was under way; connect it again if you still mean to", dr.Record.Name)
	}
	return cmp.Or(err, stored.CheckOwn())
}

// auditFailure audits err, if there is one, and returns it.
func (k *Connector) auditFailure(by string, record server.Record, err error) error {
	if err == nil {
		return nil
	}
	return errors.Join(err, k.Audit.Append(auditRecordBy(by, audit.ConnectFailed, record, "")))
}
