package gateway

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/admin"
)

func shareCommand() *cli.Command {
	return &cli.Command{
		Name: "share", Usage: "let other agents use a server's sign-in or secrets, each under its own rules", ArgsUsage: "SERVER",
		Description: "--agent names the owner.",
		Flags:       []cli.Flag{withFlag()}, Action: onOwnServer(share),
	}
}

func unshareCommand() *cli.Command {
	return &cli.Command{
		Name: "unshare", Usage: "take a shared server from some agents, or from all but its owner", ArgsUsage: "SERVER",
		Flags: []cli.Flag{withFlag(), &cli.BoolFlag{Name: "all", Usage: "every agent that borrows it"}, yesFlag()}, Action: onOwnServer(unshare),
	}
}

func handOverCommand() *cli.Command {
	return &cli.Command{
		Name: "handover", Usage: "make another of a shared server's agents its owner", ArgsUsage: "SERVER",
		Flags: []cli.Flag{&cli.StringFlag{Name: "to", Usage: "the `AGENT` that is to own it"}}, Action: onOwnServer(handOver),
	}
}

func withFlag() cli.Flag {
	return &cli.StringSliceFlag{Name: "with", Usage: "the other `AGENTS`, with commas between them"}
}

func onOwnServer(run func(*cli.Context, *home.Home, admin.OfServer) error) cli.ActionFunc {
	return oneArg(func(c *cli.Context, h *home.Home, name string) error {
		return run(c, h, namedServer(c, name))
	})
}

func otherAgents(c *cli.Context) []string {
	return strings.Fields(strings.ReplaceAll(strings.Join(c.StringSlice("with"), ","), ",", " "))
}

func share(c *cli.Context, h *home.Home, named admin.OfServer) error {
	with := otherAgents(c)
	if len(with) == 0 {
		return fmt.Errorf("name the agents with --with; see `%s --help`", c.Command.HelpName)
	}
	shared, err := administer(c, h, admin.ServerShare, admin.Share{OfServer: named, With: with})
	if err != nil {
		return err
	}
	console.Print(c, fmt.Sprintf("Agent %s shares %s with %s. Each has its own rules for it, and an entry in its workspace's .mcp.json.",
		named.Agent, named.Name, strings.Join(shared.With, ", ")))
	return nil
}

func unshare(c *cli.Context, h *home.Home, named admin.OfServer) error {
	p := admin.Unshare{Share: admin.Share{OfServer: named, With: otherAgents(c)}, All: c.Bool("all")}
	if p.All == (len(p.With) > 0) {
		return fmt.Errorf("give either --with or --all; see `%s --help`", c.Command.HelpName)
	}
	planned, err := administer(c, h, admin.ServerUnsharePreview, p)
	if err != nil {
		return err
	}
	if p.Digest, err = confirmPlan(c, planned, "Take "+named.Name+" away?"); err != nil {
		return err
	}
	done, err := administer(c, h, admin.ServerUnshare, p)
	if len(done.Agents) > 0 {
		console.Print(c, fmt.Sprintf("Took %s from %s.", named.Name, strings.Join(done.Agents, ", "))+describeLosses("Replaced", "Deleted", done.Changes))
	}
	return err
}

func handOver(c *cli.Context, h *home.Home, named admin.OfServer) error {
	to := strings.TrimSpace(c.String("to"))
	if to == "" {
		return fmt.Errorf("name the new owner with --to; see `%s --help`", c.Command.HelpName)
	}
	_, err := administer(c, h, admin.ServerHandOver, admin.HandOver{OfServer: named, To: to})
	return conclude(c, err, fmt.Sprintf("Agent %s now owns %s, and %s borrows it.", to, named.Name, named.Agent))
}
