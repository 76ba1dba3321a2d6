package gateway

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/config/clientconfig"
	"github.com/toolgate/toolgate/adapters/store/localdisk"
	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server"
)

func setupCommand() *cli.Command {
	return &cli.Command{
		Name:      "setup",
		Usage:     "put the servers of all your clients behind the gate, or those of one",
		ArgsUsage: "[CLIENT]",
		Description: "It starts each server once, shows a plan, and asks. Each client and each project keeps the servers that it has. " +
			"A client that is named also gets those that you have installed, added or connected. The clients are " + strings.Join(clientconfig.ClientNames(), ", ") + ".",
		Flags: append(valueFlags(),
			&cli.BoolFlag{Name: "dry-run", Usage: "show what would change"},
			&cli.BoolFlag{Name: "verbose", Usage: "also show each server's tools, what it may reach, and the output of one that fails"},
			console.JSONFlag(),
			&cli.BoolFlag{Name: "undo", Usage: "put the clients' entries back"},
			&cli.StringSliceFlag{Name: "add", Usage: "also give the client the stored server `NAME`"},
			&cli.StringSliceFlag{Name: "skip", Usage: "leave the entries and the server called `NAME` as they are"},
			&cli.StringSliceFlag{Name: "accept", Usage: "follow the project in the change of its committed entry `NAME`"},
			&cli.StringSliceFlag{Name: "keep", Usage: "keep the old server of the changed committed entry `NAME`, and stop reporting that change"},
			&cli.StringFlag{Name: "file", Usage: "set up only the client's config at `PATH`"},
			&cli.StringSliceFlag{Name: "allow-private", Usage: "let the servers use `HOST|CIDR` on a private network"},
			&cli.StringSliceFlag{Name: "folder", Usage: "let a local server read and write a folder, given as `NAME=PATH`"},
			&cli.StringSliceFlag{Name: "read-folder", Usage: "let a local server read a folder, given as `NAME=PATH`"},
			&cli.StringSliceFlag{Name: "allow-host", Usage: "keep a local server to these hosts, each given as `NAME=HOST[:PORT]`"},
			&cli.StringSliceFlag{Name: "project", Usage: "give the local server `NAME` the project that its client starts it in"},
			&cli.StringSliceFlag{Name: "unconfined", Usage: "take over the local server `NAME` with all your files, also where there is no sandbox"},
			&cli.StringFlag{Name: "backups", Usage: "only write the kept versions of the workspace's .mcp.json into `DIR`"},
		),
		Action: console.WithHome(setUpClients),
	}
}

func setUpClients(c *cli.Context, h *home.Home) error {
	if c.IsSet("backups") {
		written, err := administer(c, h, admin.SetupBackups, admin.EntryBackups{OfAgent: admin.OfAgent{Agent: console.Agent(c)}, Dir: c.String("backups")})
		if err == nil {
			console.Print(c, cmp.Or(strings.Join(written, "\n"), "No earlier version of the workspace's .mcp.json is kept."))
		}
		return err
	}
	args, err := console.Args(c, 0, 1)
	if err != nil {
		return err
	}
	p := admin.ClientSetup{Setup: h.Setup(console.Agent(c), c.StringSlice("allow-private"))}
	p.SetupRequest = install.SetupRequest{
		Client: strings.Join(args, ""), File: c.String("file"), Add: commaSeparated(c, "add"), Skip: commaSeparated(c, "skip"), MayAsk: mayAsk(c),
		Accept: commaSeparated(c, "accept"), Keep: commaSeparated(c, "keep"),
	}
	if c.Bool("undo") {
		return undoSetup(c, h, p)
	}
	if p.Values, err = givenValues(c); err != nil {
		return err
	}
	if p.Limits, err = limitsByName(c); err != nil {
		return err
	}
	return setUp(c, h, p)
}

// limitsByName reads the flags that give limits to servers, each of which starts with a server's name.
func limitsByName(c *cli.Context) (map[string]server.Limits, error) {
	limits := map[string]server.Limits{}
	for _, flag := range []string{"folder", "read-folder", "allow-host"} {
		for _, text := range c.StringSlice(flag) {
			name, value, _ := strings.Cut(text, "=")
			if value == "" {
				return nil, fmt.Errorf("--%s takes a server's name, an equals sign and the value", flag)
			}
			more := server.Limits{AllowHosts: []string{value}}
			if flag != "allow-host" {
				path, err := localdisk.Abs(value)
				if err == nil {
					_, err = os.Stat(path)
				}
				if err != nil {
					return nil, fmt.Errorf("--%s takes a folder that exists: %w", flag, err)
				}
				if more = (server.Limits{Folders: []string{path}}); flag == "read-folder" {
					more = server.Limits{ReadFolders: []string{path}}
				}
			}
			limits[name] = limits[name].With(more)
		}
	}
	for _, name := range commaSeparated(c, "project") {
		limits[name] = limits[name].With(server.Limits{Project: new(true)})
	}
	for _, name := range commaSeparated(c, "unconfined") {
		limits[name] = server.Limits{Unconfined: true}
	}
	return limits, nil
}

func setUp(c *cli.Context, h *home.Home, p admin.ClientSetup) (err error) {
	if err = reviewSetup(c, h, &p); err != nil {
		return err
	}
	if tried := serverNames(p.Plan, (*install.SetupServer).Tried); tried != nil {
		console.Tell(c, "Starting or contacting these servers, to list their tools: "+shortList(c, tried))
	}
	if p.Plan, err = administer(c, h, admin.SetupTry, p); err != nil {
		return err
	}
	// With --json the plan is for the person who is asked, and stdout has only the outcome.
	show := console.Print
	if c.Bool("json") {
		show = console.Tell
	}
	if !c.Bool("json") || p.MayAsk {
		show(c, describeSetup(c, h, p))
	}
	if !p.Plan.HasChanges() || c.Bool("dry-run") {
		if c.Bool("json") {
			return console.PrintJSON(c, reportSetup(p.Plan, false))
		} else if p.Plan.HasChanges() {
			console.Print(c, "Nothing was changed.")
		}
		return nil
	}
	if err := goAhead(c, "Go ahead?"); err != nil {
		return err
	}
	_, err = administer(c, h, admin.SetupApply, p)
	if c.Bool("json") {
		return cmp.Or(console.PrintJSON(c, reportSetup(p.Plan, err == nil)), err)
	}
	for _, planned := range p.Plan.Servers {
		printDataNotes(c, map[string][]string{planned.Spec.ID.Name: planned.DataNotes})
	}
	if err == nil {
		console.Print(c, describeOutcome(c, p))
	}
	return err
}

func undoSetup(c *cli.Context, h *home.Home, p admin.ClientSetup) error {
	method := admin.SetupUndo
	if c.Bool("dry-run") {
		method = admin.SetupUndoPreview
	}
	all, err := administer(c, h, method, p)
	if c.Bool("json") && all != nil {
		return cmp.Or(console.PrintJSON(c, all), err)
	}
	var clients []string
	for _, undone := range all {
		clients = append(clients, undone.Title)
		console.Print(c, undone.Title+": "+shortPath(undone.Path))
		for _, list := range []struct {
			what  string
			names []string
		}{{"restore", undone.Restored}, {"remove", undone.Removed}, {"leave alone, since changed or removed", undone.Kept}} {
			if list.names != nil {
				console.Print(c, "  "+list.what+": "+shortPaths(shortList(c, list.names)))
			}
		}
		switch printDataNotes(c, undone.Notes); {
		case c.Bool("dry-run"):
		case undone.Exact:
			console.Print(c, "  The file is as it was, byte for byte.")
		default:
			console.Print(c, "  The file had changed since, so only those entries were put back.")
		}
	}
	if c.Bool("dry-run") {
		return conclude(c, err, "Nothing was changed.")
	}
	return conclude(c, err, "Restart "+joinWithAnd(clients)+". The servers are still in Toolgate; `toolgate remove NAME` drops one.")
}

// printDataNotes shows, for each entry, what became of its server's data.
func printDataNotes(c *cli.Context, notes map[string][]string) {
	for _, name := range slices.Sorted(maps.Keys(notes)) {
		for _, note := range notes[name] {
			console.Print(c, plaintext.Line("  "+shortPaths(name)+": "+note))
		}
	}
}
