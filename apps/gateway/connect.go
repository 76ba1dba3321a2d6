package gateway

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/adapters/oauth/browser"
	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/signin"
	"github.com/toolgate/toolgate/core/store/secret"
)

func connectCommand() *cli.Command {
	return &cli.Command{
		Name:      "connect",
		Usage:     "connect a remote server, or reconnect one",
		ArgsUsage: "SERVER [URL]",
		Description: "It finds out whether the server needs a sign-in. What you leave out stays as it was stored.\n" +
			"A URL that holds a key can be given as - and is then read from stdin.",
		Flags: connectFlags(),
		Action: console.WithHome(func(c *cli.Context, h *home.Home) error {
			if c.Bool("complete") {
				return completeSignIn(c, h)
			}
			return connect(c, h)
		}),
	}
}

func connect(c *cli.Context, h *home.Home) error {
	args, err := console.Args(c, 1, 2)
	if err != nil {
		return err
	}
	id := server.ID{Agent: console.Agent(c), Name: args[0]}
	if err := id.Check(); err != nil {
		return err
	}
	how := console.Consent{Listener: browser.Options{Port: c.Int("callback-port")}, NoBrowser: c.Bool("no-browser"), NoWait: c.Bool("no-wait")}
	if how.NoBrowser || console.Interactive() {
		how.Pasted = c.App.Reader
	}
	p := admin.ConnectRequest{SignIn: func(ctx context.Context, request signin.Request) (signin.Result, error) {
		return console.Connect(ctx, c, h, request, how)
	}}
	var host string
	if args[1] == "" { // What is typed at a prompt is meant for the host that the server has now.
		if host, err = storedHost(c, h, id); err != nil {
			return err
		}
	}
	if p.Request, err = connectRequest(c, id, args[1]); err != nil {
		return err
	}
	p.ShownHost = host
	planned, err := previewConnect(c, h, &p)
	if err != nil {
		return err
	}
	if planned.Notice != "" {
		console.Tell(c, planned.Notice)
	}
	if p.Digest, err = confirmPlan(c, planned.Plan, "Connect "+id.Name+" anew?"); err != nil {
		return err
	}
	switch done, err := administer(c, h, admin.ServerConnect, p); {
	case err != nil && c.Err() != nil:
		return errors.New("interrupted; a browser sign-in whose address was printed can still be finished with `toolgate connect --complete`")
	case err != nil, done.Status == admin.Pending:
		return err
	default:
		printConnection(c, done)
		return nil
	}
}

// storedHost returns a server's host, or "" if there is no such remote server.
func storedHost(c *cli.Context, h *home.Home, id server.ID) (string, error) {
	stored, err := h.SignIn().Stored(c.Context, id)
	if stored.Remote == nil {
		return "", err
	}
	return stored.Remote.Host(), err
}

// previewConnect asks a person for the values and the secret that the request lacks.
func previewConnect(c *cli.Context, h *home.Home, p *admin.ConnectRequest) (admin.ConnectPlan, error) {
	planned, err := administer(c, h, admin.ConnectPreview, *p)
	if len(planned.Inputs) > 0 {
		if p.Env, err = askValues(c, planned.Inputs, nil); err == nil {
			planned, err = administer(c, h, admin.ConnectPreview, *p)
		}
	}
	if missing, prompt := missingSecret(&p.Request, err); missing != nil && console.Interactive() {
		if *missing, err = console.ReadSecret(c, secretPrompt(prompt, p.ShownHost)); err == nil {
			planned, err = administer(c, h, admin.ConnectPreview, *p)
		}
	}
	return planned, err
}

// missingSecret returns the part of a request that err asks for, if any.
func missingSecret(request *signin.Request, err error) (missing *secret.Text, prompt string) {
	switch {
	case errors.Is(err, signin.ErrNoToken):
		return &request.Token, "Token"
	case errors.Is(err, signin.ErrNoClientSecret):
		return &request.OAuth.Client.Secret, "Client secret"
	}
	return nil, ""
}

// completeSignIn is `connect [SERVER] --complete [ADDRESS]`.
func completeSignIn(c *cli.Context, h *home.Home) error {
	args, err := console.Args(c, 0, 2)
	if err != nil {
		return err
	}
	name, address := args[0], secret.New(args[1])
	if address.IsZero() && server.CheckName("server", name) != nil {
		name, address = "", secret.New(name)
	}
	if address.IsZero() || address.Reveal() == "-" {
		if address, err = console.ReadSecret(c, "Address from the browser (not shown)"); err != nil {
			return err
		}
	}
	done, err := administer(c, h, admin.RemoteComplete, admin.CallbackAddress{URL: address, For: server.ID{Agent: console.NamedAgent(c), Name: name}})
	if err == nil {
		printConnection(c, done)
	}
	return err
}

func printConnection(c *cli.Context, done admin.Connection) {
	if done.Agent == "" { // A standalone bridge's server has no entry.
		console.Print(c, "Signed in to "+done.Host+".")
		return
	}
	console.Print(c, fmt.Sprintf("Connected %s for agent %s (%s, sign-in: %s).", done.Name, done.Agent, done.Host, done.Auth))
	printIfDisabled(c, done.Name, done.Status)
	if done.Moved {
		console.Print(c, "This replaces the address that "+done.Name+" had.")
	}
	if len(done.Dropped) > 0 {
		console.Print(c, "These belonged to the earlier settings, and were dropped: "+strings.Join(done.Dropped, ", ")+".")
	}
	if done.Unverified {
		console.Print(c, "The token is unverified: this server lists its tools without one, so only a call will tell.")
	}
	if done.Unrenewable {
		until := "until the server refuses its token"
		if !done.Ends.IsZero() {
			until = "until " + done.Ends.Local().Format(time.DateTime+" MST")
		}
		console.Print(c, "The provider gave no refresh token, so this sign-in lasts "+until+". Some give one with --scope offline_access or --provider google.")
	}
	for _, departure := range done.Deviations {
		console.Print(c, fmt.Sprintf("Audited as a departure from the standard: %s.", departure))
	}
	for _, overlap := range done.Overlaps {
		console.Print(c, overlap)
	}
	printEntry(c, done.Entry)
}

// commandToConnect is what an administrator runs to sign in to a remote server.
func commandToConnect(id server.ID) string {
	return commandline.Command(problem.Remedy{Action: problem.ConnectServer, Agent: id.Agent, Args: []string{id.Name}})
}

func connectFlags() []cli.Flag {
	return append(console.OAuthFlags(),
		&cli.StringFlag{Name: "auth", Value: "auto", Usage: "sign in with `KIND`: auto, oauth, bearer, client-credentials or none"},
		&cli.BoolFlag{Name: "token-stdin", Usage: "read a bearer token from stdin"},
		&cli.StringFlag{Name: "token-file", Usage: "read a bearer token from `FILE`"},
		&cli.StringSliceFlag{Name: "header", Usage: "send `'Name: value'` with every request"},
		&cli.StringFlag{Name: "header-file", Usage: "read secret headers from `FILE`, one a line; - is stdin"},
		&cli.StringFlag{Name: "header-command", Usage: "send the headers that the shell `COMMAND` prints, now and after a 401"},
		&cli.BoolFlag{Name: "clear-headers", Usage: "drop the stored headers and header command"},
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
	if line := strings.TrimSpace(c.String("header-command")); line != "" {
		request.HeaderCommand.Line = secret.New(line)
		if request.HeaderCommand.Dir, err = os.Getwd(); err != nil {
			return request, err
		}
	} else if c.IsSet("header-command") {
		return request, errors.New("--header-command is empty; --clear-headers drops a stored one")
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

// read treats an empty secret as an error, since it would silently keep the stored one.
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
