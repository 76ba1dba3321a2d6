package backup

import "github.com/toolgate/toolgate/core/store/vault"

// fate is what becomes of a table when a home that knows what has happened since
// the backup is restored. In any other restore, every table is the backup's.
type fate int

const (
	// setting goes back to what it was.
	setting fate = iota
	// spendable is used up or withdrawn, and cheap to do without, so the home keeps its own.
	spendable
	// progress says what has been done. It goes back only as a whole, if the present is lost.
	progress
	// void is emptied: the backup's may have been ended, and the home's may admit a namesake.
	void
)

// The tables that a restore looks into.
const (
	serversTable       = string(vault.Servers)
	standaloneTable    = "standalone_servers"
	tokensTable        = "tokens"
	sessionsTable      = "sessions"
	cardsTable         = "approval_owners"
	waitingTable       = "work_waiting"
	subscriptionsTable = "event_subscriptions"
)

// fates names every table there is, which a test checks against their declarations.
func fates() map[string]fate {
	return map[string]fate{
		"agent_policies": setting, "agent_skills": setting, "agent_policy_changes": setting,
		serversTable: setting, standaloneTable: setting, "server_sources": setting, "package_locks": setting, "model_keys": setting,
		"pins": setting, "pin_definitions": setting, "listings": setting, "instructions": setting,
		"users": setting, tokensTable: setting, "sso": setting, "approval_webhook": setting,

		"approvals": spendable, cardsTable: spendable, "approval_arguments": spendable,
		"setup_codes": spendable, "wrong_passwords": spendable, "pending_sign_ins": spendable, "standalone_failures": spendable,

		subscriptionsTable: progress, "event_feeds": progress, "event_leader": progress,
		"events": progress, "event_ledgers": progress, "event_marks": progress,
		"autopilot_rules": progress, "autopilot_responsibilities": progress, "autopilot_tallies": progress,
		waitingTable: progress, "work_running": progress, "work_items": progress, "work_endings": progress, "work_counters": progress,
		"runs": progress, "run_outputs": progress, "runs_unfinished": progress, "paused_agents": progress,
		"tasks": progress, "placeholders": progress, "placeholder_index": progress,
		"install_requests": progress, "install_request_plans": progress,
		"client_config_backups": progress, "client_setup_backups": progress, // of files that no restore touches

		sessionsTable: void,
	}
}
