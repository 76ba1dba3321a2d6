package gateway

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/console"
	"github.com/toolgate/toolgate/apps/internal/home"
	"github.com/toolgate/toolgate/core/secret"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/signin"
)

func connectCommand() *cli.Command {
	return &cli.Command{
		Name:      "connect",
		Usage:     "connect a remote server, or reconnect one",
		ArgsUsage: "SERVER [URL]",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "auth", Usage: "sign in with `KIND`: none or bearer"},
			&cli.BoolFlag{Name: "token-stdin", Usage: "read a bearer token from stdin"},
			&cli.BoolFlag{Name: "server-stream", Usage: "keep the server's own event stream open"},
		},
		Action: home.Action(connect),
	}
}

func connect(c *cli.Context, h *home.Home) error {
	args, err := console.Args(c, 1, 2)
	if err != nil {
		return err
	}
	request := signin.Request{ID: server.ID{Agent: h.Agent(), Name: args[0]}, URL: secret.New(args[1]), Auth: server.Auth(c.String("auth"))}
	entry, err := h.Installer.PlanEntry(c.Context, request.ID, false)
	if err != nil {
		return err
	}
	if c.IsSet("server-stream") {
		request.ServerStream = new(c.Bool("server-stream"))
	}
	if c.Bool("token-stdin") {
		if request.Token, err = console.ReadSecret(c, "Token"); err != nil {
			return err
		}
	}
	if _, err := h.SignIn.Connect(c.Context, request); err != nil {
		return err
	}
	if err := h.Installer.WriteEntry(c.Context, entry); err != nil {
		return err
	}
	console.Print(c, fmt.Sprintf("Connected %s for agent %s.", args[0], h.Agent()))
	printEntry(c, entry)
	return nil
}

func disconnectCommand() *cli.Command {
	return &cli.Command{
		Name:      "disconnect",
		Usage:     "drop a server's credentials and keep the server",
		ArgsUsage: "SERVER",
		Action: home.Action(func(c *cli.Context, h *home.Home) error {
			args, err := console.Args(c, 1, 1)
			if err != nil {
				return err
			}
			if _, err := h.SignIn.Disconnect(c.Context, server.ID{Agent: h.Agent(), Name: args[0]}, false); err != nil {
				return err
			}
			console.Print(c, fmt.Sprintf("Disconnected %s.", args[0]))
			return nil
		}),
	}
}
