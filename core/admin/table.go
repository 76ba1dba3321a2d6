package admin

// The methods for servers.
var (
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
