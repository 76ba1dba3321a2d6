package manifest

import (
	"cmp"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/store/secret"
)

const authorization = "Authorization"

func (r *entryParser) readRemote(location string) {
	r.readURL(location)
	headers := first(r.entry.Get("headers"), r.entry.Get("http_headers"), r.entry.Get("requestInit", "headers"))
	for _, m := range headers.Object() {
		r.setHeader(m.Name(), func(name string) registry.Template { return r.template(text(m.Value), name) })
	}
	for _, m := range r.entry.Get("env_http_headers").Object() {
		r.setHeader(m.Name(), func(name string) registry.Template {
			r.noteUse(text(m.Value), variableUse{byName: true, ifUnset: server.Omit})
			return registry.Template{r.variable(registry.Input{Name: text(m.Value), Required: r.InUse, Secret: server.IsSecretName(name)})}
		})
	}
	if token := text(r.entry.Get("bearer_token")); token != "" {
		r.Remote.Bearer, r.Remote.AsWritten = r.template(token, authorization), false
	}
	if name := text(r.entry.Get("bearer_token_env_var")); registry.IsVariableName(name) {
		r.Remote.Bearer, r.Remote.AsWritten = registry.Template{r.variable(registry.Input{Name: name, Required: true, Secret: true})}, false
		r.noteUse(name, variableUse{byName: true})
	} else if name != "" {
		r.refuse(invalidEntry, "bearer_token_env_var must be the name of a variable")
	}
	r.readSignIn()
}

// readURL makes the server a remote one. It leaves the server's own stream of
// messages on, as every client and mcp-remote do.
func (r *entryParser) readURL(location string) {
	base, query, hasQuery := strings.Cut(location, "?")
	r.Remote = &registry.Remote{URL: r.template(base, ""), ServerStream: true}
	if hasQuery {
		r.readQuery(query)
	}
	if slices.ContainsFunc(r.Remote.URL, func(p registry.Part) bool { return p.Input != "" }) {
		return
	}
	location, _ = r.fill(r.Remote.URL, nil)
	if _, err := address.Parse(location); err != nil {
		r.refuse(registry.InvalidURL, err.Error())
	}
}

// readQuery appends a query to the URL. It marks every value as secret, since any of them may be a key.
func (r *entryParser) readQuery(query string) {
	separator := "?"
	for pair := range strings.SplitSeq(query, "&") {
		name, value, named := strings.Cut(pair, "=")
		if named && isName(name) {
			separator += name + "="
		} else {
			name, value = "", pair
		}
		parts := r.template(value, name)
		for i := range parts {
			parts[i].Secret = parts[i].Input == ""
		}
		r.Remote.URL, separator = append(append(r.Remote.URL, registry.Literal(separator)...), parts...), "&"
	}
}

// setHeader adds a header, or says why it cannot. It calls value only for a header
// that is kept, so that a dropped one adds no input.
func (r *entryParser) setHeader(name string, value func(name string) registry.Template) {
	name = strings.TrimSpace(name)
	err := server.CheckHeaders([]server.Header{{Name: name, Value: secret.New("value")}})
	switch lower := strings.ToLower(name); {
	case strings.EqualFold(name, authorization):
		r.Remote.Bearer, r.Remote.AsWritten = value(authorization), true
	case slices.Contains(strings.Fields("accept accept-encoding connection content-type mcp-protocol-version"), lower):
		r.note("the header %s is left out, since Toolgate sets it", name)
	case err != nil && server.IsHeaderName(name):
		r.refuse(registry.UnsendableHeader, "Toolgate cannot send the header "+name)
	case err != nil:
		r.refuse(registry.UnsendableHeader, "one of its headers has no valid name")
	default:
		r.Remote.Headers = slices.DeleteFunc(r.Remote.Headers, func(h registry.Setting) bool { return strings.EqualFold(h.Name, name) })
		r.Remote.Headers = append(r.Remote.Headers, registry.Setting{Name: name, Value: value(name)})
	}
}

// readSignIn reads an entry's OAuth settings, as Claude Code, Gemini, Cursor and Codex spell them.
func (r *entryParser) readSignIn() {
	block := first(r.entry.Get("oauth"), r.entry.Get("auth"))
	r.readClient(block)
	settings := &r.Remote.SignIn.Settings
	settings.Scopes = scopes(first(block.Get("scopes"), block.Get("scope"), r.entry.Get("scopes")))
	settings.Resource = secret.New(text(r.entry.Get("oauth_resource")))
	settings.Audience = secret.New(strings.Join(texts(block.Get("audiences")), " "))
	r.readRedirect(block)
	for key := range strings.FieldsSeq("authServerMetadataUrl authorizationUrl tokenUrl") {
		if block.Get(key) != nil {
			r.loseSetting(key, "Toolgate discovers the provider, or you can "+r.connectWith("name it when you connect the server", "issuer", "URL"))
		}
	}
}

func (r *entryParser) readClient(block rawjson.Value) {
	if id := text(first(block.Get("clientId"), block.Get("client_id"), block.Get("CLIENT_ID"))); id != "" {
		r.Remote.SignIn.ClientID = r.template(id, "CLIENT_ID")
	}
	if key := text(first(block.Get("clientSecret"), block.Get("client_secret"), block.Get("CLIENT_SECRET"))); key != "" {
		r.Remote.SignIn.ClientSecret = r.template(key, "CLIENT_SECRET")
	}
}

// readRedirect keeps the redirect URL that the entry's own client uses, since an
// OAuth client that was registered by hand accepts no other.
func (r *entryParser) readRedirect(block rawjson.Value) {
	port := text(block.Get("callbackPort"))
	switch written := text(block.Get("redirectUri")); {
	case written != "":
		r.setRedirect(written)
	case r.entry.Get("type").Is("remote") && (port != "" || r.Remote.SignIn.ClientID != nil): // OpenCode
		r.setRedirect("http://127.0.0.1:" + cmp.Or(port, "19876") + "/mcp/oauth/callback")
	case port != "": // Claude Code
		r.setRedirect("http://localhost:" + port + "/callback")
	}
}

func (r *entryParser) setRedirect(redirect string) {
	if _, err := oauth.ParseRedirect(redirect); err != nil {
		r.loseSetting("the redirect", "it "+err.Error()+"; "+r.connectWith("name one when you connect the server", "redirect_uri", "URL"))
		return
	}
	r.Remote.SignIn.Settings.Redirect = redirect
}

func scopes(v rawjson.Value) []string { return append(texts(v), strings.Fields(text(v))...) }
