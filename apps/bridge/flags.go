package bridge

import (
	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/apps/internal/console"
)

// flags holds every flag of mcp-remote 0.18.3.
func flags() []cli.Flag {
	const headers, callback, network = "Headers:", "The browser's way back:", "Network:"
	return append(console.OAuthFlags(),
		&cli.StringFlag{Name: "server", Usage: "the connected server's `NAME`; with a URL, its name in the agent's rules"},
		&cli.StringSliceFlag{Name: "ignore-tool", Usage: "hide and refuse the tools that match `PATTERN`, where * is any text"},
		&cli.BoolFlag{Name: "debug", Usage: "log more, on stderr"},
		&cli.BoolFlag{Name: "silent", Usage: "log nothing; a sign-in still prints its address"},

		&cli.StringSliceFlag{Category: headers, Name: "header", Usage: "send `'Name: value'`, with ${VAR} taken from the environment"},
		&cli.StringSliceFlag{Category: headers, Name: "header-file", Usage: "read such headers from `FILE`, one a line"},
		&cli.StringFlag{Category: headers, Name: "header-command", Usage: "send the headers that the shell `COMMAND` prints, at the start and after a 401"},
		&cli.Float64Flag{Category: headers, Name: "header-command-timeout", Value: 30, Usage: "give that command `SECONDS`"},
		&cli.BoolFlag{Category: headers, Name: "disable-cookies", Usage: "do not send the server's cookies back"},

		&cli.BoolFlag{Category: console.ConsentCategory, Name: "no-oauth", Usage: "never sign in"},
		&cli.BoolFlag{Category: console.ConsentCategory, Name: "no-browser", Usage: "only print the address"},
		&cli.BoolFlag{Category: console.ClientCategory, Name: "client-credentials", Usage: "sign in as your own client, without a person"},
		&cli.Float64Flag{Category: console.ConsentCategory, Name: "auth-timeout", Value: 600, Usage: "wait `SECONDS` for a sign-in"},
		&cli.BoolFlag{Category: console.ProviderCategory, Name: "disable-resource-parameter", Usage: "send no resource"},
		&cli.BoolFlag{Name: "skip-issuer-metadata-validation", Hidden: true}, // defined only so that its refusal can give the reason

		&cli.StringFlag{Category: console.ClientCategory, Name: "static-oauth-client-info", Usage: "be the client in `JSON|@FILE`, with ${VAR} taken from the environment"},
		&cli.StringFlag{Category: console.ClientCategory, Name: "static-oauth-client-metadata", Usage: "register with the members of `JSON|@FILE`, and ask for its scope"},

		&cli.StringFlag{Category: callback, Name: "host", Usage: "name `HOST` in the redirect", DefaultText: "localhost"},
		&cli.StringFlag{Category: callback, Name: "bind-host", Usage: "listen on `ADDRESS`", DefaultText: "127.0.0.1"},
		&cli.StringFlag{Category: callback, Name: "callback-path", Value: "/oauth/callback", Usage: "name `PATH` in the redirect"},
		&cli.StringFlag{Category: callback, Name: "auth-success-url", Usage: "send the browser on to `URL` once signed in"},

		&cli.StringFlag{Category: network, Name: "transport", Value: "http-first", Usage: "use `STRATEGY`: http-first, sse-first, http-only or sse-only"},
		&cli.StringFlag{Category: network, Name: "protocol", Value: "auto", Usage: "`MODE` auto or legacy; the server's era is found out either way"},
		&cli.BoolFlag{Category: network, Name: "allow-http", Usage: "accept plain http to the URL's own origin"},
		&cli.StringSliceFlag{Category: network, Name: "allow-private", Usage: "let the provider be at `HOST|CIDR` on a private network"},
		&cli.BoolFlag{Category: network, Name: "enable-proxy", Usage: "changes nothing: HTTPS_PROXY and NO_PROXY always apply"},
		&cli.BoolFlag{Category: network, Name: "ipv4", Usage: "look up IPv4 addresses only"},
		&cli.BoolFlag{Category: network, Name: "keep-alive", Usage: "ping the server"},
		&cli.Float64Flag{Category: network, Name: "ping-interval", Value: 30, Usage: "ping every `SECONDS`; implies --keep-alive"},
		&cli.Float64Flag{Category: network, Name: "connect-timeout", Usage: "give a connection `SECONDS` to be made", DefaultText: "15"},
		&cli.Float64Flag{Category: network, Name: "headers-timeout", Usage: "give an answer `SECONDS` to begin", DefaultText: "no limit"},
		&cli.Float64Flag{Category: network, Name: "body-timeout", Usage: "allow gaps of `SECONDS` in an answer", DefaultText: "no limit"},
	)
}
