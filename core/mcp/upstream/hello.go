package upstream

import (
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

// inputCapabilities maps each request that a server may make of a client to
// the capability that permits it.
var inputCapabilities = map[string]string{mcp.Elicit: "elicitation", mcp.Sample: "sampling", mcp.ListRoots: "roots"}

// envelope is what a request says about its era.
type envelope struct {
	modern bool
	meta   rawjson.Object
}

func envelopeOf(request jsonrpc.Message) envelope {
	meta := mcp.Meta(request)
	modern := meta.Get(mcp.MetaVersion) != nil && request.Method != mcp.Initialize || request.Method == mcp.Discover
	return envelope{modern: modern, meta: meta}
}

func (e envelope) capabilities() rawjson.Object { return e.meta.Get(mcp.MetaCapabilities).Object() }

// hello is how the client has introduced itself. The zero hello is a client
// that has not, and can do nothing.
type hello struct {
	initialize   jsonrpc.Message // a legacy client's own
	capabilities rawjson.Object
	info         rawjson.Value
}

// after returns the hello once c has been seen.
func (h hello) after(c *call) hello {
	switch {
	case c.request.Method == mcp.Initialize:
		params := c.request.Body
		return hello{initialize: c.request, capabilities: params.Get("capabilities").Object(), info: params.Get("clientInfo")}
	case c.modern:
		capabilities := c.capabilities()
		for _, earlier := range h.capabilities {
			if capabilities.Get(earlier.Name()) == nil {
				capabilities = capabilities.With(earlier.Name(), earlier.Value)
			}
		}
		return hello{capabilities: capabilities, info: c.meta.Get(mcp.MetaClient)}
	}
	return h
}

func (h hello) greeted() bool { return h.initialize.Raw != nil }

// lacks reports whether capabilities permit a kind of server request that h does not.
func (h hello) lacks(capabilities rawjson.Object) bool {
	if len(capabilities) == 0 {
		return false
	}
	for _, name := range inputCapabilities {
		if capabilities.Get(name) != nil && h.capabilities.Get(name) == nil {
			return true
		}
	}
	return false
}

// initializeRequest opens a legacy session in the client's name.
func (h hello) initializeRequest() jsonrpc.Message {
	if h.greeted() {
		return h.initialize.WithID(jsonrpc.NewID())
	}
	capabilities := withoutTasks(h.capabilities)
	if capabilities.Get("roots") != nil {
		capabilities = capabilities.With("roots", rawjson.Value(`{"listChanged":true}`)) // see rounds.awaitRoots
	}
	return jsonrpc.NewRequest(jsonrpc.NewID(), mcp.Initialize, rawjson.Object{}.
		With("protocolVersion", rawjson.String(mcp.LegacyVersion)).
		With("capabilities", capabilities.Value()).
		With("clientInfo", h.name()))
}

// stamp adds to meta what a modern server needs to know of the client.
func (h hello) stamp(meta rawjson.Object, version string) rawjson.Object {
	return meta.With(mcp.MetaVersion, rawjson.String(version)).
		With(mcp.MetaCapabilities, withoutTasks(h.capabilities).Value()).
		With(mcp.MetaClient, h.name())
}

func (h hello) name() rawjson.Value {
	if h.info == nil {
		return mcp.ToolgateInfo()
	}
	return h.info
}

// withoutTasks removes tasks, in both their designs, from either side's capabilities.
func withoutTasks(capabilities rawjson.Object) rawjson.Object {
	if extensions := capabilities.Get("extensions").Object(); extensions != nil {
		capabilities = capabilities.With("extensions", extensions.Without("io.modelcontextprotocol/tasks").Value())
	}
	return capabilities.Without("tasks")
}

// introduce remembers a client's initialize.
func (l *Link) introduce(c *call) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hello = l.hello.after(c)
}

func (l *Link) currentHello() hello {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.hello
}
