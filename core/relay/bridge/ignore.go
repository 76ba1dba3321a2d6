package bridge

import (
	"regexp"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

// ignored matches the names of the tools that the client is not to have.
type ignored struct{ names *regexp.Regexp } // nil matches none

func ignoring(patterns []string) ignored {
	if len(patterns) == 0 {
		return ignored{}
	}
	choices := make([]string, len(patterns))
	for i, pattern := range patterns {
		choices[i] = strings.ReplaceAll(regexp.QuoteMeta(strings.ToValidUTF8(strings.TrimSpace(pattern), "\uFFFD")), `\*`, ".*")
	}
	return ignored{regexp.MustCompile(`(?is)^(?:` + strings.Join(choices, "|") + `)$`)}
}

// covers also takes a name that could be read in two ways.
func (i ignored) covers(named rawjson.Object) bool {
	name, isText := named.Get("name").Text()
	return !isText || named.CheckUnambiguous("name") != nil || i.names.MatchString(name)
}

func (i ignored) check(m jsonrpc.Message) error {
	if i.names == nil || m.Method != mcp.CallTool || !i.covers(m.Body) {
		return nil
	}
	const reason = "this tool is not available, since --ignore-tool covers it"
	return &jsonrpc.Error{Code: mcp.CodeRefused, Message: "refused by Toolgate: " + reason, Data: rawjson.Object{}.With("reason", rawjson.String(reason)).Value()}
}

func (i ignored) hide(listing jsonrpc.Message) jsonrpc.Message {
	if i.names == nil || listing.Failed || !listing.Body.Get("tools").IsArray() {
		return listing
	}
	shown := slices.DeleteFunc(listing.Body.Get("tools").Elements(), func(tool rawjson.Value) bool { return i.covers(tool.Object()) })
	return listing.With("tools", rawjson.Array(shown...))
}
