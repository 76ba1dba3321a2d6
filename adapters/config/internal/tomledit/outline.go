// Package tomledit finds where the values of a TOML document are written, and
// changes them in place.
//
// An edit touches only the characters that it is about, whether their table has
// a header, is inline or is made of dotted keys. No comment is ever lost, and the
// file's line endings are kept. The package does not check syntax: callers parse
// the text before an edit, and again before they save the result.
package tomledit

import (
	"slices"

	"github.com/toolgate/toolgate/core/store/configtext"
)

// Node says where a table, a value or an item of a list is written.
type Node struct {
	// Span encloses the key with its value, the list's item or the table's header.
	// It is zero for a table that only dotted keys or deeper headers define.
	configtext.Span
	Line  int
	Keys  map[string]*Node
	Items []*Node
	// Raw is an inline value as it is written, with all the digits of a number.
	Raw string

	form form
	// commentsAt is the nearest offset before the node at which a comment may stand.
	commentsAt int
	// last is the last key or item that is written directly in the node, or else its header.
	last configtext.Span
	// sectionEnd is where the next header starts, for a node that has a header.
	sectionEnd int
}

// form is the way in which a node is written.
type form uint8

const (
	implied form = iota // only the header of a table within it names it
	headed              // it has a [header] or a [[header]], or is the root
	dotted              // it is the front part of a dotted key
	inline              // it follows an equals sign, or is an item in brackets
)

// Find returns the node at a path of keys below n, or nil if there is none.
func (n *Node) Find(path ...string) *Node {
	if nodes := n.along(path); len(nodes) > len(path) {
		return nodes[len(path)]
	}
	return nil
}

// along returns n and then the node of each key of path, as far as they exist.
func (n *Node) along(path []string) []*Node {
	nodes := []*Node{n}
	for _, key := range path {
		if n = n.Keys[key]; n == nil {
			break
		}
		nodes = append(nodes, n)
	}
	return nodes
}

// parts returns the headers and the outermost values that make up a node, in the order of the text.
func (n *Node) parts() (parts []*Node) {
	switch n.form {
	case inline:
		return []*Node{n}
	case headed:
		parts = append(parts, n)
	case implied, dotted:
	}
	for _, member := range n.Keys {
		parts = append(parts, member.parts()...)
	}
	for _, item := range n.Items {
		parts = append(parts, item.parts()...)
	}
	slices.SortFunc(parts, func(a, b *Node) int { return a.Start - b.Start })
	return parts
}

// Spans returns the pieces of the text in which a node is written, in order.
func (n *Node) Spans() (spans []configtext.Span) {
	for _, part := range n.parts() {
		spans = append(spans, part.Span)
	}
	return spans
}

// Duplicate is a key that is set twice.
type Duplicate struct {
	Key             string
	FirstLine, Line int
}

// Outline holds what the TOML library does not report. The library keeps one
// position for all of a list's items, and lets a repeated key silently replace a list.
type Outline struct {
	Root *Node
	// Duplicate is the first key that is set twice, or nil.
	Duplicate *Duplicate
	// TooDeep is the line at which the nesting passed the limit, or zero.
	TooDeep int

	text string
}

// Parse returns the outline of a text. It ends on any text, also one that is not TOML.
func Parse(text string) *Outline {
	layout := configtext.Outline(text)
	o := &Outline{Root: &Node{Line: 1, form: headed, sectionEnd: len(text)}, TooDeep: layout.TooDeep, text: text}
	table := o.Root
	for _, s := range layout.Statements {
		if !s.Header {
			o.addPair(table, s, s.Start)
			continue
		}
		table.sectionEnd = s.Start
		if table = o.descend(o.Root, s.Path, s); s.List {
			item := &Node{Line: s.Line}
			table.Items, table = append(table.Items, item), item
		}
		table.form, table.Span, table.commentsAt, table.last, table.sectionEnd = headed, s.Span, s.Start, s.Span, len(text)
	}
	return o
}

func (o *Outline) addPair(table *Node, s configtext.Statement, commentsAt int) {
	o.addValue(o.descend(table, s.Path[s.Table:], s), s, commentsAt)
	table.last = s.Span
}

// descend follows a statement's keys from n, and adds the nodes that are missing.
// As in TOML, the name of a list of tables leads into its latest table.
func (o *Outline) descend(n *Node, keys []string, s configtext.Statement) *Node {
	for i, key := range keys {
		if len(n.Items) > 0 {
			n = n.Items[len(n.Items)-1]
		}
		next, seen := n.Keys[key]
		if !seen {
			if next = (&Node{Line: s.Line}); n.Keys == nil {
				n.Keys = map[string]*Node{}
			}
			n.Keys[key] = next
		}
		assigns := !s.Header && i == len(keys)-1
		if seen && (next.form == inline || assigns) && o.Duplicate == nil {
			o.Duplicate = &Duplicate{key, next.Line, s.Line}
		}
		if !s.Header && !assigns && (!seen || next.form == dotted) {
			next.form, next.last = dotted, s.Span
		}
		n = next
	}
	return n
}

func (o *Outline) addValue(n *Node, s configtext.Statement, commentsAt int) {
	n.form, n.Span, n.Raw, n.commentsAt = inline, s.Span, o.text[s.Value:s.End], commentsAt
	for _, member := range s.Members {
		o.addPair(n, member, commentsAt)
	}
	for _, written := range s.Items {
		item := &Node{Line: written.Line}
		n.Items, n.last = append(n.Items, item), written.Span
		o.addValue(item, written, written.Start)
	}
}
