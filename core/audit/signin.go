package audit

// The events of connecting a remote server. They carry agent, server, host and
// the kind of sign-in; the last two add a fixed word as their detail.
const (
	ConnectStarted Event = "remote_mcp_connect_started"
	Connected      Event = "remote_mcp_connected"
	ConnectFailed  Event = "remote_mcp_connect_failed"
	Disconnected   Event = "remote_mcp_disconnected"
	SignInNeeded   Event = "remote_mcp_needs_sign_in"
	RenewalFailing Event = "remote_mcp_renewal_failing"
	Departure      Event = "remote_mcp_oauth_departure"
	Revocation     Event = "remote_mcp_token_revocation"

	// LocalDisconnected is a local server's losing its environment values.
	LocalDisconnected Event = "mcp_server_disconnected"
)
