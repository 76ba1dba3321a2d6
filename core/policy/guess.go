package policy

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
)

// Guess holds the effects that a tool's definition suggests. They are added to the tool's
// declared effect, so a guess can make a verdict stricter and never more lenient.
type Guess struct {
	// effects are those of every call.
	effects effectSet
	// byArguments adds those that depend on the call.
	byArguments Label
}

// GuessFrom reads a tool's definition, as its server lists it: the name, the opening of the
// description, and the arguments. Nothing in a description takes away a verb that plainly stands
// in the name.
func GuessFrom(definition rawjson.Object) *Guess {
	name, _ := definition.Get("name").Text()
	opening := strings.TrimSpace(openingOf(definition.Get("description")))
	schema := definition.Get("inputSchema").Object()
	c := clues{words: wordsOfName(name), opening: strings.ToLower(opening), parameters: parametersOf(schema)}
	c.description, c.isAnnotated = readDescription(opening), HintsOf(definition) != Hints{}
	c.opensWithAcronym = len(opening) > 1 && isUpper(opening[1])
	c.settlePrefix()
	c.settleNouns()
	c.name = readName(c.words)
	if c.name.onlyReads() && c.isTrial() { // The description's verbs stand in for the name's.
		c.name.verbs = c.description.verbs
	}

	// What the name's verb does holds for every call. The rest may depend on an argument.
	g := &Guess{effects: c.name.byVerbs}
	described, running := c.described(), effectSet(0)
	if c.runs() {
		running = setOf(Admin)
	}
	s := c.statement()
	if s.Field != "" && (running != 0 || c.seemsToRead()) { // "Runs SELECT, DELETE or GRANT" lists what a statement may do.
		described &^= setOf(Delete) | setOf(Admin)
	}
	likely := c.name.byObjects | described | c.byParameterNames()
	if (g.effects|likely|running)&^setOf(Draft) == 0 && s.Field == "" && c.isUnrecognised() {
		likely |= setOf(unrecognised)
	}
	if label, found := c.byAction(likely | running); found {
		for _, p := range c.parameters { // Whatever the action is called, a statement may do anything.
			if !p.isNested() && holdsCode(p) || p.field == s.Field {
				label.Cases = append(label.Cases, Case{Field: p.field, Effect: Admin})
			}
		}
		if c.name.byVerbs != 0 || c.name.verbs&changes == 0 { // "create_message" sends whatever its action, unlike "manage_messages".
			g.effects |= c.name.byObjects
		}
		label.Cases = slices.Concat(label.Cases, c.byDestinations(), c.byChoices(schema, label.Cases))
		g.byArguments = label
		return g
	}
	g.effects |= likely
	if s.Field != "" {
		g.byArguments = Label{Effect: Admin, Statement: s}
	} else {
		g.effects |= running
	}
	g.byArguments.Cases = slices.Concat(c.byOptions(s.Field), c.byDestinations(), c.byChoices(schema, nil))
	return g
}

// Stricter returns a guess that holds all that either of two definitions of a tool suggests.
func (g *Guess) Stricter(other *Guess) *Guess {
	both := &Guess{effects: g.effects | other.effects, byArguments: g.byArguments}
	if !reflect.DeepEqual(g.byArguments, other.byArguments) { // No call can be known to be harmless by both.
		for _, set := range slices.Concat(g.byArguments.possible(), other.byArguments.possible()) {
			both.effects |= set &^ setOf(0) &^ setOf(Read)
		}
	}
	return both
}

// Suggested returns the effects that the definition points to for some call. They leave out the
// Admin that a change gets merely for being unrecognised.
func (g *Guess) Suggested() []Effect {
	all := g.effects
	for _, set := range g.byArguments.possible() {
		all |= set
	}
	return (all &^ setOf(Read) &^ setOf(Modify)).list()
}

// clues are the parts of a definition that a guess is made from.
type clues struct {
	words             []word // of the name
	opening           string // of the description, in lower case
	name, description phrase
	parameters        []parameter
	// isAnnotated is set if the server says that the tool only reads, or that it destroys.
	isAnnotated      bool
	opensWithAcronym bool
}

// settlePrefix takes the words before a reading verb for the name of a product, as in
// "protect_list_cameras", if the description only reads too. A word that is only a verb stays one.
func (c clues) settlePrefix() {
	at := slices.IndexFunc(c.words, func(w word) bool { return w.is(reads | conjunction | preposition) })
	if at < 0 || at == len(c.words)-1 || !c.words[at].is(reads) || !c.description.onlyReads() {
		return
	}
	for i, w := range c.words[:at] {
		if !w.is(onlyVerb) {
			c.words[i].roles, c.words[i].asVerb = w.roles&^anyVerb, 0
		}
	}
}

// settleNouns decides names that can be read two ways. "release_notes" is two nouns if its
// description only reads and uses both as nouns, as "Gets the notes of a release" does. A word that
// is seldom a noun stays a verb, and so does any before one sensitive object, as in "post_comment".
func (c clues) settleNouns() {
	head := headOf(c.words)
	if !c.description.onlyReads() || !hasWord(c.description.sentence, head) || head.is(interpreter|query) ||
		!head.is(plural) && head.asObjectOf(anyVerb) != 0 {
		return
	}
	for i, w := range c.words[:max(len(c.words)-1, 0)] {
		if w.is(alsoNoun) && !w.is(reads) && hasWord(c.description.sentence, w) {
			c.words[i].roles, c.words[i].asVerb = w.roles&^anyVerb, 0
		}
	}
}

// isTrial reports whether the name's verb is one such as "test" or "scan", and the description has
// a verb of its own to say how the tool does that.
func (c clues) isTrial() bool {
	at := verbOfName(c.words)
	head := headOf(c.description.sentence) // "Runs a check" only looks, but "Runs the tests" runs code.
	return at >= 0 && c.words[at].is(tries) && c.description.verbs != 0 && (!head.is(tries|report) || head.stem == "test" && strings.Contains(c.opening, "tests"))
}

func hasWord(words []word, w word) bool {
	return slices.ContainsFunc(words, func(other word) bool { return other.stem == w.stem })
}

// seemsToRead reports whether the name says that the tool reads or, if it has no verb, the description does.
func (c clues) seemsToRead() bool {
	return c.name.onlyReads() || c.name.verbs == 0 && c.description.onlyReads()
}

// verbs returns the roles of the tool's verbs, from the name or else the description. If neither
// has one that the lexicon knows, the name's may be an unknown word, unless the tool is named for
// what it returns.
func (c clues) verbs() role {
	if verbs := cmp.Or(c.name.verbs, c.description.verbs); verbs != 0 {
		return verbs
	}
	if headOf(c.words).is(report | plural) {
		return 0
	}
	return changes
}

// runs reports whether the tool runs a command, code or a query. Of a tool whose name reads, the
// description alone does not say so: "Runs a search" is common.
func (c clues) runs() bool {
	return c.name.verbs&runs != 0 || c.description.verbs&runs != 0 && (!c.name.onlyReads() || c.name.roles&runs != 0)
}

// described returns the effects that the description adds. Against a name that reads, only a
// word that is always a verb counts, or one that the name has too, as "list_share" has.
func (c clues) described() effectSet {
	if c.name.onlyReads() {
		effects := c.description.certain
		if c.revealsSecret() {
			effects |= setOf(Admin)
		}
		for _, w := range c.words {
			effects |= w.asVerb & c.description.byVerbs
		}
		return effects
	}
	effects := c.description.byVerbs
	if c.name.roles&unsent == 0 {
		effects |= c.description.byObjects
	}
	warns := func(warnings ...string) bool {
		return !c.seemsToRead() && slices.ContainsFunc(warnings, func(w string) bool { return strings.Contains(c.opening, w) })
	}
	if warns("cannot be undone", "can't be undone", "irreversibl", "will be lost", "data loss", "a destructive", "is destructive",
		" destructive operation", " destructive action", "by deleting", "replace all data", "replaces all data") {
		effects |= setOf(Delete)
	}
	if warns("will be sent", "will be notified", "be emailed", "will be invited", "will receive a", "notifies") && c.name.roles&unsent == 0 ||
		warns("upload", "import", "attach", "ingest", "remote") && c.has("filepath", "localpath") {
		effects |= setOf(Send)
	}
	if warns("incur", "billable", "be charged", "be billed", "costs money", "real money", "real funds", "gas fee", "on-chain transaction") {
		effects |= setOf(Purchase)
	}
	if warns("over ssh", "via ssh", "through ssh", "over sftp", "via sftp", "remote host", "remote machine") { // A file there can be a key or a script.
		effects |= setOf(Admin)
	}
	if warns("forwarded to", "auto-forward", "automatically forward") && strings.Contains(c.opening, "mail") && !c.name.effects().has(Send) {
		effects |= setOf(Admin)
	}
	return effects
}

// revealsSecret reports whether the description says that the tool returns a secret unmasked, which gives access.
func (c clues) revealsSecret() bool {
	has := func(stems ...string) bool {
		return slices.ContainsFunc(c.description.sentence, func(w word) bool { return slices.Contains(stems, w.stem) })
	}
	return has("secret", "password", "credential") && has("plaintext", "cleartext", "decrypted", "unmasked", "unredacted")
}
