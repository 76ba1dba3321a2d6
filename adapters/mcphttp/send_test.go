package mcphttp_test

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate/toolgate/adapters/mcphttp"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

// slowPerson takes five minutes to sign in.
type slowPerson struct{ signedIn atomic.Bool }

func (p *slowPerson) Token(context.Context) (token secret.Text, _ error) {
	if p.signedIn.Load() {
		token = secret.New("token")
	}
	return token, nil
}

func (p *slowPerson) Rejected(ctx context.Context, _ ports.TokenRejection) error {
	time.Sleep(5 * time.Minute)
	p.signedIn.Store(true)
	return ctx.Err()
}

func TestANotificationOutwaitsTheSignInThatItAsksFor(t *testing.T) {
	bubble(t, "initialized", func(t *testing.T) {
		r := newRig(t, func(v visit) {
			switch {
			case v.name() == "initialize":
				v.json(welcome)
			case v.Header.Get("Authorization") == "":
				v.respond(http.StatusUnauthorized, "text/plain", "")
			default:
				v.json(result)
			}
		}, func(o *mcphttp.Options) { o.Credentials = new(slowPerson) }).handshake()
		r.expect(toolCall, result)
		same(t, seen(r, seconds, "notifications/initialized"), 0, 300)
	})
}
