package gateway

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/oauth/browser"
	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/registry/catalogue"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/signin"
	"github.com/toolgate/toolgate/core/store/secret"
)

func connectCommand() *cli.Command {
	return &cli.Command{
		Name:      "connect",
		Usage:     "connect a remote server, or reconnect one",
		ArgsUsage: "SERVER [URL]",
		Description: "It finds out whether the server needs a sign-in. What you leave out stays as it was stored.\n" +
			"A URL that holds a key can be given as - and is then read from stdin.",
		Flags: connectFlags(),
		Action: console.WithHome(func(c *cli.Context, h *home.Home) error {
			if c.Bool("complete") {
				return completeSignIn(c, h)
			}
			return connect(c, h)
		}),
	}
}

func connect(c *cli.Context, h *home.Home) error {
	args, err := console.Args(c, 1, 2)
	if err != nil {
		return err
	}
	entry, err := h.Roster.PlanEntry(c.Context, server.ID{Agent: h.Agent(), Name: args[0]}, false)
	if err != nil {
		return err
	}
	request, err := connectRequest(c, entry.ID, args[1])
	if err != nil {
		return err
	}
	if err := prepareConnect(c, h, &request); err != nil {
		return err
	}
	how := console.Consent{Listener: browser.Options{Port: c.Int("callback-port")}, NoBrowser: c.Bool("no-browser"), NoWait: c.Bool("no-wait")}
	if how.NoBrowser || console.Interactive() {
		how.Pasted = c.App.Reader
	}
	outcome, err := console.Connect(c.Context, c, h, request, how)
	if missing, prompt := missingSecret(&request, err); missing != nil && console.Interactive() {
		if *missing, err = console.ReadSecret(c, prompt); err == nil {
			outcome, err = console.Connect(c.Context, c, h, request, how)
		}
	}
	switch {
	case err != nil && c.Err() != nil:
		return errors.New("interrupted; a browser sign-in whose address was printed can still be finished with `toolgate connect --complete`")
	case err != nil, outcome.Pending != nil:
		return err
	}
	return finishConnecting(c, h, entry, outcome)
}

// missingSecret returns the part of a request that err asks for, if any.
func missingSecret(request *signin.Request, err error) (missing *secret.Text, prompt string) {
	switch {
	case errors.Is(err, signin.ErrNoToken):
		return &request.Token, "Token"
	case errors.Is(err, signin.ErrNoClientSecret):
		return &request.OAuth.Client.Secret, "Client secret"
	}
	return nil, ""
}

// completeSignIn is `connect [SERVER] --complete [ADDRESS]`.
func completeSignIn(c *cli.Context, h *home.Home) error {
	args, err := console.Args(c, 0, 2)
	if err != nil {
		return err
	}
	name, address := args[0], secret.New(args[1])
	if address.IsZero() && server.CheckName("server", name) != nil {
		name, address = "", secret.New(name)
	}
	if address.IsZero() || address.Reveal() == "-" {
		if address, err = console.ReadSecret(c, "Address from the browser (not shown)"); err != nil {
			return err
		}
	}
	var entry install.Entry
	outcome, err := h.SignIn.Complete(c.Context, address, func(id server.ID) (err error) {
		switch {
		case name != "" && name != id.Name, h.NamedAgent != "" && h.NamedAgent != id.Agent:
			return fmt.Errorf("that address answers the sign-in of server %s for agent %q", id.Name, id.Agent)
		case id.Agent != "":
			entry, err = h.Roster.PlanEntry(c.Context, id, false)
		}
		return err
	})
	switch {
	case err != nil:
		return err
	case outcome.Record.Agent == "": // a standalone bridge's, which has no entry
		console.Print(c, "Signed in to "+outcome.Record.Remote.Host()+".")
		return nil
	}
	return finishConnecting(c, h, entry, outcome)
}

func finishConnecting(c *cli.Context, h *home.Home, entry install.Entry, outcome signin.Result) error {
	if err := h.Roster.WriteEntry(c.Context, entry); err != nil {
		return fmt.Errorf("server %s is connected, but has no entry yet: %w", entry.ID.Name, err)
	}
	remote := outcome.Record.Remote
	console.Print(c, fmt.Sprintf("Connected %s for agent %s (%s, sign-in: %s).", entry.ID.Name, entry.ID.Agent, remote.Host(), remote.Auth))
	if outcome.Moved {
		console.Print(c, "This replaces the address that "+entry.ID.Name+" had.")
	}
	if len(outcome.Dropped) > 0 {
		console.Print(c, "These belonged to the earlier address, and were dropped: "+strings.Join(outcome.Dropped, ", ")+".")
	}
	if outcome.Unverified {
		console.Print(c, "The token is unverified: this server lists its tools without one, so only a call will tell.")
	}
	if grant := remote.OAuth.Grant; grant != nil && !grant.Renewable() {
		until := "until the server refuses its token"
		if !grant.Expires.IsZero() {
			until = "until " + grant.Expires.Local().Format(time.DateTime+" MST")
		}
		console.Print(c, "The provider gave no refresh token, so this sign-in lasts "+until+". Some give one with --scope offline_access or --provider google.")
	}
	for _, departure := range outcome.Deviations {
		console.Print(c, fmt.Sprintf("Audited as a departure from the standard: %s.", departure))
	}
	printEntry(c, entry)
	return nil
}

// prepareConnect adds to a request what an install or the catalogue knows of its
// server. An aggregator's notice comes now, before the person consents to anything.
func prepareConnect(c *cli.Context, h *home.Home, request *signin.Request) error {
	if err := askDeclared(c, h, request); err != nil {
		return err
	}
	stored, err := h.SignIn.Stored(c.Context, request.ID)
	if err != nil {
		return err
	}
	var notice string
	if request.URL, notice = catalogue.Endpoint(request.ID.Name, request.URL, stored); notice != "" {
		console.Tell(c, notice)
	}
	return nil
}

// askDeclared completes a request to connect an installed server with the
// headers and URL variables that its entry declares and that have no value yet.
func askDeclared(c *cli.Context, h *home.Home, request *signin.Request) error {
	plan, found, err := h.Roster.IncompleteSpec(c.Context, request.ID)
	if err != nil || !found {
		return err
	}
	if plan.Values, err = askValues(c, plan.MissingFor(*request), plan.Values); err != nil {
		return err
	}
	lacking, err := plan.Complete(request)
	if err != nil || len(lacking) == 0 {
		return err
	}
	for i, name := range lacking {
		if lacking[i] = "--header '" + name + ": VALUE'"; name == "" {
			lacking[i] = "its whole URL after the name"
		}
	}
	return fmt.Errorf("%s needs values that were not given when it was installed: give %s", request.ID.Name, strings.Join(slices.Compact(lacking), " and "))
}
