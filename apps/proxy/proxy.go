// Package proxy is the command that relays a client on stdio to a local server.
package proxy

import (
	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/console"
	"github.com/toolgate/toolgate/apps/internal/home"
	"github.com/toolgate/toolgate/core/server"
)

// Command returns `toolgate proxy`.
func Command() *cli.Command {
	return &cli.Command{
		Name:        "proxy",
		Usage:       "relay a client on stdio to a local server, through the gate",
		ArgsUsage:   "--server SERVER [-- COMMAND [ARG...]]",
		Description: "Runs the stored command, or the one given, which gets no stored secret.",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "server", Usage: "the server's `NAME`, which rules match"},
			&cli.BoolFlag{Name: "spawn-scoped", Usage: "only connect to the launcher of the run that this is part of"},
		},
		Action: func(c *cli.Context) error {
			if c.Bool("spawn-scoped") {
				return joinRun(c)
			}
			return home.Action(relay)(c)
		},
	}
}

func relay(c *cli.Context, h *home.Home) error {
	_, words, err := console.CommandLine(c, 0)
	if err != nil {
		return err
	}
	if len(words) == 0 {
		return h.Relay(c, nil)
	}
	return h.Relay(c, new(server.NewCommand(words)))
}
