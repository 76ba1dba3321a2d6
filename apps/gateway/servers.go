package gateway

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/signin"
)

func listCommand() *cli.Command {
	return &cli.Command{
		Name:   "list",
		Usage:  "list the servers of every agent, or of the one named",
		Flags:  []cli.Flag{console.JSONFlag()},
		Action: noArgs(listServers),
	}
}

func listServers(c *cli.Context, h *home.Home) error {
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

func removeCommand() *cli.Command {
	return &cli.Command{Name: "remove", Usage: "remove a server with its credentials and its entry", ArgsUsage: "SERVER", Action: oneArg(removeServer)}
}

func removeServer(c *cli.Context, h *home.Home, name string) error {
	removed, err := administer(c, h, admin.ServerRemove, admin.OfServer{Agent: h.Agent(), Name: name})
	if err != nil {
		return err
	}
	console.Print(c, fmt.Sprintf("Removed %s from agent %s. If a client was set up, `toolgate setup CLIENT` drops its entry there.", name, h.Agent()))
	for _, place := range removed.Data {
		console.Print(c, "Its data is still in "+plaintext.Line(place))
	}
	return nil
}

func disconnectCommand() *cli.Command {
	return &cli.Command{
		Name:      "disconnect",
		Usage:     "drop a server's credentials and keep the server",
		ArgsUsage: "SERVER",
		Flags:     []cli.Flag{&cli.BoolFlag{Name: "revoke", Usage: "also ask the provider to end the grant, which other agents may share"}},
		Action:    oneArg(disconnect),
	}
}

func disconnect(c *cli.Context, h *home.Home, name string) error {
	id, err := h.Server(name)
	if err != nil {
		return err
	}
	done, err := h.SignIn.Disconnect(c.Context, id, c.Bool("revoke"), "")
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
