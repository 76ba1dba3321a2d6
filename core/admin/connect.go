package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/admin/plan"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/catalogue"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/server/signin"
	"github.com/toolgate/toolgate/core/store/secret"
)

// The methods for connecting remote servers. A command has its own, since the
// browser comes back to that command and not to the gateway.
var (
	RemoteConnectPreview = reads("mcp.remote_connect.preview", Admins, call.previewRemoteConnect)
	RemoteConnect        = changes("mcp.remote_connect", Admins, call.remoteConnect)
	ConnectPreview       = reads("servers.connect.preview", LocalUser, call.previewConnect)
	ServerConnect        = changes("servers.connect", LocalUser, call.connect)
)

// firstListingTimeout bounds the listing that follows a first connection.
const firstListingTimeout = 10 * time.Second

// Connect connects a remote server, or reconnects one. What it leaves out stays as stored.
type Connect struct {
	Agent string      `json:"agent_id"`
	Name  string      `json:"name"`
	URL   secret.Text `json:"url"`
	// New refuses a name that is in use.
	New bool `json:"new"`
	// Auth is oauth, bearer, client-credentials or none. If it is empty or auto, the server is asked.
	Auth   server.Auth `json:"auth"`
	Bearer secret.Text `json:"bearer"`
	// RedirectOrigin is where the person's browser shows the dashboard. The default is public_url.
	RedirectOrigin string      `json:"redirect_origin"`
	ClientID       string      `json:"client_id"`
	ClientSecret   secret.Text `json:"client_secret"`
	// Headers replace the stored ones unless they are nil.
	Headers      map[string]secret.Text `json:"headers"`
	ServerStream *bool                  `json:"server_stream"`
	AllowPrivate []string               `json:"allow_private"`
	OAuth        oauth.Settings         `json:"oauth"`
	ResetOAuth   bool                   `json:"reset_oauth"`
	// Env holds values for the Inputs of a [Remote].
	Env registry.Values `json:"env"`
	// Digest, from a preview, refuses to replace or delete anything that the preview did not name.
	Digest string `json:"digest"`
}

func (p Connect) subject() (server.ID, error) { return serverNamed(p.Agent, "name", p.Name) }

func (p Connect) request() (signin.Request, error) {
	request := signin.Request{
		ID: server.ID{Agent: p.Agent, Name: p.Name}, URL: p.URL, New: p.New, Digest: p.Digest, Token: p.Bearer, ServerStream: p.ServerStream,
		ClearHeaders: p.Headers != nil && len(p.Headers) == 0, AllowPrivate: p.AllowPrivate, OAuth: p.OAuth, ResetOAuth: p.ResetOAuth,
	}
	switch p.Auth {
	case "", "auto":
	case server.AuthOAuth, server.AuthBearer, server.AuthClientCredentials, server.AuthNone:
		request.Auth = p.Auth
	default:
		return request, problem.InField("auth", errors.New("choose auto, oauth, bearer, client-credentials or none"))
	}
	if id := strings.TrimSpace(p.ClientID); id != "" {
		request.OAuth.Client.ID = id
	}
	if !p.ClientSecret.IsZero() {
		request.OAuth.Client.Secret = secret.New(strings.TrimSpace(p.ClientSecret.Reveal()))
	}
	for _, name := range slices.Sorted(maps.Keys(p.Headers)) {
		value := strings.TrimSpace(p.Headers[name].Reveal())
		request.Headers = append(request.Headers, server.Header{Name: strings.TrimSpace(name), Value: secret.New(value)})
	}
	if _, err := address.Parse(p.URL.Reveal()); err != nil && !p.URL.IsZero() {
		return request, problem.InField("url", err)
	}
	return request, problem.InField("headers", server.CheckHeaders(request.Headers))
}

// Pending is the Status of a [Connection] that waits for a person.
const Pending server.Status = "pending"

// Connection is how far a sign-in has come.
type Connection struct {
	Agent  string        `json:"agent_id,omitzero"`
	Name   string        `json:"name,omitzero"`
	Status server.Status `json:"status"`

	// AuthorizeURL is for the person to open. Ticket names the sign-in to [RemoteProgress].
	AuthorizeURL string `json:"authorize_url,omitzero"`
	Ticket       string `json:"ticket,omitzero"`
	RedirectURI  string `json:"redirect_uri,omitzero"`
	// Paste says that the browser may end at a page that does not load. That page's address is then given to
	// [RemoteComplete].
	Paste    bool      `json:"paste,omitzero"`
	UserCode string    `json:"user_code,omitzero"`
	Expires  time.Time `json:"expires,omitzero"`

	Host string      `json:"host,omitzero"`
	Auth server.Auth `json:"auth,omitzero"`
	// Notice is what to tell the person about an aggregator.
	Notice string `json:"notice,omitzero"`
	// Unrenewable is set if the provider gave no refresh token. Ends then says when the sign-in runs out, if that is known.
	Unrenewable bool      `json:"unrenewable,omitzero"`
	Ends        time.Time `json:"ends,omitzero"`
	// Overlaps says which stored servers it repeats, and whose rules it escapes.
	Overlaps []string `json:"overlaps,omitempty"`
	signin.Notes
	// Entry is for a command to print.
	Entry install.Entry `json:"-"`
}

// ConnectRequest is [Connect] with the way in which a person's consent is obtained.
type ConnectRequest struct {
	signin.Request
	// Env holds values for the inputs that an installed server still lacks.
	Env registry.Values
	// SignIn passes the completed request to [signin.Connector.Connect], with a place for the browser to come back to.
	SignIn func(context.Context, signin.Request) (signin.Result, error)
}

func (p ConnectRequest) subject() (server.ID, error) {
	return serverNamed(p.ID.Agent, "name", p.ID.Name)
}

// ConnectPlan is what connecting would do. Nobody has been contacted.
type ConnectPlan struct {
	plan.Plan
	// Notice is what to tell the person about an aggregator, before they consent.
	Notice string `json:"notice,omitzero"`
	// Inputs are those that a command can still ask for. They also come with the error that one of them is missing.
	Inputs []registry.Input `json:"-"`
}

func (c call) previewRemoteConnect(ctx context.Context, p Connect) (ConnectPlan, error) {
	request, err := p.request()
	if err != nil {
		return ConnectPlan{}, err
	}
	return c.previewConnect(ctx, ConnectRequest{Request: request, Env: p.Env})
}

func (c call) remoteConnect(ctx context.Context, p Connect) (Connection, error) {
	request, err := p.request()
	if err != nil {
		return Connection{}, err
	}
	redirect, paste, err := redirectFor(c.Config.Gateway, p.RedirectOrigin)
	if err != nil {
		return Connection{}, err
	}
	request.ClientMetadataURL = clientMetadataURL(c.Config, redirect)
	request.Redirect = func(registered string) (string, error) {
		if registered != "" && registered != redirect { // Nothing listens there on the browser's machine.
			redirect, paste = registered, true
		}
		return redirect, nil
	}
	done, err := c.connect(ctx, ConnectRequest{Request: request, Env: p.Env, SignIn: c.SignIn.Connect})
	if done.UserCode != "" {
		c.devices.follow(done.Ticket, func(ctx context.Context) { _, _ = c.await(ctx, done.Ticket) }) // The store keeps how it ended.
	}
	done.Paste = paste && done.RedirectURI != ""
	return done, err
}

func (c call) previewConnect(ctx context.Context, p ConnectRequest) (ConnectPlan, error) {
	return c.planConnect(ctx, &p)
}

// planConnect first completes the request with what an install or the catalogue knows of its server.
func (c call) planConnect(ctx context.Context, p *ConnectRequest) (planned ConnectPlan, err error) {
	if err := c.checkTarget(p.ID.Agent); err != nil {
		return planned, err
	}
	if planned.Inputs, err = c.addDeclared(ctx, p); err != nil {
		return planned, err
	}
	stored, err := c.SignIn.Stored(ctx, p.ID)
	if err != nil {
		return planned, err
	}
	p.URL, planned.Notice = catalogue.Endpoint(p.ID.Name, p.URL, stored)
	switch planned.Plan, err = c.SignIn.PlanConnect(ctx, p.Request); {
	case errors.Is(err, signin.ErrNoToken):
		err = problem.InField("bearer", err)
	case errors.Is(err, signin.ErrNoClientSecret):
		err = problem.InField("client_secret", err)
	case err != nil, p.ID.Agent == "":
	case stored.MovesAway(p.URL):
		var trust []plan.Item
		trust, err = c.Servers.Settings.AllTrustIn(ctx, p.ID)
		planned.Plan = c.withDependents(ctx, planned.AlsoDeleting(trust...), p.ID, subscriptionsEnd)
	default:
		planned.Plan = c.withDependents(ctx, planned.Plan, p.ID, subscriptionsContinue)
	}
	return planned, err
}

// addDeclared adds the URL and the headers that an installed server's description
// declares. It returns the inputs that still have no value.
func (c call) addDeclared(ctx context.Context, p *ConnectRequest) (unset []registry.Input, err error) {
	spec, incomplete, err := c.Servers.Records.IncompleteSpec(ctx, p.ID)
	if err := cmp.Or(err, checkValues(spec.Candidate.Inputs, p.Env)); err != nil || !incomplete {
		return nil, err
	}
	values := registry.Values{}
	maps.Copy(values, spec.Values)
	maps.Copy(values, p.Env)
	spec.Values = values
	unset = spec.MissingFor(p.Request)
	return unset, spec.Complete(&p.Request)
}

func (c call) connect(ctx context.Context, p ConnectRequest) (Connection, error) {
	planned, err := c.planConnect(ctx, &p)
	if err := cmp.Or(err, planned.Check(p.Digest)); err != nil {
		return Connection{}, err
	}
	p.Digest = plan.BaseDigest(p.Digest)
	if _, err := c.Servers.Entries.Prepare(ctx, p.ID, false); err != nil {
		return Connection{}, err
	}
	result, err := p.SignIn(ctx, p.Request)
	if err != nil {
		return Connection{}, err
	}
	if pending := result.Pending; pending != nil {
		return Connection{
			Agent: p.ID.Agent, Name: p.ID.Name, Status: Pending, Notice: planned.Notice, AuthorizeURL: pending.Address,
			Ticket: pending.Ticket, RedirectURI: pending.Redirect, UserCode: pending.UserCode, Expires: pending.Expires,
		}, nil
	}
	return c.connected(ctx, result)
}

// connected gives a stored server its entry and its first listing. It may be repeated.
func (c call) connected(ctx context.Context, result signin.Result) (done Connection, err error) {
	record, remote := result.Record, result.Record.Remote
	done = Connection{
		Agent: record.Agent, Name: record.Name, Status: record.Status, Notes: result.Notes,
		Host: remote.Host(), Auth: remote.Auth, Notice: catalogue.Notice(remote.Host()),
	}
	if grant := remote.OAuth.Grant; grant != nil && !grant.Renewable() {
		done.Unrenewable, done.Ends = true, grant.Expires
	}
	if record.Agent == "" { // A standalone bridge's server has no entry and no listing.
		return done, nil
	}
	done.Overlaps = c.Servers.Planner.Overlaps(ctx, record)
	ctx = context.WithoutCancel(ctx)
	done.Status = c.statusAsStored(ctx, record)
	if result.Moved {
		if err := c.Pins.ForgetListing(ctx, record.ID); err != nil {
			return done, fmt.Errorf("server %s is connected, but the tools of its earlier address are still shown: %w", record.Name, err)
		}
	}
	if done.Entry, err = c.Servers.Entries.Prepare(ctx, record.ID, false); err == nil {
		err = c.Servers.Entries.Write(ctx, done.Entry)
	}
	if err != nil {
		return done, fmt.Errorf("server %s is connected, but has no entry yet: %w", record.Name, err)
	}
	c.storeFirstListing(ctx, record.ID)
	return done, nil
}

// storeFirstListing lets a server's tools be shown before their first use. If it fails, that use stores them.
func (c call) storeFirstListing(ctx context.Context, id server.ID) {
	ctx, cancel := context.WithTimeout(ctx, firstListingTimeout)
	defer cancel()
	if listing, err := c.Pins.Listing(ctx, id); err == nil && listing.Time.IsZero() {
		if config, err := c.Gate(id, nil); err == nil {
			_ = gate.RefreshTools(ctx, config)
		}
	}
}
