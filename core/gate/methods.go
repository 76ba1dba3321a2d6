package gate

import (
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/audit"
)

// The requests that we know, other than tools/call.
var (
	// harmless ones do nothing, or concern a call that has passed the gate.
	harmless = []string{
		mcp.Initialize, mcp.Discover, mcp.Ping, mcp.SetLogLevel, mcp.Listen, mcp.ListTools, mcp.Unsubscribe,
		mcp.GetTask, mcp.UpdateTask, mcp.CancelTask, mcp.ListTasks, mcp.TaskResult,
	}
	// content ones reach resources and prompts.
	content = []string{
		mcp.ListPrompts, mcp.GetPrompt, mcp.ListResources, mcp.ListResourceTemplates, mcp.ReadResource,
		mcp.Subscribe, mcp.Complete,
	}
)

var knownNotifications = []string{mcp.Initialized, mcp.Progress, mcp.RootsChanged, mcp.TaskStatus}

const (
	eventsRule       = "block events/*: only an administrator subscribes to events"
	unknownRule      = "block a method that the gate does not know, since rules or a lane apply"
	disguisedRule    = "block another spelling of a method that the gate knows"
	notificationRule = "block a request that is sent as a notification"
	strayRule        = "block a placeholder outside a tool call: only there can it be restored"
)

func (g *Gate) judgeOther(v *view, c *call, d *docket) {
	method, params := c.Message.Method, c.Message.Body
	shut := v.Agent.Policy.DecideServer(v.Server.Name)
	_, isList := mcp.ListOf(method)
	var rule string
	switch {
	case method == mcp.Listen && shut.Verdict == policy.Block:
		c.forward, rule = withoutResources(c.Message)
	case method == mcp.Initialize:
		g.dialogs.note(c.Message)
	case slices.Contains(harmless, method):
	case !slices.Contains(content, method):
		rule = v.againstUnknown(method)
	case shut.Verdict == policy.Block && isList:
		c.Done(mcp.EmptyAnswer(c.Message))
		return
	case shut.Verdict == policy.Block:
		rule = shut.Rule
	case redact.HasPlaceholder(params.Get("arguments")) || redact.HasPlaceholder(params.Get("uri")):
		rule = strayRule
	}
	if rule != "" {
		d.refuse(c, v.refusedMethod(method, rule), refusal(rule))
		return
	}
	d.passed = append(d.passed, c)
}

// withoutResources takes the resources out of a subscriptions/listen, or returns the rule against it.
func withoutResources(listen jsonrpc.Message) (jsonrpc.Message, string) {
	const resources = "resourceSubscriptions"
	filter := listen.Body.Get("notifications").Object()
	if listen.Body.CheckUnambiguous("notifications") != nil || filter.CheckUnambiguous(resources) != nil {
		return listen, malformedRule
	}
	return listen.With("notifications", filter.Without(resources).Value()), ""
}

// againstUnknown returns the rule against a method that we do not know, or "".
func (v *view) againstUnknown(method string) string {
	resembles := func(known string) bool { return rawjson.EqualFold(strings.TrimSpace(method), known) }
	family, _, _ := strings.Cut(strings.TrimSpace(method), "/")
	switch {
	case rawjson.EqualFold(family, "events"):
		return eventsRule
	case v.restricted():
		return unknownRule
	case resembles(mcp.CallTool) || slices.ContainsFunc(harmless, resembles) || slices.ContainsFunc(content, resembles):
		return disguisedRule
	}
	return ""
}

// againstNotification returns the rule against a notification, or "". Some
// servers run a request that lacks an id, so none passes in that form.
func (v *view) againstNotification(method string) string {
	switch {
	case v.Agent == nil || slices.Contains(knownNotifications, method):
		return ""
	case method == mcp.CallTool || slices.Contains(harmless, method) || slices.Contains(content, method):
		return notificationRule
	}
	return v.againstUnknown(method)
}

func (v *view) refusedMethod(method, rule string) audit.Record {
	return audit.Record{
		Event: audit.ToolRefused, Agent: v.Agent.Name, Server: v.Server.Name,
		Method: method, Verdict: policy.Block.String(), Rule: rule,
	}
}
