package gateway

import (
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/config/clientconfig"
	"github.com/toolgate/toolgate/adapters/stdio"
	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/registry/catalogue"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

func addCommand() *cli.Command {
	return &cli.Command{
		Name:      "add",
		Usage:     "add a local server, or replace one",
		ArgsUsage: "SERVER [--env NAME[=VALUE]]... -- COMMAND [ARG...]",
		Flags: append([]cli.Flag{
			&cli.StringSliceFlag{Name: "env", Aliases: []string{"e"}, KeepSpace: true, Usage: "set `NAME=VALUE`; NAME alone takes the value from this environment, or asks for it"},
			&cli.StringFlag{Name: "dir", Usage: "run the server in `DIR`", DefaultText: "here if the command names a relative path, else where the client runs"},
			noProbeFlag(),
		}, console.LimitFlags()...),
		Action: console.WithHome(addServer),
	}
}

func addServer(c *cli.Context, h *home.Home) error {
	args, words, err := console.CommandLine(c, 1)
	if err != nil || len(words) == 0 {
		return console.UsageError(c)
	}
	id, err := h.Server(args[0])
	if err != nil {
		return err
	}
	command := server.NewCommand(words)
	command.Dir, command.Author = c.String("dir"), server.User
	for _, text := range c.StringSlice("env") {
		variable, err := server.ParseVariable(text, func(name string) (secret.Text, error) { return variableValue(c, name) })
		if err != nil {
			return fmt.Errorf("--env: %w", err)
		}
		command.Env = append(command.Env, variable)
	}
	if command.Limits, err = console.ReadLimits(c); err != nil {
		return err
	}
	if err := install.CheckLimits(&command); err != nil {
		return err
	}
	if command, err = stdio.ResolvePaths(command, os.Environ()); err != nil {
		return err
	}
	reach := h.Installer().Reach(server.Record{ID: id, Command: &command})
	if command.Limits, err = askAgreement(c, id.Name, command.Limits, &reach); err != nil {
		return err
	}

	record, entry, err := h.Roster.Add(c.Context, id, command, probe(c, h))
	if err != nil {
		return err
	}
	console.Print(c, fmt.Sprintf("Added %s for agent %s. `toolgate tools %[1]s` shows what it may do.", id.Name, id.Agent)+
		describeReach(new(h.Installer().Reach(record)), func(more server.Limits) string { return h.ConfineCommand(id, more) }))
	if command.Dir != "" {
		console.Print(c, "It runs in "+command.Dir+".")
	}
	if known, found := catalogue.ForPackage(scan.Command(command, scan.ProtectedFolders{}).Package); found {
		console.Print(c, "Installed with `toolgate install "+known.Name+"`, it would come with its tools' effects.")
	}
	printEntry(c, entry)
	return nil
}

// probe starts a server once before it is saved. It is nil if --no-probe is given.
func probe(c *cli.Context, h *home.Home) func(server.Record) error {
	if c.Bool("no-probe") {
		return nil
	}
	return func(record server.Record) error {
		config, err := h.Gate(record.ID, &record)
		if err != nil {
			return err
		}
		if err := gate.RefreshTools(c.Context, config); err != nil {
			return fmt.Errorf("%w\nNothing was saved. Mend the command, or save it as it is with --no-probe", err)
		}
		return nil
	}
}

// printEntry says how to point a client at an entry.
func printEntry(c *cli.Context, entry install.Entry) {
	start := console.Quote(append([]string{entry.Command}, entry.Args...)...)
	console.Print(c, fmt.Sprintf(`
%s gives it to a client that lacks it (%s). Or by hand:
  One session:  claude --mcp-config %s
  Any client:   %s`, "`toolgate setup CLIENT`", strings.Join(clientconfig.ClientNames(), ", "), console.Quote(entry.File), start))
	if os.Getenv("TOOLGATE_KEY_FILE") != "" {
		console.Print(c, "The client must pass on TOOLGATE_KEY_FILE, which the entry does not hold.")
	}
}
