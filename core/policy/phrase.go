package policy

import (
	"iter"
	"slices"
	"strings"
)

// phrase is what a name or a sentence says that a tool does.
type phrase struct {
	// verbs are the roles of its verbs, and roles those of all its words.
	verbs, roles role
	// byVerbs are the effects of its verbs alone, and certain those of the ones that are only verbs.
	byVerbs, certain effectSet
	// byObjects are the effects of what the verbs act on.
	byObjects effectSet
	// sentence holds the words of a description's sentence that says what the tool does.
	sentence []word
}

func (p phrase) onlyReads() bool { return p.verbs == reads && p.byVerbs == 0 }

func (p phrase) effects() effectSet {
	if p.verbs&runs != 0 {
		return p.byVerbs | p.byObjects | setOf(Admin)
	}
	return p.byVerbs | p.byObjects
}

// suggestedBy guesses effects from a tool's name alone.
func suggestedBy(name string) effectSet { return readName(wordsOfName(name)).effects() }

// readName reads the words of a name. Its verb may stand anywhere, and "and" may join several.
func readName(words []word) phrase {
	p := phrase{roles: rolesOf(words)}
	var carried role
	for clause := range clausesOf(words) {
		at := verbOfName(clause)
		carried = p.addClause(clause, at, carried)
		// "get_delete_status" and "list_files_to_delete" only speak of deleting.
		if at >= 0 && clause[at].is(reads) {
			if clause = beforePreposition(clause); len(clause) > 0 && headOf(clause).is(report) {
				continue
			}
		}
		for _, w := range clause {
			if w.is(onlyVerb) {
				p.addVerb(w, clause)
			}
		}
	}
	// "bash" and "sql_query" have no verb to say that they run something.
	hasVerb := slices.ContainsFunc(words, func(w word) bool { return w.is(anyVerb) && !w.is(query) })
	if !hasVerb && (headOf(words).is(interpreter) || p.roles&query != 0 && slices.ContainsFunc(words, word.isQueryLanguage)) {
		p.verbs |= runs
	}
	return p
}

// verbOfName returns the place of a clause's verb, or -1. That is the first word that can be
// one, unless a better one follows.
func verbOfName(clause []word) int {
	at := -1
	for i, w := range clause {
		if w.is(preposition) && at >= 0 {
			break
		}
		if w.is(anyVerb) && (at < 0 || w.displaces(clause[at], headOf(clause), i == len(clause)-1)) {
			at = i
		}
	}
	if at < 0 || at == len(clause)-1 || !clause[at].is(alsoNoun) || clause[at].is(reads) {
		return at
	}
	// "order_status" and "post_list" are about orders and posts, but "post_status" posts one.
	verb, head := clause[at], headOf(clause)
	if head.is(report) && (head.is(reads) || verb.isHarmful() && !verb.is(makes) || verb.is(starts)) ||
		head.is(plural) && verb.is(adjective) {
		return -1
	}
	return at
}

// displaces reports whether a word is more likely a name's verb than an earlier one is.
func (w word) displaces(earlier, head word, isLast bool) bool {
	switch {
	case !earlier.is(alsoNoun): // "upload_get"
		return isLast && w.is(reads) && !w.is(alsoNoun) && !earlier.is(onlyVerb)
	case earlier.is(reads): // "list_add_member", but not "list_upload_sessions"
		return !w.is(alsoNoun) && (!w.isHarmful() || !head.is(plural|report))
	case !w.is(alsoNoun): // "order_create"
		return true
	case isLast: // "build_deploy" and "compose_up"
		return !earlier.isHarmful() && !earlier.is(mild) && (w.isHarmful() || w.is(starts|stops) && w.made == 0)
	}
	return w.is(reads) && w.is(report) && earlier.isHarmful() // "deploy_list_sites"
}

// readSentence reads a sentence of a description, in which a verb opens its clause.
func readSentence(words []word) phrase {
	if end := slices.IndexFunc(words, func(w word) bool { return w.is(aside) }); end >= 0 {
		words = words[:end]
	}
	p := phrase{roles: rolesOf(words), sentence: slices.Clone(words)}
	var carried role
	isAboutResults := false // What follows "lists files to" says what the results are for.
	for clause := range clausesOf(words) {
		if isAboutResults && (len(clause) < 2 || !clause[0].is(onlyVerb) || !clause[1].is(article)) { // "and deletes them" does not.
			continue
		}
		if p.verbs != 0 && len(clause) > 1 && clause[1].stem == "them" { // "and email them"
			clause[0] = clause[0].usedAsVerb()
		}
		at := verbOfSentence(clause, p.verbs == 0, carried != 0)
		if at >= 0 {
			clause, at = clause[at:], 0
		}
		if at == 0 && clause[0].asVerb == setOf(Send) && headOf(clause).is(protocol) { // "Sends a GET request"
			continue
		}
		carried = p.addClause(clause, at, carried)
		isAboutResults = isAboutResults || p.onlyReads() && len(beforePreposition(clause)) < len(clause)
	}
	return p
}

// verbOfSentence returns the place of a clause's verb, or -1. Words such as "This tool" may come
// before the first verb. A later one that may be a noun must follow a verb, or have an article after it.
func verbOfSentence(clause []word, isFirst, followsVerb bool) int {
	opens := true
	for i, w := range clause {
		hasArticle := i+1 < len(clause) && clause[i+1].is(article)
		switch {
		case w.is(filler), w.is(preposition) && opens && isFirst:
		case !w.is(anyVerb):
			if opens = false; !isFirst || w.is(preposition) {
				return -1
			}
		case !w.is(alsoNoun), hasArticle:
			return i
		case i > 0 && clause[i-1].is(article) && !clause[i-1].is(pronoun): // "All orders"
			opens = false
		case opens && (isFirst || followsVerb) && (w.is(reads) || !headOf(clause).is(report)):
			return i
		default:
			opens = false
		}
	}
	return -1
}

// addClause adds a clause whose verb is at the given place, if it has one. The verbs of a clause
// without an object carry over to the next, as in "create_or_update_comment".
func (p *phrase) addClause(clause []word, at int, carried role) (carry role) {
	verbs, nouns := carried, clause
	if at >= 0 {
		p.addVerb(clause[at], clause)
		verbs |= rolesAsVerb(clause[at], clause)
		nouns = slices.Delete(slices.Clone(clause), at, at+1)
	}
	if len(nouns) == 0 {
		return verbs
	}
	if at >= 0 && clause[at].is(mild) {
		return 0
	}
	if nouns[0].stem == "to" { // "add_to_group" has no other object.
		nouns = nouns[1:]
	}
	object := beforePreposition(nouns)
	isDetail, context := headOf(object).is(detail) && !slices.ContainsFunc(object[:max(len(object)-1, 0)], func(w word) bool { return w.is(plural) }), p.roles&^nearby|rolesOf(object)
	for i, w := range nouns {
		counts := w.is(anywhere) || i < len(object) && (!isDetail || w.is(detail))
		if counts && w.unless&context == 0 {
			p.byObjects |= w.asObjectOf(verbs)
		}
	}
	return 0
}

// rolesAsVerb returns what a verb does in its clause.
func rolesAsVerb(verb word, clause []word) role {
	if verb.is(performs) && headOf(clause).is(inquiry) && rolesOf(clause)&(interpreter|query) == 0 {
		return reads
	}
	return verb.roles & anyVerb
}

func (p *phrase) addVerb(verb word, clause []word) {
	roles := rolesAsVerb(verb, clause)
	if p.roles&(searchText|interpreter) == searchText {
		roles &^= runs
	}
	p.verbs |= roles
	if verb.unless&(p.roles&^nearby|headOf(clause).roles) == 0 {
		p.byVerbs |= verb.asVerb
	}
	if verb.is(onlyVerb) {
		p.certain |= verb.asVerb
	}
}

func clausesOf(words []word) iter.Seq[[]word] {
	return func(yield func([]word) bool) {
		start := 0
		for i := 0; i <= len(words); i++ {
			if i < len(words) && !words[i].is(conjunction) {
				continue
			}
			if start < i && !yield(words[start:i]) {
				return
			}
			start = i + 1
		}
	}
}

func beforePreposition(words []word) []word {
	if end := slices.IndexFunc(words, func(w word) bool { return w.is(preposition) }); end >= 0 {
		return words[:end]
	}
	return words
}

// headOf returns the word that says what a group of nouns is: the last before any preposition.
func headOf(words []word) word {
	for _, w := range slices.Backward(beforePreposition(words)) {
		if !w.is(filler) {
			return w
		}
	}
	return word{}
}

func rolesOf(words []word) (roles role) {
	for _, w := range words {
		roles |= w.roles
	}
	return roles
}

// longestName is the length past which a name is not read. The protocol allows 128 characters.
const longestName = 256

// wordsOfName looks up the words of a name, in which a plural is never a verb.
func wordsOfName(name string) []word {
	words := make([]word, 0, 6)
	for text := range splitName(name[:min(len(name), longestName)]) {
		text = strings.ToLower(text)
		w, inflected := meaningOf(text)
		if w.is(unknown) {
			if first, second, splits := splitCompound(text); splits {
				words, w, inflected = append(words, first), second, false
			}
		}
		switch {
		case inflected:
			w.roles, w.asVerb = w.roles&^(anyVerb|onlyVerb)|plural, 0
		case text == "post" && len(words) == 1 && words[0].is(protocol) && !strings.HasSuffix(strings.ToLower(name), text):
			w = word{roles: changes} // In "API-post-search" it is the HTTP method.
		}
		words = append(words, w)
	}
	return words
}

// splitCompound splits a word such as "deleteall" or "bulkdelete" into a harmful verb and another known word.
func splitCompound(text string) (first, second word, splits bool) {
	const shortest, longest = len("all"), len("deprovision")
	for at := shortest; at <= min(len(text)-shortest, longest); at++ {
		if first = lexicon()[text[:at]]; first.stem == "" {
			continue
		}
		if second, _ = meaningOf(text[at:]); !second.is(unknown) && (first.is(onlyVerb) || lexicon()[text[at:]].is(onlyVerb)) {
			return first, second, true
		}
	}
	return word{}, word{}, false
}

// splitName splits snake_case, kebab-case, dotted and camelCase names, the last
// with acronyms as in "sendSMSAlert".
func splitName(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		start := 0
		for i := 0; i <= len(name); i++ {
			ends := i == len(name) || !isUpper(name[i]) && !isLower(name[i])
			if !ends && !startsCamelWord(name, i) {
				continue
			}
			if start < i && !yield(name[start:i]) {
				return
			}
			if start = i; ends {
				start++
			}
		}
	}
}

func startsCamelWord(name string, i int) bool {
	return i > 0 && isUpper(name[i]) && (isLower(name[i-1]) || i+1 < len(name) && isLower(name[i+1]))
}

func isUpper(c byte) bool { return 'A' <= c && c <= 'Z' }
func isLower(c byte) bool { return 'a' <= c && c <= 'z' }

// readDescription reads the first sentence that has a verb, and the first word of the later ones.
// The roles are those of the whole text.
func readDescription(text string) (p phrase) {
	var roles role
	for words := range sentencesOf(text) {
		roles |= rolesOf(words)
		switch {
		case p.verbs == 0:
			if len(words) > 2 && words[1].is(article) {
				words[0] = words[0].usedAsVerb()
			}
			p = readSentence(words)
		case !p.onlyReads() && len(words) > 0 && words[0].is(onlyVerb):
			p.byVerbs |= words[0].asVerb
		}
	}
	p.roles = roles
	return p
}

// usedAsVerb returns the meaning of a word whose place shows that it is a verb. A noun then makes
// what it names, as in "Email a customer", and an unknown word may change its object.
func (w word) usedAsVerb() word {
	switch {
	case w.is(anyVerb | filler | preposition | conjunction | aside | report):
	case w.is(unknown):
		w.roles |= changes
	default:
		w.roles, w.asVerb = w.roles|changes, w.changed|w.made
	}
	return w
}

// sentencesOf looks up the words of each sentence. Commas, colons and the like count as conjunctions.
func sentencesOf(text string) iter.Seq[[]word] {
	return func(yield func([]word) bool) {
		text := strings.ToLower(text) + "\n"
		words, start := make([]word, 0, 32), 0
		for i := range len(text) {
			c := text[i]
			if isLower(c) || c == '_' || c == '-' && start < i {
				continue
			}
			if start < i {
				words = append(words, wordOfSentence(text[start:i], text[i:]))
			}
			switch start = i + 1; {
			case c == '\n', strings.IndexByte(".!?", c) >= 0 && text[i+1] == ' ':
				if !yield(words) {
					return
				}
				words = words[:0]
			case c == '(' && len(words) > 1 && isOneWordInBrackets(text[i+1:]): // "an update (comment)" is a comment.
			case strings.IndexByte(",;:/|()[]-", c) >= 0:
				words = append(words, word{roles: conjunction})
			}
		}
	}
}

func isOneWordInBrackets(rest string) bool {
	after := strings.TrimLeft(rest, "abcdefghijklmnopqrstuvwxyz")
	return len(rest)-len(after) > len("s") && strings.HasPrefix(after, ")")
}

// wordOfSentence looks up a word, given the text that follows it.
func wordOfSentence(text, rest string) word {
	if strings.HasPrefix(rest, "'s") { // "the user's tasks" are not users.
		return word{roles: filler}
	}
	if (text == "call" || text == "invoke") && strings.HasPrefix(rest, " this ") { // "Call this tool to ..."
		return word{roles: filler}
	}
	if (text == "check" || text == "checks") && strings.HasPrefix(rest, " out ") { // It buys, unless it is about files.
		return word{stem: "checkout", roles: changes, asVerb: setOf(Purchase), unless: workspace}
	}
	prefix, last, isCompound := strings.Cut(text, "-")
	if !isCompound {
		last = text
	}
	w, _ := meaningOf(last)
	if isCompound && prefix != "re" && !w.is(onlyVerb) { // "soft-delete" deletes, but "read-only" is no verb.
		return word{}
	}
	return w
}
