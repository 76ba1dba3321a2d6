package merge

import (
	"slices"
	"strings"
	"sync"
	"unicode"
)

const fillers = "a an and any are as at be by can do does for from how i in into is it its my of on or our please " +
	"so some that the their them this to tool use want we what which with you your"

// alike holds, a line each, words that tools and their callers use for one another.
const alike = `get read fetch retrieve show view see display open inspect
list enumerate show
search find look lookup query grep locate
create add new make post open
update edit change modify set patch replace rename
delete remove destroy erase drop forget kill
write save store
run execute exec start trigger launch
stop end cancel finish
navigate go visit open
directory folder dir
repository repo
pr pull
issue ticket bug
comment reply
page tab
image picture photo screenshot
documentation docs manual
user person people account member
me self authenticated
config configuration settings
env environment
kubernetes k8s cluster
javascript js script
ci workflow pipeline
vulnerability security cve
organization org
database db table
message mail email
remember recall memory knowledge
fact observation note
link relation connect
secret credential password
dialog popup modal
scale replica resize
dependency package library
info information metadata detail
usage consumption`

var isFiller = sync.OnceValue(func() map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(fillers) {
		set[word] = true
	}
	return set
})

var synonyms = sync.OnceValue(func() map[string][]string {
	table := map[string][]string{}
	for line := range strings.Lines(alike) {
		group := stemmer{}.of(line)
		for _, word := range group {
			table[word] = append(table[word], slices.DeleteFunc(slices.Clone(group), func(other string) bool { return other == word })...)
		}
	}
	return table
})

// stemmer remembers the stems of the words that it has seen.
type stemmer map[string][]string

// of returns the stems of a text's words. One in camelCase counts whole and in its parts.
func (s stemmer) of(text string) (stems []string) {
	for word := range strings.FieldsFuncSeq(text, func(c rune) bool { return !unicode.IsLetter(c) && !unicode.IsDigit(c) }) {
		known, seen := s[word]
		if !seen {
			for _, part := range humps(word) {
				if part = strings.ToLower(part); !isFiller()[part] {
					known = append(known, stem(part))
				}
			}
			s[word] = known
		}
		stems = append(stems, known...)
	}
	return stems
}

func humps(word string) []string {
	parts, start, last := []string{word}, 0, ' '
	for i, c := range word {
		if unicode.IsUpper(c) && unicode.IsLower(last) {
			parts, start = append(parts, word[start:i]), i
		}
		last = c
	}
	if start > 0 {
		parts = append(parts, word[start:])
	}
	return parts
}

// stem takes off English inflections. The result need not be a word, only the same for all forms.
func stem(word string) string {
	cut := func(suffix string, least int) bool {
		rest, has := strings.CutSuffix(word, suffix)
		if has = has && len(rest) >= least; has {
			word = rest
		}
		return has
	}
	switch {
	case cut("ies", 2) || cut("ied", 2):
		word += "y"
	case !strings.HasSuffix(word, "ss") && !strings.HasSuffix(word, "us"):
		cut("s", 2)
	}
	if n := len(word); (cut("ing", 3) || cut("ed", 3)) && n > 5 {
		if last := len(word) - 1; word[last] == word[last-1] && !strings.ContainsRune("lsd", rune(word[last])) {
			word = word[:last]
		}
	}
	cut("e", 3)
	return word
}
