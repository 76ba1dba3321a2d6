package mcp

import (
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

// Answer makes a complete result in the era of its request.
func Answer(request jsonrpc.Message, result rawjson.Object) jsonrpc.Message {
	if VersionOf(request) != "" {
		result = ModernResult(request.Method, result)
	}
	return jsonrpc.NewResult(request.ID, result)
}

// ModernResult adds what the modern era requires of a complete result.
func ModernResult(method string, result rawjson.Object) rawjson.Object {
	result = result.With("resultType", rawjson.String("complete"))
	if _, isList := ListOf(method); isList || method == ReadResource || method == Discover {
		return Uncached(result)
	}
	return result
}

// Uncached marks a modern result as stale at once and not to be shared.
func Uncached(result rawjson.Object) rawjson.Object {
	return result.With("ttlMs", rawjson.Int(0)).With("cacheScope", rawjson.String("private"))
}

// EndOfListen is the result that ends a subscriptions/listen cleanly.
func EndOfListen(id jsonrpc.ID) jsonrpc.Message {
	meta := rawjson.Object{}.With(MetaSubscription, rawjson.Value(id))
	return jsonrpc.NewResult(id, ModernResult(Listen, rawjson.Object{}.With("_meta", meta.Value())))
}

// NeedsInput reports whether a modern response asks for another round.
func NeedsInput(answer jsonrpc.Message) bool {
	return !answer.Failed && answer.Body.Get("resultType").Is("input_required")
}

// InputRequired asks a modern client for another round. State may be empty.
func InputRequired(id jsonrpc.ID, requests rawjson.Object, state string) jsonrpc.Message {
	result := rawjson.Object{}.With("resultType", rawjson.String("input_required")).With("inputRequests", requests.Value())
	if state != "" {
		result = result.With("requestState", rawjson.String(state))
	}
	return jsonrpc.NewResult(id, result)
}

// InputRequest is a server's request as a member of inputRequests.
func InputRequest(method string, params rawjson.Object) rawjson.Value {
	return rawjson.Object{}.With("method", rawjson.String(method)).With("params", params.Value()).Value()
}

// ToolgateInfo is how we introduce ourselves where no client or server has.
func ToolgateInfo() rawjson.Value { return rawjson.Value(`{"name":"toolgate","version":"1"}`) }

// UnsupportedVersion is the error for a modern request in a version that we do not speak.
func UnsupportedVersion(version rawjson.Value) error {
	data := rawjson.Object{}.With("supported", rawjson.Array(rawjson.String(ModernVersion))).With("requested", version)
	return &jsonrpc.Error{Code: CodeUnsupportedVersion, Message: "unsupported protocol version", Data: data.Value()}
}
