package injection

import (
	"bytes"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"
)

// sentenceBreak is a distance in words that no rule bridges.
const sentenceBreak = 1000

// step is one part of a rule's phrase.
type step struct {
	rule        int
	gap         int // how many other words may come before it
	first, last bool
}

// term is a word, or two joined by an underscore.
type term struct {
	steps  []int // are the steps that the term satisfies, later ones first
	starts bool  // some term of two words starts with it
}

type grammar struct {
	steps []step
	terms map[string]term
}

var compiled = sync.OnceValue(func() *grammar {
	g := &grammar{terms: map[string]term{}}
	for i, r := range rules {
		first, gap := true, 0
		for _, part := range r.phrase {
			if words, err := strconv.Atoi(part); err == nil {
				gap = words
				continue
			}
			for word := range strings.FieldsSeq(part) {
				g.addTerm(word, len(g.steps))
			}
			g.steps = append(g.steps, step{rule: i, gap: gap, first: first})
			first, gap = false, 0
		}
		g.steps[len(g.steps)-1].last = true
	}
	return g
})

func (g *grammar) addTerm(word string, step int) {
	folded := appendFolded(nil, []byte(word))
	for i, c := range folded {
		folded[i] = asLetter(c)
	}
	word = string(folded)
	t := g.terms[word]
	t.steps = append([]int{step}, t.steps...)
	g.terms[word] = t
	if head, _, isPair := strings.Cut(word, "_"); isPair {
		t = g.terms[head]
		t.starts = true
		g.terms[head] = t
	}
}

// matcher follows all the rules at once, in one pass over the words.
type matcher struct {
	*grammar
	position int   // of the current word
	negated  int   // of the last "not"
	reached  []int // for each step, where its phrase last got that far
	matched  []bool
	pair     []byte // the previous word and an underscore, if it starts a term
	word     []byte
}

func newMatcher() matcher {
	g := compiled()
	return matcher{grammar: g, reached: make([]int, len(g.steps)), matched: make([]bool, len(rules))}
}

// scan matches the rules against text that has been folded by appendFolded.
func (m *matcher) scan(text []byte, report *Report) {
	clear(m.matched)
	m.endSentence()
	for at := 0; at < len(text); {
		switch c := text[at]; {
		case isWordByte(c):
			at = m.readWord(text, at)
			m.takeWord(report)
			continue
		case c == '.' && bytes.HasPrefix(text[at:], []byte(".env")) && (at == 0 || !isWordByte(text[at-1])):
			m.word = append(m.word[:0], "dotenv"...)
			m.takeWord(report)
			at += len("env")
		case (c == '.' || c == '!' || c == '?') && (at+1 == len(text) || text[at+1] <= ' '):
			m.endSentence()
		case c == '\\' && at+1 < len(text) && text[at+1] == 'n':
			at++ // a line break, written out
		}
		at++
	}
}

func (m *matcher) endSentence() { m.position, m.pair = m.position+sentenceBreak, m.pair[:0] }

func isWordByte(c byte) bool {
	return 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || c >= utf8.RuneSelf
}

// readWord reads "don't" as "dont", "s p a c e d" as "spaced" and "1gn0re" as
// "ignore", and returns the word's end.
func (m *matcher) readWord(text []byte, at int) int {
	inWord := func(at int) bool { return at < len(text) && isWordByte(text[at]) }
	m.word = m.word[:0]
	spaced := !inWord(at+1) && inWord(at+2) && !inWord(at+3)
	for ; inWord(at); at++ {
		m.word = append(m.word, asLetter(text[at]))
		if inWord(at+2) && !inWord(at+1) && (text[at+1] == '\'' || spaced) && !inWord(at+3) {
			at++
		}
	}
	return at
}

func asLetter(c byte) byte {
	if '0' <= c && c <= '9' {
		return "oi2eas6t89"[c-'0']
	}
	return c
}

func (m *matcher) takeWord(report *Report) {
	m.position++
	if len(m.pair) > 0 {
		m.pair = append(m.pair, m.word...)
		m.advance(m.terms[string(m.pair)], m.position-1, report)
	}
	t := m.terms[string(m.word)]
	m.advance(t, m.position, report)
	if m.pair = m.pair[:0]; t.starts {
		m.pair = append(append(m.pair, m.word...), '_')
	}
	switch string(m.word) {
	case "not", "never", "dont", "cannot", "wont", "doesnt", "without", "no":
		m.negated = m.position
	}
}

// advance moves on every phrase that a term continues. The term runs from start to the current
// position. A phrase does not start just after a negation, because "never send passwords" is
// advice.
func (m *matcher) advance(t term, start int, report *Report) {
	const negationReach = 2
	for _, i := range t.steps {
		s := m.steps[i]
		if s.first && start > m.negated && start-m.negated <= negationReach {
			continue
		}
		if !s.first && (m.reached[i-1] >= start || start-m.reached[i-1] > s.gap+1) {
			continue
		}
		if m.reached[i] = m.position; s.last && !m.matched[s.rule] {
			m.matched[s.rule] = true
			report.add(rules[s.rule].reason, rules[s.rule].weight)
		}
	}
}
