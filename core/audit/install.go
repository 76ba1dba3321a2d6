package audit

// The events of an administrator's changes to agents and local servers.
const (
	ServerAdded   Event = "mcp_server_added"
	ServerRemoved Event = "mcp_server_removed"
	AgentRemoved  Event = "agent_removed"
)
