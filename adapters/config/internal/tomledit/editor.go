package tomledit

import (
	"bytes"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/configtext"
)

// Editor changes a valid TOML text. Values are given as JSON, and must not be null.
// An edit moves the text, so a [Node] is good only until the next one.
type Editor struct {
	text    string
	newline string
}

// NewEditor returns an editor of text.
func NewEditor(text string) *Editor {
	if strings.Contains(text, "\r\n") {
		return &Editor{text, "\r\n"}
	}
	return &Editor{text, "\n"}
}

// Text returns the text with the edits so far.
func (e *Editor) Text() string { return e.text }

// Find returns the node at a path of keys, or nil if there is none.
func (e *Editor) Find(path ...string) *Node {
	return Parse(e.text).Root.Find(path...)
}

// Set gives the key at path a value. It changes an existing value in place. A new
// key goes at the end of its table, which gets a header if it is new too.
func (e *Editor) Set(path []string, value rawjson.Value) {
	switch nodes := Parse(e.text).Root.along(path); {
	case len(nodes) <= len(path):
		e.addKey(nodes, path, value)
	case nodes[len(path)].form == inline:
		e.Replace(nodes[len(path)], value)
	default:
		e.Remove(nodes[len(path)])
		e.Set(path, value)
	}
}

// update changes the value at path from old to value, either of which is nil for
// none. In a table that stays, it touches only the keys that differ.
func (e *Editor) update(path []string, old, value rawjson.Value) {
	switch {
	case old == nil && value == nil, old != nil && value != nil && bytes.Equal(old.Canonical(), value.Canonical()):
	case value == nil:
		e.Remove(e.Find(path...))
	case old.IsObject() && len(value.Object()) > 0:
		// Keys are added first, because a table of dotted keys would vanish with its last one.
		for _, m := range value.Object() {
			e.update(slices.Concat(path, []string{m.Name()}), old.Get(m.Name()), m.Value)
		}
		for _, m := range old.Object() {
			if value.Get(m.Name()) == nil {
				e.Remove(e.Find(slices.Concat(path, []string{m.Name()})...))
			}
		}
	default:
		e.Set(path, value)
	}
}

// Replace changes a value that follows an equals sign or is an item in brackets.
// Comments within the old value move above it.
func (e *Editor) Replace(n *Node, value rawjson.Value) {
	comments := e.commentsIn(n)
	e.text = e.text[:n.End-len(n.Raw)] + configtext.TOMLValue(value) + e.text[n.End:]
	e.insert(n.commentsAt, comments)
}

// Append adds an item to the list at path, and makes the list if there is none.
func (e *Editor) Append(path []string, item rawjson.Value) {
	switch list := e.Find(path...); {
	case list == nil:
		e.Set(path, rawjson.Array(item))
	case list.form == inline:
		e.addInline(list, configtext.TOMLValue(item))
	default:
		e.addTable(len(e.text), "[["+configtext.TOMLKey(path...)+"]]", configtext.TOMLPairs(item.Object())...)
	}
}

// addKey adds the last key of path. nodes are what [Node.along] returns for path.
func (e *Editor) addKey(nodes []*Node, path []string, value rawjson.Value) {
	// The key is written in the nearest table that has a header or braces.
	depth := len(nodes) - 1
	for nodes[depth].form != headed && nodes[depth].form != inline {
		depth--
	}
	host, table := nodes[depth], nodes[len(nodes)-1]
	pair := configtext.TOMLPair(path[depth:], value)
	switch exists := len(nodes) == len(path); {
	case host.form == inline:
		e.addInline(host, pair)
	case exists && table.form == dotted:
		e.addLines(e.lineEnd(table.last.End), e.margin(table.last.Start)+pair)
	case exists && table.form == headed:
		e.addLines(e.contentEnd(table), e.margin(table.last.Start)+pair)
	default:
		at, last := len(e.text), len(path)-1
		if depth > 0 {
			at = e.contentEnd(host)
		}
		e.addTable(at, "["+configtext.TOMLKey(path[:last]...)+"]", configtext.TOMLPair(path[last:], value))
	}
}

func (e *Editor) addTable(at int, header string, pairs ...string) {
	if at > 0 {
		header = "\n" + header
	}
	e.addLines(at, header+"\n"+strings.Join(pairs, "\n"))
}

func (e *Editor) addLines(at int, lines string) {
	if at > 0 && e.text[at-1] != '\n' {
		lines = "\n" + lines
	}
	e.insert(at, lines+"\n")
}

// addInline adds an element before the closing bracket or brace, on a line of its own if that has one.
func (e *Editor) addInline(n *Node, element string) {
	opening, closingLine, empty := n.End-len(n.Raw), e.lineStart(n.End-1), n.last.End == 0
	switch {
	case closingLine > opening && isBlank(e.text[closingLine:n.End-1]):
		margin := e.margin(n.End-1) + "  "
		if n.last.Start > e.lineEnd(opening) {
			margin = e.margin(n.last.Start)
		}
		e.insert(closingLine, margin+element+",\n")
		if _, found := e.commaAfter(n.last.End); !empty && !found {
			e.insert(n.last.End, ",")
		}
	case empty:
		e.insert(opening+1, element)
	default:
		e.insert(n.last.End, ", "+element)
	}
}

// contentEnd returns where a new key goes in a table that has a header. That is
// before the comments directly above the next header, and the blank lines above those.
func (e *Editor) contentEnd(n *Node) int {
	end := n.sectionEnd
	skipBack := func(over func(line string) bool) {
		for end > 0 && e.lineStart(end-1) >= n.last.End && over(strings.TrimSpace(e.text[e.lineStart(end-1):end])) {
			end = e.lineStart(end - 1)
		}
	}
	if end < len(e.text) {
		end = e.lineStart(end)
		skipBack(func(line string) bool { return strings.HasPrefix(line, "#") })
	}
	skipBack(isBlank)
	return end
}

// Remove takes out a value, or a table with all that is in it. Its comments stay. A nil node is ignored.
func (e *Editor) Remove(n *Node) {
	if n == nil {
		return
	}
	parts := n.parts()
	var hoisted string // Dotted keys in braces have one place for comments, which lies before them all.
	for _, part := range slices.Backward(parts) {
		if comments := e.commentsIn(part); part.commentsAt == part.Start {
			e.cut(part, comments)
		} else {
			hoisted = comments + hoisted
			e.cut(part, "")
		}
	}
	if hoisted != "" {
		e.insert(parts[0].commentsAt, hoisted)
	}
}

// cut takes out one header or value with one comma, and with its line if nothing else is on it.
func (e *Editor) cut(n *Node, comments string) {
	before, after := e.text[:n.Start]+strings.ReplaceAll(comments, "\n", e.newline), e.text[n.End:]
	if comma, found := e.commaAfter(n.End); found {
		after = strings.TrimLeft(e.text[n.End:comma]+e.text[comma+1:], " \t")
	} else if trimmed := strings.TrimRight(before, " \t"); strings.HasSuffix(trimmed, ",") {
		before = strings.TrimSuffix(trimmed, ",")
	}
	start := strings.LastIndexByte(before, '\n') + 1
	switch line, rest, _ := strings.Cut(after, "\n"); {
	case !isBlank(before[start:]):
	case !isBlank(line):
		after = strings.TrimLeft(after, " \t")
	default:
		before, after = before[:start], rest
		if n.form == headed && (before == e.newline || strings.HasSuffix(before, e.newline+e.newline)) {
			before = strings.TrimSuffix(before, e.newline) // The blank line above the table goes with it.
		}
	}
	e.text = before + after
}

// RemoveEmpty takes out the brackets and headers along path that hold nothing, not even a comment.
func (e *Editor) RemoveEmpty(path []string) {
	for ; len(path) > 0; path = path[:len(path)-1] {
		switch n := e.Find(path...); {
		case n == nil:
		case n.form == inline && isBlank(n.Raw[1:len(n.Raw)-1]), n.form == headed && isBlank(e.text[n.End:max(n.End, e.contentEnd(n))]):
			e.cut(n, "")
		}
	}
}

// commentsIn returns the comments within a node's value, as lines to insert at its commentsAt.
func (e *Editor) commentsIn(n *Node) (lines string) {
	pair := "key = " + n.Raw
	for _, comment := range configtext.Outline(pair).Comments {
		lines += pair[comment.Start:comment.End] + "\n" + e.margin(n.commentsAt)
	}
	return lines
}

func (e *Editor) insert(at int, text string) {
	e.text = e.text[:at] + strings.ReplaceAll(text, "\n", e.newline) + e.text[at:]
}

func (e *Editor) lineStart(at int) int { return strings.LastIndexByte(e.text[:at], '\n') + 1 }

// lineEnd returns the offset after the line's break.
func (e *Editor) lineEnd(at int) int {
	line, _, _ := strings.Cut(e.text[at:], "\n")
	return min(len(e.text), at+len(line)+1)
}

// margin returns the indentation of the line that holds an offset.
func (e *Editor) margin(at int) string {
	line := e.text[e.lineStart(at):at]
	return line[:len(line)-len(strings.TrimLeft(line, " \t"))]
}

func (e *Editor) commaAfter(at int) (int, bool) {
	at = configtext.SkipBlank(e.text, at)
	return at, strings.HasPrefix(e.text[at:], ",")
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }
