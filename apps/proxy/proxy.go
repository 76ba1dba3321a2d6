// Package proxy is the command that relays a client on stdio to a local server.
package proxy

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/server"
)

// Command returns `toolgate proxy`.
func Command() *cli.Command {
	return &cli.Command{
		Name:        "proxy",
		Usage:       "relay a client on stdio to a local server, through the gate",
		ArgsUsage:   "--server SERVER [-- COMMAND [ARG...]]",
		Description: "Runs the stored command, or the one given, which gets no stored secret.",
		Flags: append(console.LimitFlags(),
			&cli.StringFlag{Name: "server", Usage: "the server's `NAME`, which rules match"},
			&cli.BoolFlag{Name: "spawn-scoped", Usage: "only connect to the launcher of the run that this is part of"},
		),
		Action: func(c *cli.Context) error {
			if c.Bool("spawn-scoped") {
				return joinRun(c)
			}
			return console.WithHome(relay)(c)
		},
	}
}

func relay(c *cli.Context, h *home.Home) error {
	_, words, err := console.CommandLine(c, 0)
	if err != nil {
		return err
	}
	limits, err := console.ReadLimits(c)
	switch {
	case err != nil:
		return err
	case !c.IsSet("server"):
		return fmt.Errorf("name the server with --server; see `%s --help`", c.Command.HelpName)
	case len(words) > 0:
		command := server.NewCommand(words)
		command.Author, command.Limits = server.User, limits
		return h.Relay(c.Context, c.String("server"), &command)
	case !limits.IsZero():
		return errors.New("what a stored server may reach is changed with `toolgate confine`")
	}
	return h.Relay(c.Context, c.String("server"), nil)
}
