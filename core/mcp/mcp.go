// Package mcp is the vocabulary of the Model Context Protocol, as far as a
// relay needs it.
//
// The protocol has two eras. Legacy revisions open a session with initialize.
// Modern ones have no session: each request carries its version and the
// client's capabilities in params._meta, and servers send no requests.
package mcp

import (
	"errors"
	"slices"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

// The newest revision of each era.
const (
	LegacyVersion = "2025-11-25"
	ModernVersion = "2026-07-28"
)

// IsLegacyVersion reports whether version is a revision that opens with initialize.
func IsLegacyVersion(version string) bool {
	return slices.Contains([]string{"2024-11-05", "2025-03-26", "2025-06-18", LegacyVersion}, version)
}

// IsModernVersion reports whether version is the first revision without initialize, or a later one.
func IsModernVersion(version string) bool {
	return version == ModernVersion || version > ModernVersion && len(version) == len(ModernVersion) && version[0] <= '9'
}

// Requests from a client.
const (
	Initialize            = "initialize"
	Discover              = "server/discover"
	Ping                  = "ping"
	SetLogLevel           = "logging/setLevel"
	Listen                = "subscriptions/listen"
	ListTools             = "tools/list"
	CallTool              = "tools/call"
	ListPrompts           = "prompts/list"
	GetPrompt             = "prompts/get"
	ListResources         = "resources/list"
	ListResourceTemplates = "resources/templates/list"
	ReadResource          = "resources/read"
	Subscribe             = "resources/subscribe"
	Unsubscribe           = "resources/unsubscribe"
	Complete              = "completion/complete"
	GetTask               = "tasks/get"
	UpdateTask            = "tasks/update"
	CancelTask            = "tasks/cancel"
	ListTasks             = "tasks/list"
	TaskResult            = "tasks/result"
)

// Requests from a server.
const (
	Elicit    = "elicitation/create"
	Sample    = "sampling/createMessage"
	ListRoots = "roots/list"
)

// Notifications.
const (
	Initialized      = "notifications/initialized"
	Cancelled        = "notifications/cancelled"
	Progress         = "notifications/progress"
	LogMessage       = "notifications/message"
	Acknowledged     = "notifications/subscriptions/acknowledged"
	ToolsChanged     = "notifications/tools/list_changed"
	PromptsChanged   = "notifications/prompts/list_changed"
	ResourcesChanged = "notifications/resources/list_changed"
	ResourceUpdated  = "notifications/resources/updated"
	RootsChanged     = "notifications/roots/list_changed"
	TaskStatus       = "notifications/tasks/status"
)

// Keys of _meta in the modern era.
const (
	MetaVersion      = "io.modelcontextprotocol/protocolVersion"
	MetaCapabilities = "io.modelcontextprotocol/clientCapabilities"
	MetaClient       = "io.modelcontextprotocol/clientInfo"
	MetaServer       = "io.modelcontextprotocol/serverInfo"
	MetaLogLevel     = "io.modelcontextprotocol/logLevel"
	MetaSubscription = "io.modelcontextprotocol/subscriptionId"
)

// Error codes beyond JSON-RPC's own.
const (
	CodeResourceNotFound   = -32002 // legacy only
	CodeRefused            = -32003 // Toolgate's: the gate refused, and data.reason says why
	CodeHeaderMismatch     = -32020
	CodeMissingCapability  = -32021
	CodeUnsupportedVersion = -32022
	CodeURLElicitation     = -32042 // legacy only
)

// ErrSessionLost says that a connection is of no more use and that the request
// certainly did not run, so it may be sent again on a new one.
var ErrSessionLost = errors.New("the session with the server has ended")

// ErrUnreachable marks a failure that says nothing about the server's era, such
// as a network fault or a refused token, so that trying the other one is useless.
var ErrUnreachable = errors.New("the server cannot be reached")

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

// Cancellation is the cause of a context that a client's notification cancelled.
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
