package gate

import (
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
)

var (
	// harmlessMethods change nothing, or concern a call that has already passed the gate.
	harmlessMethods = []string{
		mcp.Initialize, mcp.Discover, mcp.Ping, mcp.SetLogLevel, mcp.Listen, mcp.ListTools, mcp.Unsubscribe,
		mcp.GetTask, mcp.UpdateTask, mcp.CancelTask, mcp.ListTasks, mcp.TaskResult,
	}
	// contentMethods reach a server's resources and prompts.
	contentMethods = []string{
		mcp.ListPrompts, mcp.GetPrompt, mcp.ListResources, mcp.ListResourceTemplates, mcp.ReadResource,
		mcp.Subscribe, mcp.Complete,
	}
	knownMethods       = slices.Concat(harmlessMethods, contentMethods, []string{mcp.CallTool})
	knownNotifications = []string{mcp.Initialized, mcp.Progress, mcp.RootsChanged, mcp.TaskStatus}
)

// judgeMethod judges a request other than a tool call.
func (g *Gate) judgeMethod(s *snapshot, c *call, b *batch) {
	method, params := c.Message.Method, c.Message.Body
	rules := s.rules(c.principal)
	content := rules.DecideServer(s.Server.Name)
	_, isList := mcp.ListOf(method)
	var rule string
	switch {
	case method == mcp.Listen && content.Verdict == policy.Block:
		c.forward, rule = withoutResources(c.Message)
	case method == mcp.Initialize:
		g.dialogs.supported.Store(supportsForms(params.Get("capabilities")))
	case slices.Contains(harmlessMethods, method):
	case !slices.Contains(contentMethods, method):
		rule = ruleAgainstUnknown(rules, method)
	case content.Verdict == policy.Block && isList:
		c.Done(mcp.EmptyAnswer(c.Message))
		return
	case content.Verdict == policy.Block:
		rule = content.Rule
	case redact.HasPlaceholder(params.Get("arguments")) || redact.HasPlaceholder(params.Get("uri")):
		rule = strayRule
	}
	if rule != "" {
		b.refuse(c, refusal(rule), s.requestRefusal(c, rule))
		return
	}
	b.pass(c)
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

// ruleAgainstUnknown returns the rule against a method that the gate does not know, or "" if it may pass.
func ruleAgainstUnknown(rules policy.Evaluator, method string) string {
	method = strings.TrimSpace(method)
	family, _, _ := strings.Cut(method, "/")
	switch {
	case rawjson.EqualFold(family, "events"):
		return eventsRule
	case rules.Restricts():
		return unknownRule
	case slices.ContainsFunc(knownMethods, func(known string) bool { return rawjson.EqualFold(method, known) }):
		return misspeltRule
	}
	return ""
}

// ruleAgainstNotification returns the rule against a notification, or "" if it may pass.
// Some servers run a request that lacks an id, so no request passes in that form.
func (g *Gate) ruleAgainstNotification(s *snapshot, who policy.Principal, method string) string {
	switch {
	case s.Agent == nil:
		return ""
	case !g.serves(s, who):
		return principalRule
	case slices.Contains(knownNotifications, method):
		return ""
	case slices.Contains(knownMethods, method):
		return notificationRule
	}
	return ruleAgainstUnknown(s.rules(who), method)
}

// RefusedAsUnknown reports whether an answer refuses a method only because the gate does not know it.
func RefusedAsUnknown(answer jsonrpc.Message) bool {
	return answer.Code() == mcp.CodeRefused && answer.Body.Get("data").Get("reason").Is(unknownRule)
}
