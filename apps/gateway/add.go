package gateway

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/config/clientconfig"
	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/registry/install"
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
			// It has no --yes, which would be taken from a command such as `npx --yes PACKAGE`.
			&cli.BoolFlag{Name: "replace", Usage: "replace a server of that name without asking"},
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
	p := admin.NewServer{OfServer: namedServer(c, args[0]), Command: words[0], Args: server.NewCommand(words).Args, NoProbe: c.Bool("no-probe")}
	if c.String("dir") != "" {
		if p.Dir, err = filepath.Abs(c.String("dir")); err != nil {
			return err
		}
	}
	for _, text := range c.StringSlice("env") {
		variable, err := server.ParseVariable(text, func(name string) (secret.Text, error) { return variableValue(c, name) })
		if err != nil {
			return fmt.Errorf("--env: %w", err)
		}
		p.Variables = append(p.Variables, variable)
	}
	if p.Limits, err = console.ReadLimits(c); err != nil {
		return err
	}
	preview, err := administer(c, h, admin.ServerAddPreview, p)
	if err != nil {
		return err
	}
	if p.Limits, err = askAgreement(c, p.Name, p.Limits, &preview.Reach); err != nil {
		return err
	}
	if mayAsk(c) && !c.Bool("replace") {
		if preview, err = administer(c, h, admin.ServerAddPreview, p); err != nil { // The limits are part of the plan.
			return err
		}
		if p.Digest, err = confirmPlan(c, preview.Plan, "Replace "+p.Name+"?"); err != nil {
			return err
		}
	}
	added, err := administer(c, h, admin.ServerAdd, p)
	if err == nil {
		printAdded(c, h, added)
	}
	return err
}

func printAdded(c *cli.Context, h *home.Home, added admin.AddedServer) {
	console.Print(c, fmt.Sprintf("Added %s for agent %s. `toolgate tools %[1]s` shows what it may do.", added.Name, added.Agent)+
		describeLosses("Replaced", "Deleted", added.Changes)+describeReach(&added.Reach, confineCommandOf(h, added.ID)))
	printIfDisabled(c, added.Name, added.Status)
	if added.Dir != "" {
		console.Print(c, "It runs in "+added.Dir+".")
	}
	for _, overlap := range added.Overlaps {
		console.Print(c, overlap)
	}
	printEntry(c, added.Entry)
}

// printEntry says how to point a client at an entry, unless the server is only for the clients that have it.
func printEntry(c *cli.Context, entry install.Entry) {
	if entry.File == "" {
		return
	}
	start := plaintext.ShellQuote(append([]string{entry.Command}, entry.Args...)...)
	console.Print(c, fmt.Sprintf(`
%s gives it to a client that lacks it (%s). Or by hand:
  One session:  claude --mcp-config %s
  Any client:   %s`, "`toolgate setup CLIENT`", strings.Join(clientconfig.ClientNames(), ", "), plaintext.ShellQuote(entry.File), start))
	if os.Getenv("TOOLGATE_KEY_FILE") != "" {
		console.Print(c, "The client must pass on TOOLGATE_KEY_FILE, which the entry does not hold.")
	}
}
