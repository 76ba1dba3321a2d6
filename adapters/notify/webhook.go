package notify

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/toolgate/toolgate/adapters/internal/httpfail"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/retry"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/store/secret"
)

// pause is a webhook's request, by Retry-After, to be left alone. It holds for all notices.
type pause struct {
	url   secret.Text
	until time.Time
}

// post makes one try at the webhook, if one is set.
func (n *Notifier) post(ctx context.Context, d approval.Delivery) (approval.Receiver, error) {
	hook, err := n.options.Webhook(ctx)
	if err != nil {
		return approval.Receiver{}, temporaryError{err}
	} else if hook.URL.IsZero() {
		return approval.Receiver{}, nil
	}
	return hook.Receiver(), n.postTo(ctx, hook, d)
}

func (n *Notifier) postTo(ctx context.Context, hook approval.Webhook, d approval.Delivery) error {
	// A long pause is not waited for here, where it would also hold up the posts to a new webhook.
	if wait := time.Until(n.pause.until); wait > 0 && n.pause.url.Equal(hook.URL) && (wait > tryTimeout || !retry.Sleep(ctx, wait)) {
		return temporaryError{fmt.Errorf("the webhook at %s has asked for a pause of %v more", hook.Host(), wait.Round(time.Second))}
	}
	client, err := n.options.Client(hook)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, tryTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, hook.URL.Reveal(), bytes.NewReader(d.Body))
	if err != nil {
		return address.RedactError(err)
	}
	if err := sign(request.Header, hook.Secret, d, time.Now()); err != nil {
		return problem.New(problem.Invalid, "the webhook's secret cannot be used: %w", err).With(
			problem.Do("set the webhook again, which makes a new one", problem.SetWebhook, ""))
	}
	request.Header.Set("Content-Type", "application/json")

	// A redirect may turn the post into a GET, whose success would mean nothing.
	direct := *client
	direct.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	response, err := direct.Do(request)
	if err != nil {
		if err = fmt.Errorf("post to the webhook: %w", address.RedactError(err)); httpfail.IsTemporary(err) {
			return temporaryError{err}
		}
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 == 2 {
		return nil
	}
	n.pause = pause{hook.URL, time.Now().Add(httpfail.RetryAfter(response.Header))}
	return statusError(hook, response.StatusCode)
}

func statusError(hook approval.Webhook, status int) error {
	p := problem.New(problem.Unavailable, "the webhook at %s answered with status %d", hook.Host(), status)
	if status == http.StatusTooManyRequests || status == http.StatusRequestTimeout || status == http.StatusTooEarly || status >= http.StatusInternalServerError {
		return temporaryError{p.With(problem.Advise("it is busy or failing, so try again later"))}
	}
	return p.With(problem.Do("check its URL, and set it again", problem.SetWebhook, ""))
}

func sign(header http.Header, key secret.Text, d approval.Delivery, now time.Time) error {
	signer, err := standardwebhooks.NewWebhook(key.Reveal())
	if err != nil {
		return err
	}
	signature, err := signer.Sign(d.ID, now, d.Body)
	header.Set(standardwebhooks.HeaderWebhookID, d.ID)
	header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	return err
}
