package oauth

import (
	"encoding/base64"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/retry"
	"github.com/toolgate/toolgate/core/store/secret"
)

// The grant types.
const (
	AuthorizationCode = "authorization_code"
	RefreshToken      = "refresh_token"
	ClientCredentials = "client_credentials"
	DeviceCode        = "urn:ietf:params:oauth:grant-type:device_code"
)

const (
	// renewalMargin keeps a token from expiring on its way to the server.
	renewalMargin = time.Minute

	// immediateRetries is how many failed renewals the next call may retry at once.
	immediateRetries = 2
	// maxRetryAfter bounds the pause that a provider may ask for.
	maxRetryAfter = 2 * time.Minute

	// permanentRejections is how many rejected renewals make a grant look ended.
	permanentRejections = 3
)

var renewalBackoff = retry.Backoff{First: time.Second, Max: 30 * time.Second}

// GrantParams are what every request of one grant has in common.
type GrantParams struct {
	GrantType          string      `json:"grant_type"`
	Issuer             string      `json:"issuer"`
	TokenEndpoint      string      `json:"token_endpoint"`
	RevocationEndpoint string      `json:"revocation_endpoint,omitzero"`
	Client             Client      `json:"client"`
	Resource           secret.Text `json:"resource,omitzero"`
	Audience           secret.Text `json:"audience,omitzero"`
	Scopes             []string    `json:"scopes,omitempty"` // as asked for
	UseIDToken         bool        `json:"use_id_token,omitzero"`
}

// Scope is the scopes as a parameter.
func (t GrantParams) Scope() string { return strings.Join(t.Scopes, " ") }

// TokenRequest is what a token is asked for with. The client-credentials grant has none.
type TokenRequest struct {
	Code, Verifier secret.Text
	Redirect       string
	DeviceCode     secret.Text
	Refresh        secret.Text
}

// Tokens is a token endpoint's answer.
type Tokens struct {
	Access, Refresh, ID secret.Text
	Lifetime            time.Duration // zero if not stated
}

// Grant is a completed sign-in.
type Grant struct {
	GrantParams
	Access  secret.Text `json:"access"` // the bearer token for the server
	Refresh secret.Text `json:"refresh,omitzero"`
	Issued  time.Time   `json:"issued"`
	Expires time.Time   `json:"expires,omitzero"` // zero if unknown
	Outage  Outage      `json:"outage,omitzero"`
}

// Outage is a series of failed renewals in which the provider never said that the grant has ended.
type Outage struct {
	Failures int `json:"failures"`
	// Rejections counts those that the provider answered as a bad request.
	Rejections int              `json:"rejections"`
	Cause      string           `json:"cause"`
	Remedies   []problem.Remedy `json:"remedies,omitempty"`
	RetryAt    time.Time        `json:"retry_at"`
}

// LooksPermanent reports whether the grant has probably ended, although its provider does not say so.
func (o Outage) LooksPermanent() bool { return o.Rejections >= permanentRejections }

// With returns the grant with the tokens from a request that was sent at the given time.
// A provider that does not rotate the refresh token leaves it out.
func (g Grant) With(t Tokens, sent time.Time) Grant {
	g.Refresh, g.Issued, g.Expires, g.Outage = either(t.Refresh, g.Refresh), sent, time.Time{}, Outage{}
	if t.Lifetime > 0 {
		g.Expires = sent.Add(t.Lifetime)
	}
	if !g.UseIDToken {
		g.Access = t.Access
		return g
	}
	g.Access = either(t.ID, g.Access)
	if expiry := expiryOf(t.ID); expiry.After(sent) {
		g.Expires = expiry
	}
	return g
}

// expiryOf reads a JWT's exp unverified, since it only times a renewal.
func expiryOf(jwt secret.Text) time.Time {
	_, rest, _ := strings.Cut(jwt.Reveal(), ".")
	payload, _, _ := strings.Cut(rest, ".")
	var claims struct {
		Expiry uint32 `json:"exp"`
	}
	if text, err := base64.RawURLEncoding.DecodeString(payload); err != nil || json.Unmarshal(text, &claims) != nil {
		return time.Time{}
	}
	return time.Unix(int64(claims.Expiry), 0)
}

// Failed returns the grant after a failed renewal that did not end it.
func (g Grant) Failed(cause error, now time.Time) Grant {
	o := &g.Outage
	o.Failures++
	o.Cause, o.Remedies = problem.Message(cause), problem.Remedies(cause)
	var pause time.Duration
	if over := o.Failures - immediateRetries; over > 0 {
		pause = renewalBackoff.Delay(over)
	}
	if f := AsProviderError(cause); f != nil {
		pause = max(pause, min(f.RetryAfter, maxRetryAfter))
		if f.Status == 400 || f.Status == 401 || f.Status == 422 {
			o.Rejections++
		}
	}
	o.RetryAt = now.Add(pause)
	return g
}

// Renewable reports whether a new token can be had without a person.
func (g *Grant) Renewable() bool { return !g.Refresh.IsZero() || g.GrantType == ClientCredentials }

// Due reports whether to renew before the next request. A token whose whole
// lifetime is within the margin is renewed halfway through, not for every call.
func (g *Grant) Due(now time.Time) bool {
	if g.Expires.IsZero() || !g.Renewable() {
		return false
	}
	margin := renewalMargin
	if lifetime := g.Expires.Sub(g.Issued); lifetime <= margin {
		margin = lifetime / 2
	}
	return !now.Before(g.Expires.Add(-margin))
}

// BackingOff reports whether an outage is being waited out. A clock that was set
// back does not lengthen the wait.
func (g *Grant) BackingOff(now time.Time) bool {
	wait := g.Outage.RetryAt.Sub(now)
	return wait > 0 && wait <= maxRetryAfter
}

// Same reports whether two copies of a grant hold the same tokens, issued at the same time.
func (g *Grant) Same(other *Grant) bool {
	return g != nil && other != nil && g.Issued.Equal(other.Issued) && g.Access.Equal(other.Access) && g.Refresh.Equal(other.Refresh)
}

// DeviceAuthorization is a provider's answer that starts a sign-in on another device (RFC 8628).
type DeviceAuthorization struct {
	Code     secret.Text `json:"code"`
	UserCode string      `json:"user_code"`
	Address  string      `json:"address"`
	// Lifetime and Interval are in seconds, and zero if not stated.
	Lifetime int `json:"lifetime"`
	Interval int `json:"interval"`
}

// PollInterval is the time to leave between two polls.
func (d *DeviceAuthorization) PollInterval() time.Duration {
	const unstated, longest = 5, 60
	if d.Interval <= 0 {
		return unstated * time.Second
	}
	return time.Duration(min(d.Interval, longest)) * time.Second
}
