package mcp

import (
	"slices"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

// List describes one of the lists that a server offers.
type List struct {
	Method     string
	Field      string // of the result, holding the items
	Capability string
	Changed    string // the notification of a change
	Filter     string // how subscriptions/listen asks for that notification
}

// Lists are all the lists there are.
var Lists = [...]List{
	{ListTools, "tools", "tools", ToolsChanged, "toolsListChanged"},
	{ListPrompts, "prompts", "prompts", PromptsChanged, "promptsListChanged"},
	{ListResources, "resources", "resources", ResourcesChanged, "resourcesListChanged"},
	{ListResourceTemplates, "resourceTemplates", "resources", ResourcesChanged, "resourcesListChanged"},
}

// ListOf returns the list that a method asks for.
func ListOf(method string) (List, bool) {
	for _, list := range Lists {
		if list.Method == method {
			return list, true
		}
	}
	return List{}, false
}

// FilterOf returns the [List.Filter] of a notification, or "" if it is no list change.
func FilterOf(notification string) string {
	for _, list := range Lists {
		if list.Changed == notification {
			return list.Filter
		}
	}
	return ""
}

// EmptyAnswer answers a request with nothing, in its era: a listing with no items.
func EmptyAnswer(request jsonrpc.Message) jsonrpc.Message {
	result := rawjson.Object{}
	if list, ok := ListOf(request.Method); ok {
		result = result.With(list.Field, rawjson.Array())
	}
	return Answer(request, result)
}

// VisibleToModel reports whether a model may be offered a tool. MCP Apps keeps some for its pages alone.
func VisibleToModel(tool rawjson.Value) bool {
	audiences := tool.Get("_meta", "ui", "visibility").Elements()
	return len(audiences) == 0 || slices.ContainsFunc(audiences, func(audience rawjson.Value) bool { return audience.Is("model") })
}
