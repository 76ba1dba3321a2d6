// Package oauthhttp speaks to OAuth providers over HTTP, through zitadel/oidc.
//
// Each request takes at most 30 seconds and reads at most 1 MiB. An error quotes
// a provider only from an answer that says no, and then scrubbed of what was sent.
package oauthhttp

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	httphelper "github.com/zitadel/oidc/v3/pkg/http"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

// protocolVersion is the revision whose servers expect to be told it in discovery.
const protocolVersion = "2025-03-26"

// New returns the way to providers. clientFor gives a server's guarded client.
func New(clientFor func(*server.Remote) (*http.Client, error)) ports.OpenOAuthProvider {
	return func(record server.Record) (ports.OAuthProvider, error) {
		client, err := clientFor(record.Remote)
		return provider{client: client, hidden: record.Remote.ScrubbedTexts()}, err
	}
}

type provider struct {
	client *http.Client
	hidden []secret.Text
}

func (p provider) exchange(sent ...secret.Text) *exchange {
	return &exchange{guarded: p.client, hidden: slices.Concat(p.hidden, sent)}
}

func (p provider) Resource(ctx context.Context, address string) (r oauth.Resource, err error) {
	if err = p.fetch(ctx, address, &r); err == nil && r.ID.IsZero() && len(r.Issuers) == 0 {
		err = malformed("resource metadata")
	}
	return r, err
}

// Metadata does without client.Discover, which withholds a document whose
// issuer differs and drops the members of RFC 9207.
func (p provider) Metadata(ctx context.Context, address string) (m oauth.Metadata, err error) {
	if err = p.fetch(ctx, address, &m); err == nil && m.Issuer == "" && m.TokenEndpoint == "" {
		err = malformed("provider metadata")
	}
	return m, err
}

func (p provider) fetch(ctx context.Context, from string, document any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, from, nil)
	if err != nil {
		return errors.New("the address of the metadata is not valid")
	}
	request.Header.Set("MCP-Protocol-Version", protocolVersion)
	x := p.exchange()
	return x.explain(httphelper.HttpRequest(x.HttpClient(), request, document), "metadata")
}

func (p provider) Register(ctx context.Context, endpoint string, r oauth.Registration) (oauth.Client, error) {
	body, err := registrationBody(r)
	if err != nil {
		return oauth.Client{}, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, bytes.NewReader(body))
	if err != nil {
		return oauth.Client{}, address.RedactError(err)
	}
	request.Header.Set("Content-Type", "application/json")
	var answer struct {
		ID     string       `json:"client_id"`
		Secret secret.Text  `json:"client_secret"`
		Method oauth.Method `json:"token_endpoint_auth_method"`
	}
	x := p.exchange()
	if err := httphelper.HttpRequest(x.HttpClient(), request, &answer); err != nil || answer.ID == "" {
		return oauth.Client{}, x.explain(errors.Join(err, errUnusable), "a client")
	}
	return oauth.Client{ID: answer.ID, Secret: answer.Secret, Method: answer.Method}, nil
}

func registrationBody(r oauth.Registration) ([]byte, error) {
	body, err := json.Marshal(r)
	if err != nil || r.Extra.IsZero() {
		return body, err
	}
	var members, extra map[string]jsontext.Value
	if json.Unmarshal(body, &members) != nil || json.Unmarshal([]byte(r.Extra.Reveal()), &extra) != nil {
		return nil, errors.New("the client metadata is not a JSON object")
	}
	maps.Copy(members, extra)
	return json.Marshal(members)
}
