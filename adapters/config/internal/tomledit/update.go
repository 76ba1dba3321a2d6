package tomledit

import (
	"crypto/rand"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/configtext"
)

// Change says that the value at Path goes from Old to Value, either of which is nil for none.
type Change struct {
	Path       []string
	Old, Value rawjson.Value
}

// Update makes changes, none of which lies within another. In a table that stays, it touches only
// the keys that differ. A new table gets a header of its own.
//
// Each step of an edit parses its text again, so each change is made on just the lines that it is about.
// Only some within braces, and those of plain values, need the whole text.
func (e *Editor) Update(changes ...Change) {
	unended := e.text != "" && !strings.HasSuffix(e.text, "\n")
	if unended {
		e.text += e.newline
	}
	outline := Parse(e.text)
	var patches []configtext.Patch
	var rest []Change
	for _, c := range changes {
		nodes := outline.Root.along(c.Path)
		exists := len(nodes) > len(c.Path)
		above := nodes[:min(len(nodes), len(c.Path))]
		if !exists && c.Old == nil && len(c.Value.Object()) > 0 {
			c.Old = rawjson.Value("{}") // It is then added key by key.
		}
		switch {
		case slices.ContainsFunc(above, func(n *Node) bool { return n.form == inline }):
			if patch, done := e.changeValue(outline.Root.Find(c.Path...), c); done {
				patches = append(patches, patch)
			} else {
				rest = append(rest, c)
			}
		case exists && (c.Value == nil || len(c.Value.Object()) > 0 && c.Old.IsObject()):
			patches = append(patches, e.changeLines(nodes, c)...)
		case !exists && len(c.Value.Object()) > 0:
			patches = append(patches, e.newTable(nodes, c))
		default:
			rest = append(rest, c)
		}
	}
	unended = unended && !slices.ContainsFunc(patches, func(p configtext.Patch) bool { return p.End == len(e.text) })
	if e.text = configtext.Patched(e.text, patches); unended {
		e.text = strings.TrimSuffix(e.text, e.newline)
	}
	for _, c := range rest {
		e.update(c.Path, c.Old, c.Value)
	}
}

// host returns the index of the last of the nodes that has a header, or is the root.
func host(nodes []*Node) (depth int) {
	for depth = len(nodes) - 1; nodes[depth].form != headed; {
		depth--
	}
	return depth
}

// newTable adds a table after the keys of the nearest one above it, or else at the end.
func (e *Editor) newTable(nodes []*Node, c Change) configtext.Patch {
	table := &Editor{newline: e.newline}
	table.update(c.Path, c.Old, c.Value)
	at := len(e.text)
	if depth := host(nodes); depth > 0 {
		at = e.contentEnd(nodes[depth])
	}
	if at > 0 {
		table.text = e.newline + table.text
	}
	return configtext.Patch{Span: configtext.Span{Start: at, End: at}, Text: table.text}
}

// changeValue changes a value within braces by itself. It reports false if the change reaches beyond the value.
func (e *Editor) changeValue(n *Node, c Change) (configtext.Patch, bool) {
	const lead = "key = "
	if n == nil || n.form != inline {
		return configtext.Patch{}, false
	}
	own := &Editor{lead + n.Raw, e.newline}
	own.update([]string{"key"}, c.Old, c.Value)
	value, done := strings.CutPrefix(own.text, lead)
	return configtext.Patch{Span: configtext.Span{Start: n.End - len(n.Raw), End: n.End}, Text: value}, done
}

// changeLines makes a change in a document that has only the lines of the last node, and the header above them.
func (e *Editor) changeLines(nodes []*Node, c Change) (patches []configtext.Patch) {
	parts := nodes[len(nodes)-1].parts()
	var separators []string // These stand for the text between the pieces. One before a header ends the table above.
	for _, part := range parts {
		lines := configtext.Span{Start: e.lineStart(part.Start), End: e.lineEnd(part.End)}
		if part.form == headed {
			lines.End = max(lines.End, e.contentEnd(part))
			if above := e.lineStart(max(0, lines.Start-1)); isBlank(e.text[above:lines.Start]) {
				lines.Start = above // It goes with the table.
			}
		}
		if last := len(patches) - 1; last >= 0 && configtext.SkipBlank(e.text, patches[last].End) >= lines.Start {
			patches[last].End = max(patches[last].End, lines.End)
			continue
		}
		separator := "#" + rand.Text()
		if part.form == headed {
			separator = "[" + rand.Text() + "]"
		}
		patches, separators = append(patches, configtext.Patch{Span: lines}), append(separators, separator+e.newline)
	}
	separators[0] = ""
	if depth := host(nodes[:len(nodes)-1]); depth > 0 && parts[0].form != headed {
		separators[0] = "[" + configtext.TOMLKey(c.Path[:depth]...) + "]" + e.newline
	}
	own := &Editor{newline: e.newline}
	for i, p := range patches {
		own.text += separators[i] + e.text[p.Start:p.End]
	}
	own.update(c.Path, c.Old, c.Value)
	for i := len(patches) - 1; i > 0; i-- {
		own.text, patches[i].Text, _ = strings.Cut(own.text, separators[i])
	}
	patches[0].Text = strings.TrimPrefix(own.text, separators[0])
	return patches
}
