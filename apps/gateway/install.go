package gateway

import (
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/console"
	"github.com/toolgate/toolgate/apps/internal/home"
	"github.com/toolgate/toolgate/core/catalogue"
	"github.com/toolgate/toolgate/core/install"
)

func installCommands() []*cli.Command {
	return []*cli.Command{{
		Name:      "install",
		Usage:     "install a server from the catalogue",
		ArgsUsage: "NAME",
		Flags: append(valueFlags(),
			&cli.StringFlag{Name: "as", Usage: "call the server `NAME`"},
			&cli.BoolFlag{Name: "no-probe", Usage: "save it without starting it once"},
		),
		Action: home.Action(installServer),
	}}
}

func installServer(c *cli.Context, h *home.Home) error {
	args, err := console.Args(c, 1, 1)
	if err != nil {
		return err
	}
	entry, found := catalogue.Find(args[0])
	if !found {
		return errors.New("the catalogue has no such server")
	}
	order := install.Order{Agent: h.Agent(), Name: c.String("as"), Candidate: entry.Candidate}
	if order.Values, err = givenValues(c); err != nil {
		return err
	}
	plan, err := planOrder(c, h, order)
	if err != nil {
		return err
	}
	if err := confirm(c, "Install it?"); err != nil {
		return err
	}
	outcome, err := installPlan(c, h, plan)
	if err == nil {
		printEntry(c, outcome.Entry)
	}
	return err
}
