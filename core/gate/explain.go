package gate

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/gate/pin"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
)

// Explanation is what the gate would make of a tool, and why.
type Explanation struct {
	Server  string          `json:"server"`
	Tool    string          `json:"tool"`
	Effect  policy.Effect   `json:"effect"`
	Effects []policy.Effect `json:"effects"`
	Verdict policy.Verdict  `json:"verdict"`
	Rule    string          `json:"rule"`
	// Conditional is set if some arguments would get another verdict.
	Conditional bool `json:"conditional"`
	// Listed is false for a tool that the server's listing lacks.
	Listed bool `json:"listed"`
	// Standing is the standing approval under which the call would run without asking.
	// If no arguments were given, it may cover only some calls of a conditional tool.
	Standing *approval.Grant `json:"standing,omitzero"`
}

// Explainer applies an agent's present settings to a stored listing.
type Explainer struct {
	Agent   *agent.Agent
	Lane    policy.Lane
	Server  string
	Listing pin.Listing
	// Grants are the agent's standing approvals. They hold for the server as it was set up at Updated.
	Grants  []approval.Grant
	Updated time.Time
}

// Explain returns the explainer of the agent's server that a config's terms name.
// It asks the server if there is no stored listing, or a fresh one is wanted. If
// that fails, the explainer beside the error has the stored listing.
func Explain(ctx context.Context, config Config, fresh bool) (e Explainer, err error) {
	if config.Pins == nil {
		return e, errNoPins
	}
	terms, err := config.Terms(ctx)
	if err != nil {
		return e, err
	}
	id, name := terms.Server.ID, terms.Server.Name
	e = Explainer{Agent: terms.Agent, Lane: config.Lane, Server: name, Updated: terms.Server.Updated}
	if config.Inbox != nil {
		if e.Grants, err = config.Inbox.Grants(ctx, id.Agent); err != nil {
			return e, err
		}
	}
	if e.Listing, err = config.Pins.Listing(ctx, id); err != nil || !fresh && !e.Listing.Time.IsZero() {
		return e, err
	}
	switch err := RefreshTools(ctx, config); {
	case err == nil:
	case e.Listing.Time.IsZero():
		return e, fmt.Errorf("%s: %w", name, err)
	default:
		return e, fmt.Errorf("%s: %w\nWhat is shown is its listing of %s", name, err, e.Listing.Time.Local().Format(time.DateTime))
	}
	e.Listing, err = config.Pins.Listing(ctx, id)
	return e, err
}

// Tools explains every listed tool.
func (e Explainer) Tools() []Explanation {
	explanations := make([]Explanation, len(e.Listing.Tools))
	for i, tool := range e.Listing.Tools {
		definition := pin.ParseDefinition(tool)
		explanations[i] = e.explain(definition.Name, definition, nil)
	}
	return explanations
}

// Unmatched returns the tools that rules name on this server and that it does
// not list, which is what a typo looks like.
func (e Explainer) Unmatched() (tools []string) {
	for _, rule := range e.Agent.Policy.Rules {
		for _, name := range append([]string{rule.Tool.Tool}, rule.Except...) {
			listed := slices.ContainsFunc(e.Listing.Tools, func(tool rawjson.Object) bool { return tool.Get("name").Is(name) })
			if rule.Tool.Server == e.Server && name != policy.EveryTool && !listed && !slices.Contains(tools, name) {
				tools = append(tools, name)
			}
		}
	}
	return tools
}

// Call explains one call. Without arguments it gives the verdict for a listing.
func (e Explainer) Call(name string, arguments rawjson.Value) Explanation {
	for _, tool := range e.Listing.Tools {
		if tool.Get("name").Is(name) {
			return e.explain(name, pin.ParseDefinition(tool), arguments)
		}
	}
	return e.explain(name, pin.Definition{}, arguments)
}

func (e Explainer) explain(name string, definition pin.Definition, arguments rawjson.Value) Explanation {
	v := view{Terms: Terms{Server: &server.Record{ID: server.ID{Name: e.Server}, Updated: e.Updated}, Agent: e.Agent, Pins: &e.Listing.Pins}}
	tool, held := v.appraise(name, &listed{definition: definition, hints: definition.Hints})
	rules := &e.Agent.Policy
	decision := rules.Preview(e.Lane, tool)
	switch {
	case held != "":
		decision = policy.Decision{Effect: decision.Effect, Rule: heldRule + ": " + held}
	case arguments != nil:
		decision = rules.Decide(e.Lane, tool, arguments)
	}
	var standing *approval.Grant
	for _, g := range e.Grants {
		if g.Server == e.Server && g.Tool == name && (decision.Conditional ||
			decision.Verdict == policy.Ask && g.Rule == decision.Rule && g.Grounds == v.grounds(rules.Asking(tool, arguments))) {
			standing = &g
		}
	}
	return Explanation{
		Server: e.Server, Tool: name, Effect: decision.Effect, Effects: rules.Effects(tool),
		Verdict: decision.Verdict, Rule: decision.Rule, Conditional: decision.Conditional, Listed: definition.Name != "", Standing: standing,
	}
}
