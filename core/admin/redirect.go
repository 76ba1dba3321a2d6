package admin

import (
	"cmp"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/store/config"
)

// ClientMetadataPath is where the gateway publishes its [ClientMetadata].
const ClientMetadataPath = "/oauth/client-metadata.json"

// redirectFor returns where a provider should send a browser that shows the
// dashboard at origin, and whether a person must then paste the address. A code
// never travels in the clear, or to an origin that the settings do not list.
func redirectFor(g config.Gateway, origin string) (redirect string, paste bool, err error) {
	if origin = cmp.Or(origin, g.PublicURL); origin == "" {
		return loopbackRedirect(g), true, nil
	}
	if origin, err = address.ParseOrigin(origin); err != nil {
		return "", false, problem.InField("redirect_origin", err)
	}
	if u, _ := url.Parse(origin); address.IsLoopback(u.Hostname()) || u.Scheme == "https" && slices.Contains(g.Origins(), origin) {
		return origin + oauth.CallbackPath, false, nil
	}
	return loopbackRedirect(g), true, nil
}

func loopbackRedirect(g config.Gateway) string {
	_, port, _ := net.SplitHostPort(g.Listen)
	return "http://127.0.0.1:" + port + oauth.CallbackPath
}

// ClientMetadata is a Client ID Metadata Document.
type ClientMetadata struct {
	ID string `json:"client_id"`
	oauth.Registration
}

// ClientMetadataOf describes the gateway to providers.
func ClientMetadataOf(g config.Gateway) ClientMetadata {
	var redirects []string
	for _, origin := range g.Origins() {
		if redirect := origin + oauth.CallbackPath; strings.HasPrefix(origin, "https:") && !slices.Contains(redirects, redirect) {
			redirects = append(redirects, redirect)
		}
	}
	// Only a native client may list a loopback redirect at every provider, and it may list https too.
	return ClientMetadata{g.PublicURL + ClientMetadataPath, oauth.Registration{
		Name: "Toolgate", ApplicationType: "native", Redirects: append(redirects, loopbackRedirect(g)),
		GrantTypes: []string{oauth.AuthorizationCode, oauth.RefreshToken}, ResponseTypes: []string{"code"}, Method: oauth.Public,
	}}
}

// clientMetadataURL prefers the gateway's own document, if that lists the redirect.
func clientMetadataURL(c config.Config, redirect string) string {
	if own := ClientMetadataOf(c.Gateway); c.Gateway.ServeClientMetadata && slices.Contains(own.Redirects, redirect) {
		return own.ID
	}
	return c.OAuth.ClientMetadataURL
}
