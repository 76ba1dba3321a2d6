package oauth

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/toolgate/toolgate/core/store/secret"
)

// maxQuote bounds, in characters, what is repeated of a provider's text.
const maxQuote = 300

// ProviderError is a provider's answer other than the one that was hoped for. Its
// texts have been through [Scrub].
type ProviderError struct {
	Status      int    // zero in a callback
	Code        string // the OAuth error, if the answer is one
	Description string
	RetryAfter  time.Duration
}

// AsProviderError returns the Failure that err wraps, or nil.
func AsProviderError(err error) *ProviderError {
	f, _ := errors.AsType[*ProviderError](err)
	return f
}

func (f *ProviderError) Error() string {
	text := "the provider answered"
	if f.Status != 0 {
		text += fmt.Sprintf(" HTTP %d", f.Status)
	}
	if said := strings.Trim(f.Code+": "+f.Description, ": "); said != "" {
		text += fmt.Sprintf(" %q", said)
	}
	return text
}

// Temporary reports whether the provider is down or busy, whatever else it said.
func (f *ProviderError) Temporary() bool {
	return f.Status >= 500 || f.Status == 429 || f.Status == 408
}

// EndsGrant reports whether a renewal's failure is the provider's explicit
// word that only a new sign-in will help.
func (f *ProviderError) EndsGrant() bool {
	return !f.Temporary() && slices.Contains([]string{
		"invalid_grant", "invalid_client", "unauthorized_client", "access_denied",
		"interaction_required", "login_required", "consent_required",
		"bad_refresh_token", "invalid_refresh_token", // as GitHub and Slack spell invalid_grant
	}, f.Code)
}

// Advice names the setting that would mend the failure, or is empty.
func (f *ProviderError) Advice() string {
	said := strings.ToLower(f.Description)
	switch {
	case f.Temporary():
		return ""
	case f.Code == "invalid_target", strings.Contains(said, "aadsts9010010"), strings.Contains(said, "aadsts901002"),
		f.Code == "invalid_request" && strings.Contains(said, "resource"):
		return "connect with --resource omit, or with --resource and the value that the provider expects"
	case f.Code == "invalid_scope":
		return "name the scopes with --scope, or leave out offline_access with --no-offline-access"
	case f.Code == "invalid_client", f.Code == "unauthorized_client":
		return "check --client-id and its secret or key, or try the other --client-auth"
	}
	return ""
}

// Scrub makes a provider's text fit to show: on one line, short, and without
// the hidden values, which providers echo both plainly and percent-encoded.
func Scrub(text string, hidden ...secret.Text) string {
	var values []string
	for _, h := range hidden {
		if value := h.Reveal(); value != "" {
			values = append(values, value, url.QueryEscape(value), url.PathEscape(value))
		}
	}
	slices.SortFunc(values, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, value := range values {
		pairs = append(pairs, value, "[secret]")
	}
	words := strings.FieldsFunc(strings.NewReplacer(pairs...).Replace(text), func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	quote := []rune(strings.Join(words, " "))
	if len(quote) > maxQuote {
		return string(quote[:maxQuote]) + "…"
	}
	return string(quote)
}
