package launch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/relay"
	"github.com/toolgate/toolgate/core/relay/merge"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

const (
	// maxWorkspaceServers is how many servers a run starts from the workspace's .mcp.json.
	maxWorkspaceServers = 64
	// A runtime may reconnect, or give each sub-agent connections of its own.
	connectionsPerServer, spareConnections = 4, 8
	// listTimeout is long because the tool loop lists its tools only once.
	listTimeout = 5 * time.Minute
	// holdMargin makes a call wait a little longer than its approval request is valid.
	holdMargin = 10 * time.Second
)

// chooseServers sets the run's servers, and returns the names of all entries in the workspace's
// .mcp.json.
func (r *activeRun) chooseServers(ctx context.Context) (names []string, err error) {
	var stored []server.Record
	err = r.Vault.View(ctx, func(tx vault.Tx) (err error) {
		stored, err = vault.Servers.List(tx, server.ID{Agent: r.owner.Name}.Key())
		return err
	})
	if err != nil {
		return nil, err
	}
	workspace, err := r.Workspace(r.owner)
	if err != nil {
		return nil, err
	}
	entries, err := workspace.Entries()
	if err != nil {
		return nil, err
	}
	r.servers = map[string]*server.Command{}
	taken := map[string]bool{}
	for _, record := range stored {
		taken[strings.ToLower(record.Name)] = true
		if !record.Everywhere() { // An entry in the workspace does not count, since the agent can write one.
			continue
		}
		if record.Status == server.Disabled {
			continue
		}
		if err := record.Usable(); err != nil {
			r.addNote(err)
			r.available.markMissing(record.Name, err)
		} else {
			r.servers[record.Name] = nil
		}
	}

	var dropped []audit.Record
	room := maxWorkspaceServers
	for _, entry := range entries {
		names = append(names, entry.Written)
		nameTaken := taken[strings.ToLower(entry.Name)]
		if entry.Kind == Gated && (nameTaken || entry.Relay != nil && entry.Relay.Merged) {
			continue // This entry leads to stored servers, which the run has anyway.
		}
		if why := r.exclusion(entry, nameTaken, room); why != nil {
			r.addNote(fmt.Errorf("%s of the workspace's .mcp.json is left out: %w", entry.Name, why))
			dropped = append(dropped, r.droppedRecord(entry))
			continue
		}
		r.servers[entry.Name], taken[strings.ToLower(entry.Name)] = entry.Command, true
		room--
	}
	r.available.total = len(r.servers) + len(r.available.missing)
	if len(dropped) > 0 {
		err = r.Audit.Append(dropped...)
	}
	return names, err
}

// exclusion returns why an entry is left out of the run, or nil if it joins.
func (r *activeRun) exclusion(entry Entry, nameTaken bool, room int) error {
	switch {
	case entry.Kind == Remote:
		return problem.New(problem.Invalid, "a url entry cannot be gated").With(
			problem.Do("connect it", problem.ConnectServer, r.owner.Name, entry.Name, "URL"))
	case nameTaken:
		return errors.New("the agent has another server of that name")
	case entry.Command == nil:
		return errors.New(entry.Obstacle)
	case r.request.Lane != policy.Normal:
		return errors.New("the explore lane starts nothing from the workspace")
	case r.owner.StrictPinning:
		return problem.New(problem.ReviewNeeded, "strict pinning admits only servers that a person has reviewed").With(
			problem.Do("import it", problem.ImportServers, r.owner.Name))
	case room == 0:
		return fmt.Errorf("a run takes at most %d entries from that file", maxWorkspaceServers)
	}
	return nil
}

func (r *activeRun) droppedRecord(entry Entry) audit.Record {
	event := audit.EntryDropped
	if entry.Kind == Remote {
		event = audit.RemoteEntryDropped
	}
	return audit.Record{Event: event, Agent: r.owner.Name, Server: entry.Name, Detail: r.record.ID}
}

func (r *activeRun) addNote(err error) {
	switch n := len(r.record.Notes); {
	case n < maxNotes:
		r.record.AddNote(problem.Flatten(err, truncate))
	case n == maxNotes:
		r.record.AddNote(problem.New(problem.Invalid, "more servers are left out").With(
			problem.Do("find the workspace's entries in the audit log", problem.ShowAudit, r.owner.Name)))
	}
}

// gateConfig returns the gate configuration for one of the run's servers. The name is the only input
// that comes from the runtime.
func (r *activeRun) gateConfig(name string) (config gate.Config, err error) {
	id := server.ID{Agent: r.owner.Name, Name: name}
	switch command, known := r.servers[name]; {
	case !known:
		return config, fmt.Errorf("this run has no server %q", name)
	case command == nil:
		config, err = r.Gate(id, nil)
	default:
		id.Name += workspaceSuffix
		workspaceServer := &server.Record{ID: id, Status: server.Local, Command: command}
		config, err = r.Gate(id, workspaceServer)
		config.Terms, config.Dial = withAgentState(config.Terms, workspaceTerms(r.Agents, name, workspaceServer)), r.Confined(r.owner)
	}
	config.AskClient, config.History, config.AliasOf = false, &r.history, name
	if r.runtime.Capabilities().HonorsToolTimeout {
		config.Hold = r.ApprovalTTL + holdMargin
	}
	return config, err
}

// withAgentState adds the agent's pause and its rate meter to the terms of a workspace's server.
func withAgentState(stored, workspaceServer func(context.Context) (gate.Terms, error)) func(context.Context) (gate.Terms, error) {
	return func(ctx context.Context) (gate.Terms, error) {
		agentTerms, err := stored(ctx)
		if err != nil {
			return gate.Terms{}, err
		}
		terms, err := workspaceServer(ctx)
		terms.Paused, terms.Meter = agentTerms.Paused, agentTerms.Meter
		return terms, err
	}
}

// openSession opens the merged view of the run's servers, for the tool loop.
func (r *activeRun) openSession(ctx context.Context, onMissing func(string, error)) ports.ToolSession {
	var servers []merge.Server
	for _, name := range slices.Sorted(maps.Keys(r.servers)) {
		servers = append(servers, merge.Server{Name: name})
	}
	s := &toolSession{available: r.available}
	s.owner.Store(r.owner)
	s.Merger = merge.New(ctx, merge.Config{
		Servers: func(context.Context) (merge.AgentServers, error) {
			return merge.AgentServers{Agent: s.owner.Load(), Servers: servers}, nil
		},
		Gate: r.gateConfig, Wording: r.Wording, ListTimeout: listTimeout, Now: r.Now,
		OnMissing: func(name string, cause error) {
			onMissing(name, r.worded(cause))
			r.notListed(name, cause)
		},
	}, upstream.NoClient{})
	return s
}

// worded returns err, which may be nil, as the text that the runtime is given.
func (r *activeRun) worded(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(problem.Describe(err, r.Wording))
}

// toolSession is the merged view of a run's servers.
type toolSession struct {
	*merge.Merger
	owner     atomic.Pointer[agent.Agent]
	available *availability
}

// Call implements [ports.ToolSession].
func (s *toolSession) Call(ctx context.Context, request jsonrpc.Message) jsonrpc.Message {
	answer := s.Merger.Call(ctx, request)
	if request.Method == mcp.CallTool && !request.Body.Get("name").Is(merge.SearchTool) && !answer.Failed && !answer.Body.Get("isError").IsTrue() {
		s.available.markUsed()
	}
	return answer
}

// UseToolSearch implements [ports.ToolSession].
func (s *toolSession) UseToolSearch() {
	searching := *s.owner.Load()
	searching.ToolSearch = true
	s.owner.Store(&searching)
}

// serveSocket relays the runtime's connections through the gate, until ctx ends.
func (r *activeRun) serveSocket(ctx context.Context, folder ports.RunFolder) {
	folder.Serve(ctx, connectionsPerServer*len(r.servers)+spareConnections, func(name string) (func(ports.Client), error) {
		config, err := r.gateConfig(name)
		if err != nil {
			r.notListed(name, err)
		}
		return func(client ports.Client) { _ = relay.Serve(ctx, client, r.observe(name, config)) }, r.worded(err) // Serve fails only when the runtime hangs up.
	})
}

// workspaceSuffix ends the name of a server from the workspace's .mcp.json. No setting, pin or stored
// server can have such a name. So an agent that edits the file gains nothing by reusing a name: no
// trust, effect override, restored value or standing approval.
const workspaceSuffix = "@workspace"

// workspaceTerms returns the gate's terms for the workspace's entry of that name. Its tools are not
// pinned and it gets no profile, because the agent itself may have written the server.
func workspaceTerms(agents ports.Agents, name string, record *server.Record) func(context.Context) (gate.Terms, error) {
	var mu sync.Mutex
	var original, derived *agent.Agent
	return func(context.Context) (gate.Terms, error) {
		current, err := agents.Get(record.Agent)
		if err != nil {
			return gate.Terms{}, err
		}
		mu.Lock()
		defer mu.Unlock()
		if current != original {
			original, derived = current, new(*current)
			derived.Policy = current.Policy.WithAlias(name, record.Name)
		}
		return gate.Terms{Server: record, Agent: derived, NoProfile: true}, nil
	}
}
