package signin

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/ports"
)

// discover finds a server's provider, and decides whether to believe it.
func discover(ctx context.Context, provider ports.OAuthProvider, remote *server.Remote, c oauth.Challenge) (oauth.Discovery, error) {
	url, settings, hidden := remote.URL.Reveal(), remote.OAuth.Settings, remote.ScrubbedTexts()
	if settings.TokenEndpoint != "" {
		return oauth.FromSettings(settings), nil
	}
	resource, published, trouble := first(ctx, oauth.ResourceAddresses(url, c), provider.Resource)
	switch {
	case published:
		if err := resource.Check(url, settings); err != nil {
			return oauth.Discovery{}, err
		}
	case trouble != nil && oauth.AsProviderError(trouble) == nil:
		return oauth.Discovery{}, fmt.Errorf("read the server's OAuth metadata: %w", trouble)
	default:
		resource = oauth.ImpliedResource(url)
	}

	sources := resource.IssuerCandidates(url, settings)
	for _, source := range sources {
		if _, err := oauth.ParseEndpoint(source); err != nil {
			trouble = cmp.Or(trouble, fmt.Errorf("the issuer that the server names %w", err))
			continue
		}
		metadata, found, err := first(ctx, oauth.MetadataAddresses(source), provider.Metadata)
		if found {
			return oauth.AcceptMetadata(resource, source, metadata, settings, hidden)
		}
		trouble = cmp.Or(trouble, err)
	}
	switch {
	case oauth.AsProviderError(trouble) != nil:
		return oauth.Discovery{}, fmt.Errorf("read the OAuth metadata: %w; try again later or, if the server has no OAuth, give a token with --token-stdin", trouble)
	case trouble != nil:
		return oauth.Discovery{}, fmt.Errorf("read the OAuth metadata: %w", trouble)
	case published || settings.Issuer != "":
		return oauth.Discovery{}, fmt.Errorf("the issuer %q publishes no OAuth or OpenID metadata; if you know the right issuer, give it with --issuer", oauth.Scrub(sources[0], hidden...))
	}
	return oauth.DefaultEndpoints(url, settings), nil
}

// first returns the first document that one of the addresses has. Without one,
// an error means that its absence is not certain.
func first[T any](ctx context.Context, addresses []string, fetch func(context.Context, string) (T, error)) (document T, found bool, trouble error) {
	for _, address := range addresses {
		fetched, err := fetch(ctx, address)
		switch failure := oauth.AsProviderError(err); {
		case err == nil:
			return fetched, true, nil
		case failure == nil:
			return document, false, err
		case failure.Temporary():
			trouble = cmp.Or(trouble, err)
		}
	}
	return document, false, trouble
}

// step names where a sign-in failed, and the setting that would mend it.
func step(name string, err error) error {
	if failure, ok := errors.AsType[*oauth.ProviderError](err); ok && failure.Advice() != "" {
		return fmt.Errorf("%s: %w; %s", name, err, failure.Advice())
	}
	return fmt.Errorf("%s: %w", name, err)
}
