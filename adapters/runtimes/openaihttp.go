// Package runtimes talks to an OpenAI-compatible endpoint. Asking a model has
// no effect but its cost, so a request that meets a busy endpoint is sent again.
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
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

const (
	maxAttempts = 6
	firstPause  = time.Second
	// maxPause is the longest Retry-After that is worth waiting for.
	maxPause  = 2 * time.Minute
	maxAnswer = 16 << 20
)

// aboutTools is loose, since each provider has its own words and a wrong match costs one more request.
var aboutTools = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)\btools\b|schema|function`) })

type endpoint struct {
	client  *http.Client
	url     string
	key     secret.Text
	hidden  []secret.Text
	timeout time.Duration
}

// NewOpenAIChat returns the way to an endpoint, given the guarded client for it. The key may be empty.
func NewOpenAIChat(client *http.Client, settings agent.OpenAI, key secret.Text) (ports.Chat, error) {
	base, err := address.Parse(settings.BaseURL.Reveal())
	if err != nil {
		return nil, err
	}
	url := base.JoinPath("chat", "completions")
	return endpoint{
		client: client, url: url.String(), key: key, hidden: []secret.Text{key, secret.New(url.Path), secret.New(url.RawQuery)},
		timeout: cmp.Or(settings.RequestTimeout, agent.DefaultRequestTimeout),
	}.chat, nil
}

// busy is a refusal that may pass.
type busy struct {
	error
	retryAfter string
}

func (e endpoint) chat(ctx context.Context, request rawjson.Value) (rawjson.Value, error) {
	for attempt := 1; ; attempt++ {
		answer, err := e.post(ctx, request)
		refusal, again := errors.AsType[busy](err)
		if !again {
			return answer, err
		}
		pause := pauseFor(refusal.retryAfter, attempt)
		if attempt == maxAttempts || pause > maxPause {
			return nil, fmt.Errorf("%w; try again later", err)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func pauseFor(retryAfter string, attempt int) time.Duration {
	if seconds, err := strconv.ParseFloat(retryAfter, 64); err == nil && seconds >= 0 {
		return time.Duration(min(seconds, 2*maxPause.Seconds()) * float64(time.Second))
	}
	if when, err := http.ParseTime(retryAfter); err == nil {
		return time.Until(when)
	}
	return firstPause<<(attempt-1) + rand.N(firstPause/2)
}

func (e endpoint) post(ctx context.Context, body rawjson.Value) (rawjson.Value, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, e.timeout, fmt.Errorf("no answer within %s; request_timeout under [openai] allows more", e.timeout))
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url, bytes.NewReader(body))
	if err != nil {
		return nil, address.RedactError(err)
	}
	request.Header.Set("Content-Type", "application/json")
	if !e.key.IsZero() {
		request.Header.Set("Authorization", "Bearer "+e.key.Reveal())
	}
	response, err := e.client.Do(request)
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
	if response.StatusCode != http.StatusOK || !answer.Get("error").IsNull() {
		return nil, e.refusal(response, answer.Get("error"))
	}
	if malformed != nil {
		return nil, fmt.Errorf("the endpoint's answer is not JSON, so check base_url under [openai]: %w", malformed)
	}
	return answer, nil
}

func (e endpoint) refusal(response *http.Response, detail rawjson.Value) error {
	message, _ := detail.Get("message").Text()
	bare, _ := detail.Text()
	message = cmp.Or(message, bare, http.StatusText(response.StatusCode))
	err := fmt.Errorf("the model's endpoint answered %d: %.500s", response.StatusCode, redact.Scrub(message, e.hidden))
	switch status := response.StatusCode; {
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return fmt.Errorf("%w; `toolgate model-key set` stores its key", err)
	case (status == http.StatusBadRequest || status == http.StatusUnprocessableEntity) && aboutTools().Match(detail):
		return fmt.Errorf("%w: %w", ports.ErrToolsRefused, err)
	case detail.Get("code").Is("insufficient_quota"): // a 429 that no wait cures
		return err
	case status == http.StatusTooManyRequests, status >= http.StatusInternalServerError:
		return busy{err, response.Header.Get("Retry-After")}
	}
	return err
}
