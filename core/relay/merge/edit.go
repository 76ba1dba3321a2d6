package merge

import (
	"bytes"
	"slices"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

const (
	// each, in a path, stands for all elements or members.
	each        = "*"
	relatedTask = "io.modelcontextprotocol/related-task"
)

// Where the protocol has what a server names, in results, errors, notifications and questions.
var (
	uriPaths = [][]string{
		{"uri"},
		{"contents", each, "uri"},
		{"content", each, "uri"},
		{"content", each, "resource", "uri"},
		{"result", "content", each, "uri"},
		{"result", "content", each, "resource", "uri"},
		{"messages", each, "content", "uri"},
		{"messages", each, "content", "resource", "uri"},
	}
	// pagePaths lead from a _meta to the page of an MCP App: the standard's place, its earlier one, and OpenAI's.
	pagePaths = [][]string{{"ui", "resourceUri"}, {"ui/resourceUri"}, {"openai/outputTemplate"}}
	idPaths   = [][]string{
		{"requestState"},
		{"taskId"},
		{"task", "taskId"},
		{"tasks", each, "taskId"},
		{"_meta", relatedTask, "taskId"},
		{"elicitationId"},
		{"data", "elicitations", each, "elicitationId"},
	}
)

// outward gives a server's message the names that the client knows.
func (m *member) outward(message jsonrpc.Message) jsonrpc.Message {
	if bytes.Contains(message.Raw, []byte(`"uri"`)) || bytes.Contains(message.Raw, []byte(`\u007`)) || bytes.Contains(message.Raw, []byte(`\u006`)) {
		for _, path := range uriPaths {
			message = edit(message, m.markURI, path...)
		}
	}
	for _, path := range idPaths {
		message = edit(message, m.mark, path...)
	}
	if meta := message.Body.Get("_meta"); bytes.Contains(meta, []byte("ui:")) {
		message = message.With("_meta", m.markPages(meta))
	}
	message = edit(message, func(rawjson.Value) rawjson.Value { return mcp.ToolgateInfo() }, "_meta", mcp.MetaServer)
	return edit(message, func(params rawjson.Value) rawjson.Value { return m.sign(params.Object()).Value() }, "inputRequests", each, "params")
}

// markPages gives the pages that a _meta names the URIs under which they are listed and read.
func (m *member) markPages(meta rawjson.Value) rawjson.Value {
	for _, path := range pagePaths {
		meta, _ = editValue(meta, m.markURI, path)
	}
	return meta
}

// sign tells the user which server asks, since the client can only name Toolgate.
// It also drops a wish for context, which would be that of all servers.
func (m *member) sign(question rawjson.Object) rawjson.Object {
	return question.With("message", prepend("["+m.name+"] ", question.Get("message"))).Without("includeContext")
}

// inward takes m's mark off the ids that a client hands back. It reports false if one is another server's.
func (m *member) inward(message jsonrpc.Message) (_ jsonrpc.Message, own bool) {
	own = true
	strip := func(marked rawjson.Value) rawjson.Value {
		if marked.IsNull() || marked.Is("") {
			return marked
		}
		owner, original := unmark([]*member{m}, "", marked)
		own = own && owner != nil
		return rawjson.String(original)
	}
	message = edit(edit(message, strip, "requestState"), strip, "_meta", relatedTask, "taskId")
	return message, own
}

// edit changes the values at a path, if there are any, and keeps all other bytes.
func edit(message jsonrpc.Message, change func(rawjson.Value) rawjson.Value, path ...string) jsonrpc.Message {
	if edited, changed := editValue(message.Body.Get(path[0]), change, path[1:]); changed {
		return message.With(path[0], edited)
	}
	return message
}

func editValue(value rawjson.Value, change func(rawjson.Value) rawjson.Value, path []string) (_ rawjson.Value, changed bool) {
	switch {
	case value == nil:
		return nil, false
	case len(path) == 0:
		return change(value), true
	}
	descend := func(part *rawjson.Value) {
		if edited, found := editValue(*part, change, path[1:]); found {
			*part, changed = edited, true
		}
	}
	if value.IsArray() && path[0] == each {
		elements := value.Elements()
		for i := range elements {
			descend(&elements[i])
		}
		if changed {
			value = rawjson.Array(elements...)
		}
		return value, changed
	}
	members := slices.Clone(value.Object())
	for i := range members {
		if path[0] == each || members[i].Is(path[0]) {
			descend(&members[i].Value)
		}
	}
	if changed {
		value = members.Value()
	}
	return value, changed
}

func put(message jsonrpc.Message, text string, path ...string) jsonrpc.Message {
	return edit(message, func(rawjson.Value) rawjson.Value { return rawjson.String(text) }, path...)
}

func at(message jsonrpc.Message, path ...string) rawjson.Value {
	return message.Body.Get(path[0]).Get(path[1:]...)
}
