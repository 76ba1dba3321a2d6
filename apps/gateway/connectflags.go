package gateway

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/console"
	"github.com/toolgate/toolgate/core/oauth"
	"github.com/toolgate/toolgate/core/secret"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/signin"
)

// maxSecretFile has room for the most headers, each of the greatest size.
const maxSecretFile = 512 << 10

func connectFlags() []cli.Flag {
	const consent, client, provider = "Consent:", "Your own OAuth client:", "Providers that bend the standards:"
	return []cli.Flag{
		&cli.StringFlag{Name: "auth", Value: "auto", Usage: "sign in with `KIND`: auto, oauth, bearer, client-credentials or none"},
		&cli.BoolFlag{Name: "token-stdin", Usage: "read a bearer token from stdin"},
		&cli.StringFlag{Name: "token-file", Usage: "read a bearer token from `FILE`"},
		&cli.StringSliceFlag{Name: "header", Usage: "send `'Name: value'` with every request"},
		&cli.StringFlag{Name: "header-file", Usage: "read secret headers from `FILE`, one a line; - is stdin"},
		&cli.BoolFlag{Name: "clear-headers", Usage: "drop the stored headers"},
		&cli.BoolFlag{Name: "server-stream", Usage: "keep the server's own event stream open; =false stops that"},
		&cli.StringSliceFlag{Name: "allow-private", Usage: "let this server use `HOST|CIDR` on a private network; '' withdraws that"},

		&cli.BoolFlag{Category: consent, Name: "no-browser", Usage: "only print the address, and take the answer pasted on stdin too"},
		&cli.BoolFlag{Category: consent, Name: "no-wait", Usage: "print the address and exit; finish with --complete"},
		&cli.BoolFlag{Category: consent, Name: "complete", Usage: "finish a sign-in with the address that the browser could not load, read from stdin"},
		&cli.BoolFlag{Category: consent, Name: "device", Usage: "sign in with a code on another device"},
		&cli.IntFlag{Category: consent, Name: "callback-port", Usage: "have the browser come back to `PORT`", DefaultText: "18890, or any if that is taken"},
		&cli.StringSliceFlag{Category: consent, Name: "scope", Usage: "ask for `SCOPES` instead of those that the server names"},

		&cli.StringFlag{Category: client, Name: "client-id", Usage: "sign in as the client `ID`"},
		&cli.BoolFlag{Category: client, Name: "client-secret-stdin", Usage: "read its secret from stdin"},
		&cli.StringFlag{Category: client, Name: "client-secret-file", Usage: "read its secret from `FILE`"},
		&cli.StringFlag{Category: client, Name: "client-key-file", Usage: "read its private key from the PEM `FILE`; - is stdin"},
		&cli.StringFlag{Category: client, Name: "client-key-id", Usage: "name that key `KID`"},
		&cli.StringFlag{Category: client, Name: "client-auth", Usage: "send the secret by `METHOD`: client_secret_basic or client_secret_post"},
		&cli.StringFlag{Category: client, Name: "client-metadata-url", Usage: "be the client that the document at `URL` describes"},

		&cli.StringFlag{Category: provider, Name: "provider", Usage: "use the preset `NAME`: google, entra, cognito, auth0 or none", DefaultText: "by the issuer's host"},
		&cli.StringFlag{Category: provider, Name: "resource", Usage: "send `VALUE` as the resource; or auto, or omit"},
		&cli.StringFlag{Category: provider, Name: "audience", Usage: "ask for a token for the API `VALUE`"},
		&cli.StringSliceFlag{Category: provider, Name: "authorize-param", Usage: "add `NAME=VALUE` to the authorization request"},
		&cli.StringFlag{Category: provider, Name: "issuer", Usage: "expect the issuer `URL`, and no other"},
		&cli.BoolFlag{Category: provider, Name: "assume-s256", Usage: "use PKCE although the provider does not list it"},
		&cli.BoolFlag{Category: provider, Name: "no-offline-access", Usage: "do not add the scope offline_access"},
		&cli.BoolFlag{Category: provider, Name: "use-id-token", Usage: "show the server the ID token"},
		&cli.StringFlag{Category: provider, Name: "token-endpoint", Usage: "with client credentials, skip discovery and ask `URL`"},
		&cli.BoolFlag{Category: provider, Name: "reset-oauth", Usage: "forget the stored OAuth settings and client first"},
	}
}

func connectRequest(c *cli.Context, id server.ID, url string) (request signin.Request, err error) {
	request = signin.Request{
		ID: id, URL: secret.New(url), ClearHeaders: c.Bool("clear-headers"),
		AllowPrivate: c.StringSlice("allow-private"), ResetOAuth: c.Bool("reset-oauth"),
	}
	if auth := c.String("auth"); auth != "auto" {
		request.Auth = server.Auth(auth)
	}
	if c.IsSet("server-stream") {
		request.ServerStream = new(c.Bool("server-stream"))
	}
	if request.OAuth, err = oauthSettings(c); err != nil {
		return request, err
	}
	secrets := secretReader{c: c}
	if url == "-" {
		request.URL = secrets.read("URL", "-")
	}
	request.Token = secrets.fromFlags("token", "token")
	request.OAuth.Client.Secret = secrets.fromFlags("client secret", "client-secret")
	request.OAuth.Client.Key = secrets.fromFlags("client key", "client-key")
	lines := append(c.StringSlice("header"), server.HeaderLines(secrets.fromFlags("header", "header").Reveal())...)
	for i, line := range lines {
		header, err := server.ParseHeader(line)
		if err != nil {
			return request, fmt.Errorf("header %d: %w", i+1, err)
		}
		request.Headers = append(request.Headers, header)
	}
	return request, secrets.err
}

func oauthSettings(c *cli.Context) (oauth.Settings, error) {
	params, err := oauth.ParseParams(c.StringSlice("authorize-param"))
	return oauth.Settings{
		Preset: oauth.Preset(c.String("provider")), NoOfflineAccess: c.Bool("no-offline-access"),
		Scopes:   oauth.ParseScopes(c.StringSlice("scope")...),
		Resource: secret.New(c.String("resource")), Audience: secret.New(c.String("audience")), Params: params,
		Issuer: c.String("issuer"), AssumeS256: c.Bool("assume-s256"), UseIDToken: c.Bool("use-id-token"), Device: c.Bool("device"),
		TokenEndpoint: c.String("token-endpoint"), ClientMetadataURL: c.String("client-metadata-url"),
		Client: oauth.Client{ID: strings.TrimSpace(c.String("client-id")), KeyID: c.String("client-key-id"), Method: oauth.Method(c.String("client-auth"))},
	}, err
}

// secretReader reads secrets from files and stdin, and keeps the first error.
type secretReader struct {
	c       *cli.Context
	onStdin string
	err     error
}

// fromFlags reads what --STEM-stdin or --STEM-file points to, if either is given.
func (r *secretReader) fromFlags(what, stem string) secret.Text {
	given := r.c.LocalFlagNames()
	file, stdin := slices.Contains(given, stem+"-file"), slices.Contains(given, stem+"-stdin") && r.c.Bool(stem+"-stdin")
	switch {
	case file && stdin:
		r.err = fmt.Errorf("give --%s-stdin or --%[1]s-file, not both", stem)
	case file:
		return r.read(what, r.c.String(stem+"-file"))
	case stdin:
		return r.read(what, "-")
	}
	return secret.Text{}
}

// read takes nothing for an error, since an empty secret would keep the stored one.
func (r *secretReader) read(what, path string) (text secret.Text) {
	var err error
	switch {
	case r.err != nil:
		return text
	case path != "-":
		text, err = readSecretFile(path)
	case r.onStdin != "" && !console.Interactive():
		err = fmt.Errorf("stdin already holds the %s; put one of them in a file", r.onStdin)
	default:
		r.onStdin = what
		text, err = console.ReadSecret(r.c, strings.ToUpper(what[:1])+what[1:])
	}
	if err == nil && text.IsZero() {
		err = errors.New("it is empty")
	}
	if err != nil {
		r.err = fmt.Errorf("read the %s: %w", what, err)
	}
	return text
}

func readSecretFile(path string) (secret.Text, error) {
	file, err := os.Open(path)
	if err != nil { // the path is not repeated: it may be the secret itself
		return secret.Text{}, fmt.Errorf("open its file: %w", errors.Unwrap(err))
	}
	defer file.Close()
	text, err := console.ReadText(file, maxSecretFile)
	return secret.New(strings.TrimSpace(text)), err
}
