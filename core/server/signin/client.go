package signin

import (
	"cmp"
	"context"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/store/vault"
)

var errNoOAuth = problem.New(problem.SignInNeeded, "the server offers no OAuth sign-in").With(problem.GiveToken, problem.GiveHeader)

// chooseClient decides on the client: the administrator's own, a published document,
// or else a registration. Each sign-in registers afresh, because a provider
// that has forgotten a client says so only to the browser.
func (f *flow) chooseClient(ctx context.Context, homeDocument, redirect string) (err error) {
	settings := &f.candidate.Record.Remote.OAuth.Settings
	own := settings.Client
	if settings.Redirect != "" { // the home's document lists only the home's redirects
		homeDocument = ""
	}
	document := cmp.Or(settings.ClientMetadataURL, homeDocument)
	switch {
	case own.Source != "" && own.Source != f.discovery.Source:
		hidden := f.candidate.Record.Remote.ScrubbedTexts()
		forget := problem.Advise("forget the old one").Set("reset_oauth", "")
		if record := f.candidate.Record; record.Agent == "" {
			forget = problem.Do(forget.Advice, problem.ForgetSignIn, "", record.Name)
		}
		return problem.New(problem.Conflict, "the stored client belongs to the issuer %q, but the server now names %q",
			oauth.Scrub(own.Source, hidden...), oauth.Scrub(f.discovery.Source, hidden...)).With(
			problem.Advise("if that is right, give a client of the new issuer").Set("client_id", ""), forget)
	case own.ID != "":
		own.Source = f.discovery.Source
		settings.Client, f.params.Client = own, f.discovery.PrepareOwnClient(own)
	case document != "" && f.discovery.Metadata.ReadsClientURLs:
		f.params.Client = oauth.Client{ID: document, Method: oauth.Public}
	default:
		f.params.Client, err = f.register(ctx, redirect)
	}
	return err
}

// reuseClient gives a server without a client the one that an administrator gave
// another agent for the same origin and issuer, with its redirect. A machine's client
// is never reused: it is an identity of its own, and nobody is asked to consent.
func (f *flow) reuseClient(ctx context.Context) error {
	record := f.candidate.Record
	settings := &record.Remote.OAuth.Settings
	if record.Agent == "" || settings.Client.ID != "" {
		return nil
	}
	origin := oauth.Origin(record.Remote.URL.Reveal())
	return f.connector.Vault.View(ctx, func(tx vault.Tx) error {
		var newest server.Record
		for _, key := range vault.Servers.Keys(tx, "") {
			other, _, damaged := vault.Servers.Get(tx, key)
			if r := other.Remote; damaged == nil && other.Owner == "" && other.ID != record.ID && r != nil && r.Auth == server.AuthOAuth &&
				r.OAuth.Settings.Client.Source == f.discovery.Source && oauth.Origin(r.URL.Reveal()) == origin && other.Updated.After(newest.Updated) {
				newest = other
			}
		}
		if newest.Remote != nil {
			lent := newest.Remote.OAuth.Settings
			settings.Client, settings.Redirect = lent.Client, cmp.Or(settings.Redirect, lent.Redirect)
		}
		return nil
	})
}

func (f *flow) register(ctx context.Context, redirect string) (client oauth.Client, err error) {
	create := "create a client with the provider"
	if redirect != "" {
		create += ", with the redirect URI " + redirect + ","
	}
	instead := problem.Advise(create+" and give its id, and its secret if it has one,").Set("client_id", "ID").Set("client_secret_stdin", "")
	standalone := f.candidate.Record.Agent == ""
	if standalone {
		instead = problem.Advise(create+" and give it").Set("static_oauth_client_info", "")
	}
	endpoint := f.discovery.Metadata.RegistrationEndpoint
	if endpoint == "" {
		return client, problem.New(problem.Denied, "the provider does not let clients register themselves").With(instead)
	}
	for _, registration := range f.discovery.Registrations(f.params, redirect) {
		client, err = f.provider.Register(ctx, endpoint, registration)
		if failure := oauth.AsProviderError(err); failure == nil || failure.Status != 400 {
			break
		}
	}
	switch failure := oauth.AsProviderError(err); {
	case err == nil:
		return f.discovery.PrepareRegisteredClient(client), nil
	case failure == nil || failure.Temporary():
		return client, failedStep("register with the provider", err)
	case !f.discovery.UsesDefaults(), failure.Status == 400 && failure.Code != "": // any server may say {"error":"Not Found"}
		return client, problem.New(problem.Denied, "the provider refused to register Toolgate (%w)", err).With(instead)
	case standalone:
		return client, problem.New(problem.SignInNeeded, "the server wants credentials and offers no OAuth sign-in").With(problem.GiveHeader)
	}
	return client, errNoOAuth
}
