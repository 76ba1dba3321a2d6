package signin

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

const probeTimeout = time.Minute

// probe tries a token, or none. Its error is a [*RequiredError] if the server refuses
// that; any other may quote the server, and so is scrubbed and cut short.
func (k *Connector) probe(ctx context.Context, record server.Record, token secret.Text) (instructions string, err error) {
	bounded, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	tried := &trial{token: token}
	instructions, err = k.Probe(bounded, record, tried)
	switch {
	case err == nil:
		return instructions, nil
	case tried.refusal.Load() != nil: // a handshake tries two eras, and may report the other one's failure
		return "", tried.refusal.Load()
	case ctx.Err() != nil:
		return "", ctx.Err()
	case bounded.Err() != nil:
		return "", fmt.Errorf("%s did not list its tools within a minute", record.Remote.Host())
	}
	hidden := append(record.Sensitive(), token)
	for _, header := range record.Remote.Headers {
		hidden = append(hidden, header.Value)
	}
	return "", fmt.Errorf("%.1000s", redact.Scrub(err.Error(), hidden))
}

// trial is credentials that are being tried, and so cannot be bettered.
type trial struct {
	token   secret.Text
	refusal atomic.Pointer[RequiredError]
}

func (t *trial) Token(context.Context) (secret.Text, error) { return t.token, nil }

func (t *trial) Rejected(_ context.Context, r ports.TokenRejection) error {
	what := "wants credentials"
	if !t.token.IsZero() {
		what = "refused the token"
	}
	refusal := &RequiredError{oauth.ParseChallenge(r.Challenges), fmt.Sprintf("the server %s (HTTP %d)", what, r.Status)}
	t.refusal.Store(refusal)
	return refusal
}

func refusalIn(err error) *RequiredError {
	needed, _ := errors.AsType[*RequiredError](err)
	return needed
}
