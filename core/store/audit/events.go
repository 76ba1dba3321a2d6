package audit

// Event names what happened.
type Event string

// The events of the gate.
const (
	ToolCalled  Event = "third_party_tool_call"
	ToolRefused Event = "third_party_tool_refused"
)

// The events of approvals. Their Detail starts with the card's id.
const (
	// ToolApproval has the Verdict approved, denied or expired.
	ToolApproval Event = "third_party_tool_approval"
	// StandingApproval has the Verdict granted or revoked.
	StandingApproval Event = "third_party_tool_standing_approval"
	// WebhookChanged has the Verdict set or removed, and no Detail.
	WebhookChanged Event = "approval_webhook_changed"
)

// The events of pinning.
const (
	// ToolChanged is a changed definition that awaits review. Its Verdict is held or usable, and
	// its Detail is the change's id followed by any warnings about it.
	ToolChanged Event = "third_party_tool_changed"
	// ToolReviewed has the Verdict accepted or dismissed, and the change's id as Detail.
	ToolReviewed Event = "third_party_tool_reviewed"
	// PinsReset means that a person deleted a server's pins.
	PinsReset Event = "third_party_tool_pins_reset"
)

// The events of an administrator's changes to agents and local servers.
const (
	ServerAdded    Event = "mcp_server_added"
	ServerConfined Event = "mcp_server_confined"
	ServerChanged  Event = "mcp_server_changed"
	ServerDisabled Event = "mcp_server_disabled"
	ServerEnabled  Event = "mcp_server_enabled"
	ServerRemoved  Event = "mcp_server_removed"
	AgentRemoved   Event = "agent_removed"
)

// HostRefused is recorded the first time, after each start, that a local server tries to contact a
// host that it is not allowed.
const HostRefused Event = "mcp_server_host_refused"

// The events of installs from the catalogue, the registry or an import, and of requests for them.
const (
	ServerInstalled  Event = "mcp_server_installed"
	ServerUpgraded   Event = "mcp_server_upgraded"
	InstallRequested Event = "mcp_install_requested"
	InstallDecided   Event = "mcp_install_request_decided"
)

// The events of connecting a remote server. They carry agent, server, host and
// the kind of sign-in; the last two add a fixed word as their detail.
const (
	ConnectStarted  Event = "remote_mcp_connect_started"
	Connected       Event = "remote_mcp_connected"
	ConnectFailed   Event = "remote_mcp_connect_failed"
	Disconnected    Event = "remote_mcp_disconnected"
	SignInNeeded    Event = "remote_mcp_needs_sign_in"
	RenewalFailing  Event = "remote_mcp_renewal_failing"
	OAuthDeviation  Event = "remote_mcp_oauth_departure"
	OAuthRevocation Event = "remote_mcp_token_revocation"

	// LocalDisconnected means that a local server's environment values were deleted.
	LocalDisconnected Event = "mcp_server_disconnected"
)

// The events of shared servers. Agent is the owner, and Detail names the other agent.
const (
	ServerShared     Event = "mcp_server_shared"
	ServerUnshared   Event = "mcp_server_unshared"
	ServerHandedOver Event = "mcp_server_handed_over"
)

// The events of pausing an agent.
const (
	AgentPaused  Event = "agent_paused"
	AgentResumed Event = "agent_resumed"
	// RunWhilePaused is the reason for which a paused agent's run is refused.
	RunWhilePaused Event = "agent_run_refused_while_paused"
)

// The events of launched runs. Detail starts with the run's id.
const (
	RunStarted Event = "agent_run_started"
	RunEnded   Event = "agent_run_ended"
	// RemoteEntryDropped and EntryDropped leave out an entry of a workspace's .mcp.json.
	RemoteEntryDropped Event = "third_party_remote_entry_dropped"
	EntryDropped       Event = "third_party_entry_dropped"
	ModelKeySet        Event = "model_key_set"
	ModelKeyRemoved    Event = "model_key_removed"
)

// The reasons for which a run is refused before anything starts.
const (
	ExploreLaneUnsupported Event = "explore_lane_unsupported"
	GateConfigUnavailable  Event = "third_party_gate_config_unavailable"
	IsolationUnavailable   Event = "isolation_unavailable"
	RuntimeUnavailable     Event = "runtime_unavailable"
)

// The events of the gateway. By is who acted. Detail names the user or token concerned.
const (
	UserAdded        Event = "user_added"
	UserRemoved      Event = "user_removed"
	RoleChanged      Event = "user_role_changed"
	PasswordChanged  Event = "user_password_changed"
	ApproversChanged Event = "approvers_changed"
	TokenCreated     Event = "token_created"
	TokenRevoked     Event = "token_revoked"
	SSOSecretChanged Event = "sso_secret_changed"
	UserSignedIn     Event = "user_signed_in"
	// UserRefused names only a user who exists: people type passwords in the wrong box.
	UserRefused Event = "user_sign_in_refused"
	// MethodCalled precedes a change that is asked for through a command, the API or the dashboard.
	MethodCalled Event = "gateway_method_called"
	// MethodFailed repeats such a record if the change was refused or has failed.
	MethodFailed Event = "gateway_method_failed"
	// MethodRefused is a change that was not begun. Rule is "role" or "stale". Method is the method's
	// name or, if a page refused its form first, that form's route.
	MethodRefused Event = "gateway_method_refused"
)

// The events of MCP Events. Detail is the subscription's id, and then perhaps a
// fixed word, an event name that an administrator gave, and "count=N".
const (
	SubscriptionCreated Event = "mcp_event_subscription_created"
	SubscriptionRotated Event = "mcp_event_subscription_rotated"
	SubscriptionRetried Event = "mcp_event_subscription_retried"
	SubscriptionRevoked Event = "mcp_event_subscription_revoked"
	RefreshFailed       Event = "mcp_event_subscription_refresh_failed"
	EventDelivered      Event = "mcp_event_delivered"
	EventRejected       Event = "mcp_event_delivery_rejected"
	EventControl        Event = "mcp_event_control"
)

// The events of rules and responsibilities. Detail starts with the kind and the name, as in "rule:triage".
const (
	AutopilotAdded    Event = "autopilot_added"
	AutopilotReplaced Event = "autopilot_replaced"
	AutopilotRemoved  Event = "autopilot_removed"
	AutopilotPaused   Event = "autopilot_paused"
	AutopilotResumed  Event = "autopilot_resumed"
	AutopilotFired    Event = "autopilot_fired"
	// AutopilotHeld means that the breaker, the budget or failures keep further work waiting.
	AutopilotHeld        Event = "autopilot_held"
	AutopilotInterrupted Event = "autopilot_interrupted"
)

// The events of backups, keys, policies and skills.
const (
	BackupMade     Event = "backup_made"
	BackupRestored Event = "backup_restored"
	KeyAdded       Event = "key_added"
	KeyRotated     Event = "key_rotated"
	PolicyReplaced Event = "agent_policy_replaced"
	// PolicyChanged follows it for each rule, effect or trusted server that has the Detail added or removed.
	PolicyChanged Event = "agent_policy_changed"
	SkillSaved    Event = "agent_skill_saved"
	SkillRemoved  Event = "agent_skill_removed"
)

// The events that the log records about itself.
const (
	// LogRecovered follows the damaged lines that a crash left. Its Detail is the number of the
	// last record that was known to be on disk.
	LogRecovered Event = "audit_log_recovered"
	// LogMarkerLost means that the marker of the log's end was missing or damaged, and was created
	// again.
	LogMarkerLost Event = "audit_log_marker_lost"
	// LogWritable is a gateway's own test of a log that it has failed to write.
	LogWritable Event = "audit_log_writable_again"
)

// Events returns every event.
func Events() []Event {
	return []Event{
		ToolCalled, ToolRefused,
		ToolApproval, StandingApproval, WebhookChanged,
		ToolChanged, ToolReviewed, PinsReset,
		ServerAdded, ServerConfined, ServerChanged, ServerDisabled, ServerEnabled, ServerRemoved, AgentRemoved,
		HostRefused,
		ServerInstalled, ServerUpgraded, InstallRequested, InstallDecided,
		ConnectStarted, Connected, ConnectFailed, Disconnected, SignInNeeded,
		RenewalFailing, OAuthDeviation, OAuthRevocation, LocalDisconnected,
		ServerShared, ServerUnshared, ServerHandedOver,
		AgentPaused, AgentResumed, RunWhilePaused,
		RunStarted, RunEnded, RemoteEntryDropped, EntryDropped, ModelKeySet, ModelKeyRemoved,
		ExploreLaneUnsupported, GateConfigUnavailable, IsolationUnavailable, RuntimeUnavailable,
		UserAdded, UserRemoved, RoleChanged, PasswordChanged, ApproversChanged, TokenCreated,
		TokenRevoked, SSOSecretChanged, UserSignedIn, UserRefused, MethodCalled, MethodFailed, MethodRefused,
		SubscriptionCreated, SubscriptionRotated, SubscriptionRetried, SubscriptionRevoked, RefreshFailed,
		EventDelivered, EventRejected, EventControl,
		AutopilotAdded, AutopilotReplaced, AutopilotRemoved, AutopilotPaused,
		AutopilotResumed, AutopilotFired, AutopilotHeld, AutopilotInterrupted,
		BackupMade, BackupRestored, KeyAdded, KeyRotated, PolicyReplaced, PolicyChanged, SkillSaved, SkillRemoved,
		LogRecovered, LogMarkerLost, LogWritable,
	}
}
