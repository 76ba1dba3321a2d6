package bridge

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/mcphttp"
	"github.com/toolgate/toolgate/adapters/safehttp"
	"github.com/toolgate/toolgate/adapters/safehttp/extrahttp"
	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/relay/bridge"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/store/secret"
)

const maxSeconds = 365 * 24 * 60 * 60

// flagReader reads flags and keeps the first error. No error quotes a value, which may be a secret.
type flagReader struct {
	*cli.Context
	err error
}

func (r *flagReader) fail(format string, args ...any) {
	r.err = cmp.Or(r.err, fmt.Errorf(format, args...))
}

func (r *flagReader) text(flag string) string { return strings.TrimSpace(r.String(flag)) }

// settings are what the flags of `bridge URL` say.
type settings struct {
	home.URLOptions
	console.Consent
}

func readSettings(c *cli.Context, url, port string) (s settings, err error) {
	if s.URL, err = address.Parse(url); err != nil {
		return s, err
	}
	r := &flagReader{Context: c}
	if address.IsCleartextRemote(s.URL) && !r.Bool("allow-http") {
		r.fail("plain http would show all that is sent to %s to anyone on the way: use https, or on a network that you trust add --allow-http", s.URL.Host)
	}
	if mode := r.text("protocol"); mode != "auto" && mode != "legacy" {
		r.fail("unknown --protocol: choose auto or legacy")
	}
	remote := server.Remote{
		URL: secret.New(strings.TrimSpace(url)), Headers: r.headers(), ServerStream: true,
		AllowPrivate: append(r.StringSlice("allow-private"), address.TypedHostException(s.URL)...),
	}
	remote.OAuth.Settings = r.oauthSettings()
	remote.Auth = r.auth(&remote)
	s.Server = bridge.Config{Remote: remote, SignInTimeout: r.positiveSeconds("auth-timeout"), IgnoreTools: r.StringSlice("ignore-tool")}
	if r.Bool("keep-alive") || r.IsSet("ping-interval") {
		s.Server.PingInterval = r.positiveSeconds("ping-interval")
	}
	s.Listener, s.NoBrowser = r.listener(&remote, port), r.Bool("no-browser")
	s.Transport, s.Network = r.transport(), safehttp.DialOptions(r.Bool("ipv4"), r.seconds("connect-timeout"))
	s.Extra = extrahttp.Options{
		NoCookies: r.Bool("disable-cookies"), HeadersTimeout: r.seconds("headers-timeout"), BodyTimeout: r.seconds("body-timeout"),
	}
	if timeout := r.positiveSeconds("header-command-timeout"); r.err == nil && r.IsSet("header-command") {
		s.Extra.Command, r.err = extrahttp.RunCommand(c.Context, r.String("header-command"), remote.URL, timeout)
	}
	return s, r.err
}

func (r *flagReader) transport() mcphttp.Transport {
	transport, known := map[string]mcphttp.Transport{
		"http-first": mcphttp.Auto, "sse-first": mcphttp.SSEFirst, "http-only": mcphttp.StreamableOnly, "sse-only": mcphttp.SSEOnly,
	}[r.text("transport")]
	if !known {
		r.fail("unknown --transport: choose http-first, sse-first, http-only or sse-only")
	}
	return transport
}

func (r *flagReader) seconds(flag string) time.Duration {
	if seconds := r.Float64(flag); seconds >= 0 {
		return time.Duration(min(seconds, maxSeconds) * float64(time.Second))
	}
	r.fail("--%s takes a number of seconds", flag)
	return 0
}

// positiveSeconds reads a flag for which zero makes no sense.
func (r *flagReader) positiveSeconds(flag string) time.Duration {
	period := r.seconds(flag)
	if period == 0 {
		r.fail("--%s takes a number of seconds above 0", flag)
	}
	return period
}

// headers reads the header files and then --header. A later header replaces an earlier one of its name.
func (r *flagReader) headers() (headers []server.Header) {
	add := func(source string, lines []string) {
		for i, line := range lines {
			where := fmt.Sprintf("%s, header %d", source, i+1)
			if name, value, found := strings.Cut(line, ":"); found {
				line = name + ":" + r.expand(where, value)
			}
			var err error
			if headers, err = server.SetTypedHeader(headers, line); err != nil {
				r.fail("%s: %w", where, err)
			}
		}
	}
	for _, path := range r.StringSlice("header-file") {
		add("--header-file", server.HeaderLines(r.file("header-file", path)))
	}
	add("--header", r.StringSlice("header"))
	return headers
}

// expand replaces each ${VAR} by its value, which is not expanded again. Any other $ stays as it is.
func (r *flagReader) expand(where, text string) string {
	var expanded strings.Builder
	for {
		before, rest, _ := strings.Cut(text, "${")
		name, after, closed := strings.Cut(rest, "}")
		if !closed {
			return expanded.String() + text
		}
		value, set := os.LookupEnv(name)
		if !set {
			r.fail(`%s: the variable %.64q is not set; give it under "env" in the client's entry`, where, name)
		}
		expanded.WriteString(before + value)
		text = after
	}
}

func (r *flagReader) file(flag, path string) string {
	text, err := console.ReadSecretFile(path)
	if err == nil && text.IsZero() {
		err = errors.New("it is empty")
	}
	if err != nil {
		r.fail("--%s: %w", flag, err)
	}
	return text.Reveal()
}

// auth chooses how to authenticate. An Authorization header replaces a sign-in, unless a flag asks for one too.
func (r *flagReader) auth(remote *server.Remote) server.Auth {
	signInFlags := []string{
		"device-code", "client-credentials", "static-oauth-client-metadata", "static-oauth-client-info",
		"client-metadata-url", "authorization-server", "client-id",
	}
	client, asked := remote.OAuth.Settings.Client, slices.IndexFunc(signInFlags, r.IsSet)
	switch machine := r.Bool("client-credentials"); {
	case r.Bool("no-oauth") && asked >= 0:
		r.fail("--no-oauth does not go with --%s, which is for a sign-in", signInFlags[asked])
	case r.IsSet("token-endpoint") && (!machine || r.IsSet("authorization-server")):
		r.fail("--token-endpoint needs --client-credentials, and does not go with --authorization-server")
	case machine && r.Bool("device-code"):
		r.fail("give --client-credentials or --device-code, not both")
	case machine && client.Secret.IsZero() && client.Key.IsZero():
		r.fail("--client-credentials needs a client_id and client_secret in --static-oauth-client-info, or --client-id with --client-secret-file or --client-key-file")
	case machine:
		return server.AuthClientCredentials
	case r.Bool("no-oauth"), asked < 0 && !remote.Authorization().IsZero():
		return server.AuthNone
	}
	return server.AuthOAuth
}
