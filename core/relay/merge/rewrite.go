package merge

import (
	"bytes"
	"slices"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

const (
	// each stands for all the elements or members at its place in a path.
	each        = "*"
	relatedTask = "io.modelcontextprotocol/related-task"
)

// These paths lead to the URIs and ids that a server chooses, in its results, errors,
// notifications and requests.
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
	// pagePaths lead from a _meta to the URI of an MCP App's page: the standard field, its
	// earlier form, and OpenAI's.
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

// toClient qualifies the URIs and ids in a server's message with the server's name.
func (b *backend) toClient(message jsonrpc.Message) jsonrpc.Message {
	// Most messages have no "uri" key, whether written plainly or with escapes, and are not walked.
	if bytes.Contains(message.Raw, []byte(`"uri"`)) || bytes.Contains(message.Raw, []byte(`\u007`)) || bytes.Contains(message.Raw, []byte(`\u006`)) {
		for _, path := range uriPaths {
			message = edit(message, b.qualifyURI, path...)
		}
	}
	for _, path := range idPaths {
		message = edit(message, b.qualify, path...)
	}
	if meta := message.Body.Get("_meta"); bytes.Contains(meta, []byte("ui:")) {
		message = message.With("_meta", b.qualifyPages(meta))
	}
	message = edit(message, func(rawjson.Value) rawjson.Value { return mcp.ToolgateInfo() }, "_meta", mcp.MetaServer)
	return edit(message, func(params rawjson.Value) rawjson.Value { return b.labelRequest(params.Object()).Value() }, "inputRequests", each, "params")
}

// qualifyPages qualifies the URIs of the MCP App pages in a _meta, so that they match the
// merged resource list.
func (b *backend) qualifyPages(meta rawjson.Value) rawjson.Value {
	for _, path := range pagePaths {
		meta, _ = editValue(meta, b.qualifyURI, path)
	}
	return meta
}

// labelRequest puts the server's name into a request for the user, since the client can only
// name Toolgate. It also drops includeContext, which would include the context of all the servers.
func (b *backend) labelRequest(request rawjson.Object) rawjson.Object {
	return request.With("message", prepend("["+b.name+"] ", request.Get("message"))).Without("includeContext")
}

// toServer removes the server's name from the ids that a client sends back. It reports false
// if one of them belongs to another server.
func (b *backend) toServer(message jsonrpc.Message) (_ jsonrpc.Message, own bool) {
	own = true
	strip := func(qualified rawjson.Value) rawjson.Value {
		if qualified.IsNull() || qualified.Is("") {
			return qualified
		}
		owner, original := unqualify([]*backend{b}, "", qualified)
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
	fields := slices.Clone(value.Object())
	for i := range fields {
		if path[0] == each || fields[i].Is(path[0]) {
			descend(&fields[i].Value)
		}
	}
	if changed {
		value = fields.Value()
	}
	return value, changed
}

// replaceText replaces the values at a path with a string.
func replaceText(message jsonrpc.Message, text string, path ...string) jsonrpc.Message {
	return edit(message, func(rawjson.Value) rawjson.Value { return rawjson.String(text) }, path...)
}

func valueAt(message jsonrpc.Message, path ...string) rawjson.Value {
	return message.Body.Get(path[0]).Get(path[1:]...)
}
