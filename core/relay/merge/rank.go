package merge

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/toolgate/toolgate/core/rawjson"
)

const (
	// saturation is BM25's k1, and lengthBias is its b.
	saturation, lengthBias = 1.6, 0.6
	// synonymWeight is the weight of a synonym relative to the word itself.
	synonymWeight = 0.6
	// nameCoverageWeight rewards a tool by the share of its name's words that the query contains.
	nameCoverageWeight = 2.5
	// maxField is how much of each part of a definition is read, in bytes.
	maxField = 4 << 10
)

// These are the parts of a tool's definition that are searched. fieldWeights has the weight of a word in each.
const (
	nameField = iota
	titleField
	serverField
	summaryField
	restField
	parameterField
	fieldCount
)

var fieldWeights = [fieldCount]float64{3, 1.5, 2, 1.5, 0.6, 0.4}

// searchItem is a tool that a search may find.
type searchItem struct {
	// Server and Name are the real ones; the definition may have an alias.
	Server, Name string
	Definition   rawjson.Value
}

// document holds the word stems of a tool, field by field.
type document [fieldCount][]string

// rankTools returns at most limit tools that share a word with the query, best first. A tool
// that the query names exactly comes before all others.
//
// It uses BM25 over names, descriptions and parameters, with English stems and a short table
// of synonyms. It matches words, not meanings. It keeps no index, so it needs no memory
// between searches and can never find a tool that it was not given.
func rankTools(tools []searchItem, query string, limit int) []searchItem {
	documents, stems := make([]document, len(tools)), stemmer{}
	var mean [fieldCount]float64
	for i, tool := range tools {
		documents[i] = newDocument(tool, stems)
		for f, words := range documents[i] {
			mean[f] += float64(len(words)) / float64(len(tools))
		}
	}
	scores, wanted := make([]float64, len(tools)), map[string]float64{}
	for _, word := range slices.Compact(slices.Sorted(slices.Values(stems.of(query)))) {
		best := make([]float64, len(tools))
		for _, term := range append([]string{word}, synonyms()[word]...) {
			weight := synonymWeight
			if term == word {
				weight = 1
			}
			wanted[term] = max(wanted[term], weight)
			for i, score := range scoreTerm(documents, mean, term) {
				best[i] = max(best[i], weight*score)
			}
		}
		for i := range scores {
			scores[i] += best[i]
		}
	}

	var order []int
	query = strings.TrimSpace(query)
	for i, tool := range tools {
		for _, word := range documents[i][nameField] {
			scores[i] += nameCoverageWeight * wanted[word] / float64(len(documents[i][nameField]))
		}
		if tool.Name == query || tool.Definition.Get("name").Is(query) {
			scores[i] = math.Inf(1)
		}
		if scores[i] > 0 {
			order = append(order, i)
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(scores[b], scores[a]) })
	var found []searchItem
	for _, i := range order[:min(limit, len(order))] {
		found = append(found, tools[i])
	}
	return found
}

func scoreTerm(documents []document, mean [fieldCount]float64, term string) []float64 {
	scores, documentFrequency := make([]float64, len(documents)), 0.0
	for i, d := range documents {
		var frequency float64
		for f, words := range d {
			for _, word := range words {
				if word == term {
					frequency += fieldWeights[f] / (1 - lengthBias + lengthBias*float64(len(words))/mean[f])
				}
			}
		}
		scores[i] = frequency * (saturation + 1) / (frequency + saturation)
		documentFrequency += min(1, frequency) // a single mention of low weight counts as only part of a document
	}
	idf := math.Log(1 + (float64(len(documents))-documentFrequency+0.5)/(documentFrequency+0.5))
	for i := range scores {
		scores[i] *= idf
	}
	return scores
}

func newDocument(tool searchItem, stems stemmer) (d document) {
	backends := tool.Definition.Object()
	text := func(v rawjson.Value) string {
		s, _ := v.Text()
		return s
	}
	summary, rest := strings.TrimSpace(text(backends.Get("description"))), ""
	if end := strings.Index(summary, ". "); end > 0 {
		summary, rest = summary[:end], summary[end:]
	}
	var parameters strings.Builder
	for _, p := range backends.Get("inputSchema").Get("properties").Object() {
		parameters.WriteString(" " + p.Name() + " " + text(p.Value.Get("description")))
		for _, choice := range p.Value.Get("enum").Elements() {
			parameters.WriteString(" " + text(choice))
		}
	}
	title := cmp.Or(text(backends.Get("title")), text(backends.Get("annotations").Get("title")))
	for f, field := range [fieldCount]string{tool.Name, title, tool.Server, summary, rest, parameters.String()} {
		d[f] = stems.of(field[:min(len(field), maxField)])
	}
	return d
}

const stopWords = "a an and any are as at be by can do does for from how i in into is it its my of on or our please " +
	"so some that the their them this to tool use want we what which with you your"

// synonymGroups has a line for each group of words that tools and their callers use interchangeably.
const synonymGroups = `get read fetch retrieve show view see display open inspect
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

var isStopWord = sync.OnceValue(func() map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(stopWords) {
		set[word] = true
	}
	return set
})

var synonyms = sync.OnceValue(func() map[string][]string {
	table := map[string][]string{}
	for line := range strings.Lines(synonymGroups) {
		group := stemmer{}.of(line)
		for _, word := range group {
			table[word] = append(table[word], slices.DeleteFunc(slices.Clone(group), func(other string) bool { return other == word })...)
		}
	}
	return table
})

// stemmer remembers the stems of the words that it has seen.
type stemmer map[string][]string

// of returns the stems of a text's words. A word in camelCase counts both whole and in its parts.
func (s stemmer) of(text string) (stems []string) {
	for word := range strings.FieldsFuncSeq(text, func(c rune) bool { return !unicode.IsLetter(c) && !unicode.IsDigit(c) }) {
		known, seen := s[word]
		if !seen {
			for _, part := range splitCamelCase(word) {
				if part = strings.ToLower(part); !isStopWord()[part] {
					known = append(known, stem(part))
				}
			}
			s[word] = known
		}
		stems = append(stems, known...)
	}
	return stems
}

func splitCamelCase(word string) []string {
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

// stem removes English inflections. The result need not be a word, but is the same for all forms of one.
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
