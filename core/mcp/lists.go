package mcp

import (
	"errors"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

// List describes one of the lists that a server offers.
type List struct {
	Method     string
	Field      string // the field of the result that holds the items
	Capability string
	Changed    string // the notification that announces a change
	Filter     string // how subscriptions/listen asks for that notification
}

// Lists are all the lists that the protocol defines.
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

// VisibleToModel reports whether a model may be offered a tool. The MCP Apps extension
// reserves some tools for its web pages.
func VisibleToModel(tool rawjson.Value) bool {
	audiences := tool.Get("_meta", "ui", "visibility").Elements()
	return len(audiences) == 0 || slices.ContainsFunc(audiences, func(audience rawjson.Value) bool { return audience.Is("model") })
}

// maxPages is the most pages of one listing that Toolgate reads.
const maxPages = 1000

// WalkPages calls fetch with the params of each page of a listing in turn.
// Fetch returns that page's result. The walk ends with the last page, or at a
// cursor that has come before, since some servers repeat one forever.
func WalkPages(fetch func(params rawjson.Object) (result rawjson.Object, err error)) error {
	params := rawjson.Object{}
	seen := map[string]bool{}
	for range maxPages {
		result, err := fetch(params)
		if _, refused := errors.AsType[*jsonrpc.Error](err); refused && params.Get("cursor").Is("") {
			return nil // to this server an empty cursor meant the end
		}
		if err != nil {
			return err
		}
		cursor := result.Get("nextCursor")
		if !cursor.IsString() || seen[string(cursor)] {
			return nil
		}
		seen[string(cursor)] = true
		params = params.With("cursor", cursor)
	}
	return fmt.Errorf("the listing has more than %d pages", maxPages)
}
