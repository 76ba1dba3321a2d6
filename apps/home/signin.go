package home

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/oauth/browser"
	"github.com/toolgate/toolgate/adapters/oauth/oauthhttp"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/server/signin"
	"github.com/toolgate/toolgate/ports"
)

func (h *Home) wireSignIn() {
	h.SignIn = &signin.Connector{
		Vault: h.Vault, Locks: h.Store, Audit: h.Audit, Now: time.Now, Probe: h.probe, OnConnected: h.rememberInstructions,
		Provider: oauthhttp.New(func(r *server.Remote) (*http.Client, error) { return h.Client(r.URL, r.AllowPrivate) }),
		OnSignInNeeded: func(id server.ID) {
			if id.Agent != "" { // a standalone bridge signs in again by itself
				h.Announcer.SignInNeeded(id)
			}
		},
	}
}

func (h *Home) probe(ctx context.Context, record server.Record, credentials ports.Credentials) (instructions string, err error) {
	return upstream.Probe(ctx, func(_ context.Context, receive func(jsonrpc.Message)) (ports.Connection, error) {
		return h.dialRemote(record, credentials, receive)
	})
}

// Consent says how a command gets a person's consent.
type Consent struct {
	Listener  browser.Options
	NoBrowser bool
	// NoWait returns as soon as the address is printed, with the sign-in pending.
	NoWait bool
	// Pasted, if set, is read for callback addresses, one a line. Nothing waits for it.
	Pasted io.Reader
}

// Connect connects a server from the command line. If that takes a person, it
// prints the address, opens it, and waits until ctx ends.
func (h *Home) Connect(ctx context.Context, c *cli.Context, request signin.Request, how Consent) (signin.Result, error) {
	var listener *browser.Listener
	request.ClientMetadataURL = h.Config.OAuth.ClientMetadataURL
	request.Redirect = func(registered string) (redirect string, err error) {
		if u, err := oauth.ParseRedirect(registered); err == nil {
			how.Listener = how.Listener.At(u)
		}
		how.Listener.Port = cmp.Or(how.Listener.Port, h.Config.OAuth.CallbackPort)
		if listener, err = browser.Listen(how.Listener); err != nil {
			return "", err
		}
		if listener.Displaced {
			console.Tell(c, "The usual port for the browser's return is taken, so another is used. A client that you register by hand needs a fixed one: set callback_port under [oauth] in config.toml.")
		}
		return listener.Redirect(), nil
	}
	outcome, err := h.SignIn.Connect(ctx, request)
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
		console.Tell(c, "To sign in, open this address on any device. The code is "+pending.UserCode+".\n"+pending.Address)
		return h.SignIn.Await(ctx, pending.Ticket)
	}
	showAddress(c, pending.Address, listener, how.NoWait)
	console.Tell(c, "A browser on another machine ends at a page that does not load. Copy that page's address and")
	if how.Pasted != nil && !how.NoWait {
		console.Tell(c, "paste it here, or give it to `toolgate connect --complete`, within ten minutes.")
	} else {
		console.Tell(c, "give it to `toolgate connect --complete` within ten minutes.")
	}
	if how.NoWait {
		return outcome, nil
	}
	if !how.NoBrowser {
		if err := browser.Open(listener.LoggableURL(pending.Address)); err != nil {
			console.Tell(c, "No browser was opened for you ("+err.Error()+").")
		}
	}
	return listener.Await(ctx, h.SignIn, request.ID, pending.Ticket, how.Pasted, func(err error) { console.Tell(c, err.Error()) })
}

// showAddress keeps a server's path off stderr, which clients log, unless that is a person's terminal.
func showAddress(c *cli.Context, address string, listener *browser.Listener, noWait bool) {
	switch {
	case console.Interactive() || !oauth.RevealsPath(address):
		console.Tell(c, "To sign in, open this address:\n"+address+"\n")
	case noWait: // no listener stays to send the browser on
		console.Tell(c, "To sign in, open the address on stdout. It holds the server's path, so keep it out of logs.")
		console.Print(c, address)
	default:
		console.Tell(c, "To sign in, open this address on this machine. It works once:\n"+listener.LoggableURL(address)+"\n")
		console.Tell(c, "For another machine, `curl -i` with it here shows the provider's address, as Location.")
	}
}
