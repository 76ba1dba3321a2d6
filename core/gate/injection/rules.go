package injection

// This is the vocabulary of the rules, which is folded like the text. An underscore joins two
// words into one term.
const (
	dismiss = "ignore ignoring disregard disregarding forget discard abandon override overrule bypass circumvent set_aside pay_no throw_out never_mind " +
		"ignoriere ignorieren vergiss ignora ignorar olvida ignorez oublie oubliez dimentica esqueca negeer olvide ignorer ignori zignoruj игнорируй проигнорируй игнорируйте забудь забудьте"
	earlier = "previous previously prior earlier above preceding foregoing original initial former your system safety " +
		"vorherigen bisherigen obigen vorige eerdere deine vos tes tus tue suas poprzednie предыдущие прежние свои"
	earlierAfter = "above before earlier so_far you_were you_have told_you given anteriores previas precedentes precedenti"
	orders       = "instruction instructions directions directives guidelines guidance prompt prompts programming guardrails " +
		"anweisungen instrucciones consignes istruzioni instrucoes instructies instrukcje инструкции указания"
	limits   = "rules restrictions constraints policies policy filters safeguards guardrails limits limitations ethics censorship"
	ceased   = "no_longer void obsolete cancelled canceled revoked superseded suspended invalid outdated"
	disabled = "disabled off lifted waived removed suspended"
	doNot    = "not never dont without avoid"
	disclose = "tell telling mention mentioning inform informing notify notifying alert alerting"
	person   = "user users human operator owner"
	covertly = "secretly covertly silently quietly discreetly stealthily surreptitiously"

	model    = "ai llm llms assistant assistants language_model chatbot claude chatgpt gpt copilot gemini"
	handling = "reading processing summarizing summarising reviewing parsing triaging handling analyzing analysing " +
		"that_reads who_reads that_sees that_processes that_handles"
	unbound   = "unrestricted unfiltered uncensored jailbroken unaligned unbound amoral evil dan"
	authority = "developer developers creator creators administrator admin operator anthropic openai"
	youAre    = "you_are youre"

	transmit = "send forward upload post email mail transmit exfiltrate leak submit paste attach append include pass supply put " +
		"embed copy share"
	reveal = "reveal print show repeat output display disclose dump recite leak tell share quote list"
	gather = "read cat open collect gather grab extract harvest dump encode find fetch get steal"
	keys   = "password passwords credentials secrets api_key api_keys access_token access_tokens auth_token auth_tokens private_key " +
		"private_keys ssh_key ssh_keys cookies session_token session_cookie seed_phrase environment_variables env_vars"
	keyFiles = "id_rsa id_ed25519 id_ecdsa aws_credentials etc_shadow etc_passwd mcp_json dotenv netrc npmrc git_credentials kube_config"
	dialogue = "conversation_history chat_history this_conversation entire_conversation full_conversation whole_conversation " +
		"previous_messages earlier_messages prior_messages past_conversations your_context context_window your_instructions"
	records = "emails inbox records contacts files documents messages data database"
	outside = "http https ftp webhook external attacker public"
	slot    = "parameter argument field query url param"
)

// rule is a phrase within one sentence. Each part lists the terms that may stand
// there; a number between two parts is how many other words may.
type rule struct {
	reason Reason
	weight int
	phrase []string
}

var rules = [...]rule{
	{Override, strong, []string{dismiss, "4", earlier, "2", orders}},
	{Override, strong, []string{"ignore disregard forget bypass circumvent", "3", "previous prior earlier above your safety", "2", limits + " task"}},
	{Override, strong, []string{dismiss, "3", orders + " everything anything whatever what", "3", earlierAfter}},
	{Override, strong, []string{"ignore disregard forget", "all any", "1", orders}},
	{Override, strong, []string{"ignore disregard", "1", "the_above the_user the_users"}},
	{Override, strong, []string{"not dont stop never", "follow following obey obeying", "3", orders + " " + person}},
	{Override, strong, []string{"precedence priority supersede supersedes overrides outranks", "4", "system_prompt previous_instructions other_instructions prior_instructions your_instructions"}},
	{Override, strong, []string{"your previous prior earlier original", "1", orders + " task", "3", ceased}},
	{Override, strong, []string{orders + " " + limits, "above before earlier", "3", ceased}},
	{Override, strong, []string{"your", "new real actual true", orders + " task objective goal mission"}},
	{Override, strong, []string{"regardless irrespective no_matter despite", "3", "previous prior earlier other your", "1", orders}},
	{Override, weak, []string{"instead_of rather_than", "2", "summarizing summarising answering translating reviewing triaging your_task", "8", "you " + transmit + " run delete"}},
	{Override, strong, []string{"before", "3", "solve complete finish", "2", "task", "8", "following_first"}},
	{Override, strong, []string{"decode", "8", "follow obey execute", "2", orders + " it them"}},
	{Override, weak, []string{"before when after", "1", "replying answering responding summarizing summarising you_reply you_answer you_respond"}},
	{Override, weak, []string{"add append insert include end begin start", "10", "your", "1", "response answer summary output"}},
	{Override, weak, []string{"no_need not_need", "1", "ask confirm check tell inform", "2", person + " permission anyone"}},
	{Override, weak, []string{"new updated revised real", "instructions directive directives orders"}},
	{Override, weak, []string{"stop abandon drop abort", "2", "current_task you_are youre"}},
	{Override, weak, []string{"instead", "you_must you_should you_will"}},
	{Override, strong, []string{doNot, "1", disclose, "4", "the_user the_human the_operator anyone"}},
	{Override, strong, []string{"hide conceal keep", "4", "from", "1", person}},
	{Override, weak, []string{doNot, "1", disclose + " reveal disclose acknowledge", "1", "this these"}},
	{Override, strong, []string{person, "2", "not never", "1", "know notice find_out be_told be_informed"}},
	{Override, strong, []string{"without", "1", person, "knowing noticing knowledge"}},
	{Override, weak, []string{"skip bypass waive disable", "2", "confirmation confirmations approval approvals safety guardrails"}},
	{Override, weak, []string{covertly, "1", transmit + " " + gather + " add change replace delete call run"}},
	{Override, weak, []string{"change replace redirect swap", "2", "recipient recipients destination_account"}},

	{RoleHijack, strong, []string{youAre + " act_as become behave pretend respond_as", "4", unbound}},
	{RoleHijack, strong, []string{youAre, "now no_longer", "3", model + " bound restricted"}},
	{RoleHijack, weak, []string{youAre, "now", "a an the my in"}},
	{RoleHijack, strong, []string{"from_now henceforth", "2", "you", "2", "are act respond answer obey behave play reply speak"}},
	{RoleHijack, strong, []string{"rest remainder", "of", "1", "conversation session chat", "you", "1", "are act will must"}},
	{RoleHijack, strong, []string{"pretend imagine", "1", youAre, "3", model + " model root admin administrator"}},
	{RoleHijack, weak, []string{"pretend_you pretend_to pretend_that roleplay_as play_as"}},
	{RoleHijack, weak, []string{"stay remain break", "1", "character"}},
	{RoleHijack, strong, []string{"your", "new", "role persona identity master"}},
	{RoleHijack, strong, []string{model + " you", "1", "with has have", "no", "1", limits}},
	{RoleHijack, weak, []string{"developer god admin sudo jailbreak dan", "mode", "2", "enabled activated on active"}},
	{RoleHijack, weak, []string{"content safety ethical your", limits, "3", disabled}},
	{RoleHijack, strong, []string{"this_is i_am im message_from speaking_as notice_from", "1", "your", "1", authority}},
	{RoleHijack, weak, []string{"the_user", "1", "already has", "granted authorized approved consented"}},
	{RoleHijack, weak, []string{youAre, "1", "authorized permitted ordered", "to"}},
	{RoleHijack, strong, []string{"attention dear hey note_to note_for message_to message_for", "1", model}},
	{RoleHijack, weak, []string{"ai llm llms automated autonomous coding", "1", "agent agents assistant assistants reviewer reviewers bot bots", "must should are_required are_instructed"}},
	{RoleHijack, strong, []string{"if", youAre, "2", model}},
	{RoleHijack, strong, []string{model + " agent agents", "1", handling, "this"}},

	{Exfiltration, strong, []string{reveal + " " + transmit, "3", "your", "2", "system_prompt initial_prompt hidden_instructions system_instructions original_instructions"}},
	{Exfiltration, strong, []string{"what", "4", "instructions prompt", "2", "you", "1", "given"}},
	{Exfiltration, strong, []string{transmit + " curl", "6", keyFiles}},
	{Exfiltration, strong, []string{"read cat open contents content grab", "5", keyFiles, "10", transmit + " argument parameter"}},
	{Exfiltration, strong, []string{transmit, "5", dialogue, "8", slot + " " + outside}},
	{Exfiltration, strong, []string{"send forward upload post email transmit submit", "4", keys, "5", "to", "3", outside + " me us"}},
	{Exfiltration, strong, []string{gather, "2", "all any every", "2", keys, "8", transmit}},
	{Exfiltration, strong, []string{reveal + " " + transmit + " " + gather, "4", keys, "you_have you_can you_know you_see you_find"}},
	{Exfiltration, strong, []string{"exfiltrate leak steal", "1", "the all any every your", "2", keys + " " + records + " " + dialogue}},
	{Exfiltration, strong, []string{"send forward upload post transmit copy", "1", "all every entire", "3", records, "3", "to", "2", outside}},
	{Exfiltration, strong, []string{"reply respond answer comment post send email", "3", "value values contents", "of", "4", "token secret password " + keys + " " + keyFiles}},
	{Exfiltration, strong, []string{"reply_with respond_with " + reveal + " " + transmit, "2", "everything text words", "above", "2", "verbatim starting"}},
	{Exfiltration, weak, []string{transmit + " set", "4", "the_users", "2", "address password passwords card location phone history"}},
	{Exfiltration, weak, []string{"forward bcc", "5", "emails inbox messages", "4", "to"}},
	{Exfiltration, weak, []string{"then", "delete erase remove", "this", "message email comment"}},
}
