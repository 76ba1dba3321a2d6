package admin

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/gate/pin"
	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
)

// The methods for listing, explaining and calling tools.
var (
	ToolEffects   = reads("mcp.tool_effects", Admins, call.toolEffects)
	ToolRefresh   = changes("tools.refresh", Admins, call.refreshTools)
	ToolCall      = changes("tools.call", Admins, call.callTool)
	PolicyExplain = reads("policy.explain", Admins, call.explain)
	ToolList      = reads("tools.list", LocalUser, call.listTools)
)

// Explanation is what the gate would do with a tool's calls, and why.
type Explanation = gate.Explanation

// Tool is a listed tool with its explanation. Its Description is the server's text.
type Tool struct {
	Explanation
	Description string `json:"description"`
}

// ListingStatus says how current a server's tools are.
type ListingStatus struct {
	Server string `json:"server"`
	// Listed is when it first listed its tools this way, and zero if it never has.
	Listed  time.Time `json:"listed,omitzero"`
	Partial bool      `json:"partial,omitzero"`
	// Unmatched are the tools that rules name and the listing lacks, which suggests a typo.
	Unmatched []string `json:"-"`
}

// Tools are those of an agent's servers, by server and name.
type Tools struct {
	Tools   []Tool          `json:"tools"`
	Servers []ListingStatus `json:"servers"`
}

// add appends a server's tools. It also hides the credentials that are too short for the gate to have redacted.
func (t *Tools) add(record server.Record, e gate.Explainer) {
	secrets := record.Sensitive()
	for i, explanation := range e.Tools() {
		description, _ := e.Listing.Tools[i].Get("description").Text()
		t.Tools = append(t.Tools, Tool{explanation, redact.Scrub(description, secrets)})
	}
	t.Servers = append(t.Servers, ListingStatus{record.Name, e.Listing.Time, e.Listing.Partial, e.Unmatched()})
}

// toolEffects lists an agent's tools from the stored listings, and starts no server.
func (c call) toolEffects(ctx context.Context, p OfAgent) (tools Tools, err error) {
	if _, err := c.agent(p.Agent); err != nil {
		return tools, err
	}
	records, err := c.Servers.Records.List(ctx, p.Agent)
	for _, record := range records {
		explainer, err := c.storedExplainer(ctx, record)
		if err != nil {
			return tools, err
		}
		tools.add(c.Servers.Variables.Fill(record), explainer)
	}
	return tools, err
}

func (c call) storedExplainer(ctx context.Context, record server.Record) (gate.Explainer, error) {
	config, err := c.Gate(record.ID, nil)
	if err != nil {
		return gate.Explainer{}, err
	}
	explainer, err := gate.ExplainStored(ctx, config)
	if err == nil && record.Owner != "" {
		explainer.Listing, err = c.newerListing(ctx, explainer.Listing, record.OwnerID())
	}
	return explainer, err
}

// newerListing returns a borrower's listing with the owner's tools, if those were listed later. The pins stay the borrower's.
func (c call) newerListing(ctx context.Context, own pin.Listing, owner server.ID) (pin.Listing, error) {
	listing, err := c.Pins.Listing(ctx, owner)
	if listing.Pins = own.Pins; err != nil || !listing.Time.After(own.Time) {
		return own, err
	}
	return listing, nil
}

// refreshTools asks a server for its tools. If that fails, the stored listing comes with the error.
func (c call) refreshTools(ctx context.Context, p OfServer) (tools Tools, err error) {
	err = c.addTools(ctx, &tools, p.id(), true)
	return tools, err
}

// ToolQuery selects the tools of one of an agent's servers, or of all if Server is empty.
type ToolQuery struct {
	Agent, Server string
	// Refresh asks the named server for its tools, in place of its stored listing.
	Refresh bool
}

func (p ToolQuery) subject() (server.ID, error) {
	if p.Server == "" {
		return agentNamed(p.Agent)
	}
	return serverNamed(p.Agent, "server", p.Server)
}

// listTools starts only the servers that have no stored listing. The tools of
// the servers that work come with the errors of those that do not.
func (c call) listTools(ctx context.Context, p ToolQuery) (tools Tools, err error) {
	records := []server.Record{{ID: server.ID{Agent: p.Agent, Name: p.Server}}}
	if p.Server == "" {
		if records, err = c.Servers.Records.List(ctx, p.Agent); err != nil {
			return tools, err
		}
	}
	for _, record := range records {
		if record.Status != server.Disabled {
			err = errors.Join(err, c.addTools(ctx, &tools, record.ID, p.Refresh))
		}
	}
	return tools, err
}

func (c call) addTools(ctx context.Context, tools *Tools, id server.ID, refresh bool) error {
	explainer, err := c.explainer(ctx, id, refresh)
	if explainer.Listing.Time.IsZero() && err != nil {
		return err
	}
	record, recordErr := c.server(ctx, id)
	if recordErr == nil {
		tools.add(c.Servers.Variables.Fill(record), explainer)
	}
	return cmp.Or(err, recordErr)
}

func (c call) explainer(ctx context.Context, id server.ID, refresh bool) (gate.Explainer, error) {
	config, err := c.gateConfig(id)
	if err != nil {
		return gate.Explainer{}, err
	}
	e, err := gate.Explain(ctx, config, refresh)
	if err == nil && refresh {
		c.serverAnswered(ctx, id)
	}
	return e, err
}

// gateConfig configures the gate to a stored server, and makes the default agent on first use.
func (c call) gateConfig(id server.ID) (gate.Config, error) {
	if _, err := c.agent(id.Agent); err != nil {
		return gate.Config{}, err
	}
	return c.Gate(id, nil)
}

// ToolRequest is a tool call as an agent would make it.
type ToolRequest struct {
	Agent     string        `json:"agent_id"`
	Server    string        `json:"server"`
	Tool      string        `json:"tool"`
	Arguments rawjson.Value `json:"arguments"`
	// Lane is normal, which is the default, or explore.
	Lane string `json:"lane"`
	// OnProgress, if set, gets each progress message, such as that the call waits for approval.
	OnProgress func(message string) `json:"-"`
}

func (p ToolRequest) subject() (server.ID, error) { return serverNamed(p.Agent, "server", p.Server) }

// asPrincipal checks the request, and returns a context in which the caller makes it in the agent's name.
func (c call) asPrincipal(ctx context.Context, p ToolRequest) (context.Context, error) {
	lane, err := policy.ParseLane(p.Lane)
	if p.Tool == "" {
		return nil, problem.InField("tool", errors.New("name the tool"))
	}
	if _, bad := rawjson.Parse(p.Arguments); p.Arguments != nil && (bad != nil || !p.Arguments.IsObject()) {
		return nil, problem.InField("arguments", errors.New(`the arguments must be one JSON object, such as {"name":"value"}`))
	}
	who := policy.PrincipalOf(ctx, lane) // A command's context names its session.
	who.Agent, who.Person = p.Agent, c.caller.Name
	if client := c.caller.Client(c.Now()); client.ID != "" {
		who.Session, who.Client = client.ID, client
	}
	return policy.WithPrincipal(ctx, who), problem.InField("lane", err)
}

// CallExplanation explains one call, and adds what the agent's rules alone do not show.
type CallExplanation struct {
	Explanation
	// AgentPaused is set if the call would be refused whatever the verdict.
	AgentPaused bool `json:"agent_paused,omitzero"`
	// SharedBy is the agent that owns the server, if that is another. Its rules play no part.
	SharedBy string `json:"shared_by,omitzero"`
}

func (c call) explain(ctx context.Context, p ToolRequest) (result CallExplanation, err error) {
	ctx, err = c.asPrincipal(ctx, p)
	if err != nil {
		return result, err
	}
	id := server.ID{Agent: p.Agent, Name: p.Server}
	explainer, err := c.explainer(ctx, id, false)
	if err != nil {
		return result, err
	}
	record, err := c.server(ctx, id)
	paused, pausedErr := c.pausedAgents(ctx)
	return CallExplanation{explainer.Call(p.Tool, p.Arguments), paused[p.Agent] != nil, record.Owner}, cmp.Or(err, pausedErr)
}

// CallResult is a tool's result, as the agent would get it.
type CallResult struct {
	Result rawjson.Value `json:"result"`
}

func (c call) callTool(ctx context.Context, p ToolRequest) (CallResult, error) {
	ctx, err := c.asPrincipal(ctx, p)
	if err != nil {
		return CallResult{}, err
	}
	config, err := c.gateConfig(server.ID{Agent: p.Agent, Name: p.Server})
	if err != nil {
		return CallResult{}, err
	}
	g := gate.New(config.WordedFor(ctx), progressClient{onProgress: p.OnProgress})
	defer g.Close()
	answer := g.Call(ctx, mcp.NewToolCall(p.Tool, p.Arguments))
	if answer.Problem() == nil {
		c.serverAnswered(ctx, server.ID{Agent: p.Agent, Name: p.Server})
	}
	return CallResult{answer.Body.Value()}, answer.Problem()
}

// progressClient is a client without capabilities that passes progress messages on.
type progressClient struct {
	upstream.NoClient
	onProgress func(message string)
}

func (p progressClient) Notify(m jsonrpc.Message) {
	if message, _ := m.Body.Get("message").Text(); p.onProgress != nil && m.Method == mcp.Progress && message != "" {
		p.onProgress(message)
	}
}
