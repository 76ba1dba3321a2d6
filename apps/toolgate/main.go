// Command toolgate gives AI agents tools from MCP servers without giving them the keys.
package main

import (
	"cmp"
	"context"
	_ "embed"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/apps/bridge"
	"github.com/toolgate/toolgate/apps/gateway"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/apps/proxy"
)

//go:embed examples.txt
var examples console.Examples

// version is set when a release is linked. Go records none under -buildvcs=false.
var version string

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop) // a second signal ends the program at once
	os.Exit(console.Run(ctx, app(), examples, os.Args))
}

func app() *cli.App {
	build, _ := debug.ReadBuildInfo()
	return &cli.App{
		Name:     "toolgate",
		HelpName: "toolgate",
		Usage:    "give AI agents tools from MCP servers without giving them the keys",
		Version:  cmp.Or(version, build.Main.Version),
		Flags:    console.HomeFlags(),
		Commands: slices.Concat(
			gateway.Commands(),
			console.InCategory("What a client's config starts", bridge.Command(gateway.BridgeCommands()...), proxy.Command()),
			console.InCategory("The shell", console.CompletionCommand()),
		),
		DefaultCommand: gateway.StatusCommand,
		Writer:         os.Stdout,
		ErrWriter:      os.Stderr,
	}
}
