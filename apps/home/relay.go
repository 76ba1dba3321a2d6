package home

import (
	"context"
	"net/http"
	"net/url"
	"os"
	"sync"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/adapters/config/clientconfig"
	"github.com/toolgate/toolgate/adapters/mcphttp"
	"github.com/toolgate/toolgate/adapters/oauth/oauthhttp"
	"github.com/toolgate/toolgate/adapters/safehttp"
	"github.com/toolgate/toolgate/adapters/safehttp/extrahttp"
	"github.com/toolgate/toolgate/adapters/stdio"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/relay"
	"github.com/toolgate/toolgate/core/relay/bridge"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/ports"
)

// Relay serves the client on stdin and stdout from one server: the stored one, or
// command if that is not nil. It is what the proxy and bridge commands run.
//
// Like [Home.RelayMerged] and [Home.RelayURL], it is for a process that a client has
// started and that does nothing else: it tunes the Go runtime for that.
func (h *Home) Relay(ctx context.Context, id server.ID, command *server.Command) error {
	if err := id.Check(); err != nil {
		return err
	}
	var given *server.Record
	if command != nil {
		given = &server.Record{ID: id, Status: server.Local, Command: command}
	}
	config, err := h.gates.configFor(id, given)
	if err != nil {
		return err
	}
	if given == nil {
		config.WatchInterval = relayWatchInterval
	}
	if clientconfig.StandsForProjectEntry(os.Getenv) {
		var checking sync.WaitGroup
		defer checking.Wait()
		checking.Go(func() { h.announceProjectChange(ctx, id) })
	}
	return h.relayThrough(ctx, id.Agent, config)
}

// announceProjectChange tells the user, in the client's log and by a notice, if the committed entry
// that this relay stands for is no longer the one that they accepted.
func (h *Home) announceProjectChange(ctx context.Context, id server.ID) {
	machine := clientconfig.New(h.Dir, h.storage.vault, h.relays).Machine(clientconfig.ThisSystem(), nil)
	if committed := machine.ChangedProjectEntry(ctx); committed != nil {
		h.Log.Warn().Msgf("server %s: %s; the server that you accepted keeps running: %s", id.Name, committed.Describe(),
			commandline.WordRemedy(problem.Do("see the change and decide", problem.SetUpClient, id.Agent)))
		h.notifier.Announce(approval.Notice{Type: approval.ProjectEntryChanged, Agent: id.Agent, Server: id.Name})
	}
}

// RelayMerged serves the client on stdin and stdout from all of an agent's servers.
func (h *Home) RelayMerged(ctx context.Context, agent string) error {
	if _, err := laneCeiling(); err != nil {
		return err
	}
	if _, err := h.servers.Settings.Agent(agent); err != nil {
		return err
	}
	gateTo := h.gates.pooled(h.Config.Endpoint.MaxLocalServers, !h.Config.Approvals.NotInClient)
	return h.serveStdio(ctx, agent, h.gates.merged(agent, nil, gateTo))
}

// URLOptions describe a remote server that is not stored, and how to reach it.
type URLOptions struct {
	// Server's SignIn and DynamicHeaders are set by [Home.RelayURL].
	Server bridge.Config
	// URL is the server's. If it is plain http, the user has accepted that.
	URL       *url.URL
	Transport mcphttp.Transport
	Extra     extrahttp.Options
	Network   safehttp.Options
}

// RelayURL serves the client on stdin and stdout from a remote server that is not
// stored. From then on, the home signs in to that server only.
func (h *Home) RelayURL(ctx context.Context, o URLOptions) error {
	id := o.Server.ID
	config, err := h.gates.configFor(id, &server.Record{ID: id})
	if err != nil {
		return err
	}
	o.Network.CAFile = h.Config.Network.CAFile
	client, err := o.client()
	if err != nil {
		return err
	}
	h.signIn.Provider = oauthhttp.New(func(*server.Remote) (*http.Client, error) { return client, nil })
	o.Server.SignIn = h.signIn
	if o.Extra.Command != nil {
		o.Server.DynamicHeaders = o.Extra.Command.Headers
	}
	remote := bridge.New(o.Server)
	defer remote.Close()

	options := mcphttp.Options{
		Client: extrahttp.Wrap(client, &o.Server.Remote, o.Extra), Remote: &o.Server.Remote, Credentials: remote, Log: h.Log, Transport: o.Transport,
	}
	config.Dial = func(_ context.Context, _ server.Record, receive func(jsonrpc.Message)) (ports.Connection, error) {
		return remote.Wrap(mcphttp.Dial(options, receive)), nil
	}
	config.Terms = remote.Terms(config.Terms, config.Lane)
	return h.relayThrough(ctx, id.Agent, config)
}

func (o URLOptions) client() (*http.Client, error) {
	clients, remote := safehttp.New(o.Network), o.Server.Remote
	if address.IsCleartextRemote(o.URL) {
		return clients.PlainClient(o.URL, remote.AllowPrivate)
	}
	return network{clients: clients}.client(remote.URL, remote.AllowPrivate)
}

// relayThrough serves the client through one gate. It fails at once if the agent or the
// server is missing, so that a person finds the reason in the client's log. The agent may be empty.
func (h *Home) relayThrough(ctx context.Context, agent string, config gate.Config) error {
	if agent != "" {
		if _, err := h.servers.Settings.Agent(agent); err != nil {
			return err
		}
	}
	if _, err := config.Terms(ctx); err != nil {
		return err
	}
	config.AskClient = !h.Config.Approvals.NotInClient
	return h.serveStdio(ctx, agent, relay.Through(config))
}

// serveStdio serves the client on stdin and stdout, whose requests are the agent's.
func (h *Home) serveStdio(ctx context.Context, agent string, open relay.Open) error {
	h.storage.audit.log.Store(&h.Log)
	client, release := stdio.NewProcessClient()
	defer release()
	return relay.Serve(InParentSession(ctx, agent), client, open)
}

// InParentSession returns a context whose requests are the agent's, in the session of the
// client that started this process.
func InParentSession(ctx context.Context, agent string) context.Context {
	client := stdio.ParentClient()
	return policy.WithPrincipal(ctx, policy.Principal{Agent: agent, Session: client.ID, Client: client})
}
