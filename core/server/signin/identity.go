package signin

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/store/vault"
)

var errNoOAuth = errors.New("the server offers no OAuth sign-in: give a token with --token-stdin, or a key with --header")

// identify settles the client: the administrator's own, a published document,
// or else a registration. Each sign-in registers afresh, because a provider
// that has forgotten a client says so only to the browser.
func (f *flow) identify(ctx context.Context, homeDocument, redirect string) (err error) {
	settings := &f.draft.Record.Remote.OAuth.Settings
	own := settings.Client
	if settings.Redirect != "" { // the home's document lists only the home's redirects
		homeDocument = ""
	}
	document := cmp.Or(settings.ClientMetadataURL, homeDocument)
	switch {
	case own.Source != "" && own.Source != f.found.Source:
		hidden := f.draft.Record.Remote.ScrubbedTexts()
		forget := "--reset-oauth"
		if record := f.draft.Record; record.Agent == "" {
			forget = "`toolgate bridge forget " + record.Name + "`"
		}
		return fmt.Errorf("the stored client belongs to the issuer %q, but the server now names %q; if that is right, give a client of the new issuer with --client-id and its secret, or forget the old one with %s",
			oauth.Scrub(own.Source, hidden...), oauth.Scrub(f.found.Source, hidden...), forget)
	case own.ID != "":
		own.Source = f.found.Source
		settings.Client, f.terms.Client = own, f.found.PrepareOwnClient(own)
	case document != "" && f.found.Metadata.ReadsClientURLs:
		f.terms.Client = oauth.Client{ID: document, Method: oauth.Public}
	default:
		f.terms.Client, err = f.register(ctx, redirect)
	}
	return err
}

// borrowClient gives a server without a client the one that an administrator gave
// another agent for the same origin and issuer, with its redirect. A machine's client
// is never lent: it is an identity of its own, and nobody is asked to consent.
func (f *flow) borrowClient(ctx context.Context) error {
	record := f.draft.Record
	settings := &record.Remote.OAuth.Settings
	if record.Agent == "" || settings.Client.ID != "" {
		return nil
	}
	origin := oauth.Origin(record.Remote.URL.Reveal())
	return f.keeper.Vault.View(ctx, func(tx vault.Tx) error {
		var newest server.Record
		for _, key := range vault.Servers.Keys(tx, "") {
			other, _, damaged := vault.Servers.Get(tx, key)
			if r := other.Remote; damaged == nil && other.Owner == "" && other.ID != record.ID && r != nil && r.Auth == server.AuthOAuth &&
				r.OAuth.Settings.Client.Source == f.found.Source && oauth.Origin(r.URL.Reveal()) == origin && other.Updated.After(newest.Updated) {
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
	instead := "create a client with the provider"
	if redirect != "" {
		instead += ", with the redirect URI " + redirect
	}
	standalone := f.draft.Record.Agent == ""
	if standalone {
		instead += " and give it with --static-oauth-client-info or --client-id"
	} else {
		instead += " and connect with --client-id (and --client-secret-stdin if it has a secret)"
	}
	endpoint := f.found.Metadata.RegistrationEndpoint
	if endpoint == "" {
		return client, errors.New("the provider does not let clients register themselves: " + instead)
	}
	for _, registration := range f.found.Registrations(f.terms, redirect) {
		client, err = f.provider.Register(ctx, endpoint, registration)
		if failure := oauth.AsProviderError(err); failure == nil || failure.Status != 400 {
			break
		}
	}
	switch failure := oauth.AsProviderError(err); {
	case err == nil:
		return f.found.PrepareRegisteredClient(client), nil
	case failure == nil || failure.Temporary():
		return client, step("register with the provider", err)
	case !f.found.UsesDefaults(), failure.Status == 400 && failure.Code != "": // any server may say {"error":"Not Found"}
		return client, fmt.Errorf("the provider refused to register Toolgate (%w): %s", err, instead)
	case standalone:
		return client, errors.New("the server wants credentials and offers no OAuth sign-in: give a token or key with --header")
	}
	return client, errNoOAuth
}
