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

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/store/secret"
)

// maxQuote bounds, in characters, what is repeated of a provider's text.
const maxQuote = 300

// ProviderError is an error response from a provider. Its
// texts have been through [Scrub].
type ProviderError struct {
	Status      int    // zero in a callback
	Code        string // the OAuth error, if the answer is one
	Description string
	RetryAfter  time.Duration
}

// AsProviderError returns the ProviderError that err wraps, or nil.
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

// EndsGrant reports whether the provider has said explicitly that the grant is
// no longer valid, so that only a new sign-in will help.
func (f *ProviderError) EndsGrant() bool {
	return !f.Temporary() && slices.Contains([]string{
		"invalid_grant", "invalid_client", "unauthorized_client", "access_denied",
		"interaction_required", "login_required", "consent_required",
		"bad_refresh_token", "invalid_refresh_token", // as GitHub and Slack spell invalid_grant
	}, f.Code)
}

// Remedies returns the changes of settings that may avoid the error, if any are known.
func (f *ProviderError) Remedies() []problem.Remedy {
	said := strings.ToLower(f.Description)
	switch {
	case f.Temporary():
		return nil
	case f.Code == "invalid_target", strings.Contains(said, "aadsts9010010"), strings.Contains(said, "aadsts901002"),
		f.Code == "invalid_request" && strings.Contains(said, "resource"):
		return []problem.Remedy{
			problem.Advise("leave out the resource").Set("resource", ResourceOmit),
			problem.Advise("give the one that the provider expects").Set("resource", ""),
		}
	case f.Code == "invalid_scope":
		return []problem.Remedy{
			problem.Advise("name the scopes").Set("scope", ""),
			problem.Advise("leave out offline_access").Set("no_offline_access", ""),
		}
	case f.Code == "invalid_client", f.Code == "unauthorized_client":
		return []problem.Remedy{
			problem.Advise("check the client's secret or key, and the id that you gave").Set("client_id", ""),
			problem.Advise("try the other authentication method").Set("client_auth", ""),
		}
	}
	return nil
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
