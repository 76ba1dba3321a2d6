package console

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/adapters/oauth/browser"
	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/server/signin"
)

// Consent says how a command asks a person to sign in.
type Consent struct {
	Listener  browser.Options
	NoBrowser bool
	// NoWait returns as soon as the address is printed, with the sign-in pending.
	NoWait bool
	// Pasted, if set, is read for the addresses that a browser ended at, one a line.
	Pasted io.Reader
}

// Connect connects a server from the command line. If that takes a person, it
// prints the address, opens it, and waits until ctx ends.
func Connect(ctx context.Context, c *cli.Context, h *home.Home, request signin.Request, how Consent) (signin.Result, error) {
	var listener *browser.Listener
	request.ClientMetadataURL = h.Config.OAuth.ClientMetadataURL
	request.Redirect = func(registered string) (redirect string, err error) {
		if u, err := oauth.ParseRedirect(registered); err == nil {
			how.Listener = how.Listener.At(u)
		}
		how.Listener.Port = cmp.Or(how.Listener.Port, h.Config.OAuth.CallbackPort)
		how.Listener.Wording = commandline.WordRemedy
		if listener, err = browser.Listen(how.Listener); err != nil {
			return "", err
		}
		if listener.Displaced {
			Tell(c, "The usual port for the browser's return is taken, so another is used. A client that you register by hand needs a fixed one: set callback_port under [oauth] in config.toml.")
		}
		return listener.Redirect(), nil
	}
	outcome, err := h.SignIn().Connect(ctx, request)
	if listener != nil {
		defer listener.Close()
	}
	pending := outcome.Pending
	switch {
	case pending == nil:
		return outcome, err
	case listener == nil && how.NoWait:
		return signin.Result{}, errors.New("a sign-in by device code needs this command to wait: leave out --no-wait, or else --device (--reset-oauth forgets a stored one)")
	case listener == nil:
		Tell(c, "To sign in, open this address on any device. The code is "+pending.UserCode+".\n"+pending.Address)
		return h.SignIn().Await(ctx, pending.Ticket)
	}
	showAddress(c, pending.Address, listener, how.NoWait)
	Tell(c, "A browser on another machine ends at a page that does not load. Copy that page's address and")
	if how.Pasted != nil && !how.NoWait {
		Tell(c, "paste it here, or give it to `toolgate connect --complete`, within ten minutes.")
	} else {
		Tell(c, "give it to `toolgate connect --complete` within ten minutes.")
	}
	if how.NoWait {
		return outcome, nil
	}
	if !how.NoBrowser {
		if err := browser.Open(listener.LoggableURL(pending.Address)); err != nil {
			Tell(c, "No browser was opened for you ("+err.Error()+").")
		}
	}
	return listener.Await(ctx, h.SignIn(), request.ID, pending.Ticket, how.Pasted, func(err error) { Tell(c, commandline.Describe(err)) })
}

// showAddress prints the address of a sign-in. If that reveals the server's path, which
// may be a secret, it stays off stderr unless that is a terminal, because clients log stderr.
func showAddress(c *cli.Context, address string, listener *browser.Listener, noWait bool) {
	switch {
	case Interactive() || !oauth.RevealsPath(address):
		Tell(c, "To sign in, open this address:\n"+address+"\n")
	case noWait: // no listener remains that could redirect the browser
		Tell(c, "To sign in, open the address on stdout. It holds the server's path, so keep it out of logs.")
		Print(c, address)
	default:
		Tell(c, "To sign in, open this address on this machine. It works once:\n"+listener.LoggableURL(address)+"\n")
		Tell(c, "For another machine, `curl -i` with it here shows the provider's address, as Location.")
	}
}
