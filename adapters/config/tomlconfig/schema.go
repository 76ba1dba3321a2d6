package tomlconfig

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/xrash/smetrics"
)

// section is a kind of table, worded to complete "the key belongs ...".
type section string

const topLevel section = "at the top, before any [table]"

// schema lists the keys of each section.
type schema map[section][]string

// advise says what to write in place of an unknown key.
func (s schema) advise(in section, key string) string {
	var homes []string
	for _, other := range slices.Sorted(maps.Keys(s)) {
		if slices.Contains(s[other], key) {
			homes = append(homes, string(other))
		}
	}
	if homes != nil {
		return "it belongs " + strings.Join(homes, " or ")
	}
	return suggest(key, s[in])
}

func suggest(typed string, valid []string) string {
	const enough = 64 // bytes of a word to judge it by
	typed = strings.ToLower(typed[:min(len(typed), enough)])
	typed = cmp.Or(synonymOf(typed), typed)
	distance := func(word string) int { return smetrics.WagnerFischer(typed, word, 1, 1, 2) }
	nearest := slices.MinFunc(valid, func(a, b string) int { return distance(a) - distance(b) })
	return fmt.Sprintf("did you mean %q? (valid: %s)", nearest, strings.Join(valid, ", "))
}

// synonymOf covers words whose nearest spelling would mean something else.
func synonymOf(typed string) string {
	switch typed {
	case "deny", "refuse", "reject", "forbid", "disallow":
		return "block"
	case "confirm", "prompt", "approve":
		return "ask"
	case "write":
		return "modify"
	case "ne", "!=":
		return "neq"
	}
	return ""
}

// printable keeps a file's text from driving the terminal.
func printable(text string) string {
	if strings.ContainsFunc(text, func(c rune) bool { return !strconv.IsPrint(c) }) {
		return strconv.Quote(text)
	}
	return text
}
