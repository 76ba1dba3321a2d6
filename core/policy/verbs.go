package policy

import "iter"

// suggestedBy guesses effects from the English words in a tool's name.
//
// A name that starts with a reading verb has none. Later in a name, a reading verb may be a
// noun ("mailing_list_delete"), so a word that can only be a verb still counts beside it. A
// word that may be a noun itself ("slack_list_posts", "refund_get") does not.
func suggestedBy(name string) effectSet {
	var n nameParts
	for text := range wordsOf(name) {
		w := meaningOf(text)
		if n.words == 0 && w.is(reads) {
			return 0
		}
		n.add(w)
	}
	return n.effects()
}

// nameParts gathers what a name's words say.
type nameParts struct {
	words int
	roles role // of all words together
	verb  word // the first that could be one

	sure    effectSet // from verbs that are nothing else
	subject effectSet // from nouns that count wherever they stand
	object  word      // the last noun before any preposition
}

func (n *nameParts) add(w word) {
	if w.is(httpMethod) && n.roles&protocol != 0 {
		w = word{roles: changes}
	}
	isVerb := n.verb.roles == 0 && w.is(reads|changes|makes|acts|mayAct)
	switch {
	case isVerb, n.verb.is(mayAct) && w.is(changes|makes|acts): // "order_create" had a noun first
		if !isVerb {
			n.object = n.verb
		}
		n.verb = w
	case n.roles&preposition == 0 && !w.is(preposition):
		n.object = w
	}
	if w.is(acts) {
		n.sure |= setOf(w.effect)
	}
	if w.is(subject) {
		n.subject |= setOf(w.effect)
	}
	n.words++
	n.roles |= w.roles
}

func (n *nameParts) effects() effectSet {
	effects := n.sure
	if n.verb.is(reads) || n.verb.is(mayAct) && n.object.is(reads) || n.verb.roles == 0 {
		return effects
	}
	effects |= n.subject
	if n.verb.is(mayAct) && n.verb.unless&n.roles == 0 {
		effects |= setOf(n.verb.effect)
	}
	counts := n.object.is(whenChanged) || n.object.is(whenMade) && n.verb.is(makes)
	if counts && n.object.unless&n.roles == 0 {
		effects |= setOf(n.object.effect)
	}
	return effects
}

// wordsOf splits snake_case, kebab-case, dotted and camelCase names, the last
// with acronyms as in "sendSMSAlert".
func wordsOf(name string) iter.Seq[string] {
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
