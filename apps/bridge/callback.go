package bridge

import (
	"cmp"
	"crypto/md5"
	"encoding/binary"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/toolgate/toolgate/adapters/browser"
	"github.com/toolgate/toolgate/core/address"
	"github.com/toolgate/toolgate/core/server"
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

// derivedPort is the one that mcp-remote 0.18.3 takes for the same command line.
func (r *reader) derivedPort(remote *server.Remote) int {
	const first, count = 3335, 45816
	object := func(members map[string]string) string {
		if len(members) == 0 {
			return ""
		}
		text, _ := json.Marshal(members, json.Deterministic(true)) // text that is not UTF-8 only gives another port
		return string(text)
	}
	headers := map[string]string{}
	for _, h := range remote.Headers {
		headers[h.Name] = h.Value.Reveal()
	}
	resource, issuer := r.text("resource"), r.text("authorization-server")
	if r.Bool("disable-resource-parameter") {
		resource = ""
	}
	if issuer != "" {
		issuer = "authorization-server=" + issuer
	}
	parts := []string{remote.URL.Reveal(), resource, object(r.params()), object(headers), r.text("client-metadata-url"), issuer}
	sum := md5.Sum([]byte(strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "|")))
	return first + int(binary.BigEndian.Uint16(sum[:]))%count
}

func (r *reader) successPage() string {
	page := r.text("auth-success-url")
	if page == "" {
		return ""
	}
	u, err := address.Parse(page)
	if err != nil || strings.ContainsAny(page, "?#") || address.IsExposed(u) && !r.Bool("allow-http") {
		r.fail("--auth-success-url takes an https URL (or http on loopback, or with --allow-http) without a login, query or fragment")
	}
	return page
}
