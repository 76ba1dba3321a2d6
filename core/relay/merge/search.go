package merge

import (
	"fmt"
	"strings"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/rawjson"
)

const (
	// SearchTool finds the other tools, and callTool calls them. No server's tool can have these
	// names, since they lack the two underscores.
	SearchTool = "search_tools"
	callTool   = "call_tool"

	defaultMatches, maxMatches = 5, 25
	// maxQuery bounds a query, in bytes.
	maxQuery = 2000

	searchDefinition = `{"name":"` + SearchTool + `","description":%s,"inputSchema":{"type":"object","properties":{` +
		`"query":{"type":"string","description":"What you want to do, in a few English words, or a tool's name."},` +
		`"limit":{"type":"integer","minimum":1,"maximum":25,"description":"How many tools to return; 5 if not given."}},` +
		`"required":["query"]},"annotations":{"readOnlyHint":true,"openWorldHint":false}}`
	// It can run any tool, so it has the most cautious value of each hint.
	callDefinition = `{"name":"` + callTool + `","description":"Runs a tool that ` + SearchTool + ` has found. ` +
		`It does whatever that tool does, which may be to change or delete things.","inputSchema":{"type":"object","properties":{` +
		`"name":{"type":"string","description":"The tool's name, exactly as found."},` +
		`"arguments":{"type":"object","additionalProperties":true,"description":"As that tool's inputSchema says."}},"required":["name"]},` +
		`"annotations":{"readOnlyHint":false,"destructiveHint":true,"idempotentHint":false,"openWorldHint":true}}`
)

// searchTools returns the tool list of an agent that uses tool search. No server is started for it.
func searchTools(backends []*backend) rawjson.Value {
	names := make([]string, len(backends))
	for i, b := range backends {
		names[i] = b.name
	}
	description := "Finds tools and returns their definitions, best match first; run one with " + callTool + ". " +
		"If none fits, search again in other words. The servers are: " + strings.Join(names, ", ") + "."
	return rawjson.Array(fmt.Appendf(nil, searchDefinition, rawjson.String(description)), rawjson.Value(callDefinition))
}

// callTool handles a tools/call. A call of call_tool becomes a call of the real tool before
// any gate sees it.
func (m *Merger) callTool(backends []*backend, r gate.Request) error {
	params := r.Message.Body
	name, arguments := params.Get("name"), params.Get("arguments").Object()
	switch {
	case !name.Is(SearchTool) && !name.Is(callTool) || !m.agent().ToolSearch:
		return m.routeByName(backends, r, tools, "name")
	case name.Is(SearchTool):
		return m.inBackground(r, func() error { return m.search(r, arguments) })
	case !arguments.Get("name").IsString() || len(arguments.Without("name", "arguments")) > 0:
		answerText(r, callTool+` takes "name" and "arguments", and the tool's own arguments go inside the latter.`, true)
		return nil
	}
	r.Message = r.Message.WithBody(params.With("name", arguments.Get("name")).With("arguments", arguments.Get("arguments")))
	if arguments.Get("arguments").IsNull() {
		r.Message = r.Message.With("arguments", rawjson.Value("{}"))
	}
	return m.routeByName(backends, r, tools, "name")
}

// search handles a call of search_tools. It finds only tools that a listing would show and
// that are meant for a model.
func (m *Merger) search(r gate.Request, arguments rawjson.Object) error {
	query, _ := arguments.Get("query").Text()
	limit, _ := arguments.Get("limit").Int()
	if arguments.Get("limit").IsNull() {
		limit = defaultMatches
	}
	if strings.TrimSpace(query) == "" || len(query) > maxQuery || limit < 1 || limit > maxMatches {
		answerText(r, fmt.Sprintf(`%s takes a "query" of at most %d bytes, and a "limit" from 1 to %d.`, SearchTool, maxQuery, maxMatches), true)
		return nil
	}
	results, err := m.gather(r, tools, maxSearchAge)
	if err != nil {
		return err
	}
	var all []searchItem
	for _, part := range results {
		for _, item := range part.items {
			if !mcp.VisibleToModel(item) {
				continue
			}
			name, _ := item.Get("name").Text()
			if own, known := part.backend.realName(tools, name); known {
				name = own
			}
			all = append(all, searchItem{Server: part.backend.name, Name: strings.TrimPrefix(name, part.backend.prefix), Definition: item})
		}
	}
	var found []rawjson.Value
	for _, tool := range rankTools(all, query, int(limit)) {
		found = append(found, tool.Definition.Object().Without("icons", "_meta", "outputSchema", "execution").Value())
	}
	result := rawjson.Object{}.With("tools", rawjson.Array(found...)).With("missingServers", m.missingAmong(results))
	answerText(r, string(result.Value()), false)
	return nil
}

// answerText answers a tool call with text for the model.
func answerText(r gate.Request, text string, failed bool) {
	block := rawjson.Object{}.With("type", rawjson.String("text")).With("text", rawjson.String(text))
	r.Done(mcp.Answer(r.Message, rawjson.Object{}.With("content", rawjson.Array(block.Value())).With("isError", rawjson.Encode(failed))))
}
