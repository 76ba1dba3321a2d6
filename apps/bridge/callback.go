package bridge

import (
	"cmp"
	"runtime"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/adapters/oauth/browser"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/store/secret"
)

// listener makes the very redirect that mcp-remote would, since a client that
// was registered by hand is held to it.
func (r *reader) listener(remote *server.Remote, port string) browser.Options {
	o := browser.Options{
		Host: strings.Trim(r.text("host"), "[]"), Bind: strings.Trim(r.text("bind-host"), "[]"),
		Path: r.text("callback-path"), Next: r.successPage(),
	}
	switch {
	case o.Bind == "::1":
		o.Host = cmp.Or(o.Host, o.Bind)
	case runtime.GOOS != "windows":
		o.Host = cmp.Or(o.Host, "localhost")
	}
	if !strings.HasPrefix(o.Path, "/") || strings.ContainsAny(o.Path, "?#% ") {
		r.fail("--callback-path must be a plain path that starts with /")
	}
	if port != "" {
		number, err := strconv.ParseUint(strings.TrimSpace(port), 10, 16)
		if err != nil {
			r.fail(`what follows the URL must be a port from 0 to 65535; if it is the rest of a header that the client split at a space, write the header as "Name:${VAR}"`)
		}
		o.Port = int(number)
	} else if r.IsSet("static-oauth-client-info") || r.IsSet("client-metadata-url") {
		o.Port = r.derivedPort(remote)
	}
	return o
}

func (r *reader) derivedPort(remote *server.Remote) int {
	asTyped, _ := console.ReadOAuthSettings(r.Context) // its error is reported with the settings
	if r.Bool("disable-resource-parameter") {
		asTyped.Resource = secret.Text{}
	}
	return manifest.MCPRemotePort(remote, asTyped)
}

func (r *reader) successPage() string {
	page := r.text("auth-success-url")
	if page == "" {
		return ""
	}
	u, err := address.Parse(page)
	if err != nil || strings.ContainsAny(page, "?#") || address.IsCleartextRemote(u) && !r.Bool("allow-http") {
		r.fail("--auth-success-url takes an https URL (or http on loopback, or with --allow-http) without a login, query or fragment")
	}
	return page
}
