package signin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

// flow is one OAuth sign-in, from discovery until it needs a person or a token.
type flow struct {
	connector *Connector
	candidate *candidate
	provider  ports.OAuthProvider
	discovery oauth.Discovery
	params    oauth.GrantParams
}

// connectOAuth is given the result of a probe without a token. That it passed
// does not matter: some servers challenge only tool calls.
func (k *Connector) connectOAuth(ctx context.Context, dr *candidate, req Request, anonymous error) (Result, error) {
	remote := dr.Record.Remote
	if remote.HasLiveURL() {
		return Result{}, problem.New(problem.Invalid, "server %s takes its address from its client, and a sign-in is for one address", dr.Record.Name).With(
			problem.Do("give that address", problem.ConnectServer, dr.Record.Agent, dr.Record.Name, "URL"))
	}
	dr.Unverified = anonymous == nil && !dr.Unprobed
	challenge := *cmp.Or(req.Challenged, remote.OAuth.Challenge, &oauth.Challenge{})
	if refusal := refusalIn(anonymous); refusal != nil {
		challenge, anonymous = refusal.Challenge, nil
	}
	provider, err := k.Provider(forAddressCheck(dr.Record))
	if err != nil {
		return Result{}, err
	}
	f := &flow{connector: k, candidate: dr, provider: provider}
	f.discovery, err = discover(ctx, provider, remote, challenge)
	switch {
	case anonymous != nil && (err != nil || f.discovery.UsesDefaults()):
		return Result{}, fmt.Errorf("probe the server: %w", anonymous)
	case err != nil:
		return Result{}, err
	}
	if err := f.reuseClient(ctx); err != nil {
		return Result{}, err
	}
	switch {
	case remote.Auth == server.AuthClientCredentials:
		f.params = f.discovery.GrantParams(oauth.ClientCredentials, challenge, remote.OAuth.NeededScopes)
		return f.clientCredentials(ctx)
	case remote.OAuth.Settings.Device:
		f.params = f.discovery.GrantParams(oauth.DeviceCode, challenge, remote.OAuth.NeededScopes)
		return f.deviceCode(ctx, req)
	}
	f.params = f.discovery.GrantParams(oauth.AuthorizationCode, challenge, remote.OAuth.NeededScopes)
	return f.authorizationCode(ctx, req)
}

func (f *flow) clientCredentials(ctx context.Context) (Result, error) {
	if err := f.prepare(ctx, "", ""); err != nil {
		return Result{}, err
	}
	return f.connector.redeem(ctx, f.candidate, f.params, oauth.TokenRequest{})
}

func (f *flow) authorizationCode(ctx context.Context, req Request) (Result, error) {
	if err := f.discovery.RequireS256(); err != nil {
		return Result{}, err
	}
	endpoint, err := f.checkEndpoint("authorization endpoint", f.discovery.Metadata.AuthorizationEndpoint)
	if err != nil {
		return Result{}, err
	}
	if req.Redirect == nil {
		return Result{}, problem.New(problem.SignInNeeded, "the server needs a sign-in in a browser, and none can be begun from here").With(
			problem.Do("sign in", problem.ConnectServer, ""))
	}
	redirect, err := req.Redirect(f.candidate.Record.Remote.OAuth.Settings.Redirect)
	if err != nil {
		return Result{}, err
	}
	if err := f.prepare(ctx, req.ClientMetadataURL, redirect); err != nil {
		return Result{}, err
	}
	state := oauth.Random()
	consent, attempt := f.discovery.Authorize(*endpoint, f.params, redirect, state)
	shown := Pending{Ticket: ticketOf(state), Address: consent, Redirect: redirect, Expires: f.connector.Now().Add(pendingLifetime)}
	return f.connector.savePending(ctx, shown, &signInState{Candidate: *f.candidate, Params: f.params, Authorization: &attempt})
}

func (f *flow) deviceCode(ctx context.Context, req Request) (Result, error) {
	const maxLifetime = 30 * 60
	if f.discovery.Metadata.DeviceEndpoint == "" {
		return Result{}, problem.New(problem.Invalid, "the provider does not offer the device grant").With(
			problem.Advise("sign in from another machine").Set("no_browser", ""),
			problem.Advise("forget a stored choice of that grant").Set("reset_oauth", ""))
	}
	if err := f.prepare(ctx, req.ClientMetadataURL, ""); err != nil {
		return Result{}, err
	}
	device, err := f.provider.DeviceAuthorization(ctx, f.discovery.Metadata.DeviceEndpoint, f.params)
	if err != nil {
		return Result{}, failedStep("ask for a device code", err)
	}
	if _, err := f.checkEndpoint("verification address", device.Address); err != nil {
		return Result{}, err
	}
	lifetime := pendingLifetime
	if device.Lifetime > 0 {
		lifetime = time.Duration(min(device.Lifetime, maxLifetime)) * time.Second
	}
	shown := Pending{Ticket: ticketOf(oauth.Random()), Address: device.Address, UserCode: device.UserCode, Expires: f.connector.Now().Add(lifetime)}
	return f.connector.savePending(ctx, shown, &signInState{Candidate: *f.candidate, Params: f.params, Device: &device})
}

// prepare does what every grant needs before a person or a secret is involved.
func (f *flow) prepare(ctx context.Context, homeDocument, redirect string) error {
	if _, err := f.checkEndpoint("token endpoint", f.params.TokenEndpoint); err != nil {
		return err
	}
	if err := f.chooseClient(ctx, homeDocument, redirect); err != nil {
		return err
	}
	f.candidate.Deviations = f.discovery.Deviations
	for _, deviation := range f.discovery.Deviations {
		if err := f.connector.Audit.Append(auditRecord(audit.OAuthDeviation, f.candidate.Record, string(deviation))); err != nil {
			return err
		}
	}
	return nil
}

// checkEndpoint checks a provider's address against the server's [address.Scope], as
// far as that can be done without fetching it.
func (f *flow) checkEndpoint(role, text string) (*url.URL, error) {
	if text == "" {
		return nil, fmt.Errorf("the provider names no %s", role)
	}
	u, err := oauth.ParseEndpoint(text)
	if err != nil {
		return nil, fmt.Errorf("the provider's %s %w", role, err)
	}
	remote := forAddressCheck(f.candidate.Record).Remote
	scope, err := address.NewScope(remote.URL.Reveal(), remote.AllowPrivate)
	if err == nil {
		err = scope.CheckURL(u)
	}
	if err != nil {
		return nil, fmt.Errorf("the provider's %s: %w", role, err)
	}
	return u, nil
}

// redeem gets a grant's first tokens, tries them on the server, and stores it.
func (k *Connector) redeem(ctx context.Context, dr *candidate, terms oauth.GrantParams, proof oauth.TokenRequest) (Result, error) {
	provider, err := k.Provider(forAddressCheck(dr.Record))
	if err != nil {
		return Result{}, err
	}
	sent := k.Now()
	tokens, err := provider.Token(ctx, terms, proof)
	if err != nil {
		return Result{}, failedStep("ask for a token", err)
	}
	grant := oauth.Grant{GrantParams: terms}.With(tokens, sent)
	dr.Record.Remote.OAuth.Grant = &grant
	if grant.Access.IsZero() {
		return Result{}, errors.New("ask for a token: the provider gave no ID token, which is the one that is set to be sent")
	}
	if !dr.Unprobed {
		if dr.instructions, err = k.probe(ctx, dr.Record, grant.Access); err != nil {
			return Result{}, rejectedTokenError(err, dr.Record.Remote.ScrubbedTexts())
		}
	}
	return k.save(ctx, dr)
}

func rejectedTokenError(err error, hidden []secret.Text) error {
	switch refusal := refusalIn(err); {
	case refusal == nil:
		return fmt.Errorf("try the new token: %w", err)
	case refusal.Challenge.InsufficientScope:
		return problem.New(problem.SignInNeeded, "try the new token: %w for lack of the scope %q", refusal, oauth.Scrub(strings.Join(refusal.Challenge.Scopes, " "), hidden...)).With(
			problem.Advise("ask for it").Set("scope", ""))
	default:
		return problem.New(problem.SignInNeeded, "try the new token: the provider signed you in, but %w, so it may be meant for something else", refusal).With(
			problem.Advise("name an audience (as Auth0 needs)").Set("audience", ""),
			problem.Advise("name another resource").Set("resource", ""),
			problem.Advise("send the ID token").Set("use_id_token", ""))
	}
}
