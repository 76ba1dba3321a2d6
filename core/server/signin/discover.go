package signin

import (
	"cmp"
	"context"
	"fmt"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/ports"
)

// discover finds and checks the metadata of a server's provider.
func discover(ctx context.Context, provider ports.OAuthProvider, remote *server.Remote, c oauth.Challenge) (oauth.Discovery, error) {
	url, settings, hidden := remote.URL.Reveal(), remote.OAuth.Settings, remote.ScrubbedTexts()
	if settings.TokenEndpoint != "" {
		return oauth.FromSettings(settings), nil
	}
	resource, published, fetchErr := fetchFirst(ctx, oauth.ResourceAddresses(url, c), provider.Resource)
	switch {
	case published:
		if err := resource.Check(url, settings); err != nil {
			return oauth.Discovery{}, err
		}
	case fetchErr != nil && oauth.AsProviderError(fetchErr) == nil:
		return oauth.Discovery{}, fmt.Errorf("read the server's OAuth metadata: %w", fetchErr)
	default:
		resource = oauth.ImpliedResource(url)
	}

	sources := resource.IssuerCandidates(url, settings)
	for _, source := range sources {
		if _, err := oauth.ParseEndpoint(source); err != nil {
			fetchErr = cmp.Or(fetchErr, fmt.Errorf("the issuer that the server names %w", err))
			continue
		}
		metadata, found, err := fetchFirst(ctx, oauth.MetadataAddresses(source), provider.Metadata)
		if found {
			return oauth.AcceptMetadata(resource, source, metadata, settings, hidden)
		}
		fetchErr = cmp.Or(fetchErr, err)
	}
	switch {
	case oauth.AsProviderError(fetchErr) != nil:
		return oauth.Discovery{}, problem.New(problem.Unavailable, "read the OAuth metadata: %w", fetchErr).With(
			problem.Advise("try again later"), problem.Advise("if the server has no OAuth, give a token").Set("token_stdin", ""))
	case fetchErr != nil:
		return oauth.Discovery{}, fmt.Errorf("read the OAuth metadata: %w", fetchErr)
	case published || settings.Issuer != "":
		return oauth.Discovery{}, problem.New(problem.NotFound, "the issuer %q publishes no OAuth or OpenID metadata", oauth.Scrub(sources[0], hidden...)).With(
			problem.Advise("if you know the right issuer, give it").Set("issuer", ""))
	}
	return oauth.DefaultEndpoints(url, settings), nil
}

// fetchFirst returns the first document that one of the addresses has. Without one,
// an error means that its absence is not certain.
func fetchFirst[T any](ctx context.Context, addresses []string, fetch func(context.Context, string) (T, error)) (document T, found bool, fetchErr error) {
	for _, address := range addresses {
		fetched, err := fetch(ctx, address)
		switch failure := oauth.AsProviderError(err); {
		case err == nil:
			return fetched, true, nil
		case failure == nil:
			return document, false, err
		case failure.Temporary():
			fetchErr = cmp.Or(fetchErr, err)
		}
	}
	return document, false, fetchErr
}

// failedStep names the step at which a sign-in failed, and adds the remedies that are known.
func failedStep(name string, err error) error {
	if failure := oauth.AsProviderError(err); failure != nil {
		return problem.New(problem.SignInNeeded, "%s: %w", name, err).With(failure.Remedies()...)
	}
	return fmt.Errorf("%s: %w", name, err)
}
