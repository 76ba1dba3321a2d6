package redact

import (
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
)

// place is a position in the protocol. An array's elements share its place.
type place uint8

const (
	prose    place = iota // plain text, as is everything below it
	opaque                // a string that must arrive exactly as it is
	handle                // a client uses it as it is, but that is no reason to leak a credential
	envelope              // the message itself
	body                  // stands for the place of the params, result or error
	anyBody               // of a method that has no members of its own to spare
	meta
	toolResult
	toolContent // a tool result's own content, which gains the notice
	block       // of content
	turn        // a block in a prompt or a sampling request, where a name is a tool's
	listing
	entry // a tool, prompt, argument or kind of event
	resource
	task
	inputRequests
	inputRequest
	question // the params of a request to the client
	messages
	failure
	failureData
	occurrence // of an event
)

func bodyPlace(m jsonrpc.Message, method string) place {
	if m.Failed {
		return failure
	}
	switch method {
	case mcp.CallTool, mcp.TaskResult:
		return toolResult
	case mcp.GetTask, mcp.UpdateTask, mcp.CancelTask, mcp.TaskStatus, "notifications/tasks":
		return task
	case mcp.Elicit, mcp.Sample, "notifications/elicitation/complete":
		return question
	case mcp.ListTools, mcp.ListPrompts, mcp.GetPrompt, mcp.ListResources, mcp.ListResourceTemplates, mcp.ReadResource,
		mcp.ListTasks, mcp.ResourceUpdated, mcp.Acknowledged, "events/list":
		return listing
	case "events/poll", "events/subscribe", "notifications/events/event", "notifications/events/active", "notifications/events/heartbeat":
		return occurrence
	}
	return anyBody
}

// member returns the place of a member's value, and how closely to look at its
// name: a name that the protocol gives is never changed.
func (p place) member(name []byte) (place, scrutiny) {
	switch p {
	case handle:
		return handle, credentialsOnly
	case inputRequests:
		return inputRequest, nothing // the client answers under the same names
	case turn:
		if string(name) == "name" {
			return handle, nothing
		}
		p = block
	case toolContent:
		p = block
	case toolResult, task, question, listing, occurrence:
		if at, look := anyBody.member(name); look == nothing {
			return at, look
		}
	}
	for _, r := range ownMembers[p] {
		if r.name == string(name) {
			return r.place, nothing
		}
	}
	return prose, everything
}

// scrutiny says how closely to look at a string in this place.
func (p place) scrutiny() scrutiny {
	switch p {
	case opaque:
		return nothing
	case handle:
		return credentialsOnly
	}
	return everything
}

type rule struct {
	name  string
	place place
}

// ownMembers holds, for each place, the members that the protocol names. All
// others are plain text.
var ownMembers = [...][]rule{
	envelope: {{"jsonrpc", opaque}, {"id", opaque}, {"method", opaque}, {"params", body}, {"result", body}, {"error", body}},
	anyBody: {
		{"_meta", meta},
		{"nextCursor", opaque},
		{"requestState", opaque},
		{"progressToken", opaque},
		{"requestId", opaque},
		{"resultType", opaque},
		{"cacheScope", opaque},
		{"protocolVersion", opaque},
		{"supportedVersions", opaque},
		{"inputRequests", inputRequests},
	},
	meta: {
		{"progressToken", opaque}, {mcp.MetaSubscription, opaque}, {"io.modelcontextprotocol/related-task", task},
	},
	toolResult: {
		{"content", toolContent},
		{"structuredContent", prose},
		{"isError", opaque},
		{"task", task},
		{"taskId", opaque},
		{"status", opaque},
		{"createdAt", opaque},
		{"lastUpdatedAt", opaque},
	},
	task: {{"taskId", opaque}, {"status", opaque}, {"createdAt", opaque}, {"lastUpdatedAt", opaque}, {"result", toolResult}, {"error", failure}},
	block: {
		{"type", opaque},
		{"text", prose},
		{"data", opaque},
		{"mimeType", handle},
		{"uri", handle},
		{"resource", resource},
		{"id", opaque},
		{"toolUseId", opaque},
		{"content", block},
		{"annotations", handle},
	},
	listing: {
		{"tools", entry},
		{"prompts", entry},
		{"events", entry},
		{"resources", resource},
		{"resourceTemplates", resource},
		{"contents", resource},
		{"tasks", task},
		{"messages", messages},
		{"uri", handle},
		{"notifications", handle},
	},
	entry:        {{"name", opaque}, {"arguments", entry}, {"icons", handle}, {"annotations", handle}, {"execution", handle}},
	resource:     {{"uri", handle}, {"uriTemplate", handle}, {"mimeType", handle}, {"blob", opaque}, {"icons", handle}, {"annotations", handle}},
	inputRequest: {{"method", opaque}, {"params", question}},
	question: {
		{"mode", opaque}, {"elicitationId", opaque}, {"url", handle}, {"requestedSchema", handle}, {"messages", messages}, {"tools", entry},
	},
	messages:    {{"role", opaque}, {"content", turn}},
	failure:     {{"code", opaque}, {"message", prose}, {"data", failureData}},
	failureData: {{"elicitations", question}, {"supported", handle}},
	occurrence:  {{"id", opaque}, {"eventId", opaque}, {"name", opaque}, {"cursor", opaque}, {"timestamp", opaque}, {"refreshBefore", opaque}, {"events", occurrence}},
}
