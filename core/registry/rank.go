package registry

import (
	"bytes"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// A SearchKey is the searchable text of a listing, prepared once so that ranking is a
// few byte searches. It holds no tab or line feed:
//
//	STANDING| name | publisher | title | description | hosting prefix |
type SearchKey []byte

// SearchKey prepares the listing for [SearchTerms.Score].
func (l Listing) SearchKey() SearchKey {
	standing := "0"
	if l.Installable {
		standing = "1"
	}
	namespace, name, _ := strings.Cut(l.Name, "/")
	// More than half of all names begin with io.github, which says nothing about them.
	owner := strings.TrimPrefix(namespace, "io.github.")
	key := SearchKey(standing + "|")
	for _, text := range []string{name, owner, l.Title, l.Description, strings.TrimSuffix(namespace, owner)} {
		key = append(key, " "+strings.Join(normalizeWords(text), " ")+" |"...)
	}
	return key
}

// normalizeWords splits text into words in lower case and without accents.
func normalizeWords(text string) []string {
	plain := strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Mn, r) {
			return -1
		}
		return unicode.ToLower(r)
	}, norm.NFKD.String(text))
	return strings.FieldsFunc(plain, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsNumber(r) })
}

// SearchTerms are the words of a search, all of which a listing must have.
type SearchTerms struct {
	terms []term
	// names are the forms of a server's name that match the search exactly, such as "x" and "x mcp".
	names [][]byte
	full  []string
}

type term struct {
	// stem is the word without a plural's s. start is the stem with a space before it.
	stem, start []byte
	// wholes are the word between spaces, in the singular and the plural.
	wholes [2][]byte
	// unspaced marks a script whose words need not begin after a space.
	unspaced bool
}

// IsStopWord reports whether a word of a search says nothing about a server.
func IsStopWord(word string) bool {
	return slices.Contains([]string{"a", "an", "and", "for", "in", "mcp", "of", "server", "servers", "the", "to", "with"}, strings.ToLower(word))
}

// ParseSearchTerms splits a search into words. It leaves out stop words, unless there is nothing else.
func ParseSearchTerms(query string) SearchTerms {
	t := SearchTerms{full: normalizeWords(query)}
	words := slices.DeleteFunc(slices.Clone(t.full), IsStopWord)
	if len(words) == 0 {
		words = t.full
	}
	for _, word := range words {
		stem := word
		if len(word) > 4 && !strings.HasSuffix(word, "ss") && !strings.HasSuffix(word, "is") && !strings.HasSuffix(word, "us") {
			stem = strings.TrimSuffix(word, "s")
		}
		t.terms = append(t.terms, term{
			stem: []byte(stem), start: []byte(" " + stem), wholes: [2][]byte{[]byte(" " + stem + " "), []byte(" " + stem + "s ")},
			unspaced: word[0] >= utf8.RuneSelf,
		})
	}
	name := strings.Join(words, " ")
	for _, form := range []string{name, name + " mcp", name + " mcp server", name + " server", "mcp " + name, "mcp server " + name, "server " + name} {
		t.names = append(t.names, []byte(" "+form+" "))
	}
	return t
}

// Empty reports whether the search has no letter or digit.
func (t SearchTerms) Empty() bool { return len(t.terms) == 0 }

// weights are the points for matching a whole word, its beginning or any other part of it,
// for each of a key's fields. As at the registry, a match inside a word counts only in names.
var weights = [...][3]int{{100, 70, 50}, {80, 50, 20}, {45, 30, 0}, {15, 10, 0}, {1, 1, 1}}

// Score is zero unless key has every term, and else higher for a better match:
// a name counts more than a title and that more than a description.
func (t SearchTerms) Score(key SearchKey) int {
	if t.Empty() {
		return 0
	}
	for _, term := range t.terms {
		if !bytes.Contains(key, term.stem) {
			return 0
		}
	}
	standing, rest, _ := bytes.Cut(key, []byte("|"))
	var texts [len(weights)][]byte
	for i := range texts {
		texts[i], rest, _ = bytes.Cut(rest, []byte("|"))
	}
	score := 0
	for _, term := range t.terms {
		points := 0
		for i, text := range texts {
			points += term.points(text, weights[i])
		}
		if points == 0 {
			return 0
		}
		score += points
	}
	score += t.nameBonus(texts[0], texts[1], texts[4])
	if string(standing) == "1" {
		score *= 2
	}
	const perPoint = 16 // Among equal matches, the name with fewer words wins.
	return score*perPoint - min(bytes.Count(texts[0], []byte(" ")), perPoint-1)
}

func (t term) points(text []byte, weight [3]int) int {
	switch {
	case !bytes.Contains(text, t.stem):
		return 0
	case bytes.Contains(text, t.wholes[0]), bytes.Contains(text, t.wholes[1]):
		return weight[0]
	case len(t.stem) == 1: // A single letter begins too many words.
		return 0
	case t.unspaced, bytes.Contains(text, t.start):
		return weight[1]
	}
	return weight[2]
}

func (t SearchTerms) nameBonus(name, owner, prefix []byte) int {
	if len(t.full) > 1 && bytes.HasSuffix(name[:max(len(name)-1, 0)], []byte(t.full[len(t.full)-1])) &&
		slices.Equal(strings.Fields(string(prefix)+string(owner)+string(name)), t.full) {
		return 10_000 // The search is the server's full name.
	}
	// In "com.stripe/mcp" the publisher is the name.
	if bare := string(name); (bare == " mcp " || bare == " mcp server " || bare == " server ") && bytes.HasSuffix(owner, t.names[0]) {
		return 200
	}
	if slices.ContainsFunc(t.names, func(form []byte) bool { return bytes.Equal(form, name) }) {
		return 100
	}
	return 0
}
