// Package console holds the OAuth flags that `connect` and `bridge URL` share,
// so that the advice of a failed sign-in fits either command.
package console

import (
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/store/secret"
)

// The headings in --help.
const (
	ConsentCategory  = "Consent:"
	ClientCategory   = "Your own OAuth client:"
	ProviderCategory = "Providers that bend the standards:"
)

// OAuthFlags returns the shared flags. The second names are mcp-remote's.
func OAuthFlags() []cli.Flag {
	return []cli.Flag{
		&cli.BoolFlag{Category: ConsentCategory, Name: "device", Aliases: []string{"device-code"}, Usage: "sign in with a code on another device"},
		&cli.StringSliceFlag{Category: ConsentCategory, Name: "scope", Usage: "ask for `SCOPES` instead of those that the server names"},

		&cli.StringFlag{Category: ClientCategory, Name: "client-id", Usage: "sign in as the client `ID`"},
		&cli.StringFlag{Category: ClientCategory, Name: "client-secret-file", Usage: "read its secret from `FILE`"},
		&cli.StringFlag{Category: ClientCategory, Name: "client-key-file", Usage: "read its private key from the PEM `FILE`"},
		&cli.StringFlag{Category: ClientCategory, Name: "client-key-id", Usage: "name that key `KID`"},
		&cli.StringFlag{Category: ClientCategory, Name: "client-auth", Usage: "send the secret by `METHOD`: client_secret_basic or client_secret_post"},
		&cli.StringFlag{Category: ClientCategory, Name: "client-metadata-url", Usage: "be the client that the document at `URL` describes"},

		&cli.StringFlag{Category: ProviderCategory, Name: "provider", Usage: "use the preset `NAME`: google, entra, cognito, auth0 or none", DefaultText: "by the issuer's host"},
		&cli.StringFlag{Category: ProviderCategory, Name: "resource", Usage: "send `VALUE` as the resource; or auto, or omit"},
		&cli.StringFlag{Category: ProviderCategory, Name: "audience", Usage: "ask for a token for the API `VALUE`"},
		&cli.StringSliceFlag{Category: ProviderCategory, Name: "authorize-param", Usage: "add `NAME=VALUE` to the authorization request"},
		&cli.StringFlag{Category: ProviderCategory, Name: "issuer", Aliases: []string{"authorization-server"}, Usage: "expect the issuer `URL`, and no other"},
		&cli.BoolFlag{Category: ProviderCategory, Name: "assume-s256", Usage: "use PKCE although the provider does not list it"},
		&cli.BoolFlag{Category: ProviderCategory, Name: "no-offline-access", Usage: "do not add the scope offline_access"},
		&cli.BoolFlag{Category: ProviderCategory, Name: "use-id-token", Usage: "show the server the ID token"},
		&cli.StringFlag{Category: ProviderCategory, Name: "token-endpoint", Usage: "with client credentials, skip discovery and ask `URL`"},
	}
}

// ReadOAuthSettings returns what the flags say. It opens no file: only some commands may take one from stdin.
func ReadOAuthSettings(c *cli.Context) (oauth.Settings, error) {
	text := func(flag string) string { return strings.TrimSpace(c.String(flag)) }
	params, err := oauth.ParseParams(c.StringSlice("authorize-param"))
	return oauth.Settings{
		Preset: oauth.Preset(text("provider")), NoOfflineAccess: c.Bool("no-offline-access"),
		Scopes:   oauth.ParseScopes(c.StringSlice("scope")...),
		Resource: secret.New(text("resource")), Audience: secret.New(text("audience")), Params: params,
		Issuer: text("issuer"), AssumeS256: c.Bool("assume-s256"), UseIDToken: c.Bool("use-id-token"), Device: c.Bool("device"),
		TokenEndpoint: text("token-endpoint"), ClientMetadataURL: text("client-metadata-url"),
		Client: oauth.Client{ID: text("client-id"), KeyID: text("client-key-id"), Method: oauth.Method(text("client-auth"))},
	}, err
}
