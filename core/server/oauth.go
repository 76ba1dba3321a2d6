package server

import (
	"net/url"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/store/secret"
)

// OAuth is what is kept of a remote server's sign-in.
type OAuth struct {
	Settings oauth.Settings `json:"settings,omitzero"`
	Grant    *oauth.Grant   `json:"grant,omitzero"`
	// Challenge is the refusal that the next sign-in has to answer. It is kept
	// because some servers challenge only tool calls, which a probe does not make.
	Challenge *oauth.Challenge `json:"challenge,omitzero"`
	// NeededScopes are asked for in every sign-in, since a call once lacked one.
	NeededScopes []string `json:"needed_scopes,omitempty"`
}

// Secrets returns the tokens and the clients' secrets and keys.
func (o OAuth) Secrets() []secret.Text {
	all := []secret.Text{o.Settings.Client.Secret, o.Settings.Client.Key}
	if g := o.Grant; g != nil {
		all = append(all, g.Access, g.Refresh, g.Client.Secret, g.Client.Key)
	}
	return slices.DeleteFunc(all, secret.Text.IsZero)
}

// ScrubbedTexts returns what to take out of a provider's text before it is shown: the
// credentials, and the parts of the URL, which the provider knows as the resource.
func (r *Remote) ScrubbedTexts() []secret.Text {
	const shortest = 8 // below this a part is a word such as "mcp", and hiding it garbles the text
	hidden := r.OAuth.Secrets()
	u, err := url.Parse(r.URL.Reveal())
	if err != nil {
		return hidden
	}
	parts := []string{u.Path, u.EscapedPath(), u.RawQuery}
	parts = append(parts, strings.FieldsFunc(u.Path+"/"+u.RawQuery, func(c rune) bool { return strings.ContainsRune("/&=", c) })...)
	for _, part := range parts {
		if len(part) >= shortest {
			hidden = append(hidden, secret.New(part))
		}
	}
	return hidden
}
