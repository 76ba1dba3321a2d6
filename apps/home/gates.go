package home

import (
	"context"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/adapters/store/keyfile"
	"github.com/toolgate/toolgate/core/approval/inbox"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/gate/gatestore"
	"github.com/toolgate/toolgate/core/gate/placeholder"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/relay"
	"github.com/toolgate/toolgate/core/relay/endpoint"
	"github.com/toolgate/toolgate/core/relay/merge"
	"github.com/toolgate/toolgate/core/server"
)

// An idle client of one server hears of a change to it within these times. An endpoint may have thousands of clients.
const relayWatchInterval, endpointWatchInterval = time.Second, 5 * time.Second

// gates configures the gate to each of the agents' servers.
type gates struct {
	*storage
	log      zerolog.Logger
	dialer   *dialer
	settings *install.Settings
	pins     *gatestore.Pins
	inbox    *inbox.Inbox
	meters   gate.Meters
}

// laneCeiling returns the lane that the environment sets for this process.
func laneCeiling() (policy.Lane, error) {
	lane, err := policy.ParseLane(os.Getenv(laneVariable))
	if err != nil {
		return lane, fmt.Errorf("%s: %w", laneVariable, err)
	}
	return lane, nil
}

// configFor configures the gate to a server: the stored one, or given if that is not nil.
func (g *gates) configFor(id server.ID, given *server.Record) (gate.Config, error) {
	lane, err := laneCeiling()
	stored, meter := g.dialer.servers.Variables.Filled(g.settings.Migrated(id, gatestore.Terms(g.vault, g.agents, id, given))), g.meters.Of(id.Agent)
	metered := func(ctx context.Context) (gate.Terms, error) {
		terms, err := stored(ctx)
		terms.Meter = meter
		return terms, err
	}
	config := gate.Config{
		Terms: metered, Lane: lane, RequirePrincipal: true, Dial: g.dialer.at(g.dialer.place), OnRefreshed: g.saveInstructions,
		Audit: g.audit, Pins: g.pins, Placeholders: placeholder.NewStore(g.vault, time.Now),
		Tasks: &gatestore.Tasks{Vault: g.vault, Now: time.Now}, Histories: &gatestore.Histories{Vault: g.vault, Calls: g.audit.Records, Now: time.Now},
		Inbox: g.inbox, Hold: g.config.Approvals.Hold, Wording: commandline.WordRemedy, Now: time.Now,
	}
	if id.Check() == nil && (given == nil || given.Command != nil || given.Remote != nil) { // A bridge to a URL and a workspace's entry have no log.
		config.Log = g.stderrLogs().Appender(id)
	}
	if given == nil {
		config.SaveFailure = gatestore.SaveFailure(g.vault)
	}
	return config, err
}

// pooled configures gates to stored servers that share one limit on the local
// servers that run at once. Each agent may have perAgent of them.
func (g *gates) pooled(perAgent int, askClient bool) func(server.ID) (gate.Config, error) {
	limits := upstream.PoolLimits{Timeout: g.config.Endpoint.IdleTimeout, Max: g.config.Endpoint.MaxLocalServers, PerAgent: perAgent}
	pool := upstream.NewPool(limits, time.Now)
	return func(id server.ID) (gate.Config, error) {
		config, err := g.configFor(id, nil)
		config.Dial, config.AskClient = pool.Dial(config.Dial), askClient
		return config, err
	}
}

// merged opens all of an agent's servers as one.
func (g *gates) merged(agent string, pollers *atomic.Int64, gateTo func(server.ID) (gate.Config, error)) relay.Open {
	config := merge.Config{
		Servers: merge.Stored(g.vault, g.agents, agent), Vault: g.vault, Pollers: pollers, Wording: commandline.WordRemedy, Now: time.Now,
		Gate: func(name string) (gate.Config, error) { return gateTo(server.ID{Agent: agent, Name: name}) },
		OnMissing: func(name string, cause error) {
			g.log.Warn().Str("agent", agent).Str("server", name).Str(zerolog.ErrorFieldName, commandline.Describe(cause)).Msg("left out of the merged listing")
		},
	}
	return func(ctx context.Context, client upstream.Client) relay.Target { return merge.New(ctx, config, client) }
}

// endpoint configures the gateway's MCP endpoint.
func (g *gates) endpoint() endpoint.Config {
	gateTo, pollers := g.pooled(upstream.AgentShare(g.config.Endpoint.MaxLocalServers), false), new(atomic.Int64)
	open := func(ctx context.Context, r endpoint.Route) (relay.Open, error) {
		if r.Server == "" {
			return g.merged(r.Caller.Agent, pollers, gateTo), nil
		}
		id := server.ID{Agent: r.Caller.Agent, Name: r.Server}
		if err := endpoint.CheckServer(ctx, g.vault, id); err != nil {
			return nil, err
		}
		config, err := gateTo(id)
		config.WatchInterval = endpointWatchInterval
		return relay.Through(config), err
	}
	return endpoint.Config{Endpoint: g.config.Endpoint, NewSealer: keyfile.NewSealer, Now: time.Now, Open: open}
}
