package gateway

import (
	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/automation/toolloop"
)

func modelKeyCommand() *cli.Command {
	return &cli.Command{
		Name:  "model-key",
		Usage: "keep the key of the agent's endpoint, for the openai runtime",
		Subcommands: []*cli.Command{
			{Name: "set", Usage: "read the key from stdin and seal it", Action: noArgs(setModelKey)},
			{Name: "remove", Usage: "forget the key", Action: noArgs(removeModelKey)},
		},
	}
}

func setModelKey(c *cli.Context, h *home.Home) error {
	owner, err := h.Roster.Agent(h.Agent())
	if err != nil {
		return err
	}
	key, err := console.ReadSecret(c, "Key")
	if err == nil {
		err = toolloop.SetKey(c.Context, h.Vault, h.Audit, owner, key, person())
	}
	if err == nil {
		console.Tell(c, "The key of "+owner.Name+" is sealed.")
	}
	return err
}

func removeModelKey(c *cli.Context, h *home.Home) error {
	return toolloop.RemoveKey(c.Context, h.Vault, h.Audit, h.Agent(), person())
}
