package home

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/toolgate/toolgate/adapters/mcphttp"
	"github.com/toolgate/toolgate/adapters/safehttp/extrahttp"
	"github.com/toolgate/toolgate/adapters/stdio"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/gate/gatestore"
	"github.com/toolgate/toolgate/core/gate/placeholder"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/relay"
	"github.com/toolgate/toolgate/core/relay/merge"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

// Lane is the lane that the environment sets.
func Lane() (policy.Lane, error) {
	lane, err := policy.ParseLane(os.Getenv(laneVariable))
	if err != nil {
		return lane, fmt.Errorf("%s: %w", laneVariable, err)
	}
	return lane, nil
}

// Gate configures the gate to one of the agent's servers: the stored one, or given if that is not nil.
func (h *Home) Gate(id server.ID, given *server.Record) (gate.Config, error) {
	lane, err := Lane()
	stored, meter := h.Servers.Settings.Corrected(id, gatestore.Terms(h.Vault, h.Agents, id, given)), h.meters.Of(id.Agent)
	metered := func(ctx context.Context) (gate.Terms, error) {
		terms, err := stored(ctx)
		terms.Meter = meter
		return terms, err
	}
	return gate.Config{
		Terms: metered, Lane: lane, RequirePrincipal: true, Dial: h.dial, OnRefreshed: h.rememberInstructions,
		Audit: h.Audit, Pins: h.Pins, Placeholders: placeholder.NewStore(h.Vault, time.Now),
		Tasks: &gatestore.Tasks{Vault: h.Vault, Now: time.Now},
		Inbox: h.Inbox, Hold: h.Config.Approvals.Hold, Wording: h.wording, Now: time.Now,
	}, err
}

func (h *Home) rememberInstructions(ctx context.Context, record server.Record, instructions string) {
	merge.SaveInstructions(ctx, h.Vault, h.Agents, record, instructions)
}

// Relay serves the client on stdin and stdout from one server: the stored one,
// or command if that is not nil. It is what the proxy and bridge commands run.
func (h *Home) Relay(ctx context.Context, id server.ID, command *server.Command) error {
	if err := id.Check(); err != nil {
		return err
	}
	var given *server.Record
	if command != nil {
		given = &server.Record{ID: id, Status: server.Local, Command: command}
	}
	config, err := h.Gate(id, given)
	if err != nil {
		return err
	}
	if _, err := h.Servers.Settings.Agent(id.Agent); err != nil {
		return err
	}
	return h.serveStdio(ctx, config)
}

// RelayMerged serves the client on stdin and stdout from all of the agent's servers.
func (h *Home) RelayMerged(ctx context.Context, agent string) error {
	if _, err := Lane(); err != nil {
		return err
	}
	if _, err := h.Servers.Settings.Agent(agent); err != nil {
		return err
	}
	return serveAgent(ctx, agent, h.mergedAlone(agent))
}

// serveStdio relays for a client whose own config started us.
func (h *Home) serveStdio(ctx context.Context, config gate.Config) error {
	terms, err := config.Terms(ctx)
	if err != nil { // here a person sees why, in the client's log
		return err
	}
	config.AskClient = !h.Config.Approvals.NotInClient
	return serveAgent(ctx, terms.Server.Agent, relay.Through(config))
}

// serveAgent serves the client on stdin and stdout, whose requests are the agent's.
func serveAgent(ctx context.Context, agent string, open relay.Open) error {
	client, release := stdio.NewProcessClient()
	defer release()
	return relay.Serve(policy.WithPrincipal(ctx, policy.Principal{Agent: agent}), client, open)
}

// Client returns the guarded HTTP client for an address that an administrator gave.
func (h *Home) Client(url secret.Text, allowPrivate []string) (*http.Client, error) {
	scope, err := address.NewScope(url.Reveal(), allowPrivate)
	if err != nil {
		return nil, err
	}
	return h.HTTP.Client(scope), nil
}

func (h *Home) dial(ctx context.Context, record server.Record, receive func(jsonrpc.Message)) (ports.Connection, error) {
	return h.dialAt(h.place)(ctx, record, receive)
}

// dialAt reaches servers for a client that works at a place.
func (h *Home) dialAt(at sandbox.Place) ports.Dial {
	return func(ctx context.Context, record server.Record, receive func(jsonrpc.Message)) (ports.Connection, error) {
		if record.Remote != nil {
			return h.dialRemote(record, h.SignIn.Credentials(record), receive)
		}
		return h.dialLocal(ctx, record, at, receive)
	}
}

func (h *Home) dialRemote(record server.Record, credentials ports.Credentials, receive func(jsonrpc.Message)) (ports.Connection, error) {
	client, err := h.Client(record.Remote.URL, record.Remote.AllowPrivate)
	if err != nil {
		return nil, err
	}
	client = extrahttp.Wrap(client, record.Remote, extrahttp.Options{})
	return mcphttp.Dial(mcphttp.Options{Client: client, Remote: record.Remote, Credentials: credentials, Log: h.Log}, receive), nil
}
