// Package merge ranks tools by how well they fit a few words.
//
// It is BM25 over names, descriptions and parameters, with English stems and a
// short table of synonyms. It keeps no index, so it costs no memory between
// searches and can never find a tool that it was not handed. Known gap: it
// matches words, not meanings, and knows only English ones to be alike.
package merge

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
)

const (
	// saturation is BM25's k1, and lengthBias its b.
	saturation, lengthBias = 1.6, 0.6
	// synonymWeight is what a synonym counts beside the word itself.
	synonymWeight = 0.6
	// coverWeight rewards a tool by the share of its name that the query has.
	coverWeight = 2.5
	// maxField is how much of each part of a definition is read, in bytes.
	maxField = 4 << 10
)

// The parts of a definition, and what a word counts in each.
const (
	nameField = iota
	titleField
	serverField
	summaryField
	restField
	parameterField
	fieldCount
)

var weights = [fieldCount]float64{3, 1.5, 2, 1.5, 0.6, 0.4}

// Tool is a tool that may be found.
type Tool struct {
	// Server and Name are the real ones; the definition may have an alias.
	Server, Name string
	Definition   rawjson.Value
}

// document is a tool's stems, field by field.
type document [fieldCount][]string

// Best returns at most limit tools that share a word with the query, the best
// first. A tool that the query names exactly comes before all others.
func Best(tools []Tool, query string, limit int) []Tool {
	documents, stems := make([]document, len(tools)), stemmer{}
	var mean [fieldCount]float64
	for i, tool := range tools {
		documents[i] = read(tool, stems)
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
			scores[i] += coverWeight * wanted[word] / float64(len(documents[i][nameField]))
		}
		if tool.Name == query || tool.Definition.Get("name").Is(query) {
			scores[i] = math.Inf(1)
		}
		if scores[i] > 0 {
			order = append(order, i)
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(scores[b], scores[a]) })
	var found []Tool
	for _, i := range order[:min(limit, len(order))] {
		found = append(found, tools[i])
	}
	return found
}

func scoreTerm(documents []document, mean [fieldCount]float64, term string) []float64 {
	scores, having := make([]float64, len(documents)), 0.0
	for i, d := range documents {
		var frequency float64
		for f, words := range d {
			for _, word := range words {
				if word == term {
					frequency += weights[f] / (1 - lengthBias + lengthBias*float64(len(words))/mean[f])
				}
			}
		}
		scores[i] = frequency * (saturation + 1) / (frequency + saturation)
		having += min(1, frequency) // a passing mention hardly makes a word common
	}
	rarity := math.Log(1 + (float64(len(documents))-having+0.5)/(having+0.5))
	for i := range scores {
		scores[i] *= rarity
	}
	return scores
}

func read(tool Tool, stems stemmer) (d document) {
	members := tool.Definition.Object()
	text := func(v rawjson.Value) string {
		s, _ := v.Text()
		return s
	}
	summary, rest := strings.TrimSpace(text(members.Get("description"))), ""
	if end := strings.Index(summary, ". "); end > 0 {
		summary, rest = summary[:end], summary[end:]
	}
	var parameters strings.Builder
	for _, p := range members.Get("inputSchema").Get("properties").Object() {
		parameters.WriteString(" " + p.Name() + " " + text(p.Value.Get("description")))
		for _, choice := range p.Value.Get("enum").Elements() {
			parameters.WriteString(" " + text(choice))
		}
	}
	title := cmp.Or(text(members.Get("title")), text(members.Get("annotations").Get("title")))
	for f, field := range [fieldCount]string{tool.Name, title, tool.Server, summary, rest, parameters.String()} {
		d[f] = stems.of(field[:min(len(field), maxField)])
	}
	return d
}
