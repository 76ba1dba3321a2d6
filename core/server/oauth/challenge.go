package oauth

import (
	"strings"

	"github.com/toolgate/toolgate/core/store/secret"
)

// maxChallenge bounds the header text that is read, and so what gets stored.
const maxChallenge = 16 << 10

// Challenge is what a server said when it turned a request away.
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
