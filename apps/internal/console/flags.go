package console

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/adapters/store/localdisk"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/store/secret"
)

const limitsCategory = "What a local server may reach:"

// LimitFlags returns the flags that say what a local server may reach. Every command
// that adds, changes or starts one takes them.
func LimitFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringSliceFlag{Category: limitsCategory, Name: "folder", KeepSpace: true, Usage: "let it read and write `PATH`"},
		&cli.StringSliceFlag{Category: limitsCategory, Name: "read-folder", KeepSpace: true, Usage: "let it only read `PATH`"},
		&cli.BoolFlag{Category: limitsCategory, Name: "project", Usage: "give it the project that its client starts it in"},
		&cli.BoolFlag{Category: limitsCategory, Name: "no-project", Usage: "keep it out of that project"},
		&cli.StringSliceFlag{Category: limitsCategory, Name: "allow-host", Usage: "let it contact only the hosts named, such as `HOST[:PORT]`; * is any host"},
		&cli.BoolFlag{Category: limitsCategory, Name: "no-network", Usage: "deny it the network"},
		&cli.BoolFlag{Category: limitsCategory, Name: "unconfined", Aliases: []string{"none"}, Usage: "give it all your files, and start it even where there is no sandbox"},
	}
}

// ReadLimits returns the limits that the flags give.
func ReadLimits(c *cli.Context) (server.Limits, error) {
	folders, err := existingPaths(c, "folder")
	readFolders, readErr := existingPaths(c, "read-folder")
	limits := server.Limits{Folders: folders, ReadFolders: readFolders, NoNetwork: c.Bool("no-network"), Unconfined: c.Bool("unconfined")}
	for _, list := range c.StringSlice("allow-host") {
		for host := range strings.SplitSeq(list, ",") {
			limits.AllowHosts = append(limits.AllowHosts, strings.TrimSpace(host))
		}
	}
	switch project := c.Bool("project"); {
	case project && c.Bool("no-project"):
		return limits, errors.New("give --project or --no-project, not both")
	case project || c.Bool("no-project"):
		limits.Project = &project
	}
	return limits, errors.Join(err, readErr, limits.Check())
}

// existingPaths returns the absolute paths that a flag names.
func existingPaths(c *cli.Context, flag string) (paths []string, err error) {
	for _, path := range c.StringSlice(flag) {
		if path == "" { // Abs would return the current folder
			err = fs.ErrNotExist
		} else if path, err = localdisk.Abs(path); err == nil {
			_, err = os.Stat(path)
		}
		if err != nil {
			return nil, fmt.Errorf("--%s takes a folder that exists: %w", flag, err)
		}
		paths = append(paths, path)
	}
	return paths, nil
}

// LimitArgs returns the flags that give these limits.
func LimitArgs(limits server.Limits) []string { return commandline.Flags(limits.Options()) }

// The headings of the OAuth flags in the help.
const (
	ConsentCategory  = "Consent:"
	ClientCategory   = "Your own OAuth client:"
	ProviderCategory = "Providers that bend the standards:"
)

// OAuthFlags returns the flags that `connect` and `bridge URL` share, so that the advice
// for a failed sign-in fits either command. Their aliases are the names in mcp-remote.
func OAuthFlags() []cli.Flag {
	return []cli.Flag{
		&cli.BoolFlag{Category: ConsentCategory, Name: "device", Aliases: []string{"device-code"}, Usage: "sign in with a code on another device"},
		&cli.StringSliceFlag{Category: ConsentCategory, Name: "scope", Usage: "ask for `SCOPES` instead of those that the server names"},

		&cli.StringFlag{Category: ClientCategory, Name: "client-id", Usage: "sign in as the client `ID`"},
		&cli.StringFlag{Category: ClientCategory, Name: "client-secret-file", Usage: "read its secret from `FILE`"},
		&cli.StringFlag{Category: ClientCategory, Name: "client-key-file", Usage: "read its private key from the PEM `FILE`"},
		&cli.StringFlag{Category: ClientCategory, Name: "client-key-id", Usage: "name that key `KID`"},
		&cli.StringFlag{Category: ClientCategory, Name: "client-auth", Usage: "send the secret by `METHOD`: client_secret_basic or client_secret_post"},
		&cli.StringFlag{Category: ClientCategory, Name: "client-metadata-url", Usage: "be the client that the document at `URL` describes"},

		&cli.StringFlag{Category: ProviderCategory, Name: "provider", Usage: "use the preset `NAME`: google, entra, cognito, auth0 or none", DefaultText: "by the issuer's host"},
		&cli.StringFlag{Category: ProviderCategory, Name: "resource", Usage: "send `VALUE` as the resource; or auto, or omit"},
		&cli.StringFlag{Category: ProviderCategory, Name: "audience", Usage: "ask for a token for the API `VALUE`"},
		&cli.StringSliceFlag{Category: ProviderCategory, Name: "authorize-param", Usage: "add `NAME=VALUE` to the authorization request"},
		&cli.StringFlag{Category: ProviderCategory, Name: "issuer", Aliases: []string{"authorization-server"}, Usage: "expect the issuer `URL`, and no other"},
		&cli.BoolFlag{Category: ProviderCategory, Name: "assume-s256", Usage: "use PKCE although the provider does not list it"},
		&cli.BoolFlag{Category: ProviderCategory, Name: "no-offline-access", Usage: "do not add the scope offline_access"},
		&cli.BoolFlag{Category: ProviderCategory, Name: "use-id-token", Usage: "show the server the ID token"},
		&cli.StringFlag{Category: ProviderCategory, Name: "token-endpoint", Usage: "with client credentials, skip discovery and ask `URL`"},
	}
}

// ReadOAuthSettings returns the settings that those flags give. It leaves out the client's
// secret and key, since the commands differ in where these may come from.
func ReadOAuthSettings(c *cli.Context) (oauth.Settings, error) {
	text := func(flag string) string { return strings.TrimSpace(c.String(flag)) }
	params, err := oauth.ParseParams(c.StringSlice("authorize-param"))
	return oauth.Settings{
		Preset: oauth.Preset(text("provider")), NoOfflineAccess: c.Bool("no-offline-access"),
		Scopes:   oauth.ParseScopes(c.StringSlice("scope")...),
		Resource: secret.New(text("resource")), Audience: secret.New(text("audience")), Params: params,
		Issuer: text("issuer"), AssumeS256: c.Bool("assume-s256"), UseIDToken: c.Bool("use-id-token"), Device: c.Bool("device"),
		TokenEndpoint: text("token-endpoint"), ClientMetadataURL: text("client-metadata-url"),
		Client: oauth.Client{ID: text("client-id"), KeyID: text("client-key-id"), Method: oauth.Method(text("client-auth"))},
	}, err
}
