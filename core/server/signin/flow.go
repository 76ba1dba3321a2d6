package signin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

// flow is one OAuth sign-in, from discovery until it needs a person or a token.
type flow struct {
	keeper   *Connector
	draft    *draft
	provider ports.OAuthProvider
	found    oauth.Discovery
	terms    oauth.GrantParams
}

// connectOAuth is given the result of a probe without a token. That it passed
// does not matter: some servers challenge only tool calls.
func (k *Connector) connectOAuth(ctx context.Context, dr *draft, req Request, anonymous error) (Result, error) {
	remote := dr.Record.Remote
	dr.Unverified = anonymous == nil && !dr.Unprobed
	challenge := *cmp.Or(req.Challenged, remote.OAuth.Challenge, &oauth.Challenge{})
	if refusal := refusalIn(anonymous); refusal != nil {
		challenge, anonymous = refusal.Challenge, nil
	}
	provider, err := k.Provider(asJudged(dr.Record))
	if err != nil {
		return Result{}, err
	}
	f := &flow{keeper: k, draft: dr, provider: provider}
	f.found, err = discover(ctx, provider, remote, challenge)
	switch {
	case anonymous != nil && (err != nil || f.found.UsesDefaults()):
		return Result{}, fmt.Errorf("probe the server: %w", anonymous)
	case err != nil:
		return Result{}, err
	}
	if err := f.borrowClient(ctx); err != nil {
		return Result{}, err
	}
	switch {
	case remote.Auth == server.AuthClientCredentials:
		f.terms = f.found.GrantParams(oauth.ClientCredentials, challenge, remote.OAuth.NeededScopes)
		return f.asMachine(ctx)
	case remote.OAuth.Settings.Device:
		f.terms = f.found.GrantParams(oauth.DeviceCode, challenge, remote.OAuth.NeededScopes)
		return f.onDevice(ctx, req)
	}
	f.terms = f.found.GrantParams(oauth.AuthorizationCode, challenge, remote.OAuth.NeededScopes)
	return f.inBrowser(ctx, req)
}

func (f *flow) asMachine(ctx context.Context) (Result, error) {
	if err := f.prepare(ctx, "", ""); err != nil {
		return Result{}, err
	}
	return f.keeper.redeem(ctx, f.draft, f.terms, oauth.TokenRequest{})
}

func (f *flow) inBrowser(ctx context.Context, req Request) (Result, error) {
	if err := f.found.RequireS256(); err != nil {
		return Result{}, err
	}
	endpoint, err := f.guarded("authorization endpoint", f.found.Metadata.AuthorizationEndpoint)
	if err != nil {
		return Result{}, err
	}
	if req.Redirect == nil {
		return Result{}, errors.New("the server needs a sign-in in a browser, and none can be begun from here: use `toolgate connect`")
	}
	redirect, err := req.Redirect(f.draft.Record.Remote.OAuth.Settings.Redirect)
	if err != nil {
		return Result{}, err
	}
	if err := f.prepare(ctx, req.ClientMetadataURL, redirect); err != nil {
		return Result{}, err
	}
	state := oauth.Random()
	consent, attempt := f.found.Authorize(*endpoint, f.terms, redirect, state)
	shown := Pending{Ticket: ticketOf(state), Address: consent, Redirect: redirect, Expires: f.keeper.Now().Add(pendingLifetime)}
	return f.keeper.hold(ctx, shown, &sealedSignIn{Draft: *f.draft, Terms: f.terms, Attempt: &attempt})
}

func (f *flow) onDevice(ctx context.Context, req Request) (Result, error) {
	const maxLifetime = 30 * 60
	if f.found.Metadata.DeviceEndpoint == "" {
		return Result{}, errors.New("the provider does not offer the device grant: use --no-browser instead of --device (--reset-oauth forgets a stored --device)")
	}
	if err := f.prepare(ctx, req.ClientMetadataURL, ""); err != nil {
		return Result{}, err
	}
	device, err := f.provider.DeviceAuthorization(ctx, f.found.Metadata.DeviceEndpoint, f.terms)
	if err != nil {
		return Result{}, step("ask for a device code", err)
	}
	if _, err := f.guarded("verification address", device.Address); err != nil {
		return Result{}, err
	}
	lifetime := pendingLifetime
	if device.Lifetime > 0 {
		lifetime = time.Duration(min(device.Lifetime, maxLifetime)) * time.Second
	}
	shown := Pending{Ticket: ticketOf(oauth.Random()), Address: device.Address, UserCode: device.UserCode, Expires: f.keeper.Now().Add(lifetime)}
	return f.keeper.hold(ctx, shown, &sealedSignIn{Draft: *f.draft, Terms: f.terms, Device: &device})
}

// prepare does what every grant needs before a person or a secret is involved.
func (f *flow) prepare(ctx context.Context, homeDocument, redirect string) error {
	if _, err := f.guarded("token endpoint", f.terms.TokenEndpoint); err != nil {
		return err
	}
	if err := f.identify(ctx, homeDocument, redirect); err != nil {
		return err
	}
	f.draft.Departures = f.found.Departures
	for _, departure := range f.found.Departures {
		if err := f.keeper.Audit.Append(entry(audit.OAuthDeviation, f.draft.Record, string(departure))); err != nil {
			return err
		}
	}
	return nil
}

// guarded puts a provider's address to the guard, as far as that can be done
// without fetching it.
func (f *flow) guarded(role, text string) (*url.URL, error) {
	if text == "" {
		return nil, fmt.Errorf("the provider names no %s", role)
	}
	u, err := oauth.ParseEndpoint(text)
	if err != nil {
		return nil, fmt.Errorf("the provider's %s %w", role, err)
	}
	remote := asJudged(f.draft.Record).Remote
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
func (k *Connector) redeem(ctx context.Context, dr *draft, terms oauth.GrantParams, proof oauth.TokenRequest) (Result, error) {
	provider, err := k.Provider(asJudged(dr.Record))
	if err != nil {
		return Result{}, err
	}
	sent := k.Now()
	tokens, err := provider.Token(ctx, terms, proof)
	if err != nil {
		return Result{}, step("ask for a token", err)
	}
	grant := oauth.Grant{GrantParams: terms}.With(tokens, sent)
	dr.Record.Remote.OAuth.Grant = &grant
	if grant.Access.IsZero() {
		return Result{}, errors.New("ask for a token: the provider gave no ID token, which --use-id-token needs")
	}
	if !dr.Unprobed {
		if dr.instructions, err = k.probe(ctx, dr.Record, grant.Access); err != nil {
			return Result{}, uselessToken(err, dr.Record.Remote.ScrubbedTexts())
		}
	}
	return k.save(ctx, dr)
}

func uselessToken(err error, hidden []secret.Text) error {
	switch refusal := refusalIn(err); {
	case refusal == nil:
		return fmt.Errorf("try the new token: %w", err)
	case refusal.Challenge.InsufficientScope:
		return fmt.Errorf("try the new token: %w for lack of the scope %q; ask for it with --scope", refusal, oauth.Scrub(strings.Join(refusal.Challenge.Scopes, " "), hidden...))
	default:
		return fmt.Errorf("try the new token: the provider signed you in, but %w; it may be meant for something else, which --audience (as Auth0 needs), --resource or --use-id-token would change", refusal)
	}
}
