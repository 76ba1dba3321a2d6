package subscription

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/store/secret"
)

const (
	// timestampTolerance is how far a delivery's timestamp may differ from our clock.
	timestampTolerance = 5 * time.Minute
	// RotationGrace is how long a secret is accepted after it was replaced.
	RotationGrace = 15 * time.Minute

	secretPrefix = "whsec_"
	maxRetired   = 8
	// maxKeyChecks is how many v1a signatures of one message are checked, since each check reads the
	// whole body.
	maxKeyChecks = 8
)

// The errors of [Subscription.Verify].
var (
	ErrStale  = errors.New("the timestamp is over 5 minutes off")
	ErrForged = errors.New("no signature is valid")
)

// RetiredSecret is a secret that has been replaced.
type RetiredSecret struct {
	Secret secret.Text `json:"secret"`
	Until  time.Time   `json:"until"`
}

// SignedMessage is a Standard Webhooks message: its three headers and its body.
type SignedMessage struct {
	ID, Timestamp, Signatures string
	Body                      []byte
}

// NewSecret makes a signing secret.
func NewSecret() secret.Text {
	key := make([]byte, sha256.Size)
	rand.Read(key)
	return secret.New(secretPrefix + base64.StdEncoding.EncodeToString(key))
}

// Rotate replaces the secret. Each earlier secret stays valid until its own [RotationGrace] ends.
func (s *Subscription) Rotate(now time.Time, next secret.Text) error {
	if s.Delivery != Webhook {
		return errors.New("only a webhook subscription has a secret to rotate")
	}
	retired := append(slices.Clone(s.Retired), RetiredSecret{s.Secret, now.Add(RotationGrace)})
	s.Retired = retired[max(0, len(retired)-maxRetired):]
	s.Secret = next
	s.Rotations++
	return nil
}

// SigningKeys returns the encoded key of every secret that the server may know, so that they can be
// redacted from what it sends.
func (s Subscription) SigningKeys() (keys []secret.Text) {
	for _, r := range append(slices.Clone(s.Retired), RetiredSecret{Secret: s.Secret}) {
		if key, ok := strings.CutPrefix(r.Secret.Reveal(), secretPrefix); ok {
			keys = append(keys, secret.New(key))
		}
	}
	return keys
}

// Verify returns nil if the message is recent and at least one of its signatures is valid.
func (s Subscription) Verify(now time.Time, m SignedMessage) error {
	sent, err := strconv.ParseInt(m.Timestamp, 10, 64)
	if err != nil || m.ID == "" {
		return ErrForged
	}
	if slack := int64(timestampTolerance / time.Second); sent < now.Unix()-slack || sent > now.Unix()+slack {
		return ErrStale
	}
	content := append([]byte(m.ID+"."+m.Timestamp+"."), m.Body...)
	macs, keyChecks := s.macs(now, content), 0
	for entry := range strings.FieldsSeq(m.Signatures) {
		version, encoded, _ := strings.Cut(entry, ",")
		signature, err := base64.StdEncoding.DecodeString(encoded)
		switch {
		case err != nil:
		case version == "v1" && slices.ContainsFunc(macs, func(mac []byte) bool { return hmac.Equal(mac, signature) }):
			return nil
		case version == "v1a" && len(s.ServerKey) == ed25519.PublicKeySize && keyChecks < maxKeyChecks:
			if keyChecks++; ed25519.Verify(s.ServerKey, content, signature) {
				return nil
			}
		}
	}
	return ErrForged
}

// macs returns the HMAC of content under each secret that is still valid.
func (s Subscription) macs(now time.Time, content []byte) (macs [][]byte) {
	for _, r := range append(slices.Clone(s.Retired), RetiredSecret{s.Secret, now}) {
		key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(r.Secret.Reveal(), secretPrefix))
		if err == nil && len(key) > 0 && !now.After(r.Until) {
			mac := hmac.New(sha256.New, key)
			mac.Write(content)
			macs = append(macs, mac.Sum(nil))
		}
	}
	return macs
}

// ParseServerKey reads an Ed25519 public key, given as "whpk_" and base64, as a JWK, or as a JWK's x
// member.
func ParseServerKey(text string) (ed25519.PublicKey, error) {
	text = strings.TrimSpace(text)
	if jwk, err := rawjson.Parse([]byte(text)); err == nil && jwk.Get("crv").Is("Ed25519") {
		text, _ = jwk.Get("x").Text()
	}
	encoded := strings.NewReplacer("-", "+", "_", "/", "=", "").Replace(strings.TrimPrefix(text, "whpk_"))
	key, err := base64.RawStdEncoding.DecodeString(encoded)
	if err != nil || len(key) != ed25519.PublicKeySize {
		return nil, errors.New("the server's key must be an Ed25519 public key: whpk_ and its base64, a JWK, or a JWK's x member")
	}
	return key, nil
}

// CallbackPath is where a gateway receives webhooks. A subscription's id follows it.
const CallbackPath = "/webhook/mcp-events/"

// Callback returns the URL to which the server sends this subscription's webhooks.
func (s Subscription) Callback(public string) string {
	return strings.TrimRight(public, "/") + CallbackPath + s.ID
}

// CheckPublicURL returns an error unless servers can be told to send webhooks to this address.
func CheckPublicURL(text string) error {
	u, err := address.Parse(text)
	switch {
	case text == "":
		return errors.New("no public address is set")
	case err != nil || u.User != nil || strings.ContainsAny(text, "?#"):
		return errors.New("the public address must be a URL without a password, a query or a fragment")
	case u.Scheme != "https" && !address.IsLoopback(u.Hostname()):
		return errors.New("the public address must start with https://, or with http:// on loopback")
	}
	return nil
}

// RateWindow counts a subscription's deliveries of the last minute, in buckets of one second.
type RateWindow []struct {
	Second int64 `json:"second"`
	Count  int   `json:"count"`
}

// Allow counts one delivery and returns true, unless the last minute already has perMinute of them.
func (w *RateWindow) Allow(now time.Time, perMinute int) bool {
	second, total := now.Unix(), 0
	var recent RateWindow
	for _, bucket := range *w {
		if age := second - bucket.Second; -60 < age && age < 60 { // A bucket may lie in the future, since the clocks of replicas differ.
			recent, total = append(recent, bucket), total+bucket.Count
		}
	}
	if total >= perMinute {
		return false
	}
	if len(recent) == 0 || recent[len(recent)-1].Second < second {
		recent = slices.Concat(recent, RateWindow{{Second: second}})
	}
	recent[len(recent)-1].Count++
	*w = recent
	return true
}

// rateWindowLength is how long a delivery counts towards the rate limit.
const rateWindowLength = time.Minute
