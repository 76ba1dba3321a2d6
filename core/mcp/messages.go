package mcp

import (
	"errors"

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

// Uncached marks a modern result so that no client caches or shares it.
func Uncached(result rawjson.Object) rawjson.Object {
	return result.With("ttlMs", rawjson.Int(0)).With("cacheScope", rawjson.String("private"))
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

// InputRequest makes an entry of inputRequests from a server's request.
func InputRequest(method string, params rawjson.Object) rawjson.Value {
	return rawjson.Object{}.With("method", rawjson.String(method)).With("params", params.Value()).Value()
}

// LostEvent returns an empty event notification to stand for one that could not be parsed. No
// request fails in that case, so the subscriber has no other way to learn of the loss.
func LostEvent(err error) (_ jsonrpc.Message, lost bool) {
	bad, ok := errors.AsType[*jsonrpc.Malformed](err)
	if !ok || bad.Kind != jsonrpc.Notification || bad.Method != "notifications/events/event" {
		return jsonrpc.Message{}, false
	}
	return jsonrpc.NewNotification(bad.Method, rawjson.Object{}), true
}

// Meta returns the _meta of a message's params or result.
func Meta(m jsonrpc.Message) rawjson.Object { return m.Body.Get("_meta").Object() }

// WithMeta replaces the _meta of a message, and removes it if it is empty.
func WithMeta(m jsonrpc.Message, meta rawjson.Object) jsonrpc.Message {
	if len(meta) == 0 {
		return m.With("_meta", nil)
	}
	return m.With("_meta", meta.Value())
}

// VersionOf returns the revision that a modern request names, or "" for a legacy one.
func VersionOf(request jsonrpc.Message) string {
	version, _ := Meta(request).Get(MetaVersion).Text()
	return version
}

// Cancellation is the cause of a context that was ended by notifications/cancelled.
type Cancellation struct{ Reason rawjson.Value }

func (*Cancellation) Error() string { return "the client cancelled the request" }

// NewCancellation makes the notification that cancels a request, with the
// client's own reason if cause is a [*Cancellation].
func NewCancellation(id jsonrpc.ID, cause error) jsonrpc.Message {
	params := rawjson.Object{}.With("requestId", rawjson.Value(id))
	if c, ok := errors.AsType[*Cancellation](cause); ok {
		params = params.With("reason", c.Reason)
	}
	return jsonrpc.NewNotification(Cancelled, params)
}

// ParseCancellation returns the key of the id that a notifications/cancelled names,
// and the cause with which to end that request's context.
func ParseCancellation(m jsonrpc.Message) (key string, cause error) {
	return jsonrpc.ID(m.Body.Get("requestId")).Key(), &Cancellation{Reason: m.Body.Get("reason")}
}

// NewToolCall makes a tools/call of Toolgate's own that asks for progress.
func NewToolCall(tool string, arguments rawjson.Value) jsonrpc.Message {
	if arguments == nil {
		arguments = rawjson.Object{}.Value()
	}
	id := jsonrpc.NewID()
	return jsonrpc.NewRequest(id, CallTool, rawjson.Object{}.
		With("name", rawjson.String(tool)).
		With("arguments", arguments).
		With("_meta", rawjson.Object{}.With("progressToken", rawjson.Value(id)).Value()))
}

// EmptyAnswer makes an empty result in the era of the request. For a listing, that is a list with no items.
func EmptyAnswer(request jsonrpc.Message) jsonrpc.Message {
	result := rawjson.Object{}
	if list, ok := ListOf(request.Method); ok {
		result = result.With(list.Field, rawjson.Array())
	}
	return Answer(request, result)
}
