package policy

import "slices"

// This file tells ordinary changes from the rest. No list of harmful words is ever complete, so a
// change in which the guess finds no harm must also be one that it knows to be ordinary.

// isUnrecognised reports whether the tool changes something, other than by an everyday verb on an
// ordinary thing. An annotation counts as it would in the name: it spares the tool only this doubt.
func (c clues) isUnrecognised() bool {
	switch at := verbOfName(c.words); {
	case c.isAnnotated, c.name.onlyReads(), at >= 0 && c.words[at].is(alsoNoun) && c.description.onlyReads():
		return false
	case c.name.verbs != 0: // The description may say what an unknown thing is, as "Adds a card" does for "create_dashcard".
		isExplained := at >= 0 && c.words[at].is(everyday) && headOf(c.nouns()).is(unknown) && c.describesOrdinary()
		return !isExplained && !isOrdinary(c.words, verbOfName)
	case c.opensWithUnknownVerb():
		return true
	case c.description.verbs != 0:
		return !c.description.onlyReads() && !c.describesOrdinary()
	}
	// Nothing has a verb that the lexicon knows, as with "timeout_member", or a description in another language.
	isUndescribed := len(c.parameters) > 0 && c.description.roles&^(unknown|conjunction) == 0
	return c.verbs() != 0 && (headOf(c.words).isSensitive() || isUndescribed)
}

func (c clues) describesOrdinary() bool {
	return c.description.verbs != 0 && !slices.ContainsFunc(c.description.sentence, word.isSensitive) &&
		isOrdinary(c.description.sentence, func(clause []word) int { return verbOfSentence(clause, true, false) })
}

// opensWithUnknownVerb reports whether the description opens with a word of the name that the lexicon
// lacks, unless that is a noun, as in "Timeline of a user" and "GIS layers".
func (c clues) opensWithUnknownVerb() bool {
	for words := range sentencesOf(c.opening) {
		if len(words) > 1 {
			isNoun := c.opensWithAcronym || headOf(c.words).is(report) || slices.ContainsFunc(words[1:min(len(words), 3)], func(w word) bool { return w.stem == "of" })
			return words[0].is(unknown) && hasWord(c.words, words[0]) && !isNoun
		}
	}
	return false
}

// isOrdinary reports whether each clause that changes something has an everyday verb, and an ordinary object or none.
func isOrdinary(words []word, verbOf func(clause []word) int) bool {
	for clause := range clausesOf(words) {
		at := verbOf(clause)
		if at < 0 || clause[at].is(mild) || rolesAsVerb(clause[at], clause) == reads {
			continue
		}
		thing, found := thingOf(clause[at+1:])
		if !found { // "task_create"
			thing, found = thingOf(clause[:at])
		}
		if !found && at+1 < len(clause) { // "add_to_calendar"
			thing, found = thingOf(clause[at+2:])
		}
		hasSensitiveTarget := slices.ContainsFunc(clause[len(beforePreposition(clause)):], word.isSensitive) // "copy_note_to_user"
		if !clause[at].is(everyday) || found && !thing.is(ordinary) || hasSensitiveTarget {
			return false
		}
	}
	return true
}

// thingOf returns the word that says what a group of nouns is, or is an aspect of.
func thingOf(nouns []word) (thing word, found bool) {
	nouns = beforePreposition(nouns)
	for _, w := range slices.Backward(nouns) {
		if !w.is(filler | aspect) {
			return w, true
		}
	}
	return headOf(nouns), rolesOf(nouns)&aspect != 0
}
