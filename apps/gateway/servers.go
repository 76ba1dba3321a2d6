package gateway

import (
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/console"
	"github.com/toolgate/toolgate/apps/internal/home"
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
			if err := h.Installer.Remove(c.Context, server.ID{Agent: h.Agent(), Name: args[0]}); err != nil {
				return err
			}
			console.Print(c, fmt.Sprintf("Removed %s from agent %s.", args[0], h.Agent()))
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

// serverRow holds names, never values.
type serverRow struct {
	server.ID
	Status       server.Status `json:"status"`
	Auth         server.Auth   `json:"auth,omitzero"`
	Host         string        `json:"host,omitzero"`
	HeaderNames  []string      `json:"header_names,omitempty"`
	ServerStream bool          `json:"server_stream,omitzero"`
	Program      string        `json:"program,omitzero"`
	EnvNames     []string      `json:"env_names,omitempty"`
	Created      time.Time     `json:"created"`
	Updated      time.Time     `json:"updated"`
}

func listServers(c *cli.Context, h *home.Home) error {
	if _, err := console.Args(c, 0, 0); err != nil {
		return err
	}
	records, err := h.Installer.Servers(c.Context, h.NamedAgent)
	if err != nil {
		return err
	}
	rows := make([]serverRow, len(records))
	for i, record := range records {
		rows[i] = describeServer(record)
	}
	return console.Table[serverRow]{
		Headings: []string{"AGENT", "SERVER", "STATUS", "WHERE", "SIGN-IN", "HEADERS AND VARIABLES"},
		Cells: func(r serverRow) []string {
			names := strings.Join(append(r.HeaderNames, r.EnvNames...), ", ")
			return []string{r.Agent, r.Name, string(r.Status), r.Host + r.Program, string(r.Auth), names}
		},
		Empty: "No servers yet. `toolgate add` adds a local one, and `toolgate connect` a remote one.",
	}.Print(c, rows)
}

func describeServer(record server.Record) serverRow {
	row := serverRow{ID: record.ID, Status: record.Status, Created: record.Created, Updated: record.Updated}
	if remote := record.Remote; remote != nil {
		row.Auth, row.Host, row.ServerStream = remote.Auth, remote.Host(), remote.ServerStream
		for _, header := range remote.Headers {
			row.HeaderNames = append(row.HeaderNames, header.Name)
		}
	}
	if command := record.Command; command != nil {
		row.Program = filepath.Base(command.Program)
		for _, variable := range command.Env {
			row.EnvNames = append(row.EnvNames, variable.Name)
		}
	}
	return row
}
