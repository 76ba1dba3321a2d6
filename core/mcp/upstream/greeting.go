package upstream

import (
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

// greeting is how the server has introduced itself, in either era.
type greeting struct {
	era     era
	request jsonrpc.Message // the initialize or server/discover that it answered
	answer  jsonrpc.Message

	version      string
	capabilities rawjson.Object
	info         rawjson.Value
}

func newGreeting(in era, version string, request, answer jsonrpc.Message) greeting {
	info := answer.Body.Get("serverInfo")
	if info == nil {
		info = mcp.Meta(answer).Get(mcp.MetaServer)
	}
	if info == nil {
		info = mcp.ToolgateInfo()
	}
	return greeting{
		era: in, request: request, answer: answer,
		version: version, capabilities: answer.Body.Get("capabilities").Object(), info: info,
	}
}

// offers reports whether the server declares a capability, or a part of one.
func (g greeting) offers(capability string, part ...string) bool {
	if len(part) == 0 {
		return g.capabilities.Get(capability).IsObject()
	}
	return g.capabilities.Get(capability).Get(part...).IsTrue()
}

func (g greeting) answerInitialize(request jsonrpc.Message) jsonrpc.Message {
	wanted, _ := request.Body.Get("protocolVersion").Text()
	if g.era == legacyEra {
		answer := g.answer.WithID(request.ID)
		// The session may have been opened for an earlier request, in a revision
		// that the client does not know. Each legacy revision holds the older ones.
		if !g.request.Body.Get("protocolVersion").Is(wanted) && mcp.IsLegacyVersion(wanted) && wanted < g.version {
			return answer.With("protocolVersion", rawjson.String(wanted))
		}
		return answer
	}
	if !mcp.IsLegacyVersion(wanted) {
		wanted = mcp.LegacyVersion
	}
	return jsonrpc.NewResult(request.ID, g.common().
		With("protocolVersion", rawjson.String(wanted)).
		With("serverInfo", g.info))
}

// answerDiscover is for a server that cannot answer by itself.
func (g greeting) answerDiscover(request jsonrpc.Message) jsonrpc.Message {
	return jsonrpc.NewResult(request.ID, mcp.ModernResult(mcp.Discover, g.common().
		With("supportedVersions", rawjson.Array(rawjson.String(mcp.ModernVersion))).
		With("_meta", rawjson.Object{}.With(mcp.MetaServer, g.info).Value())))
}

func (g greeting) common() rawjson.Object {
	return rawjson.Object{}.
		With("capabilities", withoutTasks(g.capabilities).Value()).
		With("instructions", g.answer.Body.Get("instructions"))
}
