package oauth

import (
	"slices"
	"strings"
	"unicode"

	"github.com/toolgate/toolgate/core/store/secret"
)

// maxChallenge bounds the header text that is read, and so what gets stored.
const maxChallenge = 16 << 10

// Challenge is the Bearer challenge with which a server refused a request.
type Challenge struct {
	// ResourceMetadata may repeat the path of the server's URL.
	ResourceMetadata  secret.Text `json:"resource_metadata,omitzero"`
	Scopes            []string    `json:"scopes,omitempty"`
	InsufficientScope bool        `json:"insufficient_scope,omitzero"`
	InvalidToken      bool        `json:"invalid_token,omitzero"`
}

// ParseChallenge reads the first Bearer challenge in WWW-Authenticate headers.
// Without one it returns the zero Challenge.
func ParseChallenge(headers []string) Challenge {
	for _, header := range headers {
		if params := bearerParams(header[:min(len(header), maxChallenge)]); params != nil {
			return Challenge{
				ResourceMetadata:  secret.New(params["resource_metadata"]),
				Scopes:            union(strings.Fields(params["scope"])),
				InsufficientScope: params["error"] == "insufficient_scope",
				InvalidToken:      params["error"] == "invalid_token",
			}
		}
	}
	return Challenge{}
}

// bearerParams returns nil if the header has no Bearer challenge. A word that
// no "=" follows starts a challenge; commas count as spaces, as servers omit them.
func bearerParams(rest string) (params map[string]string) {
	for {
		if rest = strings.TrimLeft(rest, ", \t"); rest == "" {
			return params
		}
		var name, value string
		name, rest = cutAny(rest, "=, \t")
		after, isParam := strings.CutPrefix(strings.TrimLeft(rest, " \t"), "=")
		switch {
		case isParam:
			value, rest = cutValue(strings.TrimLeft(after, " \t"))
			if name = strings.ToLower(name); params != nil && params[name] == "" {
				params[name] = value
			}
		case params != nil:
			return params
		case strings.EqualFold(name, "Bearer"):
			params = map[string]string{}
		}
	}
}

func cutValue(text string) (value, rest string) {
	if !strings.HasPrefix(text, `"`) {
		return cutAny(text, ", \t")
	}
	var unquoted strings.Builder
	for i := 1; i < len(text); i++ {
		if text[i] == '"' {
			return unquoted.String(), text[i+1:]
		}
		if text[i] == '\\' && i+1 < len(text) {
			i++
		}
		unquoted.WriteByte(text[i])
	}
	return "", ""
}

func cutAny(text, stops string) (before, rest string) {
	if at := strings.IndexAny(text, stops); at >= 0 {
		return text[:at], text[at:]
	}
	return text, ""
}

const (
	offlineAccess = "offline_access"

	// These bound what a server can make us store and ask for.
	maxScopes      = 200
	maxScopeLength = 256
)

// ParseScopes reads lists of scopes as people write them, with spaces or commas.
func ParseScopes(lists ...string) []string {
	return strings.FieldsFunc(strings.Join(lists, " "), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

// chooseScopes picks the scopes to ask for: the administrator's, else the
// challenge's, else all that the server lists, and with them those that calls
// have turned out to need.
func (d Discovery) chooseScopes(challenged, needed []string, renewable bool) []string {
	listed := slices.Contains(d.Metadata.Scopes, offlineAccess)
	scopes := d.Settings.Scopes
	if len(scopes) == 0 {
		if scopes = challenged; len(scopes) == 0 {
			scopes = d.Resource.Scopes
		}
		if d.Settings.NoOfflineAccess || !renewable || !listed && len(d.Metadata.Scopes) > 0 {
			scopes = withoutOfflineAccess(scopes)
		}
	}
	scopes = union(scopes, needed)
	if listed && renewable && !d.Settings.NoOfflineAccess {
		return union(scopes, []string{offlineAccess})
	}
	return scopes
}

// StepUp returns the scopes that later sign-ins need, once a grant that asked
// for some has proved to lack others.
func StepUp(asked, missing []string) []string { return withoutOfflineAccess(union(asked, missing)) }

func withoutOfflineAccess(scopes []string) []string {
	return slices.DeleteFunc(slices.Clone(scopes), func(s string) bool { return s == offlineAccess })
}

// union keeps the order, and leaves out what is no scope.
func union(lists ...[]string) (all []string) {
	for _, scope := range slices.Concat(lists...) {
		if len(all) < maxScopes && !badScope(scope) && !slices.Contains(all, scope) {
			all = append(all, scope)
		}
	}
	return all
}

func badScope(scope string) bool {
	return scope == "" || len(scope) > maxScopeLength ||
		strings.ContainsFunc(scope, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' || r == '\\' })
}
