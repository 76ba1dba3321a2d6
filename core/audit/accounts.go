package audit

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
	// MethodCalled precedes a change that is asked for through the API or the dashboard.
	MethodCalled Event = "gateway_method_called"
)
