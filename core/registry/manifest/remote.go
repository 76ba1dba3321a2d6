package manifest

import (
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/store/secret"
)

const authorization = "Authorization"

func (r *reading) readRemote(location string) {
	r.readURL(location)
	headers := first(r.entry.Get("headers"), r.entry.Get("http_headers"), r.entry.Get("requestInit", "headers"))
	for _, m := range headers.Object() {
		r.setHeader(m.Name(), func(name string) registry.Template { return r.template(text(m.Value), name) })
	}
	for _, m := range r.entry.Get("env_http_headers").Object() {
		r.setHeader(m.Name(), func(name string) registry.Template {
			return registry.Template{r.variable(registry.Input{Name: text(m.Value), Required: r.InUse, Secret: server.IsSecretName(name)})}
		})
	}
	if token := text(r.entry.Get("bearer_token")); token != "" {
		r.Remote.Bearer, r.Remote.AsWritten = r.template(token, authorization), false
	}
	if name := text(r.entry.Get("bearer_token_env_var")); registry.IsVariableName(name) {
		r.Remote.Bearer, r.Remote.AsWritten = registry.Template{r.variable(registry.Input{Name: name, Required: true, Secret: true})}, false
	} else if name != "" {
		r.refuse(InvalidEntry, "bearer_token_env_var must be the name of a variable")
	}
	r.readSignIn()
}

// readURL keeps the server's stream on, as every client and mcp-remote do.
func (r *reading) readURL(location string) {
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

// readQuery keeps every value from being shown: any of them may be a key.
func (r *reading) readQuery(query string) {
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

// setHeader reads the value only of a header that is kept, so that no other asks for an input.
func (r *reading) setHeader(name string, value func(name string) registry.Template) {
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
