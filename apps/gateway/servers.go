package gateway

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/console"
	"github.com/toolgate/toolgate/apps/internal/home"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/server"
)

func removeCommand() *cli.Command {
	return &cli.Command{
		Name:      "remove",
		Usage:     "remove a server with its credentials and its entry",
		ArgsUsage: "SERVER",
		Action: home.Action(func(c *cli.Context, h *home.Home) error {
			args, err := console.Args(c, 1, 1)
			if err != nil {
				return err
			}
			if _, err := administer(c, h, admin.ServerRemove, admin.OfServer{Agent: h.Agent(), Name: args[0]}); err != nil {
				return err
			}
			console.Print(c, fmt.Sprintf("Removed %s from agent %s. If a client was set up, `toolgate setup CLIENT` drops its entry there.", args[0], h.Agent()))
			return nil
		}),
	}
}

func listCommand() *cli.Command {
	return &cli.Command{
		Name:   "list",
		Usage:  "list the servers of every agent, or of the one named",
		Flags:  []cli.Flag{console.JSONFlag()},
		Action: home.Action(listServers),
	}
}

func listServers(c *cli.Context, h *home.Home) error {
	if _, err := console.Args(c, 0, 0); err != nil {
		return err
	}
	rows, err := h.Roster.Summaries(c.Context, h.NamedAgent)
	if err != nil {
		return err
	}
	return console.Table[server.Summary]{
		Headings: []string{"AGENT", "SERVER", "STATUS", "WHERE", "SIGN-IN", "HEADERS AND VARIABLES", "SHARED"},
		Cells: func(r server.Summary) []string {
			names := strings.Join(append(r.HeaderNames, r.EnvNames...), ", ")
			return []string{r.Agent, r.Name, string(r.Status), r.Host + r.Program, r.SignIn(), names, r.Sharing()}
		},
		Empty: "No servers yet. `toolgate setup CLIENT` takes over a client's, and `toolgate install` finds new ones.",
	}.Print(c, rows)
}
