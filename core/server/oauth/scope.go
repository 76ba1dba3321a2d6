package oauth

import (
	"slices"
	"strings"
	"unicode"
)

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
