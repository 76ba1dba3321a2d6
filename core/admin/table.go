package admin

// The methods for users and tokens.
var (
	Whoami          = reads("account.whoami", SignedIn, call.whoami)
	ChangePassword  = changes("account.change_password", SignedIn, call.changePassword)
	UserList        = reads("users.list", Admins, call.listUsers)
	UserAdd         = changes("users.add", Admins, call.addUser)
	UserSetRole     = changes("users.set_role", Admins, call.setRole)
	UserSetPassword = changes("users.set_password", Admins, call.setPassword)
	UserRemove      = changes("users.remove", Admins, call.removeUser)
	SetSSOSecret    = changes("users.set_sso_secret", Admins, call.setSSOSecret)
	TokenList       = reads("tokens.list", Admins, call.listTokens)
	TokenCreate     = changes("tokens.create", Admins, call.createToken)
	TokenRevoke     = changes("tokens.revoke", Admins, call.revokeToken)
)

// The methods for agents and their servers.
var (
	AgentNames        = reads("agents.names", SignedIn, call.agentNames)
	AgentList         = reads("agents.list", Admins, call.listAgents)
	AgentAdd          = changes("agents.add", Admins, call.addAgent)
	AgentRemove       = stops("agents.remove", Admins, call.removeAgent)
	AgentPause        = stops("agents.pause", Admins, call.pause)
	AgentResume       = changes("agents.resume", Admins, call.resume)
	ServerList        = reads("servers.list", Admins, call.listServers)
	ServerAdd         = changes("servers.add", Admins, call.addServer)
	ServerConfinement = reads("servers.confinement", Admins, call.confinement)
	ServerConfine     = changes("servers.confine", Admins, call.confine)
	ServerRemove      = stops("servers.remove", Admins, call.removeServer)
	ServerStderr      = reads("servers.stderr", Admins, call.serverStderr)
	ServerShare       = changes("servers.share", Admins, call.share)
	ServerUnshare     = changes("servers.unshare", Admins, call.unshare)
	ServerHandOver    = changes("servers.hand_over", Admins, call.handOver)
	RemoteConnect     = changes("mcp.remote_connect", Admins, call.connect)
	RemoteComplete    = changes("mcp.remote_complete", Admins, call.complete)
	RemoteProgress    = reads("mcp.remote_progress", Admins, call.progress)
	RemoteStatus      = reads("mcp.remote_status", Admins, call.remoteStatus)
	RemoteDisconnect  = stops("mcp.remote_disconnect", Admins, call.disconnect)
)

// The methods for tools and policy.
var (
	ToolEffects       = reads("mcp.tool_effects", Admins, call.toolEffects)
	ToolRefresh       = changes("tools.refresh", Admins, call.refreshTools)
	ToolCall          = changes("tools.call", Admins, call.callTool)
	ReviewList        = reads("tools.reviews", Admins, call.listReviews)
	ReviewDecide      = changes("tools.review", Admins, call.decideReviews)
	ResetPins         = changes("tools.reset_pins", Admins, call.resetPins)
	PolicyShow        = reads("policy.show", Admins, call.showPolicy)
	PolicySetRule     = changes("policy.set_rule", Admins, call.setRule)
	PolicySetEffect   = changes("policy.set_effect", Admins, call.setEffect)
	PolicyTrust       = changes("policy.trust", Admins, call.trustServer)
	PolicyReadFile    = reads("policy.read_file", Admins, call.readAgentFile)
	PolicyReplaceFile = changes("policy.replace_file", Admins, call.replaceAgentFile)
	PolicyExplain     = reads("policy.explain", Admins, call.explain)
)

// The methods for calls that wait for a person.
var (
	ApprovalList   = reads("approvals.list", Approvers, call.listCards)
	ApprovalShow   = reads("approvals.show", Approvers, call.showCard)
	ApprovalDecide = changes("approvals.decide", Approvers, call.decideCard)
	GrantList      = reads("approvals.grants", Approvers, call.listGrants)
	GrantRevoke    = changes("approvals.revoke", Approvers, call.revokeGrant)
	SetApprovers   = changes("approvals.set_approvers", Admins, call.setApprovers)
	WebhookShow    = reads("approvals.webhook", Admins, call.showWebhook)
	WebhookSet     = changes("approvals.set_webhook", Admins, call.setWebhook)
	WebhookTest    = changes("approvals.test_webhook", Admins, call.testWebhook)
)

// The methods that look at the whole.
var (
	OverviewShow = reads("overview.show", SignedIn, call.overview)
	DoctorCheck  = reads("doctor.check", Admins, call.examine)
	AuditList    = reads("audit.list", Admins, call.listAudit)
	AuditCounts  = reads("audit.counts", Admins, call.countCalls)
	AuditVerify  = reads("audit.verify", Admins, call.verifyAudit)
)

// The methods for finding, installing and requesting servers.
var (
	Catalogue       = reads("mcp.catalogue", SignedIn, call.catalogue)
	RegistrySearch  = reads("mcp.registry_search", SignedIn, call.search)
	RegistryPreview = reads("mcp.registry_preview", SignedIn, call.previewInstall)
	RegistryInstall = changes("mcp.registry_install", SignedIn, call.install)
	ImportPreview   = reads("mcp.import.preview", SignedIn, call.previewImport)
	ImportInstall   = changes("mcp.import.install", Admins, call.installImport)
	InstallRequest  = changes("mcp.install_request", SignedIn, call.request)
	RequestPreview  = reads("mcp.install_request.preview", SignedIn, call.previewRequest)
	RequestList     = reads("mcp.install_request.list", SignedIn, call.listRequests)
	RequestDecide   = changes("mcp.install_request.decide", Managers, call.decideRequest)
	ServerOutdated  = reads("servers.outdated", Admins, call.outdated)
	ServerUpgrade   = changes("servers.upgrade", Admins, call.upgrade)
)

// The methods for launched runs, whose output may hold whatever the agent has read.
var (
	RunList = reads("runs.list", Admins, call.listRuns)
	RunShow = reads("runs.show", Admins, call.showRun)
)

// The methods for MCP Events.
var (
	EventsDiscover    = reads("mcp.events_discover", Admins, call.discoverEvents)
	EventsSubscribe   = changes("mcp.events_subscribe", Admins, call.subscribe)
	EventsList        = reads("mcp.events_list", Admins, call.listSubscriptions)
	EventsRotate      = changes("mcp.events_rotate", Admins, call.rotateSubscription)
	EventsUnsubscribe = changes("mcp.events_unsubscribe", Admins, call.unsubscribe)
	EventsLog         = reads("mcp.events_log", Admins, call.eventLog)
)

// The methods for rules and their work.
var (
	AutopilotList   = reads("autopilot.list", Admins, call.listAutopilot)
	AutopilotAdd    = changes("autopilot.add", Admins, call.addAutopilot)
	AutopilotTry    = reads("autopilot.try", Admins, call.tryAutopilot)
	AutopilotPause  = changes("autopilot.pause", Admins, call.pauseAutopilot)
	AutopilotRemove = changes("autopilot.remove", Admins, call.removeAutopilot)
	AutopilotLog    = reads("autopilot.log", Admins, call.listWork)
)

// The methods for responsibilities. [AutopilotLog] has their work.
var (
	ResponsibilityList   = reads("responsibilities.list", Admins, call.listResponsibilities)
	ResponsibilityAdd    = changes("responsibilities.add", Admins, call.addResponsibility)
	ResponsibilityPause  = changes("responsibilities.pause", Admins, call.pauseResponsibility)
	ResponsibilityRemove = changes("responsibilities.remove", Admins, call.removeResponsibility)
)
