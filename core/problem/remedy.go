package problem

// Remedy is one thing that a person can do about a problem.
type Remedy struct {
	// Advice says it in words that are right in any interface, such as "first
	// remove that server". A terminal appends the command, and a page a link.
	Advice string `json:"advice"`
	// Action is the use case that does it. It is empty if the remedy is to try
	// again with other Options, or lies outside Toolgate.
	Action Action `json:"action,omitzero"`
	// Agent is the agent that the action is for.
	Agent string `json:"agent,omitzero"`
	// Args are what the action is applied to, such as a server's name. They hold no secret.
	Args    []string `json:"args,omitempty"`
	Options []Option `json:"options,omitempty"`
}

// Option is a parameter of an action, such as "client_id". Each interface has its own name
// for it. Without a value it is a switch, or the value is for the person to choose.
type Option struct {
	Name  string `json:"name"`
	Value string `json:"value,omitzero"`
}

// Do returns the remedy of carrying out an action. The agent may be empty.
func Do(advice string, action Action, agent string, args ...string) Remedy {
	return Remedy{Advice: advice, Action: action, Agent: agent, Args: args}
}

// Advise returns a remedy that is no use case of Toolgate's. With [Remedy.Set],
// it is to try again with another option.
func Advise(advice string) Remedy { return Remedy{Advice: advice} }

// Set returns a copy of the remedy that also has this option.
func (r Remedy) Set(name, value string) Remedy {
	r.Options = append(r.Options[:len(r.Options):len(r.Options)], Option{name, value})
	return r
}

// The two ways to give a remote server credentials without a sign-in.
var (
	GiveToken  = Advise("give a token").Set("token_stdin", "")
	GiveHeader = Advise("give a key").Set("header", "")
)

// Action names a use case that a remedy can point to.
type Action string

// Actions on servers and their tools.
const (
	ListServers      Action = "list_servers"
	SearchRegistry   Action = "search_registry"
	AddServer        Action = "add_server"
	InstallServer    Action = "install_server"
	ImportServers    Action = "import_servers"
	SetUpClient      Action = "set_up_client"
	ConnectServer    Action = "connect_server"
	DisconnectServer Action = "disconnect_server"
	ListSignIns      Action = "list_sign_ins"
	ForgetSignIn     Action = "forget_sign_in"
	UpgradeServer    Action = "upgrade_server"
	ConfineServer    Action = "confine_server"
	ShowServer       Action = "show_server"
	ShowLog          Action = "show_log"
	ChangeServer     Action = "change_server"
	EnableServer     Action = "enable_server"
	RemoveServer     Action = "remove_server"
	ShareServer      Action = "share_server"
	UnshareServer    Action = "unshare_server"
	HandOverServer   Action = "hand_over_server"
	ShowRequest      Action = "show_request"
	ListTools        Action = "list_tools"
	ReviewTools      Action = "review_tools"
)

// Actions on agents and their calls.
const (
	ListAgents     Action = "list_agents"
	AddAgent       Action = "add_agent"
	ResumeAgent    Action = "resume_agent"
	SaveSkill      Action = "save_skill"
	ApplyPolicy    Action = "apply_policy"
	AskBefore      Action = "ask_before"
	ListApprovals  Action = "list_approvals"
	ShowApproval   Action = "show_approval"
	Approve        Action = "approve"
	ListGrants     Action = "list_grants"
	SetModelKey    Action = "set_model_key"
	RemoveModelKey Action = "remove_model_key"
	ListRuns       Action = "list_runs"
)

// Actions on events.
const (
	DiscoverEvents       Action = "discover_events"
	ListSubscriptions    Action = "list_subscriptions"
	RetrySubscription    Action = "retry_subscription"
	Subscribe            Action = "subscribe"
	Unsubscribe          Action = "unsubscribe"
	ListAutopilotRules   Action = "list_autopilot_rules"
	ListResponsibilities Action = "list_responsibilities"
	ResumeResponsibility Action = "resume_responsibility"
	ListWork             Action = "list_work"
	RetryWork            Action = "retry_work"
)

// Actions on the home.
const (
	Serve        Action = "serve"
	CheckHome    Action = "check_home"
	ShowAudit    Action = "show_audit"
	VerifyAudit  Action = "verify_audit"
	Restore      Action = "restore"
	ListUsers    Action = "list_users"
	SetSSOSecret Action = "set_sso_secret"
	ListTokens   Action = "list_tokens"
	CreateToken  Action = "create_token"
	RevokeToken  Action = "revoke_token"
	SetWebhook   Action = "set_webhook"
	TestNotices  Action = "test_notices"
)

// RunProgram is the one action that is no use case: another program of the machine does it. Args are its command line.
const RunProgram Action = "run_program"
