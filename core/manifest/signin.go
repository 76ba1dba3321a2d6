package manifest

import (
	"net/url"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/core/oauth"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/secret"
	"github.com/toolgate/toolgate/core/server"
)

// SignIn is what an entry says about OAuth.
type SignIn struct {
	// Auth is empty if connecting is to find it out.
	Auth server.Auth
	// CallbackPort is the one that the entry's client is registered with, or zero.
	CallbackPort int

	settings               oauth.Settings
	clientID, clientSecret registry.Template
}

// OAuth returns the settings to store with a remote server.
func (s Server) OAuth(values registry.Values) oauth.Settings {
	settings := s.SignIn.settings
	settings.Client.ID, _ = s.fill(s.SignIn.clientID, values)
	clientSecret, _ := s.fill(s.SignIn.clientSecret, values)
	settings.Client.Secret = secret.New(clientSecret)
	return settings
}

// readSignIn knows the spellings of Claude Code, Gemini, Cursor and Codex.
func (r *reading) readSignIn() {
	block := first(r.entry.Get("oauth"), r.entry.Get("auth"))
	r.readClient(block)
	settings := &r.SignIn.settings
	settings.Scopes = scopes(first(block.Get("scopes"), block.Get("scope"), r.entry.Get("scopes")))
	settings.Resource = secret.New(text(r.entry.Get("oauth_resource")))
	settings.Audience = secret.New(strings.Join(texts(block.Get("audiences")), " "))
	r.readPort(text(block.Get("callbackPort")))
	if redirect, err := url.Parse(text(block.Get("redirectUri"))); err == nil {
		r.readPort(redirect.Port())
	}
	for key := range strings.FieldsSeq("authServerMetadataUrl authorizationUrl tokenUrl") {
		if block.Get(key) != nil {
			r.lose(key, "Toolgate discovers the provider, or takes it from `toolgate connect --issuer`")
		}
	}
}

func (r *reading) readClient(block rawjson.Value) {
	if id := text(first(block.Get("clientId"), block.Get("client_id"), block.Get("CLIENT_ID"))); id != "" {
		r.SignIn.clientID = r.template(id, "CLIENT_ID")
	}
	if key := text(first(block.Get("clientSecret"), block.Get("client_secret"), block.Get("CLIENT_SECRET"))); key != "" {
		r.SignIn.clientSecret = r.template(key, "CLIENT_SECRET")
	}
}

func (r *reading) readPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	if err == nil {
		r.SignIn.CallbackPort = int(port)
	}
	return err == nil
}

func scopes(v rawjson.Value) []string { return append(texts(v), strings.Fields(text(v))...) }
