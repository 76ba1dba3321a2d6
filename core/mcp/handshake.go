package mcp

import (
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

// ServerInfo is what a server says about itself in the handshake of either era.
type ServerInfo struct {
	// Implementation holds the server's name and version. It is nil if the server gave none.
	Implementation rawjson.Value
	Capabilities   rawjson.Object
	Instructions   rawjson.Value
}

// ParseServerInfo reads the answer to an initialize or a server/discover.
func ParseServerInfo(answer jsonrpc.Message) ServerInfo {
	implementation := answer.Body.Get("serverInfo")
	if implementation == nil {
		implementation = Meta(answer).Get(MetaServer)
	}
	return ServerInfo{implementation, answer.Body.Get("capabilities").Object(), answer.Body.Get("instructions")}
}

// Offers reports whether the server declares a capability, or a feature of one such as "listChanged".
func (s ServerInfo) Offers(capability string, feature ...string) bool {
	if len(feature) == 0 {
		return s.Capabilities.Get(capability).IsObject()
	}
	return s.Capabilities.Get(capability).Get(feature...).IsTrue()
}

// Answer answers an initialize or a server/discover in the server's place.
func (s ServerInfo) Answer(request jsonrpc.Message) jsonrpc.Message {
	result := rawjson.Object{}.With("capabilities", s.Capabilities.Value()).With("instructions", s.Instructions)
	if request.Method == Discover {
		return jsonrpc.NewResult(request.ID, ModernResult(Discover, result.
			With("supportedVersions", rawjson.Array(rawjson.String(ModernVersion))).
			With("_meta", rawjson.Object{}.With(MetaServer, OrToolgate(s.Implementation)).Value())))
	}
	version := request.Body.Get("protocolVersion")
	if wanted, _ := version.Text(); !IsLegacyVersion(wanted) {
		version = rawjson.String(legacyVersion)
	}
	return jsonrpc.NewResult(request.ID, result.With("protocolVersion", version).With("serverInfo", OrToolgate(s.Implementation)))
}

// NewInitialize makes an initialize for a client that has not sent one. Both arguments may be nil.
func NewInitialize(capabilities rawjson.Object, clientInfo rawjson.Value) jsonrpc.Message {
	return jsonrpc.NewRequest(jsonrpc.NewID(), Initialize, rawjson.Object{}.
		With("protocolVersion", rawjson.String(legacyVersion)).
		With("capabilities", capabilities.Value()).
		With("clientInfo", OrToolgate(clientInfo)))
}

// OrToolgate returns a clientInfo or serverInfo, or [ToolgateInfo] if it is nil.
func OrToolgate(info rawjson.Value) rawjson.Value {
	if info == nil {
		return ToolgateInfo()
	}
	return info
}

// ToolgateInfo is the clientInfo or serverInfo that Toolgate sends when it has no other to pass on.
func ToolgateInfo() rawjson.Value { return rawjson.Value(`{"name":"toolgate","version":"1"}`) }

// UnsupportedVersion is the error for a modern request in a version that we do not speak.
func UnsupportedVersion(version rawjson.Value) error {
	data := rawjson.Object{}.With("supported", rawjson.Array(rawjson.String(ModernVersion))).With("requested", version)
	return &jsonrpc.Error{Code: CodeUnsupportedVersion, Message: "unsupported protocol version", Data: data.Value()}
}
