package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/rs/zerolog"
	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/admin"
)

func serveCommand() *cli.Command {
	return &cli.Command{
		Name:        "serve",
		Usage:       "run the gateway: the dashboard and the API",
		Description: "Until there is an administrator, it prints a one-time link that makes the first.",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "listen", Usage: "listen on `ADDRESS:PORT`; port 0 takes a free one", DefaultText: "[gateway] listen, or 127.0.0.1:18889"},
			&cli.BoolFlag{Name: "verbose", Usage: "log every request, not only changes and failures"},
		},
		Action: func(c *cli.Context) error {
			if _, err := console.Args(c, 0, 0); err != nil {
				return err
			}
			return console.UseHome(c, serveOptions(c), serve)
		},
	}
}

// serveOptions logs JSON lines unless a person is watching.
func serveOptions(c *cli.Context) home.Options {
	options := console.HomeOptions(c)
	options.InProject = false
	if !console.Interactive() {
		options.Log = zerolog.New(c.App.ErrWriter).Level(zerolog.InfoLevel).With().Timestamp().Logger()
	}
	if c.Bool("verbose") {
		options.Log = options.Log.Level(zerolog.DebugLevel)
	}
	return options
}

func serve(c *cli.Context, h *home.Home) error {
	wanted := cmp.Or(c.String("listen"), h.Config.Gateway.Listen)
	host, _, err := net.SplitHostPort(wanted)
	if err != nil {
		return errors.New("--listen takes an address and a port, such as 127.0.0.1:18889")
	}
	listener, err := net.Listen("tcp", wanted)
	if err != nil {
		return fmt.Errorf("%w; if another gateway has that address, stop it or choose another with --listen", err)
	}
	defer listener.Close()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	gateway, err := h.Gateway(net.JoinHostPort(host, port))
	if err != nil {
		return err
	}
	link, err := gateway.SetupLink(c.Context)
	if err != nil {
		return err
	}

	h.Log.Info().Str("address", listener.Addr().String()).Msg("listening")
	console.Tell(c, "The gateway is at:\n"+localURL(listener))
	if link != "" {
		console.Tell(c, "To become its first administrator, open this link. It works once, for a day:\n"+link)
	} else if first, err := administer(c, h, admin.FirstAdminCheck, admin.None{}); err != nil {
		return err
	} else if !first.CanSignIn {
		console.Tell(c, "No administrator can sign in to the dashboard yet: `toolgate user password NAME` gives one a password.")
	}
	return gateway.Serve(c.Context, listener)
}

// localURL is how a browser on this machine reaches a listener.
func localURL(listener net.Listener) string {
	bound, _ := netip.ParseAddrPort(listener.Addr().String()) // A TCP address always parses.
	if bound.Addr().IsUnspecified() {
		return fmt.Sprint("http://127.0.0.1:", bound.Port())
	}
	return "http://" + bound.String()
}
