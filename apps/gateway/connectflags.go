package gateway

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/signin"
	"github.com/toolgate/toolgate/core/store/secret"
)

func connectFlags() []cli.Flag {
	return append(console.OAuthFlags(),
		&cli.StringFlag{Name: "auth", Value: "auto", Usage: "sign in with `KIND`: auto, oauth, bearer, client-credentials or none"},
		&cli.BoolFlag{Name: "token-stdin", Usage: "read a bearer token from stdin"},
		&cli.StringFlag{Name: "token-file", Usage: "read a bearer token from `FILE`"},
		&cli.StringSliceFlag{Name: "header", Usage: "send `'Name: value'` with every request"},
		&cli.StringFlag{Name: "header-file", Usage: "read secret headers from `FILE`, one a line; - is stdin"},
		&cli.BoolFlag{Name: "clear-headers", Usage: "drop the stored headers"},
		&cli.BoolFlag{Name: "server-stream", Usage: "keep the server's own event stream open; =false stops that"},
		&cli.StringSliceFlag{Name: "allow-private", Usage: "let this server use `HOST|CIDR` on a private network; '' withdraws that"},
		yesFlag(),

		&cli.BoolFlag{Category: console.ConsentCategory, Name: "no-browser", Usage: "only print the address, and take the answer pasted on stdin too"},
		&cli.BoolFlag{Category: console.ConsentCategory, Name: "no-wait", Usage: "print the address and exit; finish with --complete"},
		&cli.BoolFlag{Category: console.ConsentCategory, Name: "complete", Usage: "finish a sign-in with the address that the browser could not load, read from stdin"},
		&cli.IntFlag{Category: console.ConsentCategory, Name: "callback-port", Usage: "have the browser come back to `PORT`", DefaultText: "18890, or any if that is taken"},

		&cli.BoolFlag{Category: console.ClientCategory, Name: "client-secret-stdin", Usage: "read its secret from stdin"},
		&cli.StringFlag{Category: console.ClientCategory, Name: "redirect-uri", Usage: "have the browser come back to the loopback `URL` that it is registered with"},

		&cli.BoolFlag{Category: console.ProviderCategory, Name: "reset-oauth", Usage: "forget the stored OAuth settings and client first"},
	)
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
	if request.OAuth, err = console.ReadOAuthSettings(c); err != nil {
		return request, err
	}
	request.OAuth.Redirect = strings.TrimSpace(c.String("redirect-uri"))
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
		text, err = console.ReadSecretFile(path)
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
