package registryhttp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/server/address"
)

const (
	maxAnswer = 2 << 20
	timeout   = 8 * time.Second
	// After a 429 the pauses double from firstPause, and add up to maxPauses at most.
	firstPause = 500 * time.Millisecond
	maxPauses  = time.Minute
)

var errTooLarge = errors.New("the registry's answer is larger than 2 MiB")

// fetch waits out a 429 if ctx leaves time for that, and else fails at once.
func (r *Registry) fetch(ctx context.Context, route *url.URL, params url.Values) ([]byte, error) {
	target, query := *route, route.Query()
	maps.Copy(query, params)
	target.RawQuery = query.Encode()
	for pause, paused := firstPause, time.Duration(0); ; pause *= 2 {
		response, body, err := r.once(ctx, target.String()) //nolint:bodyclose // once has closed it
		switch {
		case err != nil:
			return nil, err
		case response.StatusCode == http.StatusOK:
			return body, nil
		case response.StatusCode != http.StatusTooManyRequests:
			return nil, r.problem(response.StatusCode, body)
		}
		wait := max(pause, retryAfter(response.Header.Get("Retry-After")))
		deadline, bounded := ctx.Deadline()
		if paused += wait; paused > maxPauses || bounded && time.Until(deadline) < wait {
			return nil, fmt.Errorf("the registry at %s is limiting requests (429): try again in a minute", r.base.Host)
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (r *Registry) once(ctx context.Context, target string) (response *http.Response, body []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	if err != nil {
		return nil, nil, address.RedactError(err)
	}
	request.Header.Set("Accept", "application/json, application/problem+json")
	if response, err = r.client.Do(request); err == nil {
		defer response.Body.Close()
		body, err = io.ReadAll(io.LimitReader(response.Body, maxAnswer+1))
	}
	switch {
	case err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded):
		return nil, nil, fmt.Errorf("the registry at %s did not answer in time", r.base.Host)
	case err != nil:
		return nil, nil, fmt.Errorf("the registry cannot be reached: %w", address.RedactError(err))
	case len(body) > maxAnswer:
		return nil, nil, errTooLarge
	}
	return response, body, nil
}

func retryAfter(header string) time.Duration {
	if date, err := http.ParseTime(header); err == nil {
		return min(time.Until(date), time.Hour)
	}
	seconds, _ := strconv.ParseUint(header, 10, 16) // too large a number gives the largest
	return time.Duration(seconds) * time.Second
}

// problem quotes problem JSON, and no other body.
func (r *Registry) problem(status int, body []byte) error {
	var said struct {
		Title  string `json:"title"`
		Detail string `json:"detail"`
		Error  string `json:"error"`
	}
	_ = json.Unmarshal(body, &said) // a proxy's page says nothing
	words := strings.Join(strings.Fields(cmp.Or(said.Detail, said.Error, said.Title, http.StatusText(status))), " ")
	switch status {
	case http.StatusNotFound:
		return registry.ErrNotFound
	case http.StatusBadRequest, http.StatusUnprocessableEntity:
		return fmt.Errorf("%w (%d): %.200s", registry.ErrRefused, status, words)
	}
	return fmt.Errorf("the registry at %s answered %d: %.200s", r.base.Host, status, words)
}
