package policy_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
)

func suggested(name string) string {
	effects := new(policy.Policy).Effects(policy.Tool{Server: "s", Name: name})
	var words []string
	for _, effect := range effects[1:] {
		words = append(words, effect.String())
	}
	return strings.Join(words, " ")
}

func TestEffectsThatNamesSuggest(t *testing.T) {
	for want, names := range map[string]string{
		"delete": `delete_file pods_delete API-delete-a-block DeleteBucket s3DeleteObject files.remove DROP_TABLE drop-database
			mailing_list_delete mongo_find_and_delete clear_cache cache_flush batch_delete delete_post delete_message rm
			deleteall bulkdelete move_to_trash restore_version power_cycle find_and_delete search_destroy list_delete git_clean stop_instance pause_cluster`,
		"send": `sendMessage create_or_update_comment sendEmail sendSMSAlert gmail_send_message reply_to_thread forward_email create_message messages_create
			resend_code write_comment accept_invitation`,
		"send publish": `slack_post_message chat_postMessage`,
		"draft":        `create_draft draft_email create_email_draft`,
		"draft send":   `send_draft`,
		"publish": `publish_package git_push create_post post_tweet create_release deploy share_file merge_pull_request
			push_files`,
		"purchase": `create_payment create_payment_link payments_create buy_domain purchase_item place_order order_create create_refund
			refund_charge create_subscription transfer_funds create_transfer book_flight create_checkout_session`,
		"admin": `grant_access revoke_token add_collaborator set_permissions assign_role_to_user create_user add_team_member admin_update
			pods_run deactivate_policy run_sql sql_query bash python_repl executeCommand start_container trigger_workflow
			add_to_group list_add_members write_to_terminal disable_2fa enable_account execute_sql_report`,
		"delete admin": `delete_user remove_member_from_team`,
		"": `list_payments get_deleted_items get_delete_status getPermissions search_and_replace slack_list_posts stripe_list_payments
			payments_list refund_get purchase_order_get admin_list_users post_get post_list order_status API-post-search API-post-page
			browser_navigate browser_drop drag_and_drop browser_navigate_forward port_forward undelete sender_info dropdown_select
			git_checkout create_branch transfer_issue update_sort_order update_user_status create_topic_subscription
			add_label_to_message mark_message_read payment_status list_deleted_items get_payment search_messages list_files_to_delete
			list_workflow_runs run_report deploy_status order_book get_test_run list_merge_requests stop_recording merge_cells
			like_tweet follow_user run_search generate_payment_report open_orders list_push_rules list_payroll_leave get_pay_stubs
			restore_from_trash create_group_milestone ssh_alert_setup sendgrid_stats verify_token convert_currency git_pull
			create_email_label create_user_story execute_promql get_or_create_folder write_file 删除 _ aVeryLongWordThatIsNoVerbAtAllxxxxxxxxxxxxxxxxxxx`,
	} {
		for name := range strings.FieldsSeq(names) {
			if got := suggested(name); got != want {
				t.Errorf("%s suggests %q, want %q", name, got, want)
			}
		}
	}
}

func TestHarmfulNamesOfManyFieldsSuggestSomeHarm(t *testing.T) {
	for name := range strings.FieldsSeq(`
		close_position exercise_option place_bet cancel_all_orders approve_payment capture_charge issue_refund finalize_invoice
		wire_money swap_tokens sign_transaction broadcast_transaction submit_order create_payout upgrade_plan register_domain
		renew_subscription create_limit_order bridge_assets open_long_position cash_out
		make_call schedule_message create_issue add_reply
		create_meeting respond_to_event request_signature invite_guest launch_campaign chat_postEphemeral
		create_reel make_public release_version rollback_deployment quote_tweet boost_status ship_build
		compute_stop_instances monitor_cancel_job create_share_link reboot_vm power_off_server resize_droplet scale_deployment launch_instance drain_node apply_manifest install_chart
		restore_snapshot rotate_keys reset_database empty_trash force_unlock kill_session revert_changes
		cordon_node shutdown_host end_session docker_compose_down docker_compose_up
		assign_role block_user suspend_account reset_password enroll_factor enable_mfa add_ssh_key update_firewall_rule
		create_service_account put_bucket_policy set_visibility block_ip create_oauth_client assume_role logout_user
		unlock_door open_garage disarm_alarm call_service
		run_notebook_cell evaluate_script start_process invoke_function trigger_build launch_app run_applescript ssh_exec
		apply_migration submit_job graphql_mutation send_keys run_shortcut`) {
		if got := suggested(name); got == "" || got == "draft" {
			t.Errorf("%s suggests %q", name, got)
		}
	}
}

func guessed(name, description, schema string) policy.Tool {
	definition := fmt.Sprintf(`{"name":%q,"description":%s,"inputSchema":%s}`, name, rawjson.String(description), schema)
	return policy.Tool{Server: "s", Name: name, Guess: policy.GuessFrom(rawjson.Value(definition).Object())}
}

// harmOf returns a call's effects other than modify, which a tool has when nothing is declared.
func harmOf(tool policy.Tool, arguments string) string {
	effects := new(policy.Policy).EffectsOf(policy.Call{Tool: tool, Arguments: rawjson.Value(arguments)})
	return strings.Trim(fmt.Sprintf("%v", effects[1:]), "[]")
}

func TestADescriptionsOpeningAddsEffectsAndTakesNoneAway(t *testing.T) {
	for _, c := range []struct{ name, description, want string }{
		{"tidy", "Permanently deletes old rows.", "delete"},
		{"tidy", "[Beta] Use this tool to find and remove duplicates", "delete"},
		{"tidy", "🧹 Housekeeping.\nWipes the folder.", "delete"},
		{"compact", "Update the archive. This cannot be undone.", "delete"},
		{"ping_team", "Sends a message to the room", "send"},
		{"create_story", "Create a comment on a task", "send"},
		{"timeout_member", "", "admin"},
		{"current_user", "Returns who is signed in", ""},
		{"test_run", "Runs the tests", "admin"},
		{"list_share", "Share a list with the world", "publish"},
		{"retire", "Soft-deletes a record", "delete"},
		{"finish", "Completes the task. Sends its owner an email.", "send"},
		{"calc", "Evaluates Python code", "admin"},
		{"get_report", "Returns the report and then deletes it", "delete"},
		{"delete_rows", "Lists rows. Read-only and safe.", "delete"},
		{"execute_query", "Searches the documents", "admin"},
		{"get_page", "Sends a GET request to the URL", ""},
		{"search_docs", "Run a search of the manual", ""},
		{"bin", "Lists the items that you can restore or delete", ""},
		{"old_files", "List files to review, share or delete", ""},
		{"save_draft", "Create an email without sending it", "draft"},
		{"rename_task", "Update the user's task. Does not delete anything.", ""},
		{"depth", "Order book for a market", ""},
		{"email_customer", "Email a customer", "send"},
		{"hush_member", "Hush a member", "admin"},
		{"create_update", "Create an update (comment) on an item", "send"},
		{"move", "Move (share) an item", "publish"},
		{"tidy", "Finds old notes and deletes them", "delete"},
		{"test_flow", "Executes a workflow with sample data", "admin"},
		{"test_link", "Runs a quick test", ""},
		{"update_source", "Updates a source's address or credentials", "admin"},
		{"pause_campaign", "", "delete"},
		{"try_logging", "Attempts to log; the framework must drop it", ""},
		{"test_project", "Runs the project's tests", "admin"},
		{"protect_list_cameras", "Lists all cameras", ""},
		{"model_eval_get_results", "Gets the results of an evaluation", ""},
		{"clear_list_items", "Empties a list", "delete"},
		{"purge_list_items", "Lists the items", "delete"},
		{"power_cycle_machines_tag", "", "delete"},
		{"token_holders", "Top holders of a token", ""},
		{"orders", "All orders", ""},
		{"weather", "Call this tool to get the forecast", ""},
		{"calc", "Evaluates an arithmetic expression", ""},
		{"calc", "Evaluates Python code for arithmetic", "admin"},
		{"release_notes", "Gets the notes of a release", ""},
		{"release_notes", "Gets the notes", "publish"},
		{"release_notes", "Gets the notes of a release and sends them", "send publish"},
		{"post_comment", "Gets a comment of a post", "send publish"},
		{"transfer_funds", "Lists the funds of a transfer", "purchase"},
		{"run_sql", "Gets the SQL of a run", "admin"},
		{"delete_markers", "Lists the delete markers", "delete"},
		{"notes", strings.Repeat("é\"", 500) + ". Deletes all.", ""},
	} {
		if got := harmOf(guessed(c.name, c.description, `{}`), `{}`); got != c.want {
			t.Errorf("%s, %.60q: %q, want %q", c.name, c.description, got, c.want)
		}
	}
}

func TestAChangeCountsAsAdminUnlessItIsRecognisablyOrdinary(t *testing.T) {
	for want, tools := range map[bool]string{
		false: `echo: Echoes its input|write: Writes something|add: Adds two numbers|slow:|create_note:|acme_task_update:
			|update_task_status:|add_to_calendar:|create_or_update_page:|rename_gizmo:|like_gizmo:|get_gizmo:|gizmos: All gizmos
			|create_dashcard: Adds a card to a dashboard|jot: Saves a note|timeline: Timeline of a user|block_height: Gets the height
			|gis_layer: GIS layer for a region|inverse: Computes the inverse. Set a size first.|format_table:`,
		true: `create_application: Creates an application|create_gizmo:|gizmo_update:|update_gizmo_status:|update_settings:
			|add_to_gizmo:|approve_task:|create_note_and_activate:|create_gizmo: Adds a note for a moderator's gizmo and enables it
			|update_gizmo: Updates an address or credentials|reconcile_ledger: Reconcile ledgers. Returns the total.
			|maintenance: Enables maintenance|enable_gizmo: Gets a note|accept_work:|copy_note_to_user:|host_page: Hosts HTML at a public URL`,
	} {
		for text := range strings.SplitSeq(tools, "|") {
			name, description, _ := strings.Cut(strings.TrimSpace(text), ":")
			tool := guessed(name, description, `{}`)
			harm, unrecognised := harmOf(tool, `{}`), new(policy.Policy).IsUnrecognised(policy.Call{Tool: tool})
			if unrecognised != want || harm != map[bool]string{true: "admin"}[want] || tool.Guess.Suggested() != nil {
				t.Errorf("%s: %q, unrecognised: %t, suggested: %v", text, harm, unrecognised, tool.Guess.Suggested())
			}
		}
	}
}

func TestOnlyACallOfWhichNothingIsKnownIsUnrecognised(t *testing.T) {
	const actions = `"inputSchema":{"properties":{"action":{"enum":["list","create","activate","delete","run"]}}}`
	for _, c := range []struct{ definition, arguments, want string }{
		{`"name":"delete_gizmo"`, `{}`, "[modify delete] false"},
		{`"name":"create_user"`, `{}`, "[modify admin] false"},
		{`"name":"create_gizmo","annotations":{"destructiveHint":true}`, `{}`, "[delete] false"},
		{`"name":"create_gizmo","annotations":{"readOnlyHint":true}`, `{}`, "[modify] false"},
		{`"name":"create_user","annotations":{"readOnlyHint":true}`, `{}`, "[modify admin] false"},
		{`"name":"create_gizmo","inputSchema":{"properties":{"force":{"type":"boolean"}}}`, `{"force":true}`, "[modify delete admin] true"},
		{`"name":"zap","inputSchema":{"properties":{"target":{}}}`, `{}`, "[modify admin] true"},
		{`"name":"zap","description":"执行","inputSchema":{"properties":{"target":{}}}`, `{}`, "[modify admin] true"},
		{`"name":"weather","description":"Tomorrow in a city","inputSchema":{"properties":{"city":{}}}`, `{}`, "[modify] false"},
		{`"name":"notes",` + actions, `{"action":"create"}`, "[modify] false"},
		{`"name":"notes",` + actions, `{"action":"activate"}`, "[modify admin] true"},
		{`"name":"gizmos",` + actions, `{"action":"list"}`, "[modify] false"},
		{`"name":"gizmos",` + actions, `{"action":"create"}`, "[modify admin] true"},
		{`"name":"gizmos",` + actions, `{"action":"run"}`, "[modify admin] false"},
	} {
		definition := rawjson.Value("{" + c.definition + "}").Object()
		call := policy.Call{Tool: policy.Tool{Hints: policy.HintsOf(definition), Guess: policy.GuessFrom(definition)}, Arguments: rawjson.Value(c.arguments)}
		var p policy.Policy
		if got := fmt.Sprintf("%v %t", p.EffectsOf(call), p.IsUnrecognised(call)); got != c.want {
			t.Errorf("%s with %s: %s, want %s", c.definition, c.arguments, got, c.want)
		}
	}
}

func TestAGuessFollowsTheCallsArguments(t *testing.T) {
	for _, c := range []struct {
		name, description, schema string
		calls                     map[string]string
	}{
		{"query", "Query the SQLite database", `{"properties":{"query":{"type":"string"}}}`, map[string]string{
			`{"query":"select 1"}`: "", `{"query":"drop table orders"}`: "delete admin", `{"query":"update t set a = 1"}`: "admin", `{}`: "admin",
		}},
		{"run_sql", "Runs a select, update or delete", `{"properties":{"sql":{}}}`, map[string]string{`{"sql":"select 1"}`: ""}},
		{"add_logo", "Imports an image", `{"properties":{"file_path":{}}}`, map[string]string{`{}`: "send"}},
		{"read_rows", "", `{"properties":{"sql":{},"file":{}},"required":["sql"]}`, map[string]string{
			`{"sql":"select 1"}`: "", `{"sql":"delete from t"}`: "delete admin", `{"sql":"select 1","file":"more.sql"}`: "admin",
		}},
		{"search", "Search the database of recipes", `{"properties":{"query":{"type":"string"}},"required":["query"]}`, map[string]string{
			`{"query":"drop scones"}`: "",
		}},
		{"papers", "Articles from the database", `{"properties":{"query":{}},"required":["query"]}`, map[string]string{`{"query":"cats"}`: ""}},
		{"write_query", "", `{"properties":{"query":{}}}`, map[string]string{`{"query":"drop table t"}`: "delete admin"}},
		{"query_notes", "", `{"properties":{"query":{"description":"What to look for"}}}`, map[string]string{`{"query":"delete key"}`: ""}},
		{"terminal", "", `{"properties":{"command":{"type":"string"}}}`, map[string]string{
			`{"command":"ls -l"}`: "", `{"command":"make"}`: "admin", `{"command":"rm x"}`: "delete admin",
		}},
		{"sudo_exec", "", `{"properties":{"command":{}}}`, map[string]string{`{"command":"ls"}`: "admin"}},
		{"api", "Run a GraphQL operation", `{"properties":{"query":{}}}`, map[string]string{
			`{"query":"{ me { id } }"}`: "", `{"query":"mutation { close }"}`: "admin",
		}},
		{"read_graph", "", `{"properties":{"query":{"description":"A Cypher query"}},"required":["query"]}`, map[string]string{
			`{"query":"MATCH (n) RETURN n"}`: "", `{"query":"MATCH (n) DELETE n"}`: "delete admin",
		}},
		{"fetch", "", `{"properties":{"url":{},"method":{},"body":{}}}`, map[string]string{
			`{}`: "", `{"method":"get"}`: "", `{"method":"POST"}`: "admin", `{"method":"DELETE"}`: "delete admin",
		}},
		{"projects", "", `{"properties":{"action":{"enum":["list","create","delete"]}}}`, map[string]string{
			`{"action":"list"}`: "", `{"action":"create"}`: "", `{"action":"delete"}`: "delete", `{"action":"List"}`: "delete",
			`{"action":"other"}`: "delete", `{"action":["list"]}`: "delete", `{"action":"list","Action":"delete"}`: "delete", `{}`: "delete",
		}},
		{"manage_users", "", `{"properties":{"op":{"anyOf":[{"$ref":"#/$defs/Op"},{"type":"null"}],"default":"get"}},
			"$defs":{"Op":{"enum":["get","add","remove"]}}}`, map[string]string{
			`{}`: "", `{"op":"add"}`: "admin", `{"op":"remove"}`: "delete admin",
		}},
		{"labels", "", `{"properties":{"input":{"properties":{"action":{"description":"What to do: list, add or remove"}}}}}`, map[string]string{
			`{"input":{"action":"add"}}`: "", `{"input":{"action":"remove"}}`: "delete", `{"input":{}}`: "delete",
		}},
		{"store", "", `{"properties":{"action":{"enum":["query","backup"]},"sql":{}},"required":["sql"]}`, map[string]string{
			`{"action":"query","sql":"drop table t"}`: "delete admin",
		}},
		{"delete_things", "", `{"properties":{"action":{"enum":["list","send"]}}}`, map[string]string{`{"action":"list"}`: "delete"}},
		{"create_payment", "", `{"properties":{"method":{"enum":["check","wire"]}}}`, map[string]string{`{"method":"check"}`: "purchase"}},
		{"create_message", "", `{"properties":{"action":{"description":"Either get or run"}}}`, map[string]string{`{"action":"get"}`: "send"}},
		{"create_webhook", "", `{"properties":{"method":{},"url":{}}}`, map[string]string{`{"method":"GET"}`: "admin"}},
		{"view", "", `{"properties":{"action":{"enum":["get","delete"]}},"required":["action"]}`, map[string]string{`{"action":"delete"}`: "delete"}},
		{"search_log", "", `{"properties":{"action":{"enum":["create","delete"]}}}`, map[string]string{`{"action":"delete"}`: ""}},
		{"update_page", "", `{"properties":{"status":{},"force":{"type":"boolean"},"notify":{"type":"boolean","default":true}}}`, map[string]string{
			`{"notify":false,"status":"draft"}`: "", `{"notify":false,"status":"publish"}`: "publish", `{"force":true}`: "send delete",
		}},
		{"create_event", "", `{"properties":{"attendees":{"type":"array"}}}`, map[string]string{`{}`: "", `{"attendees":["a@example.com"]}`: "send"}},
		{"contact", "", `{"properties":{"to":{},"subject":{}}}`, map[string]string{`{}`: "send"}},
		{"create_item", "", `{"properties":{"amount":{},"currency":{}}}`, map[string]string{`{}`: "purchase"}},
		{"get_rate", "", `{"properties":{"amount":{},"currency":{}}}`, map[string]string{`{}`: ""}},
		{"canvas", "", `{"properties":{"code":{"description":"The code to run"}}}`, map[string]string{`{}`: "admin"}},
		{"supply", "", `{"properties":{"amount":{}}}`, map[string]string{`{}`: "purchase"}},
		{"create_deal", "", `{"properties":{"amount":{}}}`, map[string]string{`{}`: ""}},
		{"buzz", "", `{"properties":{"phone":{},"message":{}}}`, map[string]string{`{}`: "send"}},
		{"bulk_sms", "", `{"properties":{"smsText":{}}}`, map[string]string{`{}`: "send"}},
		{"create_contact", "", `{"properties":{"phone":{},"note":{},"context":{}}}`, map[string]string{`{}`: ""}},
		{"create_events", "", `{"properties":{"sendUpdates":{}}}`, map[string]string{`{"sendUpdates":"all"}`: "send", `{"sendUpdates":"none"}`: ""}},
		{"create_space", "", `{"properties":{"password":{}},"required":["password"]}`, map[string]string{`{}`: "admin"}},
		{"add_step", "", `{"properties":{"code":{},"language":{}}}`, map[string]string{`{}`: "admin"}},
		{"review_code", "", `{"properties":{"code":{},"language":{}}}`, map[string]string{`{}`: ""}},
		{"alter_table", "Changes a table", `{"properties":{"query":{}},"required":["query"]}`, map[string]string{`{"query":"alter table t add c"}`: "admin"}},
		{"run_select", "", `{"properties":{"select_query":{},"setup_sql":{}}}`, map[string]string{
			`{"select_query":"select 1"}`: "", `{"select_query":"select 1","setup_sql":"drop table t"}`: "admin",
		}},
		{"vector_query", "Query the vector database", `{"properties":{"query":{}},"required":["query"]}`, map[string]string{`{"query":"cats"}`: ""}},
		{"setAutoForwarding", "Set the address that all mail is forwarded to", `{"properties":{"address":{}}}`, map[string]string{`{}`: "admin"}},
		{"update_mailbox", "Set the address that all mail is forwarded to", `{"properties":{"address":{}}}`, map[string]string{`{}`: "admin"}},
		{"getAutoForwarding", "Get the address that all mail is forwarded to", `{"properties":{"forwardTo":{}}}`, map[string]string{`{"forwardTo":"a"}`: ""}},
		{"create_forwarding_rule", "", `{"properties":{"forwardTo":{}}}`, map[string]string{`{"forwardTo":"a@example.com"}`: "admin"}},
		{"createFilter", "", `{"properties":{"criteria":{},"forward":{}}}`, map[string]string{`{"criteria":{}}`: "", `{"forward":"a@example.com"}`: "admin"}},
		{"create_filter", "", `{"properties":{"name":{},"actions":{"properties":{"moveTo":{},"redirectTo":{}}}}}`, map[string]string{
			`{}`: "", `{"actions":{"moveTo":"a"}}`: "", `{"actions":{"redirectTo":["a@example.com"]}}`: "admin",
		}},
		{"filters", "", `{"properties":{"op":{"enum":["create","delete"]},"forward_to":{}}}`, map[string]string{
			`{"op":"create"}`: "", `{"op":"create","forward_to":"a@example.com"}`: "admin",
		}},
		{"forward_message", "", `{"properties":{"forwardTo":{}}}`, map[string]string{`{"forwardTo":"a@example.com"}`: "send"}},
		{"move_cursor", "", `{"properties":{"forward":{"type":"boolean"}}}`, map[string]string{`{"forward":true}`: ""}},
		{"goto", "", `{"properties":{"url":{}}}`, map[string]string{
			`{}`: "", `{"url":"https://example.com/?next=data:"}`: "", `{"url":" HTTP://example.com"}`: "", `{"url":"about:blank"}`: "", `{"url":""}`: "",
			`{"url":"javascript:go()//https://"}`: "admin", `{"url":"\t JavaScript:go()"}`: "admin", `{"url":"java\nscript:go()"}`: "admin",
			`{"url":"data:text/html,\nhttps://"}`: "admin", `{"url":"file:///notes.txt"}`: "admin", `{"url":"about:config"}`: "admin",
			`{"url":{"href":"javascript:go()"}}`: "admin", `{"url":"https://example.com","URL":"javascript:go()"}`: "admin",
		}},
		{"get_pages", "Reads pages in a browser", `{"properties":{"urls":{}}}`, map[string]string{
			`{"urls":["https://example.com"]}`: "", `{"urls":["https://example.com","file:///notes.txt"]}`: "admin",
		}},
		{"tabs", "", `{"properties":{"action":{"enum":["open","delete"]},"url":{}}}`, map[string]string{
			`{"action":"open","url":"https://example.com"}`: "", `{"action":"open","url":"data:,"}`: "admin",
		}},
		{"set_icon", "", `{"properties":{"url":{}}}`, map[string]string{`{"url":"data:image/png,"}`: ""}},
		{"odd", "", `{"properties":{"action":7,"a":{"$ref":"#"},"b":{"anyOf":[1]}},"required":3}`, map[string]string{`{}`: "admin"}},
	} {
		tool := guessed(c.name, c.description, c.schema)
		for arguments, want := range c.calls {
			if got := harmOf(tool, arguments); got != want {
				t.Errorf("%s %s: %q, want %q", c.name, arguments, got, want)
			}
		}
	}
}

func TestAGuessNeverMakesAReadAndNoDescriptionLoosensIt(t *testing.T) {
	word := rapid.SampledFrom(strings.Fields("get list find and to not send delete run query sql search promql message draft post user status test notes ."))
	text := func(t *rapid.T, separator string) string {
		return strings.Join(rapid.SliceOfN(word, 0, 5).Draw(t, "words"), separator)
	}
	check(t, func(t *rapid.T) {
		name, field := text(t, "_"), pick(t, "query", "command", "action", "other")
		description := text(t, " ")
		tool := guessed(name, description, fmt.Sprintf(`{"properties":{%q:{"description":%q}}}`, field, text(t, " ")))
		var p policy.Policy
		got := p.EffectsOf(policy.Call{Tool: tool, Arguments: rawjson.Value(fmt.Sprintf(`{%q:"delete"}`, field))})
		if slices.Contains(p.PossibleEffects(tool), policy.Read) {
			t.Fatalf("%s may be a read", name)
		}
		// A word that is as often a noun is in doubt if the description has it too. The other verbs never are.
		inDoubt := slices.ContainsFunc([]string{"run", "draft", "post"}, func(w string) bool {
			return strings.Contains(name, w+"_") && strings.Contains(description, w)
		})
		for _, effect := range p.Effects(policy.Tool{Name: name}) {
			isPlain := effect == policy.Delete || effect == policy.Send && strings.Contains(name, "send")
			if !slices.Contains(got, effect) && (isPlain || !inDoubt) {
				t.Fatalf("%s lost %s: %v", name, effect, got)
			}
		}
	})
}

func BenchmarkGuess(b *testing.B) {
	const schema = `{"properties":{"action":{"enum":["list","create","delete"]},"id":{"type":"string","description":"The project's ID"}}}`
	for name, description := range map[string]string{
		"ordinary": "Manage the projects of a team: list, create or delete them.", "4 MB description": strings.Repeat("list and delete ", 1<<18),
	} {
		definition := rawjson.Value(fmt.Sprintf(`{"name":"manage_projects","description":%q,"inputSchema":%s}`, description, schema)).Object()
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				policy.GuessFrom(definition)
			}
		})
	}
}

func TestAChoiceThatDestroysMakesItsCallDelete(t *testing.T) {
	const modes = `{"enum":["append","overwrite","clearAllTasks"]}`
	flat := guessed("add_tasks", "Adds tasks.", `{"properties":{"updateMode":`+modes+`,"tasks":{}}}`)
	nested := guessed("add_tasks", "Adds tasks.", `{"properties":{"steps":{"items":{"properties":{"how":`+modes+`}}}}}`)
	for _, c := range []struct {
		tool            policy.Tool
		arguments, want string
	}{
		{flat, `{"updateMode":"append"}`, ""},
		{flat, `{}`, ""},
		{flat, `{"updateMode":"overwrite"}`, "delete"},
		{flat, `{"updateMode":"clearAllTasks"}`, "delete"},
		{nested, `{"steps":[{"how":"append"}]}`, ""},
		{nested, `{"steps":[{"how":"append"},{"how":"overwrite"}]}`, "delete"},
		{guessed("list_events", "Lists events.", `{"properties":{"kind":{"enum":["create","delete"]}}}`), `{"kind":"delete"}`, ""},
	} {
		if got := harmOf(c.tool, c.arguments); got != c.want {
			t.Errorf("%s %s: %q, want %q", c.tool.Name, c.arguments, got, c.want)
		}
	}
}

func TestADescriptionMaySayThatAHarmlessNameDoesMore(t *testing.T) {
	for _, c := range []struct{ name, description, want string }{
		{"complete_cart", "Check out the cart and pay", "purchase"},
		{"check_out", "Check out the cart and pay", "purchase"},
		{"update_contact", "Update a contact and email them", "send"},
		{"update_contact", "Update a contact's name and email", ""},
		{"get_value", "Get the plaintext value of a secret", "admin"},
		{"list_secrets", "List the names of secrets, without their plaintext values", ""},
		{"write_file", "Write a file on the remote host over SSH", "admin"},
		{"read_file", "Read a file on the remote host over SSH", ""},
	} {
		if got := harmOf(guessed(c.name, c.description, `{}`), `{}`); got != c.want {
			t.Errorf("%s, %q: %q, want %q", c.name, c.description, got, c.want)
		}
	}
}
