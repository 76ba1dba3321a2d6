package bridge

import (
	"cmp"
	"strings"

	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/store/secret"
)

func (r *reader) settings() oauth.Settings {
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

// client completes the flags' client from mcp-remote's documents.
func (r *reader) client(flagged oauth.Client, metadata rawjson.Object) oauth.Client {
	const flag = "static-oauth-client-info"
	info := r.object(flag)
	member := func(name string) string { // expanded once parsed, so that a secret may hold quotes
		text, _ := info.Get(name).Text()
		return strings.TrimSpace(r.expand("--"+flag, text))
	}
	client := oauth.Client{ID: cmp.Or(flagged.ID, member("client_id")), Secret: secret.New(member("client_secret")), KeyID: flagged.KeyID}
	if r.IsSet(flag) && client.ID == "" {
		r.fail(`--%s needs a "client_id", as a string`, flag)
	}
	for flag, field := range map[string]*secret.Text{"client-secret-file": &client.Secret, "client-key-file": &client.Key} {
		if r.IsSet(flag) {
			*field = secret.New(r.file(flag, r.String(flag)))
		}
	}
	method, _ := metadata.Get("token_endpoint_auth_method").Text()
	switch method := oauth.Method(cmp.Or(string(flagged.Method), member("token_endpoint_auth_method"), method)); {
	case method == oauth.Public:
		client.Secret = secret.Text{}
	case !client.Secret.IsZero():
		client.Method = method
	}
	return client
}

// object reads a flag that holds JSON, or @ and the path of a file that does.
func (r *reader) object(flag string) rawjson.Object {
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
