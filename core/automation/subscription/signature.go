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
	"github.com/toolgate/toolgate/core/store/secret"
)

const (
	// Tolerance is how far a delivery's timestamp may be off, either way.
	Tolerance = 5 * time.Minute
	// RotationGrace is how long a secret is accepted after it was replaced.
	RotationGrace = 15 * time.Minute

	secretPrefix = "whsec_"
	maxRetired   = 8
	// maxKeyChecks bounds the v1a signatures that are tried, since each costs a pass over the body.
	maxKeyChecks = 8
)

// The reasons for which a message is not believed.
var (
	ErrStale  = errors.New("the timestamp is over 5 minutes off")
	ErrForged = errors.New("no signature is right")
)

// RetiredSecret is a secret that has been replaced.
type RetiredSecret struct {
	Secret secret.Text `json:"secret"`
	Until  time.Time   `json:"until"`
}

// SignedMessage is a message by the Standard Webhooks scheme: its three headers and its body.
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

// Rotate replaces the secret. Each earlier one has its own [RotationGrace].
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

// Keys returns the encoded key of every secret that the server may know, to be kept out of what it says.
func (s Subscription) Keys() (keys []secret.Text) {
	for _, r := range append(slices.Clone(s.Retired), RetiredSecret{Secret: s.Secret}) {
		if key, ok := strings.CutPrefix(r.Secret.Reveal(), secretPrefix); ok {
			keys = append(keys, secret.New(key))
		}
	}
	return keys
}

// Verify returns nil if the message is fresh and any of its signatures is right.
func (s Subscription) Verify(now time.Time, m SignedMessage) error {
	sent, err := strconv.ParseInt(m.Timestamp, 10, 64)
	if err != nil || m.ID == "" {
		return ErrForged
	}
	if slack := int64(Tolerance / time.Second); sent < now.Unix()-slack || sent > now.Unix()+slack {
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

// ParseServerKey reads an Ed25519 public key: whpk_ and base64, a JWK, or the x of one.
func ParseServerKey(text string) (ed25519.PublicKey, error) {
	text = strings.TrimSpace(text)
	if jwk, err := rawjson.Parse([]byte(text)); err == nil && jwk.Get("crv").Is("Ed25519") {
		text, _ = jwk.Get("x").Text()
	}
	encoded := strings.NewReplacer("-", "+", "_", "/", "=", "").Replace(strings.TrimPrefix(text, "whpk_"))
	key, err := base64.RawStdEncoding.DecodeString(encoded)
	if err != nil || len(key) != ed25519.PublicKeySize {
		return nil, errors.New("the server's key must be an Ed25519 public key: whpk_ and its base64, a JWK, or the x of one")
	}
	return key, nil
}
