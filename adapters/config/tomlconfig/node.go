package tomlconfig

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/adapters/config/internal/tomledit"
	"github.com/toolgate/toolgate/core/problem"
)

// node is a value in a document, or the absence of one. Reading it as the
// wrong type fails the document; reading an absent one gives the default.
type node struct {
	doc   *document
	key   string // An item of a list has the list's key.
	value any    // This is what the TOML library decodes.
	place *tomledit.Node
}

func (n node) present() bool { return n.value != nil }

func (n node) fail(format string, args ...any) {
	n.doc.fail(n.place.Line, fmt.Sprintf(format, args...))
}

// failWith is fail for a fault that has a remedy.
func (n node) failWith(remedy problem.Remedy, message string) {
	if n.doc.err == nil {
		n.fail("%s", message)
		n.doc.err = problem.New(problem.Invalid, "%w", n.doc.err).With(remedy)
	}
}

func (n node) check(err error) {
	if err != nil {
		n.fail("%s: %v", printable(n.key), err)
	}
}

func as[T any](n node, what string) T {
	value, ok := n.value.(T)
	if !ok && n.present() {
		n.fail("%s must be %s", printable(n.key), what)
	}
	return value
}

func (n node) get(key string) node {
	values, _ := n.value.(map[string]any)
	return node{n.doc, key, values[key], cmp.Or(n.place.Keys[key], &tomledit.Node{Line: n.place.Line})}
}

// require is like get for a key that must be there.
func (n node) require(key, owner string) node {
	member := n.get(key)
	if !member.present() {
		n.fail("%s needs %q", owner, key)
	}
	return member
}

// members returns a table's members, in the order of their lines.
func (n node) members() []node {
	var members []node
	for key := range as[map[string]any](n, "a table") {
		members = append(members, n.get(key))
	}
	slices.SortFunc(members, func(a, b node) int {
		return cmp.Or(cmp.Compare(a.place.Line, b.place.Line), cmp.Compare(a.key, b.key))
	})
	return members
}

// table checks that n has only the keys that the schema allows in that section.
func (n node) table(s section) node {
	for _, m := range n.members() {
		if n.doc.err == nil && !slices.Contains(n.doc.schema[s], m.key) {
			m.fail("unknown key %q %s; %s", m.key, s, n.doc.schema.advise(s, m.key))
		}
	}
	return n
}

func (n node) items() []node {
	var items []node
	add := func(value any) {
		at := &tomledit.Node{Line: n.place.Line}
		if len(items) < len(n.place.Items) {
			at = n.place.Items[len(items)]
		}
		items = append(items, node{n.doc, n.key, value, at})
	}
	if tables, ok := n.value.([]map[string]any); ok {
		for _, table := range tables {
			add(table)
		}
		return items
	}
	for _, value := range as[[]any](n, "a list in [ ]") {
		add(value)
	}
	return items
}

// each reads every item of a list.
func each[T any](list node, read func(node) T) []T {
	var values []T
	for _, item := range list.items() {
		values = append(values, read(item))
	}
	return values
}

// verbatim reads a string and keeps the spaces around it.
func (n node) verbatim() string { return as[string](n, "a string in quotes") }

func (n node) text() string { return strings.TrimSpace(n.verbatim()) }

func (n node) boolean() bool { return as[bool](n, "true or false, without quotes") }

// word reads one of a few fixed values.
func word[T any](n node, choices ...T) (chosen T) {
	text := n.text()
	words := make([]string, len(choices))
	for i, choice := range choices {
		if words[i] = fmt.Sprint(choice); words[i] == text {
			return choice
		}
	}
	if n.present() && n.doc.err == nil {
		n.fail("unknown value %q for %s; %s", text, printable(n.key), suggest(text, words))
	}
	return chosen
}

func (n node) integer(fallback, least, most int) int {
	if !n.present() {
		return fallback
	}
	value, ok := n.value.(int64)
	if !ok || value < int64(least) || value > int64(most) {
		n.fail("%s must be a whole number from %d to %d, without quotes", n.key, least, most)
	}
	return int(value)
}

func (n node) duration(fallback, least time.Duration) time.Duration {
	if !n.present() {
		return fallback
	}
	text, _ := n.value.(string)
	value, err := time.ParseDuration(strings.TrimSpace(text))
	if err != nil {
		n.fail(`%s must be a time in quotes with the unit ms, s, m or h, such as "90s" or "1h30m"`, n.key)
	} else if value < least {
		n.fail("%s must be at least %q", n.key, least)
	}
	return value
}
