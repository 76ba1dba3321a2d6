package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/catalogue"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/server/signin"
	"github.com/toolgate/toolgate/core/store/secret"
)

const (
	// glance and patience are how long a look at a sign-in takes. Patience is within a drain.
	glance, patience = 200 * time.Millisecond, 18 * time.Second
	// listingTime bounds the listing that follows a first connection.
	listingTime = 10 * time.Second
)

// Connect connects a remote server, or reconnects one. What it leaves out stays as stored.
type Connect struct {
	Agent string      `json:"agent_id"`
	Name  string      `json:"name"`
	URL   secret.Text `json:"url"`
	// New refuses a name that is in use.
	New bool `json:"new"`
	// Auth is oauth, bearer, client-credentials or none. Empty or auto finds out.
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
}

func (p Connect) subject() (server.ID, error) { return serverNamed(p.Agent, "name", p.Name) }

func (p Connect) request() (signin.Request, error) {
	request := signin.Request{
		ID: server.ID{Agent: p.Agent, Name: p.Name}, URL: p.URL, New: p.New, Token: p.Bearer, ServerStream: p.ServerStream,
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
	// Paste says that the browser may end at a page that does not load, whose address goes to [RemoteComplete].
	Paste    bool      `json:"paste,omitzero"`
	UserCode string    `json:"user_code,omitzero"`
	Expires  time.Time `json:"expires,omitzero"`

	Host string      `json:"host,omitzero"`
	Auth server.Auth `json:"auth,omitzero"`
	// Notice is what to tell the person about an aggregator.
	Notice string `json:"notice,omitzero"`
	signin.Notes
}

func (c call) connect(ctx context.Context, p Connect) (Connection, error) {
	request, err := p.request()
	if err != nil {
		return Connection{}, err
	}
	if err := c.addDeclared(ctx, &request, p.Env); err != nil {
		return Connection{}, err
	}
	redirect, paste, err := redirectFor(c.Config.Gateway, p.RedirectOrigin)
	if err != nil {
		return Connection{}, err
	}
	request.Redirect = func(registered string) (string, error) {
		if registered != "" && registered != redirect { // nothing waits there, on the browser's machine
			redirect, paste = registered, true
		}
		return redirect, nil
	}
	request.ClientMetadataURL = clientMetadataURL(c.Config, redirect)
	if _, err := c.Installer.PlanEntry(ctx, request.ID, false); err != nil {
		return Connection{}, err
	}
	outcome, err := c.SignIn.Connect(ctx, request)
	switch pending := outcome.Pending; {
	case errors.Is(err, signin.ErrNoToken):
		return Connection{}, problem.InField("bearer", errors.New("this way to sign in needs a token"))
	case errors.Is(err, signin.ErrNoClientSecret):
		return Connection{}, problem.InField("client_secret", errors.New("the client needs its secret or key"))
	case err != nil:
		return Connection{}, err
	case pending != nil:
		if pending.UserCode != "" {
			c.devices.follow(pending.Ticket, func(ctx context.Context) { _, _ = c.await(ctx, pending.Ticket) }) // the store keeps how it ended
		}
		return Connection{
			Agent: p.Agent, Name: p.Name, Status: Pending, AuthorizeURL: pending.Address, Ticket: pending.Ticket,
			RedirectURI: pending.Redirect, Paste: paste && pending.Redirect != "", UserCode: pending.UserCode, Expires: pending.Expires,
		}, nil
	}
	return c.connected(ctx, outcome)
}

// addDeclared completes a request with what an installed server's entry declares.
func (c call) addDeclared(ctx context.Context, request *signin.Request, values registry.Values) error {
	plan, unfinished, err := c.Installer.IncompleteSpec(ctx, request.ID)
	if err == nil {
		err = checkValues("env", plan.Candidate.Inputs, values)
	}
	if err != nil || !unfinished {
		return err
	}
	given := registry.Values{}
	maps.Copy(given, plan.Values)
	maps.Copy(given, values)
	plan.Values = given
	lacking, err := plan.Complete(request)
	if wanted := plan.MissingFor(*request); err == nil && len(lacking) > 0 && len(wanted) > 0 {
		err = problem.InField("env."+wanted[0].Name, fmt.Errorf("%s needs %s, which was not given when it was installed", request.ID.Name, wanted[0].Name))
	}
	return err
}

// connected gives a stored server its entry and its first listing. It may be repeated.
func (c call) connected(ctx context.Context, outcome signin.Result) (Connection, error) {
	record := outcome.Record
	done := Connection{
		Agent: record.Agent, Name: record.Name, Status: record.Status, Notes: outcome.Notes,
		Host: record.Remote.Host(), Auth: record.Remote.Auth, Notice: catalogue.Notice(record.Remote.Host()),
	}
	if record.Agent == "" { // a standalone bridge's
		return done, nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), listingTime)
	defer cancel()
	entry, err := c.Installer.PlanEntry(ctx, record.ID, false)
	if err == nil {
		err = c.Installer.WriteEntry(ctx, entry)
	}
	if err != nil {
		return done, fmt.Errorf("server %s is connected, but has no entry yet: %w", record.Name, err)
	}
	if listing, err := c.Installer.Pins.Listing(ctx, record.ID); err == nil && listing.Time.IsZero() {
		if config, err := c.Gate(record.ID, nil); err == nil {
			_ = gate.RefreshTools(ctx, config) // without it the tools show after their first use
		}
	}
	return done, nil
}

// CallbackAddress is the address that a provider sent the browser to.
type CallbackAddress struct {
	URL secret.Text `json:"url"`
}

func (c call) complete(ctx context.Context, p CallbackAddress) (Connection, error) {
	var taken bool
	// The code works once, so a browser that leaves must not cut its exchange short.
	outcome, err := c.SignIn.Complete(context.WithoutCancel(ctx), p.URL, func(id server.ID) (err error) {
		if taken = true; id.Agent != "" {
			_, err = c.Installer.PlanEntry(ctx, id, false)
		}
		return err
	})
	switch {
	case err == nil:
		return c.connected(ctx, outcome)
	case !taken:
		err = problem.InField("url", err)
	}
	return Connection{}, err
}

// Callback is [RemoteComplete] for the browser that a provider sent back. It needs
// no caller: only an administrator's sign-in has a state, which works once.
func (api *API) Callback(ctx context.Context, address secret.Text) (Connection, error) {
	return call{Dependencies: &api.parts}.complete(ctx, CallbackAddress{address})
}

// Progress asks after a pending sign-in.
type Progress struct {
	Ticket string `json:"ticket"`
	// Wait holds the answer for a while.
	Wait bool `json:"wait"`
}

func (c call) progress(ctx context.Context, p Progress) (Connection, error) {
	wait := glance
	if p.Wait {
		wait = patience
	}
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	if c.devices.await(waiting, p.Ticket) != nil {
		return Connection{Status: Pending, Ticket: p.Ticket}, nil
	}
	return c.await(waiting, p.Ticket)
}

// await follows a sign-in until ctx ends, which leaves it pending.
func (c call) await(ctx context.Context, ticket string) (Connection, error) {
	outcome, err := c.SignIn.Await(ctx, ticket)
	switch {
	case err == nil:
		return c.connected(ctx, outcome)
	case ctx.Err() != nil:
		return Connection{Status: Pending, Ticket: ticket}, nil //nolint:nilerr // only the wait has ended
	}
	return Connection{}, err
}
