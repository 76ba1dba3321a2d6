// Package registryhttp reads an MCP Registry through version 0.1 of its API, and
// downloads the documents that servers are imported from.
//
// A registry's answer is read up to 2 MiB and for eight seconds. Errors name a
// host, and no more of a URL.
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
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/adapters/internal/httpfail"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/retry"
	"github.com/toolgate/toolgate/core/server/address"
)

const pageSize = 100

// Registry implements [ports.Registry].
type Registry struct {
	client *http.Client
	base   *url.URL
}

// New takes the registry's URL, with or without the API's version at its end.
func New(client *http.Client, baseURL string) (*Registry, error) {
	base, err := address.Parse(baseURL)
	if err != nil {
		return nil, err
	}
	base.Path = strings.TrimRight(base.Path, "/")
	for _, ending := range []string{"/servers", "/v0.1", "/v0"} {
		base.Path = strings.TrimSuffix(base.Path, ending)
	}
	return &Registry{client: client, base: base.JoinPath("/v0.1/servers")}, nil
}

// List asks again for fewer entries if a page is too large.
func (r *Registry) List(ctx context.Context, query registry.Query) (registry.Page, error) {
	params := url.Values{"version": {"latest"}}
	if query.Search != "" {
		params.Set("search", query.Search)
	}
	if query.Cursor != "" {
		params.Set("cursor", query.Cursor)
	}
	if !query.Since.IsZero() {
		params.Set("updated_since", query.Since.UTC().Format(time.RFC3339Nano))
		params.Del("version") // A deleted version is no longer the latest, and must be listed too.
	} else if query.IncludeDeleted {
		params.Set("include_deleted", "true")
	}
	for limit := pageSize; ; limit /= 4 {
		params.Set("limit", strconv.Itoa(limit))
		body, err := r.fetch(ctx, r.base, params)
		switch {
		case errors.Is(err, errTooLarge) && limit > 1:
		case errors.Is(err, registry.ErrNotFound):
			return registry.Page{}, r.notRegistry()
		case err != nil:
			return registry.Page{}, err
		default:
			return r.page(body)
		}
	}
}

func (r *Registry) page(body []byte) (page registry.Page, err error) {
	var list struct {
		Servers  jsontext.Value `json:"servers"`
		Metadata struct {
			Next string `json:"nextCursor,case:ignore"` // Older registries write next_cursor.
		} `json:"metadata"`
	}
	// Each row is judged strictly by itself, so that one cannot spoil the page.
	lenient := json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	var rows []jsontext.Value
	if json.Unmarshal(body, &list, lenient) != nil || json.Unmarshal(list.Servers, &rows, lenient) != nil {
		return page, r.notRegistry()
	}
	for _, row := range rows {
		if entry, err := registry.ParseEntry(row); err == nil {
			page.Entries = append(page.Entries, entry)
		}
	}
	page.Next = list.Metadata.Next
	return page, nil
}

// Get refuses an answer about any other server or version.
func (r *Registry) Get(ctx context.Context, name, version string) (registry.Entry, error) {
	version = cmp.Or(version, "latest")
	if namespace, rest, _ := strings.Cut(name, "/"); strings.Trim(namespace, ".") == "" || strings.Trim(rest, ".") == "" || strings.Trim(version, ".") == "" {
		return registry.Entry{}, problem.New(problem.NotFound, "%w; a name looks like io.github.owner/server", registry.ErrNotFound).With(
			problem.Do("search for it", problem.SearchRegistry, "", "WORDS"))
	}
	body, err := r.fetch(ctx, r.base.JoinPath(escape(name), "versions", escape(version)), url.Values{"include_deleted": {"true"}})
	if err != nil {
		return registry.Entry{}, err
	}
	entry, err := registry.ParseEntry(body)
	switch {
	case err != nil:
		return registry.Entry{}, r.notRegistry()
	case entry.Name != name || version != "latest" && entry.Version != version:
		return registry.Entry{}, fmt.Errorf("the registry at %s answered with another server or version than the one asked for", r.base.Host)
	}
	return entry, nil
}

func escape(segment string) string { return strings.ReplaceAll(url.PathEscape(segment), "+", "%2B") }

func (r *Registry) notRegistry() error {
	return fmt.Errorf("%s did not answer like an MCP Registry: check url under [registry] in config.toml", r.base.Host)
}

const (
	maxAnswer = 2 << 20
	timeout   = 8 * time.Second
	// maxPauses bounds the sum of the pauses after answers with status 429.
	maxPauses = time.Minute
)

var errTooLarge = errors.New("the registry's answer is larger than 2 MiB")

// fetch returns the body of a route. After a 429 it waits and tries again if ctx
// leaves time for that, and else fails at once.
func (r *Registry) fetch(ctx context.Context, route *url.URL, params url.Values) ([]byte, error) {
	target, query := *route, route.Query()
	maps.Copy(query, params)
	target.RawQuery = query.Encode()
	backoff := retry.Backoff{First: 500 * time.Millisecond, Max: maxPauses}
	for attempt, paused := 1, time.Duration(0); ; attempt++ {
		response, body, err := r.fetchOnce(ctx, target.String()) //nolint:bodyclose // fetchOnce has closed it
		switch {
		case err != nil:
			return nil, err
		case response.StatusCode == http.StatusOK:
			return body, nil
		case response.StatusCode != http.StatusTooManyRequests:
			return nil, r.statusError(response.StatusCode, body)
		}
		wait := max(backoff.Delay(attempt), httpfail.RetryAfter(response.Header))
		deadline, bounded := ctx.Deadline()
		if paused += wait; paused > maxPauses || bounded && time.Until(deadline) < wait {
			return nil, fmt.Errorf("the registry at %s is limiting requests (429): try again in a minute", r.base.Host)
		}
		if !retry.Sleep(ctx, wait) {
			return nil, ctx.Err()
		}
	}
}

func (r *Registry) fetchOnce(ctx context.Context, target string) (response *http.Response, body []byte, err error) {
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

// statusError returns the error for a status. It quotes the body only if that is problem JSON.
func (r *Registry) statusError(status int, body []byte) error {
	var said struct {
		Title  string `json:"title"`
		Detail string `json:"detail"`
		Error  string `json:"error"`
	}
	_ = json.Unmarshal(body, &said) // Any other body, such as a proxy's page, is ignored.
	words := strings.Join(strings.Fields(cmp.Or(said.Detail, said.Error, said.Title, http.StatusText(status))), " ")
	switch status {
	case http.StatusNotFound:
		return registry.ErrNotFound
	case http.StatusBadRequest, http.StatusUnprocessableEntity:
		return fmt.Errorf("%w (%d): %.200s", registry.ErrRefused, status, words)
	}
	return fmt.Errorf("the registry at %s answered %d: %.200s", r.base.Host, status, words)
}
