package launch

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/relay"
	"github.com/toolgate/toolgate/core/relay/merge"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

const (
	// maxGuests bounds the processes that the workspace's file can have started.
	maxGuests = 64
	// A runtime may reconnect, or give each sub-agent connections of its own.
	connectionsPerServer, spareConnections = 4, 8
	// listingPatience is long because Toolgate's own loop lists its tools only once.
	listingPatience = 5 * time.Minute
	// holdMargin lets a card lapse before the wait for it does.
	holdMargin = 10 * time.Second
)

// chooseServers settles the run's servers, and returns the names in the workspace's file.
func (r *launch) chooseServers(ctx context.Context) (names []string, err error) {
	var stored []server.Record
	err = r.Vault.View(ctx, func(tx vault.Tx) (err error) {
		stored, err = vault.Servers.List(tx, server.ID{Agent: r.owner.Name}.Key())
		return err
	})
	if err != nil {
		return nil, err
	}
	r.servers = map[string]*server.Command{}
	taken := map[string]bool{}
	for _, record := range stored {
		taken[strings.ToLower(record.Name)] = true
		if err := record.Usable(); err != nil {
			r.note(err.Error())
		} else {
			r.servers[record.Name] = nil
		}
	}

	workspace, err := r.Workspace(r.owner)
	if err != nil {
		return nil, err
	}
	entries, err := workspace.Entries()
	if err != nil {
		return nil, err
	}
	var dropped []audit.Record
	room := maxGuests
	for _, entry := range entries {
		names = append(names, entry.Written)
		clash := taken[strings.ToLower(entry.Name)]
		if entry.Kind == Gated && (clash || entry.Relay != nil && entry.Relay.Merged) {
			continue // it is for stored servers, which the run has anyway
		}
		if why := r.against(entry, clash, room); why != "" {
			r.note(fmt.Sprintf("%s of the workspace's .mcp.json is left out: %s", entry.Name, why))
			dropped = append(dropped, r.dropped(entry))
			continue
		}
		r.servers[entry.Name], taken[strings.ToLower(entry.Name)] = entry.Command, true
		room--
	}
	if len(dropped) > 0 {
		err = r.Audit.Append(dropped...)
	}
	return names, err
}

// against says why an entry does not join the run, if it does not.
func (r *launch) against(entry Entry, clash bool, room int) string {
	switch {
	case entry.Kind == Remote:
		return fmt.Sprintf("a url entry cannot be gated; connect it with `toolgate connect %s URL --agent %s`", entry.Name, r.owner.Name)
	case clash:
		return "the agent has another server of that name"
	case entry.Command == nil:
		return entry.Obstacle
	case r.request.Lane != policy.Normal:
		return "the read-only lane starts nothing from the workspace"
	case r.owner.StrictPinning:
		return "strict pinning admits only servers that a person has reviewed; add it with `toolgate import`"
	case room == 0:
		return fmt.Sprintf("a run takes at most %d entries from that file", maxGuests)
	}
	return ""
}

func (r *launch) dropped(entry Entry) audit.Record {
	event := audit.EntryDropped
	if entry.Kind == Remote {
		event = audit.RemoteEntryDropped
	}
	return audit.Record{Event: event, Agent: r.owner.Name, Server: entry.Name, Detail: r.record.ID}
}

func (r *launch) note(text string) {
	switch notes := &r.record.Notes; {
	case len(*notes) < maxNotes:
		*notes = append(*notes, clip(text))
	case len(*notes) == maxNotes:
		*notes = append(*notes, "more are left out; `toolgate audit` has the workspace's")
	}
}

// gateTo takes nothing from the runtime but the name.
func (r *launch) gateTo(name string) (config gate.Config, err error) {
	id := server.ID{Agent: r.owner.Name, Name: name}
	switch command, known := r.servers[name]; {
	case !known:
		return config, fmt.Errorf("this run has no server %q", name)
	case command == nil:
		config, err = r.Gate(id, nil)
	default:
		id.Name += guestSuffix
		guest := &server.Record{ID: id, Status: server.Local, Command: command}
		config, err = r.Gate(id, guest)
		config.Terms, config.Dial = asGuest(config.Terms, guestTerms(r.Agents, name, guest)), r.Confined(r.owner)
	}
	config.AskClient = false
	if r.runtime.Capabilities().HonorsToolTimeout {
		config.Hold = r.ApprovalTTL + holdMargin
	}
	return config, err
}

// asGuest adds to a guest's terms what holds for its agent as a whole.
func asGuest(stored, guest func(context.Context) (gate.Terms, error)) func(context.Context) (gate.Terms, error) {
	return func(ctx context.Context) (gate.Terms, error) {
		whole, err := stored(ctx)
		if err != nil {
			return gate.Terms{}, err
		}
		terms, err := guest(ctx)
		terms.Paused, terms.Meter = whole.Paused, whole.Meter
		return terms, err
	}
}

func (r *launch) open(ctx context.Context, missing func(string, error)) ports.ToolSession {
	var servers []merge.Server
	for _, name := range slices.Sorted(maps.Keys(r.servers)) {
		servers = append(servers, merge.Server{Name: name})
	}
	s := &session{}
	s.owner.Store(r.owner)
	s.Merger = merge.New(ctx, merge.Config{
		Servers: func(context.Context) (merge.AgentServers, error) {
			return merge.AgentServers{Agent: s.owner.Load(), Servers: servers}, nil
		},
		Gate: r.gateTo, OnMissing: missing, ListTimeout: listingPatience, Now: r.Now,
	}, upstream.NoClient{})
	return s
}

// session is the merged view of a run's servers.
type session struct {
	*merge.Merger
	owner atomic.Pointer[agent.Agent]
}

// UseToolSearch implements [ports.ToolSession].
func (s *session) UseToolSearch() {
	searching := *s.owner.Load()
	searching.ToolSearch = true
	s.owner.Store(&searching)
}

func (r *launch) serve(ctx context.Context, folder ports.RunFolder) {
	folder.Serve(ctx, connectionsPerServer*len(r.servers)+spareConnections, func(name string) (func(ports.Client), error) {
		config, err := r.gateTo(name)
		return func(client ports.Client) { _ = relay.Serve(ctx, client, relay.Through(config)) }, err // it fails only when the runtime hangs up
	})
}
