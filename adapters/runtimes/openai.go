package runtimes

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strconv"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/retry"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

const (
	maxAttempts = 6
	// maxRetryDelay is the longest Retry-After that is waited for.
	maxRetryDelay = 2 * time.Minute
	maxAnswer     = 16 << 20
)

// aboutTools matches an error that may be about the tools. It is loose, because each provider has its
// own wording and a wrong match costs only one more request.
var aboutTools = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)\btools\b|schema|function`) })

type openAIClient struct {
	client  *http.Client
	url     string
	key     secret.Text
	secrets []secret.Text
	timeout time.Duration
}

// NewOpenAIChat returns a [ports.Chat] for an OpenAI-compatible endpoint. The client must be the
// guarded one, and the key may be empty. A request to a busy endpoint is retried, which is safe
// because asking a model has no effect other than its cost.
func NewOpenAIChat(client *http.Client, settings agent.OpenAI, key secret.Text) (ports.Chat, error) {
	base, err := address.Parse(settings.BaseURL.Reveal())
	if err != nil {
		return nil, err
	}
	url := base.JoinPath("chat", "completions")
	return openAIClient{
		client: client, url: url.String(), key: key, secrets: []secret.Text{key, secret.New(url.Path), secret.New(url.RawQuery)},
		timeout: cmp.Or(settings.RequestTimeout, agent.DefaultRequestTimeout),
	}.chat, nil
}

// retryableError is the answer of an endpoint that is busy or failing for now.
type retryableError struct {
	error
	retryAfter string
}

func (c openAIClient) chat(ctx context.Context, request rawjson.Value) (rawjson.Value, error) {
	for attempt := 1; ; attempt++ {
		answer, err := c.post(ctx, request)
		refusal, again := errors.AsType[retryableError](err)
		if !again {
			return answer, err
		}
		delay := retryDelay(refusal.retryAfter, attempt)
		if attempt == maxAttempts || delay > maxRetryDelay {
			return nil, fmt.Errorf("%w; try again later", err)
		}
		if !retry.Sleep(ctx, delay) {
			return nil, context.Cause(ctx)
		}
	}
}

func retryDelay(retryAfter string, attempt int) time.Duration {
	if seconds, err := strconv.ParseFloat(retryAfter, 64); err == nil && seconds >= 0 {
		return time.Duration(min(seconds, 2*maxRetryDelay.Seconds()) * float64(time.Second))
	}
	if when, err := http.ParseTime(retryAfter); err == nil {
		return time.Until(when)
	}
	return retry.Backoff{First: time.Second, Max: maxRetryDelay}.Delay(attempt) + rand.N(time.Second/2)
}

func (c openAIClient) post(ctx context.Context, body rawjson.Value) (rawjson.Value, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, c.timeout, fmt.Errorf("no answer within %s; request_timeout under [openai] allows more", c.timeout))
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(body))
	if err != nil {
		return nil, address.RedactError(err)
	}
	request.Header.Set("Content-Type", "application/json")
	if !c.key.IsZero() {
		request.Header.Set("Authorization", "Bearer "+c.key.Reveal())
	}
	response, err := c.client.Do(request)
	var text []byte
	if err == nil {
		defer response.Body.Close()
		text, err = io.ReadAll(io.LimitReader(response.Body, maxAnswer+1))
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("ask the model: %w", cmp.Or(context.Cause(ctx), address.RedactError(err)))
	case len(text) > maxAnswer:
		return nil, fmt.Errorf("the model's answer is larger than %d MiB", maxAnswer>>20)
	}
	answer, malformed := rawjson.Parse(text)
	detail := answer.Get("error")
	if choices := answer.Get("choices").Elements(); detail.IsNull() && len(choices) > 0 { // A router puts its provider's failure there.
		detail = choices[0].Get("error")
	}
	if response.StatusCode != http.StatusOK || !detail.IsNull() {
		return nil, c.errorOf(response, detail)
	}
	if malformed != nil {
		return nil, fmt.Errorf("the endpoint's answer is not JSON, so check base_url under [openai]: %w", malformed)
	}
	return answer, nil
}

func (c openAIClient) errorOf(response *http.Response, detail rawjson.Value) error {
	message, _ := detail.Get("message").Text()
	bare, _ := detail.Text()
	status := response.StatusCode
	if code, _ := detail.Get("code").Int(); status == http.StatusOK && code >= http.StatusBadRequest && code < 600 { // The header was sent before the model failed.
		status = int(code)
	}
	answered, fallback := strconv.Itoa(status), http.StatusText(status)
	if status == http.StatusOK {
		answered, fallback = "with an error", string(detail)
	}
	err := fmt.Errorf("the model's endpoint answered %s: %.500s", answered, redact.Scrub(cmp.Or(message, bare, fallback), c.secrets))
	switch {
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return problem.New(problem.SignInNeeded, "%w", err)
	case (status == http.StatusBadRequest || status == http.StatusUnprocessableEntity) && aboutTools().Match(detail):
		return fmt.Errorf("%w: %w", ports.ErrToolsRefused, err)
	case detail.Get("code").Is("insufficient_quota"): // Waiting does not help with this 429.
		return err
	case status == http.StatusTooManyRequests, status >= http.StatusInternalServerError:
		return retryableError{err, response.Header.Get("Retry-After")}
	}
	return err
}
