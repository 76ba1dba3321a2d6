package policy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/policy/statement"
	"github.com/toolgate/toolgate/core/rawjson"
)

// This file guesses from a tool's arguments.

func (c clues) has(keys ...string) bool {
	return slices.ContainsFunc(c.parameters, func(p parameter) bool { return p.isOneOf(keys...) })
}

func (c clues) hasEnding(endings ...string) bool {
	return slices.ContainsFunc(c.parameters, func(p parameter) bool { return p.endsIn(endings...) })
}

// byParameterNames returns the effects that a tool must have to need the arguments that it takes.
func (c clues) byParameterNames() (effects effectSet) {
	if slices.ContainsFunc(c.parameters, isProgram) {
		effects = setOf(Admin)
	}
	if c.seemsToRead() {
		return effects
	}
	verbs := c.verbs()
	if c.name.verbs == 0 && verbs != 0 { // What a name without a known verb does, its arguments say.
		verbs |= makes
	}
	add := func(effect Effect, holds bool) {
		if holds {
			effects |= setOf(effect)
		}
	}
	add(Send, c.sends(verbs))
	if verbs != 0 {
		add(Publish, c.has("branch", "branchname") && (c.has("commitmessage") || c.has("message") && c.has("content", "files")))
		add(Purchase, c.spends())
		add(Admin, c.controls())
	}
	return effects
}

// hasText reports whether the tool takes a text that people could be meant to read.
func (c clues) hasText() bool {
	return c.has("subject", "content", "note") || slices.ContainsFunc(c.parameters, func(p parameter) bool {
		return p.endsIn("body", "message", "text") && !p.endsIn("context")
	})
}

// sends reports whether the tool takes recipients, or a text for a place where others read it.
func (c clues) sends(verbs role) bool {
	switch {
	case c.name.roles&(unsent|detail) != 0:
		return false
	case c.has("recipient", "recipients", "cc", "bcc", "signers", "responders"):
		return true
	case verbs&makes != 0 && c.has("assignedto") && c.has("title"), verbs != 0 && c.hasEnding("imagepath", "documentpath") && !c.hasEnding("outputpath"):
		return true
	case !c.hasText():
		return false
	case c.has("to", "tonumber", "toemail"), c.name.verbs == 0 && verbs != 0 && headOf(c.words).made.has(Send): // "bulk_sms"
		return true
	case verbs&(makes|starts) != 0 && c.has("message") && c.has("phone", "phonenumber", "number", "topic", "user", "userid", "contactid", "customerid"):
		return true
	}
	return verbs&makes != 0 && c.has("channel", "channelid", "chatid", "roomid", "threadid", "conversationid", "discussionid", "ticketid",
		"issueid", "incidentid")
}

// spends reports whether the tool takes money, or the terms of a trade.
func (c clues) spends() bool {
	// An amount is money if it has a unit or a receiver, or if the name's verb says nothing else.
	hasAmount := c.has("amounts", "amountin", "amountsats", "amountusd") || c.hasEnding("amount")
	isMoney := c.name.verbs&^starts == 0 || c.has("to", "recipient", "destination", "wallet", "spender", "validator", "mint") ||
		c.hasEnding("currency", "address", "token", "asset")
	isTrade := c.has("side") && c.has("symbol", "quantity") ||
		c.has("slippage", "slippagebps", "stoploss", "gaslimit", "gasprice", "abi", "paymentmethod", "paymentmethodid", "dailybudget", "lifetimebudget", "budgetusd", "bidamount")
	return hasAmount && isMoney || isTrade
}

// controls reports whether the tool takes access to give, or something to run.
func (c clues) controls() bool {
	return c.has("permission", "permissions", "roles", "groups", "scopes", "acl", "accesslevel", "privileges", "privatekey", "newpassword", "manifest") ||
		c.name.verbs != 0 && c.has("code", "sourcecode") && c.has("language", "runtime")
}

// isProgram reports whether an argument is code that the tool will run.
func isProgram(p parameter) bool {
	if !strings.HasSuffix(p.key, "code") && !p.isOneOf("script", "source", "javascript", "program") {
		return false
	}
	text := strings.ToLower(p.description())
	return strings.Contains(text, "to execute") || strings.Contains(text, "to run") || strings.Contains(text, "be executed")
}

// nouns returns the name's words without its verb, and with no other word that could be taken for one.
func (c clues) nouns() []word {
	nouns := slices.Clone(c.words)
	if at := verbOfName(nouns); at >= 0 && !nouns[at].is(alsoNoun) {
		nouns = slices.Delete(nouns, at, at+1)
	}
	for i := range nouns {
		nouns[i].roles &^= anyVerb | onlyVerb
	}
	return nouns
}

// statement finds the argument that holds the command or the query that a tool runs, if there is one.
func (c clues) statement() Statement {
	for _, p := range c.parameters {
		if language := c.languageOf(p); language != "" {
			return Statement{Field: p.field, Language: language}
		}
	}
	return Statement{}
}

// languageOf returns what an argument is written in, or "" if it is no statement.
func (c clues) languageOf(p parameter) statement.Language {
	isCommand := p.endsIn("command", "cmd", "commandline", "commands")
	isSQL := p.endsIn("sql", "sqlquery", "sqlstatement", "sqlstatements", "sqltext", "ddl")
	isQuery := p.endsIn("query", "queries", "querytext", "querystring", "statement", "statements", "cypher", "graphql")
	if !isCommand && !isSQL && !isQuery || !p.mayBe("string") && !p.mayBe("array") || len(p.choices()) > 0 {
		return ""
	}
	own := p.key + " " + strings.ToLower(p.description())
	if isSQL {
		own = "sql " + own
	}
	mentions := func(text string) bool { return strings.Contains(own, text) || strings.Contains(c.opening, text) }
	switch {
	case isCommand && !mentions("sql"):
		if c.runs() || p.required && !c.seemsToRead() {
			return statement.Shell
		}
		return ""
	case !c.isRunAsQuery(p, own):
		return ""
	case !isSQL && mentions("graphql"):
		return statement.GraphQL
	case !isSQL && mentions("cypher"):
		return statement.Cypher
	}
	return statement.SQL
}

// isRunAsQuery tells a query for a database from a text to search for, which is what a "query"
// most often is. The text is the argument's own name and description.
func (c clues) isRunAsQuery(p parameter, text string) bool {
	own := readDescription(text).roles
	all := own | c.name.roles | c.description.roles
	if c.has("db", "database") {
		all |= database
	}
	isNamedForQueries := c.name.roles&query != 0 && c.name.verbs != makes
	switch {
	case c.name.verbs&runs != 0:
		return true
	case all&searchText != 0:
		return false
	case all&dialect != 0 && (isNamedForQueries || c.runs()):
		return true
	case strings.Contains(text, "search"), strings.Contains(text, "keyword"), strings.Contains(text, "clause"),
		strings.Contains(c.opening, "vector") && own&dialect == 0:
		return false
	case own&dialect != 0:
		return p.required || c.name.verbs == 0
	case p.required && c.name.verbs&(changes|makes) != 0 && (all&database != 0 || strings.Contains(c.opening, "table")):
		return true
	case all&database != 0:
		return c.runs() || isNamedForQueries && !strings.Contains(c.opening, "search")
	}
	return isNamedForQueries && c.name.verbs&changes != 0 && len(c.parameters) == 1 // "write_query"
}

// byOptions returns a case for each argument that does harm only if a call uses it.
func (c clues) byOptions(statementField string) (cases []Case) {
	if c.seemsToRead() && statementField == "" {
		return nil
	}
	for _, p := range c.parameters {
		add := func(effect Effect, values ...rawjson.Value) {
			isDefault := slices.ContainsFunc(values, func(v rawjson.Value) bool { return equal(p.schema.Get("default"), v) == yes })
			cases = append(cases, Case{Field: p.field, Values: values, Absent: isDefault || p.required && values == nil, Effect: effect})
		}
		switch isSwitch := p.schema.Get("type").Is("boolean"); {
		case p.isNested(), p.field == statementField: // A nested field that is left out would be in doubt.
		case isSwitch:
			if effect := effectOfSwitch(p); effect != 0 {
				add(effect, rawjson.Value("true"))
			}
		case holdsCode(p), statementField != "" && (p.isOneOf("file", "sqlfile", "scriptfile") || p.endsIn("sql", "query", "statement", "statements", "queries", "command")):
			add(Admin)
		case p.isOneOf("role", "password") && c.name.verbs&(changes|makes) != 0:
			add(Admin)
		case p.isOneOf("delete", "deletes", "deletions"):
			add(Delete)
		case p.isOneOf("attendees", "participants", "invitees", "guests", "comment"):
			add(Send)
		case p.isOneOf("sendupdates", "sendnotifications", "notify"):
			add(Send, jsonStrings("all", "externalOnly", "true")...)
		case p.isOneOf("status", "state", "visibility"):
			add(Publish, jsonStrings("publish", "published", "public", "live")...)
			add(Delete, jsonStrings("deleted", "trash", "trashed")...)
		}
	}
	return cases
}

// byChoices returns a case for each argument, at any depth, of which some choices destroy.
func (c clues) byChoices(schema rawjson.Object, actionCases []Case) (cases []Case) {
	if c.seemsToRead() || c.name.byVerbs.has(Delete) {
		return nil
	}
	for _, p := range nestedParametersOf(schema) {
		destroying := Case{Field: p.field, Effect: Delete}
		for _, choice := range p.choices() {
			if words := wordsOfName(choice); len(words) > 0 && c.destroysAsChoice(words) {
				destroying.Values = append(destroying.Values, rawjson.String(choice))
				destroying.Absent = destroying.Absent || p.schema.Get("default").Is(choice)
			}
		}
		if destroying.Values != nil && !slices.ContainsFunc(actionCases, func(other Case) bool { return other.Field == p.field }) {
			cases = append(cases, destroying)
		}
	}
	return cases
}

// destroysAsChoice reports whether a choice opens with a verb that destroys, given what the tool acts on.
func (c clues) destroysAsChoice(words []word) bool {
	return words[0].asVerb.has(Delete) && words[0].unless&(c.name.roles|rolesOf(words)) == 0
}

// byDestinations returns a case for each argument that says where a browser goes, or where mail
// goes from now on.
func (c clues) byDestinations() (cases []Case) {
	maySetForwarding := !c.seemsToRead() && !c.name.effects().has(Send)
	for _, p := range c.parameters {
		if c.navigatesTo(p) {
			cases = append(cases, Case{Field: p.field, Unless: webAddress, Effect: Admin})
		}
		if !maySetForwarding {
			continue
		}
		candidates := []parameter{p}
		if p.isOneOf("action", "actions") { // A mail filter has its criteria in one object, and its actions in another.
			candidates = append(candidates, propertiesOf(p.schema, p.field+".", nil)...)
		}
		for _, candidate := range candidates {
			if isForwardingAddress(candidate) {
				cases = append(cases, Case{Field: candidate.field, Effect: Admin})
			}
		}
	}
	return cases
}

func isForwardingAddress(p parameter) bool {
	return (strings.HasPrefix(p.key, "forward") || p.endsIn("forwardto", "redirectto")) && (p.mayBe("string") || p.mayBe("array"))
}

// navigatesTo reports whether an argument is an address that a browser will load.
func (c clues) navigatesTo(p parameter) bool {
	if !p.endsIn("url", "urls", "href") && !p.isOneOf("uri") || !p.mayBe("string") && !p.mayBe("array") {
		return false
	}
	text := c.opening + " " + strings.ToLower(p.description())
	return slices.ContainsFunc([]string{"browser", "navigat", "to load", "to open", "to visit"}, func(clue string) bool {
		return strings.Contains(text, clue)
	}) || slices.ContainsFunc(c.words, func(w word) bool {
		return slices.Contains([]string{"browser", "browse", "navigate", "go", "goto", "visit", "open", "tab", "screenshot"}, w.stem)
	})
}

func holdsCode(p parameter) bool {
	return p.isOneOf("command", "cmd", "commands", "shellcommand", "script", "javascript", "entrypoint") && len(p.choices()) == 0
}

// effectOfSwitch returns the effect of turning on an argument such as "force" or "send_email", or zero.
func effectOfSwitch(p parameter) Effect {
	switch {
	case p.isOneOf("force", "hard", "permanent", "permanently", "trashed", "intrash"):
		return Delete
	case p.isOneOf("public", "ispublic", "published"):
		return Publish
	case p.isOneOf("admin", "isadmin"):
		return Admin
	}
	if words := wordsOfName(p.name()); len(words) > 0 && words[0].is(onlyVerb) && !p.isOneOf("truncate") {
		return words[0].asVerb.mostDangerous()
	}
	return 0
}

// byAction returns a label for a tool with an argument that picks what it does. Each value is read
// as the verb of the tool's name, and one that is unknown or left out counts as the most dangerous.
// The likely effects are those of the tool as a whole, which a value that reads does not have.
func (c clues) byAction(likely effectSet) (label Label, found bool) {
	for _, p := range c.parameters {
		values := c.actionsOf(p, likely)
		var all effectSet
		for _, v := range values {
			all |= v.effects
		}
		if all &^= setOf(Draft); all == 0 {
			continue
		}
		label.Effect = all.mostDangerous()
		label.Cases = casesOf(p, values)
		return label, true
	}
	return Label{}, false
}

// casesOf returns one case for each effect that some action has.
func casesOf(p parameter, actions []action) (cases []Case) {
	byDefault, _ := p.schema.Get("default").Text()
	if byDefault == "" && !p.required && actions[0].value == "GET" {
		byDefault = "GET"
	}
	for _, effect := range byDanger {
		matching := Case{Field: p.field, Effect: effect}
		for _, a := range actions {
			if cmp.Or(a.effects, setOf(Modify)).has(effect) {
				matching.Values = append(matching.Values, rawjson.String(a.value))
				matching.Absent = matching.Absent || byDefault != "" && a.value == byDefault
			}
		}
		if len(matching.Values) > 0 {
			cases = append(cases, matching)
		}
	}
	return cases
}

// action is one value of an argument that picks what a tool does.
type action struct {
	value   string
	effects effectSet
}

// actionsOf returns nothing for an argument that picks no action.
func (c clues) actionsOf(p parameter, likely effectSet) (actions []action) {
	isAction := p.isOneOf("action", "operation", "op", "method", "subcommand", "verb", "actiontype", "operationtype")
	if !isAction && !p.isOneOf("command", "mode", "httpmethod") {
		return nil
	}
	values := p.choices()
	isHTTP := slices.Contains(values, "POST") || c.has("url", "path", "endpoint", "uri") && (values == nil || slices.Contains(values, "post"))
	if isHTTP && p.isOneOf("method", "httpmethod") {
		// The method may be a filter, or the setting of a webhook that the tool makes.
		if c.seemsToRead() && !c.has("body", "data", "payload") || c.name.byObjects != 0 {
			return nil
		}
		return httpMethods()
	}
	if c.name.onlyReads() && !p.required { // It is a filter, as in a search of a log.
		return nil
	}
	if values == nil && isAction && p.mayBe("string") {
		values = verbsIn(p.description() + " " + c.opening)
	}
	return c.readActions(values, likely)
}

// readActions returns nothing if no value has a verb.
func (c clues) readActions(values []string, likely effectSet) (actions []action) {
	nouns, phrases := c.nouns(), make([]phrase, len(values))
	var verbs role
	var explained effectSet
	surelyActions := false // The "check" and "wire" of a payment's method are none.
	for i, value := range values {
		words := wordsOfName(value)
		phrases[i] = readName(words)
		phrases[i].byObjects |= readName(slices.Concat(nouns, words)).byObjects
		verbs, explained = verbs|phrases[i].verbs, explained|phrases[i].effects()
		surelyActions = surelyActions || slices.ContainsFunc(words, func(w word) bool { return w.is(anyVerb) && !w.is(alsoNoun) })
	}
	if verbs == 0 {
		return nil
	}
	for i, p := range phrases {
		effects := p.effects()
		switch {
		case !surelyActions:
			effects |= likely
		case !p.onlyReads() && (p.verbs != 0 || p.roles&report == 0):
			effects |= likely&^explained | c.name.effects()
			if effects == 0 && !c.isAnnotated && !isOrdinary(slices.Concat(nouns, wordsOfName(values[i])), verbOfName) {
				effects = setOf(unrecognised)
			}
		}
		actions = append(actions, action{values[i], effects})
	}
	return actions
}

// verbsIn returns the words of a text that could be an action's values, for a schema that lists none.
func verbsIn(text string) (values []string) {
	previous := ""
	for token := range strings.FieldsFuncSeq(text, func(c rune) bool { return c > 'z' || c != '_' && !isLower(byte(c)) && !isUpper(byte(c)) }) {
		if previous != "to" && rolesOf(wordsOfName(token))&anyVerb != 0 {
			values = append(values, token)
		}
		previous = token
	}
	return values
}

// httpMethods are the actions of a tool that makes any request. One that writes can do all that the API can.
func httpMethods() (actions []action) {
	for _, a := range []action{
		{"GET", 0}, {"HEAD", 0}, {"OPTIONS", 0}, {"DELETE", setOf(Admin) | setOf(Delete)},
	} {
		actions = append(actions, a, action{strings.ToLower(a.value), a.effects})
	}
	return actions
}

func jsonStrings(texts ...string) (values []rawjson.Value) {
	for _, text := range texts {
		values = append(values, rawjson.String(text))
	}
	return values
}
