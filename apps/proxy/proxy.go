// Package proxy is the command that relays a client on stdio to a local server.
package proxy

import (
	"errors"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/runtimes"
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
	if err := console.CheckEntry(c); err != nil {
		return err
	}
	id := server.ID{Agent: console.Agent(c), Name: c.String("server")}
	limits, err := console.ReadLimits(c)
	switch {
	case err != nil:
		return err
	case !c.IsSet("server"):
		return fmt.Errorf("name the server with --server; see `%s --help`", c.Command.HelpName)
	case len(words) > 0:
		command := server.NewCommand(words)
		command.Author, command.Limits = server.User, limits
		return h.Relay(c.Context, id, &command)
	case !limits.IsZero():
		return errors.New("what a stored server may reach is changed with `toolgate confine`")
	}
	return h.Relay(c.Context, id, nil)
}

// joinRun connects the client to the launcher of its run. It opens no home, since the
// launcher holds the keys, and knows the agent and the lane.
func joinRun(c *cli.Context) error {
	if c.Args().Present() {
		return errors.New("--spawn-scoped starts nothing, so it takes no command")
	}
	if err := server.CheckName("server", c.String("server")); err != nil {
		return err
	}
	return runtimes.ConnectToRun(c.Context, os.Getenv(runtimes.SocketVariable), c.String("server"), os.Stdin, os.Stdout)
}
