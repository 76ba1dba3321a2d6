// Package bridge is the command that relays a client on stdio to a remote server.
package bridge

import (
	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/console"
	"github.com/toolgate/toolgate/apps/internal/home"
)

// Command returns `toolgate bridge`.
func Command() *cli.Command {
	return &cli.Command{
		Name:      "bridge",
		Usage:     "relay a client on stdio to a remote server, through the gate",
		ArgsUsage: "--server SERVER",
		Flags:     []cli.Flag{&cli.StringFlag{Name: "server", Usage: "the connected server's `NAME`"}},
		Action: home.Action(func(c *cli.Context, h *home.Home) error {
			if _, err := console.Args(c, 0, 0); err != nil {
				return err
			}
			return h.Relay(c, nil)
		}),
	}
}
