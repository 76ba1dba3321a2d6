package audit

// The events of an administrator's changes to agents and local servers.
const (
	ServerAdded    Event = "mcp_server_added"
	ServerConfined Event = "mcp_server_confined"
	ServerRemoved  Event = "mcp_server_removed"
	AgentRemoved   Event = "agent_removed"
)

// The events of installs from the catalogue, the registry or an import, and of requests for them.
const (
	ServerInstalled  Event = "mcp_server_installed"
	ServerUpgraded   Event = "mcp_server_upgraded"
	InstallRequested Event = "mcp_install_requested"
	InstallDecided   Event = "mcp_install_request_decided"
)
