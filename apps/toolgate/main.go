// Command toolgate gives AI agents tools from MCP servers without giving them the keys.
package main

import (
	"context"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/console"
	"github.com/toolgate/toolgate/apps/bridge"
	"github.com/toolgate/toolgate/apps/gateway"
	"github.com/toolgate/toolgate/apps/internal/home"
	"github.com/toolgate/toolgate/apps/proxy"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop) // a second signal ends the program at once
	build, _ := debug.ReadBuildInfo()
	os.Exit(console.Run(ctx, &cli.App{
		Name:      "toolgate",
		HelpName:  "toolgate",
		Usage:     "give AI agents tools from MCP servers without giving them the keys",
		Version:   build.Main.Version,
		Flags:     home.Flags(),
		Commands:  append(gateway.Commands(), bridge.Command(), proxy.Command()),
		ErrWriter: os.Stderr,
	}, os.Args))
}
