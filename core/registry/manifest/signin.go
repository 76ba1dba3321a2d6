package manifest

import (
	"cmp"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/store/secret"
)

// readSignIn knows the spellings of Claude Code, Gemini, Cursor and Codex.
func (r *reading) readSignIn() {
	block := first(r.entry.Get("oauth"), r.entry.Get("auth"))
	r.readClient(block)
	settings := &r.Remote.SignIn.Settings
	settings.Scopes = scopes(first(block.Get("scopes"), block.Get("scope"), r.entry.Get("scopes")))
	settings.Resource = secret.New(text(r.entry.Get("oauth_resource")))
	settings.Audience = secret.New(strings.Join(texts(block.Get("audiences")), " "))
	r.readRedirect(block)
	for key := range strings.FieldsSeq("authServerMetadataUrl authorizationUrl tokenUrl") {
		if block.Get(key) != nil {
			r.lose(key, "Toolgate discovers the provider, or takes it from `toolgate connect --issuer`")
		}
	}
}

func (r *reading) readClient(block rawjson.Value) {
	if id := text(first(block.Get("clientId"), block.Get("client_id"), block.Get("CLIENT_ID"))); id != "" {
		r.Remote.SignIn.ClientID = r.template(id, "CLIENT_ID")
	}
	if key := text(first(block.Get("clientSecret"), block.Get("client_secret"), block.Get("CLIENT_SECRET"))); key != "" {
		r.Remote.SignIn.ClientSecret = r.template(key, "CLIENT_SECRET")
	}
}

// readRedirect keeps the address that the entry's own client sends, since an OAuth
// client that was registered by hand is held to it.
func (r *reading) readRedirect(block rawjson.Value) {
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

func (r *reading) setRedirect(redirect string) {
	if _, err := oauth.ParseRedirect(redirect); err != nil {
		r.lose("the redirect", "it "+err.Error()+"; name one with `toolgate connect --redirect-uri`")
		return
	}
	r.Remote.SignIn.Settings.Redirect = redirect
}

func scopes(v rawjson.Value) []string { return append(texts(v), strings.Fields(text(v))...) }
