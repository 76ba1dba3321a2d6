package gate

import (
	"context"
	"errors"
	"strings"

	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/audit"
)

const (
	placeholderRule = "ask for a placeholder in a tool outside restore_tools"
	unusableRule    = "block a placeholder that cannot be restored"
	malformedRule   = "block a call that could be read in two ways"
	lookalikeRule   = "block another spelling of a tool's name: write it exactly as it is listed"
	heldRule        = "block a tool that awaits review"
)

// judge enters a ruling on c, unless c has to wait for a listing or a person.
// Then it comes back through admit, and is judged afresh.
func (g *Gate) judge(v *view, c *call, d *docket) {
	arrives := c.forward.Method == ""
	c.forward = c.Message
	if arrives && v.Agent != nil && c.Message.Method != mcp.Listen { // which lasts, and ends with its session
		g.follow(c)
	}
	switch {
	case c.Context.Err() != nil: // while it waited
		d.refused = append(d.refused, refused{c, context.Cause(c.Context)})
	case v.Agent == nil:
		d.passed = append(d.passed, c)
	case v.Paused:
		g.refusePaused(v, c, d)
	case arrives && !g.withinLimits(v, c, d):
	case c.Message.Method == mcp.CallTool:
		g.judgeTool(v, c, d)
	default:
		g.judgeOther(v, c, d)
	}
}

func (g *Gate) judgeTool(v *view, c *call, d *docket) {
	if err := c.readTool(); err != nil {
		d.refuse(c, v.record(audit.ToolRefused, c, policy.Decision{Rule: malformedRule}), err)
		return
	}
	if c.listed == nil {
		if c.listed = g.catalogue.find(c.tool, g.config.Now()); c.listed == nil {
			g.awaitListing(c)
			return
		}
	}
	g.resumeRound(c)
	ruling := g.rule(v, c)
	switch {
	case ruling.Verdict == policy.Block:
		d.refuse(c, v.record(audit.ToolRefused, c, ruling.Decision), ruling.refusal)
	case ruling.Verdict == policy.Ask && !c.approved:
		g.seekApproval(v, c, ruling)
	default:
		if record := v.record(audit.ToolCalled, c, ruling.Decision); record != c.recorded { // a call that is resent is one call
			d.records, c.recorded = append(d.records, record), record
		}
		d.passed = append(d.passed, c)
	}
}

func (c *call) readTool() error {
	params := c.Message.Body
	err := params.CheckUnambiguous("name", "arguments", "_meta", "requestState", "inputResponses")
	var named bool
	if c.tool, named = params.Get("name").Text(); err == nil && !named {
		err = errors.New("a tool's name is a string")
	}
	if arguments := params.Get("arguments"); err == nil && !arguments.IsNull() && !arguments.IsObject() {
		err = errors.New("a tool's arguments are an object")
	}
	if err != nil {
		return &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: err.Error()}
	}
	return nil
}

// ruling is a decision on a tool call.
type ruling struct {
	policy.Decision
	refusal error  // for Block
	note    string // for Ask: where the values of placeholders came from
	grounds string // for Ask: see [approval.Call]
}

// rule judges a call with its placeholders restored, and sets what is forwarded to just that.
func (g *Gate) rule(v *view, c *call) ruling {
	tool, held := v.appraise(c.tool, c.listed)
	rules := &v.Agent.Policy
	block := func(rule, reason string) ruling {
		return ruling{Decision: policy.Decision{Effect: rules.Effects(tool)[0], Rule: rule}, refusal: refusal(reason)}
	}
	switch {
	case held != "":
		return block(heldRule, held)
	case c.listed.lookalike:
		return block(lookalikeRule, lookalikeRule)
	}
	arguments := c.Message.Body.Get("arguments")
	var origins []string
	if g.config.Placeholders != nil && redact.HasPlaceholder(arguments) {
		restored, from, err := g.config.Placeholders.Restore(c.Context, v.Agent.Name, arguments)
		if err != nil {
			return block(unusableRule, err.Error())
		}
		for _, origin := range from {
			origins = append(origins, origin.String())
		}
		arguments, c.forward = restored, c.Message.With("arguments", restored)
	}

	r := ruling{Decision: rules.Decide(v.lane, tool, arguments)}
	if r.Verdict == policy.Ask {
		r.grounds = v.grounds(rules.Asking(tool, arguments))
	}
	switch {
	case r.Verdict == policy.Block:
		r.refusal = refusal(r.Rule)
	case origins != nil && !v.Agent.Redaction.Restores(tool.Server, tool.Name):
		r.note = "Approving sends the real values behind its placeholders: " + strings.Join(origins, "; ") + "."
		if r.Verdict == policy.Allow {
			r.Verdict, r.Rule = policy.Ask, placeholderRule
		}
	}
	return r
}

// appraise returns a tool as the rules are to see it, and why it is held, if it is.
func (v *view) appraise(name string, l *listed) (tool policy.Tool, held string) {
	tool = policy.Tool{Server: v.Server.Name, Name: name, Hints: l.hints}
	if v.Pins != nil && l.definition.Name != "" {
		var pinned policy.Hints
		pinned, held = v.Pins.Check(l.definition, v.Agent.StrictPinning)
		tool.Hints = stricter(tool.Hints, pinned)
	}
	return tool, held
}

func stricter(a, b policy.Hints) policy.Hints {
	return policy.Hints{ReadOnly: a.ReadOnly && b.ReadOnly, Destructive: a.Destructive || b.Destructive}
}

func (d *docket) refuse(c *call, record audit.Record, err error) {
	d.records = append(d.records, record)
	d.refused = append(d.refused, refused{c, err})
}

func (v *view) record(event audit.Event, c *call, decision policy.Decision) audit.Record {
	return audit.Record{
		Event: event, Agent: v.Agent.Name, Server: v.Server.Name, Tool: c.tool,
		Effect: decision.Effect.String(), Verdict: decision.Verdict.String(), Rule: decision.Rule,
	}
}

// refusal is the gate's own no.
func refusal(reason string) error {
	return &jsonrpc.Error{
		Code:    mcp.CodeRefused,
		Message: "refused by Toolgate: " + reason,
		Data:    rawjson.Object{}.With("reason", rawjson.String(reason)).Value(),
	}
}
