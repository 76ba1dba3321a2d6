// Package registryhttp reads an MCP Registry through version 0.1 of its API.
//
// An answer is read up to 2 MiB and for eight seconds. Errors name the
// registry's host and no more of its URL.
package registryhttp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/core/registry"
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
		params.Del("version") // a deleted version is no longer the latest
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
			Next string `json:"nextCursor,case:ignore"` // next_cursor before October 2025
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
		return registry.Entry{}, fmt.Errorf("%w: a name looks like io.github.owner/server, and `toolgate search` finds it", registry.ErrNotFound)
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
