package clientconfig

import (
	"bytes"
	"slices"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/configtext"
)

// yamlDocument is a parsed file. The parser says where each value starts, and the ends follow from that.
type yamlDocument struct {
	text []byte
	// lines has the offset of each character of each line, since the parser counts characters.
	lines    [][]int
	root     yamlPart
	comments []configtext.Span
}

// yamlPart is a key with its value, an item of a list, or the whole document.
type yamlPart struct {
	// Span leads from the key or the dash to the start of the line after the value.
	configtext.Span
	name          string
	item          bool
	depth, indent int
	// value is nil for an empty document.
	value *yaml.Node
}

func parseYAML(text []byte) (*yamlDocument, error) {
	document, err := configtext.YAMLTree(text)
	if err != nil {
		return nil, err
	}
	d := &yamlDocument{text: text, lines: [][]int{nil}}
	for at, c := range string(text) {
		last := len(d.lines) - 1
		d.lines[last] = append(d.lines[last], at)
		if strings.ContainsRune("\n\u0085\u2028\u2029", c) || c == '\r' && !bytes.HasPrefix(text[at+1:], []byte("\n")) {
			d.lines = append(d.lines, nil)
		}
	}
	d.findComments(d.skipScalars(document, 0), len(text))
	d.root.Span = configtext.Span{Start: len(text), End: len(text)}
	if len(document.Content) > 0 && document.Content[0].Kind == yaml.MappingNode {
		value := document.Content[0]
		start, end := d.offset(value.Line, value.Column), len(text)
		for _, marker := range []string{"\n---", "\n..."} { // Another document may follow.
			if at := bytes.Index(text[start:end], []byte(marker)); at >= 0 {
				end = start + at + 1
			}
		}
		d.root = yamlPart{Span: d.content(start, end, value.Column-1), indent: value.Column - 1, value: value}
	}
	return d, nil
}

func (d *yamlDocument) offset(line, column int) int {
	if line > len(d.lines) || column > len(d.lines[line-1]) {
		return len(d.text)
	}
	return d.lines[line-1][column-1]
}

// skipScalars finds the comments from an offset on, up to the last scalar in n that may hold
// a "#" of its own. It returns the offset after that scalar.
func (d *yamlDocument) skipScalars(n *yaml.Node, from int) int {
	for _, child := range n.Content {
		from = d.skipScalars(child, from)
	}
	if n.Kind != yaml.ScalarNode || !strings.Contains(n.Value, "#") {
		return from
	}
	start := max(from, d.offset(n.Line, n.Column))
	var end int
	switch {
	case n.Style&yaml.DoubleQuotedStyle != 0:
		end = d.afterQuoted(start, '"')
	case n.Style&yaml.SingleQuotedStyle != 0:
		end = d.afterQuoted(start, '\'')
	case n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		start = lineEnd(d.text, start)
		end = d.afterBlock(start)
	default:
		return from
	}
	d.findComments(from, start)
	return end
}

func (d *yamlDocument) afterQuoted(start int, quote byte) int {
	for at := start + bytes.IndexByte(d.text[start:], quote) + 1; at < len(d.text); at++ {
		if quote == '"' && d.text[at] == '\\' || quote == '\'' && bytes.HasPrefix(d.text[at:], []byte("''")) {
			at++
		} else if d.text[at] == quote {
			return at + 1
		}
	}
	return len(d.text)
}

// afterBlock returns the start of the first line that is indented less than the first one that is not blank.
func (d *yamlDocument) afterBlock(at int) int {
	for least := -1; at < len(d.text); at = lineEnd(d.text, at) {
		switch indent, rest := d.lineAt(at); {
		case len(rest) == 0:
		case least < 0:
			least = indent
		case indent < least:
			return at
		}
	}
	return at
}

// findComments adds the comments of a range that has no quoted scalar and no block with a "#".
func (d *yamlDocument) findComments(at, end int) {
	for ; at < end; at++ {
		if d.text[at] == '#' && (at == 0 || strings.IndexByte(blanks, d.text[at-1]) >= 0) {
			length := len(bytes.TrimRight(d.text[at:lineEnd(d.text, at)], "\r\n"))
			d.comments = append(d.comments, configtext.Span{Start: at, End: at + length})
			at += length
		}
	}
}

func (d *yamlDocument) commentsIn(span configtext.Span) []configtext.Span {
	from := func(offset int) int {
		return sort.Search(len(d.comments), func(i int) bool { return d.comments[i].Start >= offset })
	}
	return d.comments[from(span.Start):from(max(span.Start, span.End))]
}

// lineAt returns the indentation of the line that starts at an offset, and the text after it.
func (d *yamlDocument) lineAt(start int) (indent int, rest []byte) {
	line := d.text[start:lineEnd(d.text, start)]
	rest = bytes.TrimLeft(line, " \t")
	return len(line) - len(rest), bytes.TrimSpace(rest)
}

func (d *yamlDocument) startsLine(offset int) bool {
	return len(bytes.TrimSpace(d.text[lineStart(d.text, offset):offset])) == 0
}

// content returns a range without the blank lines and the lines of comments at its end. A comment that is
// indented by more than margin counts as content.
func (d *yamlDocument) content(start, end, margin int) configtext.Span {
	for end > start {
		line := lineStart(d.text, end-1)
		indent, rest := d.lineAt(line)
		isComment := len(d.commentsIn(configtext.Span{Start: line + indent, End: line + indent + 1})) > 0
		if line <= start || len(rest) > 0 && (!isComment || indent > margin) {
			break
		}
		end = line
	}
	return configtext.Span{Start: start, End: max(start, end)}
}

// children returns the keys or items of a part whose value, as JSON, is the object says. It
// returns none unless each is written in the part, on lines of its own.
func (d *yamlDocument) children(part yamlPart, says rawjson.Value) (children []yamlPart) {
	n, named := part.value, says.Object()
	if n == nil || n.Style&yaml.FlowStyle != 0 || len(named) == 0 {
		return nil
	}
	switch {
	case n.Kind == yaml.MappingNode:
		for pair := range slices.Chunk(n.Content, 2) {
			if pair[0].Tag == "!!merge" && part.depth > 0 {
				return nil
			}
			start := configtext.Span{Start: d.offset(pair[0].Line, pair[0].Column)}
			children = append(children, yamlPart{Span: start, name: pair[0].Value, indent: pair[0].Column - 1, value: pair[1]})
		}
	case n.Kind == yaml.SequenceNode && len(n.Content) == len(named):
		for i, item := range n.Content {
			line := lineStart(d.text, d.offset(item.Line, item.Column))
			indent, rest := d.lineAt(line)
			for ; line > 0 && !bytes.HasPrefix(rest, []byte("-")); indent, rest = d.lineAt(line) { // The dash may have a line to itself.
				line = lineStart(d.text, line-1)
			}
			children = append(children, yamlPart{Span: configtext.Span{Start: line + indent}, name: named[i].Name(), item: true, indent: indent, value: item})
		}
	}
	end := part.End
	for i := range slices.Backward(children) {
		children[i].Span, children[i].depth = d.content(children[i].Start, end, children[i].indent), part.depth+1
		end = lineStart(d.text, children[i].Start)
	}
	return children
}
