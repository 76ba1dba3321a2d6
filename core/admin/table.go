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
