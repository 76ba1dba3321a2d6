package subscription_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/store/secret"
)

// The message and its v1 signature are the Standard Webhooks project's published vector.
// That project has none for v1a: this one is by the key whose seed is the bytes 0 to 31.
const (
	vectorSecret = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
	vectorV1     = "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="
	vectorX      = "A6EHv_POEL4dcN0Y50vAmWfk1jCbpQ1fHdyGZBJVMbg"
	vectorV1a    = "v1a,yoUrgEkc12aGqm0n4Sydmdz55xJfTz4AsAgieHFjmkR7LJtqVCZOQYzvvHjI5kAey+r4iaBGxTFRrl2iBQxtDQ=="
)

var sent = time.Unix(1614265330, 0)

func vector(signatures string) subscription.SignedMessage {
	return subscription.SignedMessage{ID: "msg_p5jXN8AQM9LWM0D4loKWxJek", Timestamp: "1614265330", Body: []byte(`{"test": 2432232314}`), Signatures: signatures}
}

func TestVerifyAgreesWithThePublishedVectors(t *testing.T) {
	key, err := subscription.ParseServerKey(vectorX)
	if err != nil {
		t.Fatal(err)
	}
	plain := subscription.Subscription{Secret: secret.New(vectorSecret)}
	keyed := subscription.Subscription{Secret: subscription.NewSecret(), ServerKey: key}
	altered := func(alter func(*subscription.SignedMessage)) subscription.SignedMessage {
		m := vector(vectorV1 + " " + vectorV1a)
		alter(&m)
		return m
	}
	for _, c := range []struct {
		name string
		sub  subscription.Subscription
		m    subscription.SignedMessage
		age  time.Duration
		want error
	}{
		{"v1", plain, vector(vectorV1), 0, nil},
		{"the last of a list", plain, vector("v1,AAAA junk v2,! " + vectorV1a + " " + vectorV1), 0, nil},
		{"v1a with the server's key", keyed, vector(vectorV1 + " " + vectorV1a), 0, nil},
		{"v1a without it", plain, vector(vectorV1a), 0, subscription.ErrForged},
		{"another secret", keyed, vector(vectorV1), 0, subscription.ErrForged},
		{"another version", plain, vector(strings.Replace(vectorV1, "v1", "v2", 1)), 0, subscription.ErrForged},
		{"none", plain, vector(""), 0, subscription.ErrForged},
		{"another body", plain, altered(func(m *subscription.SignedMessage) { m.Body = append(m.Body, ' ') }), 0, subscription.ErrForged},
		{"another id", keyed, altered(func(m *subscription.SignedMessage) { m.ID += "x" }), 0, subscription.ErrForged},
		{"another time", plain, altered(func(m *subscription.SignedMessage) { m.Timestamp = "1614265331" }), 0, subscription.ErrForged},
		{"the end of time", plain, altered(func(m *subscription.SignedMessage) { m.Timestamp = "9223372036854775807" }), 0, subscription.ErrStale},
		{"at the age limit", plain, vector(vectorV1), 5 * time.Minute, nil},
		{"a second older", plain, vector(vectorV1), 5*time.Minute + time.Second, subscription.ErrStale},
		{"as far ahead", plain, vector(vectorV1), -5 * time.Minute, nil},
		{"a second further", plain, vector(vectorV1), -5*time.Minute - time.Second, subscription.ErrStale},
	} {
		if err := c.sub.Verify(sent.Add(c.age), c.m); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", c.name, err, c.want)
		}
	}
}

func TestASecondRotationKeepsTheFirstSecretsGracePeriod(t *testing.T) {
	for ago, want := range map[time.Duration]error{15 * time.Minute: nil, 15*time.Minute + time.Second: subscription.ErrForged} {
		sub := subscription.Subscription{Delivery: subscription.Webhook, Secret: secret.New(vectorSecret)}
		err := errors.Join(sub.Rotate(sent.Add(-ago), subscription.NewSecret()), sub.Rotate(sent, subscription.NewSecret()))
		if got := sub.Verify(sent, vector(vectorV1)); err != nil || !errors.Is(got, want) {
			t.Errorf("rotated %v ago: got %v and %v, want %v", ago, err, got, want)
		}
	}
}

func TestAServersKeyIsReadInEachOfItsSpellings(t *testing.T) {
	for text, valid := range map[string]bool{
		"whpk_A6EHv/POEL4dcN0Y50vAmWfk1jCbpQ1fHdyGZBJVMbg=": true, " " + vectorX + "\r\n": true,
		`{"kty":"OKP","crv":"Ed25519","x":"` + vectorX + `"}`: true,
		`{"kty":"OKP","crv":"X25519","x":"` + vectorX + `"}`:  false,
		"whsk_" + vectorX: false, vectorX[4:]: false, vectorSecret: false,
	} {
		key, err := subscription.ParseServerKey(text)
		if works := (subscription.Subscription{ServerKey: key}).Verify(sent, vector(vectorV1a)) == nil; works != valid || (err == nil) != valid {
			t.Errorf("%q: got %v, and a key that works: %v", text, err, works)
		}
	}
}
