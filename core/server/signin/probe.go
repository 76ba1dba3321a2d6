package signin

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

const probeTimeout = time.Minute

// probe tries a token, or none. Its error is a [*RequiredError] if the server refuses
// that; any other may quote the server, and so is scrubbed and cut short.
func (k *Connector) probe(ctx context.Context, record server.Record, token secret.Text) (instructions string, err error) {
	isOwnToken := token.Equal(record.Remote.Token)
	if record = k.fill(record); record.Filling != nil && record.Filling.Err != nil {
		return "", record.Filling.Err
	} else if isOwnToken {
		token = record.Remote.Token
	}
	bounded, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	tried := &staticCredentials{token: token}
	instructions, err = k.Probe(bounded, record, tried)
	switch {
	case err == nil:
		return redact.Scrub(instructions, record.Secrets()), nil // The stored record lacks the live ones.
	case tried.refusal.Load() != nil: // a handshake tries two eras, and may report the other one's failure
		return "", tried.refusal.Load()
	case ctx.Err() != nil:
		return "", ctx.Err()
	case bounded.Err() != nil:
		return "", fmt.Errorf("%s did not list its tools within a minute", record.Remote.Host())
	}
	hidden := []secret.Text{token}
	for _, header := range record.Remote.AllHeaders() {
		hidden = append(hidden, header.Value)
	}
	return "", fmt.Errorf("%.1000s", redact.OutputScrubber(record, hidden...)(err.Error()))
}

// staticCredentials are a fixed token, or none. They remember a refusal and never renew.
type staticCredentials struct {
	token   secret.Text
	refusal atomic.Pointer[RequiredError]
}

func (t *staticCredentials) Token(context.Context) (secret.Text, error) { return t.token, nil }

func (t *staticCredentials) Rejected(_ context.Context, r ports.TokenRejection) error {
	what := "wants credentials"
	if !t.token.IsZero() {
		what = "refused the token"
	}
	refusal := &RequiredError{oauth.ParseChallenge(r.Challenges), problem.New(problem.SignInNeeded, "the server %s (HTTP %d)", what, r.Status)}
	t.refusal.Store(refusal)
	return refusal
}

func refusalIn(err error) *RequiredError {
	needed, _ := errors.AsType[*RequiredError](err)
	return needed
}

// ProbeRecord probes a remote server with no more than its record holds, and stores
// nothing. The error is a [*RequiredError] if the server wants other credentials.
func (k *Connector) ProbeRecord(ctx context.Context, record server.Record) error {
	_, err := k.probe(ctx, record, record.Remote.Token)
	return err
}

// StaticCredentials returns the credentials of a remote server that is not stored yet.
func StaticCredentials(remote *server.Remote) ports.Credentials {
	return &staticCredentials{token: remote.Token}
}
