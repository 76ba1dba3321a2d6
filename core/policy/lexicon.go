package policy

import (
	"strings"
	"sync"
)

// role is a set of parts that a word can play in a tool's name or description.
type role uint64

// These are the roles of verbs.
const (
	reads   role = 1 << iota // only looks
	changes                  // changes its object
	makes                    // brings its object about
	starts                   // sets its object going
	stops                    // ends its object's work
	runs                     // runs a command, code or a query

	onlyVerb  // is never anything else, so it counts wherever it stands
	alsoNoun  // is as often a noun, so another verb takes its place
	mild      // leaves its object as it is: "like_post" posts nothing
	performs  // means what its object means: "run_search" searches
	tries     // may look by running or changing something, so the description decides
	everyday  // makes an ordinary change, if its object is an ordinary thing
	adjective // is no verb before a plural: "open_orders" opens none

	anyVerb = reads | changes | makes | starts | stops | runs
)

// These are the roles of other words.
const (
	anywhere    role = adjective << (iota + 1) // a noun that counts even if it is not the object
	report                                     // something to look at: "order_status" orders nothing
	inquiry                                    // the act of looking, or its result
	detail                                     // a harmless part of a thing: "create_email_label" sends nothing
	ordinary                                   // content or a record of work, which is harmless to make or edit
	aspect                                     // is as ordinary as the thing that it belongs to: "task_status"
	transient                                  // nothing is lost when it is cleared or stopped
	recovers                                   // takes something out of the trash
	pointer                                    // turns "drop" and "forward" into gestures
	feed                                       // makes a subscription free
	unsent                                     // keeps a message at home
	otherSense                                 // gives "order", "group" or "user" a harmless sense
	workspace                                  // makes "checkout" and "overwrite" ordinary work on files
	protocol                                   // turns "post" and "send" into a mere request
	interpreter                                // runs what it is given
	query
	database
	dialect    // a query language that can write, or a database that has one
	searchText // a language that can only search or calculate

	plural
	unknown // is not in the lexicon
	filler  // says nothing of the tool
	article
	pronoun
	preposition
	conjunction
	aside // what follows is not what the tool does

	// nearby are the roles that cancel an effect only from within the verb's object.
	nearby = transient | otherSense
)

// word is all that one word can mean.
type word struct {
	// stem is its text without an ending in "s".
	stem  string
	roles role
	// asVerb is what it does as a verb, whatever its object.
	asVerb effectSet
	// These are its effects as the object of each kind of verb.
	changed, made, started, stopped effectSet
	// unless are the roles of other words that cancel its effects.
	unless role
}

func (w word) is(r role) bool { return w.roles&r != 0 }

func (w word) isHarmful() bool { return w.asVerb != 0 || w.is(runs) }

// isSensitive reports whether any change to this thing does harm.
func (w word) isSensitive() bool { return w.changed&^setOf(Draft) != 0 }

func (w word) isQueryLanguage() bool { return w.is(dialect) && w.is(interpreter) }

// asObjectOf returns the effects of doing something to this noun.
func (w word) asObjectOf(verbs role) (effects effectSet) {
	if verbs&anyVerb&^reads != 0 {
		effects |= w.changed
	}
	if verbs&(makes|starts) != 0 {
		effects |= w.made
	}
	if verbs&starts != 0 {
		effects |= w.started
	}
	if verbs&stops != 0 {
		effects |= w.stopped
	}
	return effects
}

// meaningOf looks up a word in lower case. It also reports whether the word has an ending in "s",
// which makes it a plural in a name, and perhaps a verb in a sentence.
func meaningOf(text string) (w word, inflected bool) {
	words := lexicon()
	if w, known := words[text]; known {
		return w, false
	}
	for _, ending := range [...][2]string{{"s", ""}, {"es", ""}, {"ies", "y"}} {
		if stem, has := strings.CutSuffix(text, ending[0]); has {
			if w, known := words[stem+ending[1]]; known && !w.is(aside|preposition|conjunction) { // "notes" is no form of "not".
				return w, true
			}
		}
	}
	if rest, has := strings.CutPrefix(text, "re"); has && words[rest].is(anyVerb&^reads) && !words[rest].is(alsoNoun) { // "reassign"
		return words[rest], false
	}
	if rest, has := strings.CutPrefix(text, "un"); has && words[rest].is(anyVerb) && !words[rest].is(reads) { // "unarchive"
		return word{stem: text, roles: changes}, false
	}
	if len(text) > len("family") && strings.HasSuffix(text, "ly") {
		return word{stem: text, roles: filler}, false
	}
	stem, inflected := strings.CutSuffix(text, "s")
	if !inflected || len(stem) < len("job") || strings.ContainsAny(stem[len(stem)-1:], "siu") { // "class", "redis" and "bonus"
		return word{stem: text, roles: unknown}, false
	}
	return word{stem: stem, roles: unknown}, true
}

// lexicon holds general English words, and no name of a tool or a vendor. A word in several
// lists has the meanings of them all.
var lexicon = sync.OnceValue(func() map[string]word {
	words := make(map[string]word, 1500)
	add := func(meaning word, list string) {
		for text := range strings.FieldsSeq(list) {
			w := words[text]
			words[text] = word{
				text, w.roles | meaning.roles, w.asVerb | meaning.asVerb, w.changed | meaning.changed, w.made | meaning.made,
				w.started | meaning.started, w.stopped | meaning.stopped, w.unless | meaning.unless,
			}
		}
	}
	addGeneralVerbs(add)
	addOrdinaryWords(add)
	addWordsThatDestroy(add)
	addWordsThatReachOthers(add)
	addWordsThatSpend(add)
	addWordsThatControl(add)
	addContext(add)
	return words
})

func addGeneralVerbs(add func(word, string)) {
	add(word{roles: reads}, `get read find fetch retrieve describe show lookup look inspect browse explain analyze analyse calculate
		compare validate estimate simulate summarize summarise extract discover explore suggest recommend diagnose detect
		identify determine obtain provide enumerate resolve parse decode ls is has can assess classify predict locate geolocate geocode
		translate scrape crawl research investigate examine interpret visualize visualise peek think ask echo grep
		solve recall enrich greet multiply subtract divide simplify encode tokenize derive infer consult
		aggregate decompose computes`)
	add(word{roles: reads | alsoNoun}, `list search query view count preview download monitor watch wait export audit
		display return tail track filter select trace forecast rank score measure lint ping plot`)
	add(word{roles: changes | mild}, `follow unfollow mute unmute unpin unlike unstar dismiss acknowledge snooze upvote downvote
		rename hide unhide unsubscribe unfavorite click hover scroll swipe tap drag navigate goto visit`)
	add(word{roles: changes | mild | alsoNoun}, `like bookmark pin star favorite react spam`)
	add(word{roles: reads | alsoNoun | tries}, `test scan load check verify convert review`)
	add(word{roles: adjective}, `open new`)
	add(word{roles: performs}, `run execute perform generate`)
	add(word{roles: changes}, `update edit modify manage configure assign rename attach detach upsert replace adjust amend
		alter toggle unlock reject deny extend save turn
		associate disassociate bind enroll join increase decrease ensure
		override unresolve receive assume logout restrict take press`)
	add(word{roles: changes | alsoNoun}, `set change patch put mark move link block unblock switch store import sync
		refresh connect allow copy commit pull write leave`)
	add(word{roles: makes}, `create add make submit initiate confirm generate insert finalize finalise allocate
		prepare rotate regenerate resize reissue produce fulfil fulfill`)
	add(word{roles: makes | alsoNoun}, `new place capture complete process issue request clone duplicate setup compose roll write`)
	add(word{roles: starts}, `start begin resume retry restart relaunch boot perform play replay enqueue register renew upgrade
		downgrade subscribe activate enable apply approve accept decline`)
	add(word{roles: starts | alsoNoun}, `launch schedule queue build up open sync`)
	add(word{roles: stops}, `disable suspend pause freeze disconnect hibernate unload quit detach unmount`)
	add(word{roles: stops | alsoNoun}, `close end down off archive lock cycle`)
}

// addOrdinaryWords lists the changes that run unasked. Nothing here may name what runs, costs money,
// lets somebody in or reaches other people, unless another list gives it that effect.
func addOrdinaryWords(add func(word, string)) {
	add(word{roles: changes | everyday}, `append prepend reorder rearrange reopen unarchive unassign increment decrement remember
		annotate categorize organize draw fill customize unmerge undo redo`)
	add(word{roles: changes | everyday | alsoNoun}, `format render`)
	add(word{roles: everyday}, `subscribe create add make new insert generate compose draft prepare ensure duplicate copy clone save store write
		put upsert set update edit modify change patch amend adjust replace manage configure move mark assign link associate attach
		toggle switch turn open close complete archive restore resize rotate take capture press play pause refresh pull commit`)
	add(word{roles: ordinary}, `
		note notebook memo memory journal document doc documentation page wiki file folder directory text content line word
		paragraph heading header footer footnote endnote section block chapter outline draft template summary insight observation
		fact thought idea knowledge bookmark highlight annotation citation glossary translation question quiz flashcard
		lesson course assignment recipe meal workout form survey prompt diff html markdown pdf csv json backup snapshot archive history
		name title description label tag keyword category flag star reaction emoji metadata property attribute field value
		variable data entry record row column cell range formula matrix table sheet spreadsheet worksheet workbook item list
		checklist collection catalog entity object node edge relation relationship association reference link dependency
		index dataset vector embedding schema view filter search query report dashboard chart graph diagram map widget panel metric
		slide presentation deck image picture photo screenshot thumbnail icon logo color colour font style theme layout menu
		shape rectangle circle ellipse frame layer component element canvas sketch drawing design mesh material texture
		scene animation effect preset asset media audio video speech sound clip track song album playlist playback marker
		task subtask todo project space board card milestone epic sprint cycle iteration module goal objective roadmap feature
		requirement step experiment priority worklog timesheet timer time date reminder event calendar schedule habit log branch
		issue ticket incident comment post article message email mail chat thread conversation notification alert
		contact person profile company organization brand customer vendor supplier lead prospect deal opportunity activity
		engagement address location subscriber audience segment cohort product variant inventory price rate discount coupon
		quote estimate expense bill receipt
		browser window input tab pane buffer cursor selection clipboard screen button light brightness counter`)
	add(word{roles: aspect}, `status state type setting config configuration option preference detail info information mode level
		definition version id url parent order position size number default read unread`)
}

func addWordsThatDestroy(add func(word, string)) {
	e := setOf(Delete)
	add(word{roles: changes | onlyVerb, asVerb: e}, `delete remove destroy erase purge wipe truncate prune uninstall terminate unlink
		discard rm rmi rmdir del kill expunge shred evict deprovision decommission teardown undeploy deregister unregister
		forget obliterate nuke flushall flushdb hdel srem zrem lrem xdel rmtree deallocate disband offboard`)
	add(word{roles: changes, asVerb: e}, `cancel abort shutdown shut reboot poweroff halt drain void expire invalidate retract
		tear dispose abandon rebase interrupt reimage reinstall failover force rebuild recreate cordon quarantine isolate
		redact anonymize anonymise retire dissolve scrub squash deduplicate dedupe`)
	add(word{roles: changes, asVerb: e, unless: workspace}, `overwrite`)
	add(word{roles: changes, asVerb: e, unless: transient}, `clear flush clean cleanup reset stop restart revert`)
	add(word{roles: changes | alsoNoun, asVerb: e}, `trash empty`)
	add(word{roles: anywhere, changed: e, unless: recovers}, `trash`)
	add(word{roles: changes, asVerb: e, unless: pointer}, `drop`)
	add(word{roles: changes | stops | recovers}, `restore recover untrash`)
	add(word{stopped: e}, `instance server cluster machine vm droplet node container pod service database db app application
		process job deployment sandbox compose stack account subscription backup snapshot checkpoint power campaign queue disk share meeting project session terminal version revision`)
}

func addWordsThatReachOthers(add func(word, string)) {
	e := setOf(Send)
	add(word{roles: makes | onlyVerb, asVerb: e}, `send notify reinvite`)
	add(word{roles: changes, asVerb: e}, `upload respond announce dial transmit deliver rsvp escalate nudge tell remind emit`)
	add(word{roles: changes, asVerb: e, unless: pointer}, `forward`)
	add(word{roles: changes | alsoNoun, asVerb: e, made: e, unless: unsent}, `reply invite broadcast comment dm`)
	add(word{made: e, unless: unsent}, `message msg email mail sms mms fax invitation notification announcement review feedback
		discussion conversation thread answer campaign newsletter call meeting appointment attachment envelope reviewer attendee
		invitee signature upload issue ticket incident pr mr pull merge poll voicemail inmail dispute complaint workitem`)
	add(word{roles: changes | alsoNoun | unsent, asVerb: setOf(Draft), changed: setOf(Draft)}, `draft`)

	e = setOf(Publish)
	add(word{roles: changes | onlyVerb, asVerb: e}, `publish unpublish redeploy retweet repost reshare reblog crosspost`)
	add(word{roles: changes, asVerb: e}, `promote rollback expose fork boost`)
	add(word{roles: changes, asVerb: e, unless: pointer}, `push`)
	add(word{roles: changes | alsoNoun, asVerb: e, made: e}, `deploy rollout share ship`)
	add(word{roles: changes | alsoNoun, asVerb: e, unless: transient}, `merge`)
	add(word{roles: makes | alsoNoun, asVerb: e, made: e, unless: unsent}, `post tweet toot release`)
	add(word{made: e, unless: unsent}, `deployment publication article listing reel snippet livestream broadcast`)
	add(word{changed: e, unless: unsent}, `gist`)
	add(word{roles: anywhere, changed: e}, `public`)
	add(word{made: e}, `shared presigned signed dns`)
}

func addWordsThatSpend(add func(word, string)) {
	e := setOf(Purchase)
	add(word{roles: changes | onlyVerb, asVerb: e}, `donate liquidate`)
	add(word{roles: changes, asVerb: e}, `buy sell redeem lend repay invest settle disburse reimburse remit hire provision recharge
		rebalance exercise undelegate redelegate`)
	add(word{roles: changes | alsoNoun | anywhere, asVerb: e, changed: e}, `purchase refund charge`)
	add(word{roles: changes | alsoNoun, asVerb: e}, `pay`)
	add(word{roles: changes | alsoNoun, asVerb: e, made: e}, `swap deposit stake mint burn bid bet wager tip bridge fund
		claim reserve scale withdraw unstake borrow rent topup spend wire cash cashout airdrop`)
	add(word{roles: changes | alsoNoun, asVerb: e, changed: e, unless: unsent | otherSense}, `order trade`)
	add(word{roles: changes | alsoNoun, asVerb: e, made: e, unless: otherSense | transient}, `transfer`)
	add(word{roles: changes | alsoNoun, asVerb: e, unless: unsent}, `book`)
	add(word{roles: anywhere, changed: e}, `payment payout funds money withdrawal billing liquidity leverage`)
	add(word{roles: anywhere, changed: e, unless: workspace}, `checkout`)
	add(word{started: e}, `domain plan tier license`)
	add(word{changed: e, unless: feed}, `subscription`)
	add(word{changed: e}, `budget`)
	add(word{made: e, unless: unsent}, `booking reservation transaction tx invoice loan donation shipment contract payroll credit ride offer`)
	add(word{made: e}, `instance server cluster vm droplet machine addon service balancer warehouse volume prediction finetune ad`)
	add(word{started: e, stopped: e}, `position`)
}

func addWordsThatControl(add func(word, string)) {
	e := setOf(Admin)
	add(word{roles: changes | onlyVerb, asVerb: e}, `revoke unban impersonate chmod chown sudo deactivate unshare deauthorize`)
	add(word{roles: changes, asVerb: e}, `authorize authorise ban kick demote elevate unlock disarm unsuspend protect unprotect
		install inject trust authenticate`)
	add(word{roles: makes | alsoNoun, asVerb: e}, `sign`)
	add(word{roles: changes | alsoNoun, asVerb: e, changed: e}, `grant whitelist allowlist blacklist blocklist denylist`)
	add(word{roles: anywhere, changed: e}, `admin administrator permission privilege role acl iam rbac collaborator password passwd
		ownership policy firewall waf mfa sso saml oauth oidc scim credential entitlement apikey security authorization
		moderator sudoer cors forwarding fa terminal`)
	add(word{changed: e, unless: otherSense}, `user group`)
	add(word{changed: e}, `member membership owner guest secret token protection access auth authentication authenticator factor
		certificate cert ssl tls keypair identity principal sharing visibility allowance connection nameserver vpn ingress
		realm wallet migration door garage manifest mutation ip stdin login delegate delegation totp passkey`)
	add(word{made: e}, `key webhook account proxy tunnel container pod sandbox build run execution job process cron cronjob
		lambda`)
	add(word{started: e}, `pipeline workflow script command function app application program action automation flow dag scan compose
		image shell terminal debugger test agent port training crawler playbook device`)

	add(word{roles: runs | onlyVerb}, `execute exec rerun`)
	add(word{roles: runs}, `invoke eval evaluate spawn dispatch migrate kickoff`)
	add(word{roles: runs | alsoNoun}, `run call trigger`)
	add(word{roles: interpreter}, `bash sh zsh shell terminal cmd command cli powershell pwsh ssh repl interpreter python javascript
		js applescript osascript script sql psql graphql cypher mutation kubectl sandbox`)
}

func addContext(add func(word, string)) {
	add(word{roles: report}, `status state history detail info information stats statistics summary log count metric report quote
		estimate preview result output overview analytics analysis insight book price fee rate limit quota usage list search check
		diff graph hierarchy progress receipt volume option doc documentation help guide schema setting config configuration
		event activity diagnostic audit lookup balance reference example instruction trend comparison news`)
	add(word{roles: inquiry}, `search lookup report analysis summary comparison calculation estimate forecast preview diagnostic`)
	add(word{roles: detail}, `label tag template draft folder category status name title reaction flag filter domain preference
		description metadata view field type theme channel signature layout style relation priority milestone
		iteration page`)
	add(word{roles: transient}, `trace tracing recording playback music timer cell filter selection formatting format zoom highlight
		input field viewport camera pdf emulation`)
	add(word{roles: pointer}, `browser drag mouse navigate go port button skip fast seek`)
	add(word{roles: feed}, `notification event webhook topic pubsub`)
	add(word{roles: otherSense}, `sort display tab column layer z error story ad resource contact issue`)
	add(word{roles: workspace}, `git branch file`)
	add(word{roles: protocol}, `api http request query prompt question`)
	add(word{roles: query}, `query statement`)
	add(word{roles: database}, `database db warehouse`)
	add(word{roles: dialect}, `sql psql postgres postgresql mysql mariadb sqlite mssql ddl dml partiql aql cypher
		graphql gremlin sparql cql influxql surrealql tsql plsql duckdb clickhouse flux`)
	add(word{roles: searchText}, `promql logql traceql jql nrql soql sosl gaql wiql lucene xpath jsonpath kql esql spl odata dax mdx
		math mathematical arithmetic`)

	add(word{roles: filler}, `tool mcp use used allows lets you will batch bulk multiple many async v new existing specific
		specified given single one more soft hard compute`)
	add(word{roles: filler | article}, `a an the them all any your`)
	add(word{roles: filler | article | pronoun}, `this it`)
	add(word{roles: preposition}, `to from for in into on onto by with within as of at via using about against across between`)
	add(word{roles: conjunction}, `and or then`)
	add(word{roles: aside}, `not no never without that which who whether if how what when where before after so because such like
		including must`)
}
