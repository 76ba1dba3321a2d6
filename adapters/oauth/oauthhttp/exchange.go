package oauthhttp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/store/secret"
)

const (
	timeout          = 30 * time.Second
	maxResponseBytes = 1 << 20
	// maxSeconds keeps a stated lifetime or pause from overflowing.
	maxSeconds = 10 * 365 * 24 * 60 * 60
)

var errUnusable = errors.New("unusable answer")

// exchange is the transport of one request that the OIDC library makes. The library's errors lose the
// status and quote whole responses, including tokens, so exchange handles every failure itself and
// passes only a successful response on to it.
type exchange struct {
	guarded  *http.Client
	endpoint string
	hidden   []secret.Text

	answered bool
	failure  error
}

// These three methods implement the library's caller interfaces.
func (x *exchange) HttpClient() *http.Client  { return &http.Client{Transport: x} } //nolint:revive // The library spells it this way.
func (x *exchange) TokenEndpoint() string     { return x.endpoint }
func (x *exchange) GetRevokeEndpoint() string { return x.endpoint }

func (x *exchange) RoundTrip(request *http.Request) (*http.Response, error) {
	var body []byte
	if body, x.failure = x.send(request); x.failure != nil {
		return nil, x.failure
	}
	x.answered = true
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(body))}, nil
}

func (x *exchange) send(request *http.Request) ([]byte, error) {
	ctx, cancel := context.WithTimeout(request.Context(), timeout)
	defer cancel()
	request = request.Clone(ctx)
	request.Header.Set("Accept", "application/json")
	if _, auth, found := strings.Cut(request.Header.Get("Authorization"), " "); found {
		x.hidden = append(x.hidden, secret.New(auth))
	}
	response, err := x.guarded.Do(request)
	if err != nil {
		return nil, x.transportError(request, err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxResponseBytes+1))
	switch {
	case err != nil:
		return nil, x.transportError(request, &url.Error{Op: "read from", URL: request.URL.String(), Err: err})
	case len(body) > maxResponseBytes:
		return nil, &oauth.ProviderError{Status: response.StatusCode, Description: "(more than 1 MiB)"}
	}
	return x.checkResponse(response, bytes.TrimPrefix(body, []byte("\uFEFF")))
}

// transportError returns the error of a request that got no response. It removes secrets, since an
// HTTP client's error quotes a malformed response.
func (x *exchange) transportError(request *http.Request, err error) error {
	switch request.Context().Err() {
	case context.Canceled:
		return context.Canceled
	case context.DeadlineExceeded:
		return fmt.Errorf("%s did not answer in time", request.URL.Host)
	}
	return errors.New(oauth.Scrub(address.RedactError(err).Error(), x.hidden...))
}

// checkResponse returns the body of a successful response in the form that the library reads, or else
// the provider's error.
func (x *exchange) checkResponse(response *http.Response, body []byte) ([]byte, error) {
	members, isObject := membersOf(body)
	text := func(name string) (value string) {
		_ = json.Unmarshal(members[name], &value) // Anything but a string counts as absent.
		return value
	}
	// Some providers send their errors with status 200.
	if response.StatusCode/100 == 2 && (text("error") == "" || text("access_token") != "") {
		if !isObject {
			return body, nil
		}
		return normalize(members)
	}
	description := cmp.Or(text("error_description"), text("message"), text("msg"), text("detail"), text("error_code"))
	if plain := strings.TrimSpace(string(body)); !isObject && !strings.ContainsAny(plain, "<{") {
		description = plain
	}
	return nil, &oauth.ProviderError{
		Status: response.StatusCode, RetryAfter: time.Duration(seconds(response.Header.Get("Retry-After"))) * time.Second,
		Code: oauth.Scrub(text("error"), x.hidden...), Description: oauth.Scrub(description, x.hidden...),
	}
}

// membersOf reads a JSON object, or the URL-encoded form that some providers send instead. It ignores
// the Content-Type, which they also get wrong.
func membersOf(body []byte) (members map[string]jsontext.Value, ok bool) {
	if json.Unmarshal(body, &members, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) == nil {
		return members, true
	}
	form, _ := url.ParseQuery(strings.TrimSpace(string(body))) // A malformed pair is skipped.
	if !form.Has("access_token") && !form.Has("device_code") && !form.Has("error") {
		return nil, false
	}
	members = map[string]jsontext.Value{}
	for name := range form {
		members[name] = jsontext.Value(rawjson.String(form.Get(name)))
	}
	return members, true
}

// These are the members that Toolgate reads from providers' responses, by their JSON type.
const (
	numberMembers = "expires_in interval"
	textMembers   = `scope state token_type id_token refresh_token client_secret token_endpoint_auth_method
		verification_uri_complete registration_endpoint revocation_endpoint device_authorization_endpoint`
	listMembers = `authorization_servers scopes_supported grant_types_supported
		token_endpoint_auth_methods_supported code_challenge_methods_supported`
	boolMembers = "authorization_response_iss_parameter_supported client_id_metadata_document_supported"
)

// normalize converts or drops each member of the wrong type. Otherwise the library would reject the
// whole response, and a rotated refresh token would be lost with it.
func normalize(members map[string]jsontext.Value) ([]byte, error) {
	for name, value := range members {
		isOneOf := func(names string) bool { return slices.Contains(strings.Fields(names), name) }
		switch unquoted := strings.Trim(string(value), `"`); {
		case value.Kind() == 'n', isOneOf(textMembers) && value.Kind() != '"':
			delete(members, name)
		case isOneOf(numberMembers): // Providers also send strings and fractions.
			members[name] = jsontext.Value(strconv.Itoa(seconds(unquoted)))
		case isOneOf(boolMembers):
			members[name] = jsontext.Value(strconv.FormatBool(unquoted == "true"))
		case isOneOf(listMembers):
			members[name] = listOf(rawjson.Value(value))
		case name == "client_id" && value.Kind() == '0':
			members[name] = jsontext.Value(rawjson.String(unquoted))
		}
	}
	return json.Marshal(members, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// listOf returns the strings of a list, or the words of a string, as a list.
func listOf(value rawjson.Value) jsontext.Value {
	if text, ok := value.Text(); ok {
		return jsontext.Value(rawjson.Encode(oauth.ParseScopes(text)))
	}
	return jsontext.Value(rawjson.Array(slices.DeleteFunc(value.Elements(), func(v rawjson.Value) bool { return !v.IsString() })...))
}

func seconds(text string) int {
	if n, err := strconv.ParseFloat(text, 64); err == nil && n > 0 {
		return int(min(n, maxSeconds))
	}
	return 0
}

// safeError replaces the library's error with one that is safe to show.
func (x *exchange) safeError(err error, wanted string) error {
	switch {
	case err == nil:
		return nil
	case x.failure != nil:
		return x.failure
	case !x.answered:
		return errors.New("the provider's endpoint is not a valid address")
	}
	return malformed(wanted)
}

func malformed(wanted string) error {
	return &oauth.ProviderError{Status: http.StatusOK, Description: "(something other than " + wanted + ")"}
}
