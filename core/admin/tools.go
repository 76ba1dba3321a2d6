package admin

import (
	"context"
	"errors"
	"time"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
)

// Tool is what the gate would make of a tool. Its Description is the server's text.
type Tool struct {
	gate.Explanation
	Description string `json:"description"`
}

// ListingStatus says how current a server's tools are.
type ListingStatus struct {
	Server string `json:"server"`
	// Listed is when it first listed its tools this way, and zero if it never has.
	Listed  time.Time `json:"listed,omitzero"`
	Partial bool      `json:"partial,omitzero"`
}

// Tools are those of an agent's servers, by server and name.
type Tools struct {
	Tools   []Tool          `json:"tools"`
	Servers []ListingStatus `json:"servers"`
}

// add hides the credentials that are too short for the gate to have taken out.
func (t *Tools) add(record server.Record, e gate.Explainer) {
	secrets := record.Sensitive()
	for i, explanation := range e.Tools() {
		description, _ := e.Listing.Tools[i].Get("description").Text()
		t.Tools = append(t.Tools, Tool{explanation, redact.Scrub(description, secrets)})
	}
	t.Servers = append(t.Servers, ListingStatus{record.Name, e.Listing.Time, e.Listing.Partial})
}

// toolEffects starts no server.
func (c call) toolEffects(ctx context.Context, p OfAgent) (tools Tools, err error) {
	if _, err := c.agent(p.Agent); err != nil {
		return tools, err
	}
	records, err := c.Installer.Servers(ctx, p.Agent)
	for _, record := range records {
		err = errors.Join(err, c.Installer.CorrectEffects(ctx, record.ID))
	}
	if err != nil {
		return tools, err
	}
	owner, err := c.agent(p.Agent)
	if err != nil {
		return tools, err
	}
	grants, err := c.Inbox.Grants(ctx, p.Agent)
	if err != nil {
		return tools, err
	}
	for _, record := range records {
		listing, err := c.Pins.Listing(ctx, record.ID)
		if err != nil {
			return tools, err
		}
		tools.add(record, gate.Explainer{Agent: owner, Server: record.Name, Listing: listing, Grants: grants, Updated: record.Updated})
	}
	return tools, err
}

func (c call) refreshTools(ctx context.Context, p OfServer) (tools Tools, err error) {
	record, err := c.server(ctx, p.id())
	if err != nil {
		return tools, err
	}
	explainer, err := c.explainer(ctx, p.id(), true)
	if err == nil {
		tools.add(record, explainer)
	}
	return tools, err
}

func (c call) explainer(ctx context.Context, id server.ID, fresh bool) (gate.Explainer, error) {
	if _, err := c.agent(id.Agent); err != nil {
		return gate.Explainer{}, err
	}
	config, err := c.Gate(id, nil)
	if err != nil {
		return gate.Explainer{}, err
	}
	return gate.Explain(ctx, config, fresh)
}

// ToolRequest is a tool call as an agent would make it.
type ToolRequest struct {
	Agent     string        `json:"agent_id"`
	Server    string        `json:"server"`
	Tool      string        `json:"tool"`
	Arguments rawjson.Value `json:"arguments"`
	// Lane is normal, which is the default, or explore.
	Lane string `json:"lane"`
}

func (p ToolRequest) subject() (server.ID, error) { return serverNamed(p.Agent, "server", p.Server) }

func (p ToolRequest) check() (policy.Lane, error) {
	lane, err := policy.ParseLane(p.Lane)
	if p.Tool == "" {
		return lane, problem.InField("tool", errors.New("name the tool"))
	}
	if _, bad := rawjson.Parse(p.Arguments); p.Arguments != nil && (bad != nil || !p.Arguments.IsObject()) {
		return lane, problem.InField("arguments", errors.New(`the arguments must be one JSON object, such as {"name":"value"}`))
	}
	return lane, problem.InField("lane", err)
}

func (c call) explain(ctx context.Context, p ToolRequest) (gate.Explanation, error) {
	lane, err := p.check()
	if err != nil {
		return gate.Explanation{}, err
	}
	explainer, err := c.explainer(ctx, server.ID{Agent: p.Agent, Name: p.Server}, false)
	if err != nil {
		return gate.Explanation{}, err
	}
	explainer.Lane = max(explainer.Lane, lane)
	return explainer.Call(p.Tool, p.Arguments), nil
}

// CallResult is a tool's result, as the agent would get it.
type CallResult struct {
	Result rawjson.Value `json:"result"`
}

func (c call) callTool(ctx context.Context, p ToolRequest) (CallResult, error) {
	lane, err := p.check()
	if err != nil {
		return CallResult{}, err
	}
	config, err := c.Gate(server.ID{Agent: p.Agent, Name: p.Server}, nil)
	if err != nil {
		return CallResult{}, err
	}
	config.Lane = max(config.Lane, lane) // a request cannot lift the gateway's own
	g := gate.New(config, upstream.NoClient{})
	defer g.Close()
	answer := g.Call(ctx, mcp.NewToolCall(p.Tool, p.Arguments))
	return CallResult{answer.Body.Value()}, answer.Err()
}
