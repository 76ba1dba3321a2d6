package bridge

import (
	"cmp"
	"strings"

	"github.com/toolgate/toolgate/core/oauth"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/secret"
)

func (r *reader) settings() oauth.Settings {
	if r.Bool("skip-issuer-metadata-validation") {
		r.fail("--skip-issuer-metadata-validation is refused, since any provider could then pass for another: " +
			"name the issuer to accept with --authorization-server URL; Entra ID's shared endpoints need neither")
	}
	metadata, params := r.object("static-oauth-client-metadata"), r.params()
	scopes, _ := metadata.Get("scope").Text()
	scopes = cmp.Or(strings.Join(r.StringSlice("scope"), " "), params["scope"], scopes)
	resource := cmp.Or(r.text("resource"), params["resource"])
	if r.Bool("disable-resource-parameter") || r.IsSet("resource") && resource == "" {
		resource = oauth.ResourceOmit
	}
	delete(params, "scope")
	delete(params, "resource")

	s := oauth.Settings{
		Preset: oauth.Preset(r.text("provider")), NoOfflineAccess: r.Bool("no-offline-access"),
		Scopes:   oauth.ParseScopes(scopes),
		Resource: secret.New(resource), Audience: secret.New(r.text("audience")), Params: params,
		Issuer: r.text("authorization-server"), TokenEndpoint: r.text("token-endpoint"),
		AssumeS256: r.Bool("assume-s256"), UseIDToken: r.Bool("use-id-token"), Device: r.Bool("device-code"),
		Client: r.client(metadata), ClientMetadataURL: r.text("client-metadata-url"),
	}
	if len(metadata) > 0 {
		s.ClientMetadata = secret.New(string(metadata.Value()))
	}
	if err := s.Check(); err != nil {
		r.fail("%w", err)
	}
	return s
}

func (r *reader) params() map[string]string {
	params, err := oauth.ParseParams(r.StringSlice("authorize-param"))
	if err != nil {
		r.fail("%w", err)
	}
	return params
}

func (r *reader) client(metadata rawjson.Object) oauth.Client {
	const flag = "static-oauth-client-info"
	info := r.object(flag)
	member := func(name string) string { // expanded once parsed, so that a secret may hold quotes
		text, _ := info.Get(name).Text()
		return strings.TrimSpace(r.expand("--"+flag, text))
	}
	client := oauth.Client{ID: cmp.Or(r.text("client-id"), member("client_id")), Secret: secret.New(member("client_secret")), KeyID: r.text("client-key-id")}
	if r.IsSet(flag) && client.ID == "" {
		r.fail(`--%s needs a "client_id", as a string`, flag)
	}
	for flag, field := range map[string]*secret.Text{"client-secret-file": &client.Secret, "client-key-file": &client.Key} {
		if r.IsSet(flag) {
			*field = secret.New(r.file(flag, r.String(flag)))
		}
	}
	method, _ := metadata.Get("token_endpoint_auth_method").Text()
	switch method := oauth.Method(cmp.Or(r.text("client-auth"), member("token_endpoint_auth_method"), method)); {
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
