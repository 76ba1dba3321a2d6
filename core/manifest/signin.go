package manifest

import (
	"net/url"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/secret"
)

// readSignIn knows the spellings of Claude Code, Gemini, Cursor and Codex.
func (r *reading) readSignIn() {
	block := first(r.entry.Get("oauth"), r.entry.Get("auth"))
	r.readClient(block)
	settings := &r.Remote.SignIn.Settings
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
		r.Remote.SignIn.ClientID = r.template(id, "CLIENT_ID")
	}
	if key := text(first(block.Get("clientSecret"), block.Get("client_secret"), block.Get("CLIENT_SECRET"))); key != "" {
		r.Remote.SignIn.ClientSecret = r.template(key, "CLIENT_SECRET")
	}
}

func (r *reading) readPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	if err == nil {
		r.Remote.SignIn.CallbackPort = int(port)
	}
	return err == nil
}

func scopes(v rawjson.Value) []string { return append(texts(v), strings.Fields(text(v))...) }
