package gateway

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/console"
	"github.com/toolgate/toolgate/apps/internal/home"
	"github.com/toolgate/toolgate/core/signin"
)

func disconnectCommand() *cli.Command {
	return &cli.Command{
		Name:      "disconnect",
		Usage:     "drop a server's credentials and keep the server",
		ArgsUsage: "SERVER",
		Flags:     []cli.Flag{&cli.BoolFlag{Name: "revoke", Usage: "also ask the provider to end the grant, which other agents may share"}},
		Action:    home.Action(disconnect),
	}
}

func disconnect(c *cli.Context, h *home.Home) error {
	args, err := console.Args(c, 1, 1)
	if err != nil {
		return err
	}
	id, err := h.Server(args[0])
	if err != nil {
		return err
	}
	done, err := h.SignIn.Disconnect(c.Context, id, c.Bool("revoke"))
	if err != nil && done.Revocation != signin.Failed {
		return err
	}
	dropped := "It held no credentials."
	if len(done.Dropped) > 0 {
		dropped = "Dropped " + strings.Join(done.Dropped, ", ") + "."
	}
	console.Print(c, fmt.Sprintf("Disconnected %s. %s", id.Name, dropped))
	if len(done.Borrowers) > 0 {
		console.Print(c, "It is disconnected too for those that borrow it: "+strings.Join(done.Borrowers, ", ")+".")
	}
	if said := done.Revocation.Explain(); said != "" {
		console.Print(c, said)
	}
	return err
}
