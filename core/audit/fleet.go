package audit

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
