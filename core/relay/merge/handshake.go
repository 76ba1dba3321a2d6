package merge

import (
	"bytes"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

// The view offers all that a server may, since one may be added at any time.
const (
	commonCapabilities = `{"tools":{"listChanged":true},"prompts":{"listChanged":true},` +
		`"resources":{"listChanged":true,"subscribe":true},"completions":{},"logging":{}`
	legacyCapabilities = commonCapabilities + `,"tasks":{"list":{},"cancel":{},"requests":{"tools":{"call":{}}}}}`
	modernCapabilities = commonCapabilities + `,"extensions":{"io.modelcontextprotocol/tasks":{}}}`
)

func checkVersion(request jsonrpc.Message) error {
	version := mcp.Meta(request).Get(mcp.MetaVersion)
	if version == nil || version.Is(mcp.ModernVersion) || request.Method == mcp.Initialize {
		return nil
	}
	return mcp.UnsupportedVersion(version)
}

// greet answers a client's handshake, for which no server is started.
func (v *Merger) greet(members []*member, r gate.Request) jsonrpc.Message {
	request := r.Message
	result := rawjson.Object{}.With("instructions", v.instructions(r.Context, members))
	if request.Method == mcp.Discover {
		return jsonrpc.NewResult(request.ID, mcp.ModernResult(mcp.Discover, result.
			With("supportedVersions", rawjson.Encode([]string{mcp.ModernVersion})).
			With("capabilities", rawjson.Value(modernCapabilities)).
			With("_meta", rawjson.Object{}.With(mcp.MetaServer, mcp.ToolgateInfo()).Value())))
	}
	version, _ := request.Body.Get("protocolVersion").Text()
	if !mcp.IsLegacyVersion(version) {
		version = mcp.LegacyVersion
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	// Tasks that the client would run could not be kept apart by server.
	v.initialize = request.With("protocolVersion", rawjson.String(version)).
		With("capabilities", request.Body.Get("capabilities").Object().Without("tasks").Value())
	return jsonrpc.NewResult(request.ID, result.
		With("protocolVersion", rawjson.String(version)).
		With("capabilities", rawjson.Value(legacyCapabilities)).
		With("serverInfo", mcp.ToolgateInfo()))
}

// greeting is a server's answer to the handshake, once done is closed.
type greeting struct {
	done         chan struct{}
	err          error
	capabilities rawjson.Value
	standIn      bool // the link answered in a slow server's place
}

// greet makes the handshake in the client's name.
func (m *member) greet(g *gate.Gate, hello *greeting, like jsonrpc.Message) {
	v := m.view
	request := v.handshakeLike(like)
	g.Admit(gate.Request{Context: v.life, Message: request, Done: func(answer jsonrpc.Message) {
		info := answer.Body.Get("serverInfo")
		if info == nil {
			info = mcp.Meta(answer).Get(mcp.MetaServer)
		}
		instructions, _ := answer.Body.Get("instructions").Text()
		hello.err, hello.capabilities = answer.Err(), answer.Body.Get("capabilities")
		hello.standIn = instructions == "" && bytes.Equal(info, mcp.ToolgateInfo())

		v.mu.Lock()
		defer v.mu.Unlock()
		if hello.err != nil && m.greeting == hello {
			m.greeting = nil
		}
		id, entry := m.id(), m.entry
		if hello.err != nil || hello.standIn || !v.spawn(func() {
			keep(v.life, v.config.Vault, id, said{Text: instructions, Updated: entry.Updated}, true)
			close(hello.done)
		}) {
			close(hello.done)
		}
	}})
	if request.Method == mcp.Initialize {
		g.Notify(m.view.life, jsonrpc.NewNotification(mcp.Initialized, nil))
	}
}

func (v *Merger) handshakeLike(like jsonrpc.Message) jsonrpc.Message {
	if mcp.VersionOf(like) != "" {
		return gate.NewRequestLike(like, mcp.Discover, rawjson.Object{})
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	params := v.initialize.Body
	if params == nil {
		params = params.With("protocolVersion", rawjson.String(mcp.LegacyVersion)).With("capabilities", rawjson.Value("{}"))
	}
	if params.Get("clientInfo") == nil {
		params = params.With("clientInfo", mcp.ToolgateInfo())
	}
	return jsonrpc.NewRequest(jsonrpc.NewID(), mcp.Initialize, params)
}

// setLogLevel tells the servers that run now, and the others when they are next used.
func (v *Merger) setLogLevel(members []*member, r gate.Request) error {
	level := r.Message.Body.Get("level")
	if mcp.Severity(level) < 0 {
		return invalid("level is one of debug, info, notice, warning, error, critical, alert and emergency")
	}
	v.mu.Lock()
	v.logLevel = level
	for _, m := range members {
		v.spawn(func() {
			if g := m.awake(); g != nil {
				m.tellLogLevel(g)
			}
		})
	}
	v.mu.Unlock()
	r.Done(mcp.EmptyAnswer(r.Message))
	return nil
}

func (m *member) tellLogLevel(g *gate.Gate) {
	m.opening.Lock()
	defer m.opening.Unlock()
	v := m.view
	v.mu.Lock()
	level, told := v.logLevel, m.logLevel
	m.logLevel = level
	v.mu.Unlock()
	if !bytes.Equal(level, told) {
		request := jsonrpc.NewRequest(jsonrpc.NewID(), mcp.SetLogLevel, rawjson.Object{}.With("level", level))
		g.Admit(gate.Request{Context: v.life, Message: request, Done: func(jsonrpc.Message) {}}) // many servers keep no log
	}
}
