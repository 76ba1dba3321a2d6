package redact

import (
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
)

// place is a position in an MCP message, which decides how its strings are redacted. The
// elements of an array have the array's place.
type place uint8

const (
	freeText   place = iota // plain text, as is everything below it
	opaque                  // a string that must arrive exactly as it is
	identifier              // a string that a client uses as it is, such as a URI: only credentials are redacted
	envelope                // the message itself
	body                    // stands for the place of the params, result or error
	anyBody                 // the body of a method that has no protocol members besides the common ones
	meta
	toolResult
	toolContent  // a tool result's own content, which gains the notice
	contentBlock // one block of content
	messageBlock // a block in a prompt or a sampling request, where a name is a tool's
	listing
	entry // a tool, prompt, argument or kind of event
	resource
	task
	inputRequests
	inputRequest
	clientRequest // the params of a request to the client
	messages
	failure
	failureData
	event // an event, or a message about one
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
		return clientRequest
	case mcp.ListTools, mcp.ListPrompts, mcp.GetPrompt, mcp.ListResources, mcp.ListResourceTemplates, mcp.ReadResource,
		mcp.ListTasks, mcp.ResourceUpdated, mcp.Acknowledged, "events/list":
		return listing
	case "events/poll", "events/subscribe", "notifications/events/event", "notifications/events/active", "notifications/events/heartbeat":
		return event
	}
	return anyBody
}

// member returns the place of a member's value, and how closely to look at its
// name: a name that the protocol gives is never changed.
func (p place) member(name []byte) (place, scanLevel) {
	switch p {
	case identifier:
		return identifier, scanCredentials
	case inputRequests:
		return inputRequest, scanNothing // The client answers under the same names.
	case messageBlock:
		if string(name) == "name" {
			return identifier, scanNothing
		}
		p = contentBlock
	case toolContent:
		p = contentBlock
	case toolResult, task, clientRequest, listing, event:
		if at, level := anyBody.member(name); level == scanNothing {
			return at, level
		}
	}
	for _, r := range protocolMembers[p] {
		if r.name == string(name) {
			return r.place, scanNothing
		}
	}
	return freeText, scanEverything
}

// scanLevel says how closely to look at a string in this place.
func (p place) scanLevel() scanLevel {
	switch p {
	case opaque:
		return scanNothing
	case identifier:
		return scanCredentials
	}
	return scanEverything
}

type protocolMember struct {
	name  string
	place place
}

// protocolMembers holds, for each place, the members that the protocol names. All
// others are plain text.
var protocolMembers = [...][]protocolMember{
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
		{"structuredContent", freeText},
		{"isError", opaque},
		{"task", task},
		{"taskId", opaque},
		{"status", opaque},
		{"createdAt", opaque},
		{"lastUpdatedAt", opaque},
	},
	task: {{"taskId", opaque}, {"status", opaque}, {"createdAt", opaque}, {"lastUpdatedAt", opaque}, {"result", toolResult}, {"error", failure}},
	contentBlock: {
		{"type", opaque},
		{"text", freeText},
		{"data", opaque},
		{"mimeType", identifier},
		{"uri", identifier},
		{"resource", resource},
		{"id", opaque},
		{"toolUseId", opaque},
		{"content", contentBlock},
		{"annotations", identifier},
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
		{"uri", identifier},
		{"notifications", identifier},
	},
	entry:        {{"name", opaque}, {"arguments", entry}, {"icons", identifier}, {"annotations", identifier}, {"execution", identifier}},
	resource:     {{"uri", identifier}, {"uriTemplate", identifier}, {"mimeType", identifier}, {"blob", opaque}, {"icons", identifier}, {"annotations", identifier}},
	inputRequest: {{"method", opaque}, {"params", clientRequest}},
	clientRequest: {
		{"mode", opaque}, {"elicitationId", opaque}, {"url", identifier}, {"requestedSchema", identifier}, {"messages", messages}, {"tools", entry},
	},
	messages:    {{"role", opaque}, {"content", messageBlock}},
	failure:     {{"code", opaque}, {"message", freeText}, {"data", failureData}},
	failureData: {{"elicitations", clientRequest}, {"supported", identifier}},
	event:       {{"id", opaque}, {"eventId", opaque}, {"name", opaque}, {"cursor", opaque}, {"timestamp", opaque}, {"refreshBefore", opaque}, {"events", event}},
}
