package bridge

import (
	"cmp"
	"runtime"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/adapters/oauth/browser"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/store/secret"
)

func (r *flagReader) oauthSettings() oauth.Settings {
	if r.Bool("skip-issuer-metadata-validation") {
		r.fail("--skip-issuer-metadata-validation is refused, since any provider could then pass for another: " +
			"name the issuer to accept with --authorization-server URL; Entra ID's shared endpoints need neither")
	}
	s, err := console.ReadOAuthSettings(r.Context)
	if err != nil {
		r.fail("%w", err)
	}
	metadata := r.object("static-oauth-client-metadata")
	if scopes, _ := metadata.Get("scope").Text(); len(s.Scopes) == 0 {
		s.Scopes = oauth.ParseScopes(cmp.Or(s.Params["scope"], scopes))
	}
	switch {
	case r.Bool("disable-resource-parameter"), s.Resource.IsZero() && s.Params["resource"] == "" && r.IsSet("resource"):
		s.Resource = secret.New(oauth.ResourceOmit)
	case s.Resource.IsZero():
		s.Resource = secret.New(s.Params["resource"])
	}
	delete(s.Params, "scope")
	delete(s.Params, "resource")
	s.Client = r.client(s.Client, metadata)
	if len(metadata) > 0 {
		s.ClientMetadata = secret.New(string(metadata.Value()))
	}
	if err := s.Check(); err != nil {
		r.fail("%w", err)
	}
	return s
}

// client completes the client that the flags give from the JSON documents that mcp-remote takes.
func (r *flagReader) client(fromFlags oauth.Client, metadata rawjson.Object) oauth.Client {
	const flag = "static-oauth-client-info"
	info := r.object(flag)
	member := func(name string) string { // variables are expanded after parsing, so that a secret may hold quotes
		text, _ := info.Get(name).Text()
		return strings.TrimSpace(r.expand("--"+flag, text))
	}
	client := oauth.Client{ID: cmp.Or(fromFlags.ID, member("client_id")), Secret: secret.New(member("client_secret")), KeyID: fromFlags.KeyID}
	if r.IsSet(flag) && client.ID == "" {
		r.fail(`--%s needs a "client_id", as a string`, flag)
	}
	for flag, field := range map[string]*secret.Text{"client-secret-file": &client.Secret, "client-key-file": &client.Key} {
		if r.IsSet(flag) {
			*field = secret.New(r.file(flag, r.String(flag)))
		}
	}
	method, _ := metadata.Get("token_endpoint_auth_method").Text()
	switch method := oauth.Method(cmp.Or(string(fromFlags.Method), member("token_endpoint_auth_method"), method)); {
	case method == oauth.Public:
		client.Secret = secret.Text{}
	case !client.Secret.IsZero():
		client.Method = method
	}
	return client
}

// object reads a flag that holds JSON, or @ and the path of a file that does.
func (r *flagReader) object(flag string) rawjson.Object {
	if !r.IsSet(flag) {
		return nil
	}
	text := r.text(flag)
	if path, named := strings.CutPrefix(text, "@"); named {
		text = r.file(flag, path)
	}
	value, err := rawjson.Parse([]byte(text))
	if err != nil || !value.IsObject() {
		r.fail("--%s takes a JSON object without comments or trailing commas, or @ and the path of a file with one", flag)
		return nil
	}
	return value.Object()
}

// listener returns the options for the same redirect address that mcp-remote would use,
// since a client that was registered by hand must keep its address.
func (r *flagReader) listener(remote *server.Remote, port string) browser.Options {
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

func (r *flagReader) derivedPort(remote *server.Remote) int {
	given, _ := console.ReadOAuthSettings(r.Context) // its error is reported with the settings
	if r.Bool("disable-resource-parameter") {
		given.Resource = secret.Text{}
	}
	return manifest.MCPRemotePort(remote, given)
}

func (r *flagReader) successPage() string {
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
