// Package mcp has the vocabulary of the Model Context Protocol, and the parts of it that every
// transport and relay shares: the handshake, the tables of unanswered requests ([Mux] for
// those that we send, [Inflight] for those that we serve) and the registry of subscriptions ([Listeners]).
//
// The protocol has two eras. Legacy revisions open a session with initialize. Modern ones have
// no session: each request carries its version and the client's capabilities in params._meta,
// and servers send no requests.
package mcp

import (
	"errors"
	"slices"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

// The newest revision of each era.
const (
	legacyVersion = "2025-11-25"
	ModernVersion = "2026-07-28"
)

// IsLegacyVersion reports whether version is a revision that opens with initialize.
func IsLegacyVersion(version string) bool {
	return slices.Contains([]string{"2024-11-05", "2025-03-26", "2025-06-18", legacyVersion}, version)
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
	CodeRefused            = -32003 // Toolgate's own code: the gate refused, and data.reason says why
	CodeHeaderMismatch     = -32020
	CodeMissingCapability  = -32021
	CodeUnsupportedVersion = -32022
	CodeURLElicitation     = -32042 // legacy only
)

// ErrSessionLost says that a connection can no longer be used and that the request certainly
// did not run, so it may be sent again on a new connection.
var ErrSessionLost = errors.New("the session with the server has ended")

// ErrUnreachable marks a failure that does not depend on the server's era, such as a network
// fault or a refused token. Trying the other era would not help.
var ErrUnreachable = errors.New("the server cannot be reached")

// Unreachable returns an error that has the text of cause and also wraps [ErrUnreachable].
func Unreachable(cause error) error { return unreachable{cause} }

type unreachable struct{ error }

func (e unreachable) Unwrap() []error { return []error{e.error, ErrUnreachable} }

// ErrClosed fails the requests that are still waiting when Toolgate closes a connection.
var ErrClosed = errors.New("the connection to the server was closed")

// ErrIDInUse answers a request that has the id of an unanswered one.
var ErrIDInUse = &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: "this id belongs to a request that has not been answered"}

// Severity ranks a log level, starting with 0 for debug. It returns -1 for an unknown level.
func Severity(level rawjson.Value) int {
	return slices.IndexFunc([]string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}, level.Is)
}
