package merge

import (
	"fmt"
	"strings"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/rawjson"
)

const (
	// No server's tool can have these names, which lack the two underscores.
	searchTool, callTool = "search_tools", "call_tool"

	defaultMatches, maxMatches = 5, 25
	// maxQuery bounds a query, in bytes.
	maxQuery = 2000

	searchDefinition = `{"name":"` + searchTool + `","description":%s,"inputSchema":{"type":"object","properties":{` +
		`"query":{"type":"string","description":"What you want to do, in a few English words, or a tool's name."},` +
		`"limit":{"type":"integer","minimum":1,"maximum":25,"description":"How many tools to return; 5 if not given."}},` +
		`"required":["query"]},"annotations":{"readOnlyHint":true,"openWorldHint":false}}`
	// It may run any tool, so it claims the worst of each hint.
	callDefinition = `{"name":"` + callTool + `","description":"Runs a tool that ` + searchTool + ` has found. ` +
		`It does whatever that tool does, which may be to change or delete things.","inputSchema":{"type":"object","properties":{` +
		`"name":{"type":"string","description":"The tool's name, exactly as found."},` +
		`"arguments":{"type":"object","additionalProperties":true,"description":"As that tool's inputSchema says."}},"required":["name"]},` +
		`"annotations":{"readOnlyHint":false,"destructiveHint":true,"idempotentHint":false,"openWorldHint":true}}`
)

// searchTools is the listing of an agent that searches. It needs no server.
func searchTools(members []*member) rawjson.Value {
	names := make([]string, len(members))
	for i, m := range members {
		names[i] = m.name
	}
	description := "Finds tools and returns their definitions, best match first; run one with " + callTool + ". " +
		"If none fits, search again in other words. The servers are: " + strings.Join(names, ", ") + "."
	return rawjson.Array(fmt.Appendf(nil, searchDefinition, rawjson.String(description)), rawjson.Value(callDefinition))
}

// callTool turns a call of the call tool into one of the real tool before any gate sees it.
func (v *Merger) callTool(members []*member, r gate.Request) error {
	params := r.Message.Body
	name, arguments := params.Get("name"), params.Get("arguments").Object()
	switch {
	case !name.Is(searchTool) && !name.Is(callTool) || !v.agent().ToolSearch:
		return v.routeByName(members, r, tools, "name")
	case name.Is(searchTool):
		return v.aside(r, func() error { return v.search(r, arguments) })
	case !arguments.Get("name").IsString() || len(arguments.Without("name", "arguments")) > 0:
		say(r, callTool+` takes "name" and "arguments", and the tool's own arguments go inside the latter.`, true)
		return nil
	}
	r.Message = r.Message.WithBody(params.With("name", arguments.Get("name")).With("arguments", arguments.Get("arguments")))
	if arguments.Get("arguments").IsNull() {
		r.Message = r.Message.With("arguments", rawjson.Value("{}"))
	}
	return v.routeByName(members, r, tools, "name")
}

// search looks only among the tools that a listing would show, and that are for a model.
func (v *Merger) search(r gate.Request, arguments rawjson.Object) error {
	query, _ := arguments.Get("query").Text()
	limit, _ := arguments.Get("limit").Int()
	if arguments.Get("limit").IsNull() {
		limit = defaultMatches
	}
	if strings.TrimSpace(query) == "" || len(query) > maxQuery || limit < 1 || limit > maxMatches {
		say(r, fmt.Sprintf(`%s takes a "query" of at most %d bytes, and a "limit" from 1 to %d.`, searchTool, maxQuery, maxMatches), true)
		return nil
	}
	stocks, err := v.gather(r, tools, recent)
	if err != nil {
		return err
	}
	var all []Tool
	for _, s := range stocks {
		for _, item := range s.items {
			if !mcp.VisibleToModel(item) {
				continue
			}
			name, _ := item.Get("name").Text()
			if own, known := s.member.realName(tools, name); known {
				name = own
			}
			all = append(all, Tool{Server: s.member.name, Name: strings.TrimPrefix(name, s.member.prefix), Definition: item})
		}
	}
	var found []rawjson.Value
	for _, tool := range Best(all, query, int(limit)) {
		found = append(found, tool.Definition.Object().Without("icons", "_meta", "outputSchema", "execution").Value())
	}
	result := rawjson.Object{}.With("tools", rawjson.Array(found...)).With("missingServers", missingAmong(stocks))
	say(r, string(result.Value()), false)
	return nil
}

// say answers a tool call with text for the model.
func say(r gate.Request, text string, failed bool) {
	block := rawjson.Object{}.With("type", rawjson.String("text")).With("text", rawjson.String(text))
	r.Done(mcp.Answer(r.Message, rawjson.Object{}.With("content", rawjson.Array(block.Value())).With("isError", rawjson.Encode(failed))))
}
