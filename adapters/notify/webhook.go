package notify

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"strconv"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/store/secret"
)

func (n *Notifier) post(ctx context.Context, body []byte, now time.Time) error {
	hook, err := n.options.Webhook(ctx)
	if err != nil || hook.URL.IsZero() {
		return err
	}
	client, err := n.options.Client(hook)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, hook.URL.Reveal(), bytes.NewReader(body))
	if err != nil {
		return address.RedactError(err)
	}
	if err := sign(request.Header, hook.Secret, body, now); err != nil {
		return problem.New(problem.Invalid, "the webhook's secret cannot be used: %w", err).With(
			problem.Do("set the webhook again, which makes a new one", problem.SetWebhook, ""))
	}
	request.Header.Set("Content-Type", "application/json")

	// A redirect may turn the post into a GET, whose success would mean nothing.
	direct := *client
	direct.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	response, err := direct.Do(request)
	if err != nil {
		return fmt.Errorf("post to the webhook: %w", address.RedactError(err))
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return problem.New(problem.Unavailable, "the webhook at %s answered with status %d", hook.Host(), response.StatusCode).With(
			problem.Do("check its URL, and set it again", problem.SetWebhook, ""))
	}
	return nil
}

func sign(header http.Header, key secret.Text, body []byte, now time.Time) error {
	signer, err := standardwebhooks.NewWebhook(key.Reveal())
	if err != nil {
		return err
	}
	id := "msg_" + rand.Text()
	signature, err := signer.Sign(id, now, body)
	header.Set(standardwebhooks.HeaderWebhookID, id)
	header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	return err
}
