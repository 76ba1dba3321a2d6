// Package bridge is the command that relays a client on stdio to all of an
// agent's servers, to a stored remote one, or to one at a URL, with the flags of mcp-remote.
package bridge

import (
	"context"
	"fmt"
	"slices"

	"github.com/rs/zerolog"
	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/server/signin"
)

// Command returns `toolgate bridge`.
func Command() *cli.Command {
	return &cli.Command{
		Name:      "bridge",
		Usage:     "relay a client on stdio to a remote server, or to all of an agent's servers",
		ArgsUsage: "[--server SERVER | URL [PORT]]",
		Description: "With neither, it merges all of the agent's servers, local and remote, into one.\n" +
			"With --server alone it relays to a connected server, through the gate.\n" +
			"With a URL it stands in for `npx -y mcp-remote`, and signs in when the server asks.\n" +
			"PORT is where the browser then comes back to; 0 is any.",
		Flags:       flags(),
		Subcommands: []*cli.Command{listCommand(), forgetCommand()},
		Action:      console.WithHome(run),
	}
}

func run(c *cli.Context, h *home.Home) error {
	args, err := console.Args(c, 0, 2)
	if err != nil {
		return err
	}
	if !c.Args().Present() {
		if others := slices.DeleteFunc(c.LocalFlagNames(), func(name string) bool { return name == "server" }); len(others) > 0 {
			return fmt.Errorf("--%s goes with a URL; `toolgate connect` sets up a stored server", others[0])
		}
		if !c.IsSet("server") {
			return h.RelayMerged(c.Context)
		}
		return h.Relay(c.Context, c.String("server"), nil)
	}
	switch {
	case c.Bool("debug"):
		h.Log = h.Log.Level(zerolog.DebugLevel)
	case c.Bool("silent"):
		h.Log = h.Log.Level(zerolog.Disabled)
	}
	typed, err := readTyped(c, args[0], args[1])
	if err != nil {
		return err
	}
	h.Log.Debug().Str("host", typed.URL.Host).Str("sign-in", string(typed.Server.Remote.Auth)).Msg("relaying")
	typed.Server.Connect = func(ctx context.Context, request signin.Request) error {
		_, err := console.Connect(ctx, c, h, request, typed.Consent)
		if err != nil && ctx.Err() == nil { // the client may have been answered in the server's place by now
			h.Log.Error().Msg("the sign-in failed: " + commandline.Describe(err))
		}
		return err
	}
	return h.RelayTyped(c.Context, typed.Typed)
}
