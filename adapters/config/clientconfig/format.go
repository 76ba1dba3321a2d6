package clientconfig

import (
	"bytes"
	"crypto/rand"
	"errors"
	"slices"

	"github.com/tailscale/hujson"

	"github.com/toolgate/toolgate/adapters/config/internal/tomledit"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/configtext"
)

// format edits the entries of a config in place. A path is an entry's keys from the root.
type format interface {
	// toJSON returns a text as JSON.
	toJSON(text []byte) (rawjson.Value, error)
	// comments returns where a text's comments are, and extent where an entry is.
	comments(text []byte) []configtext.Span
	extent(text []byte, path []string) []configtext.Span
	// put changes the entry at path from old to entry, either of which is nil for none. Comments stay.
	put(text []byte, path []string, old, entry rawjson.Value) ([]byte, error)
}

// tomlFormat edits an entry whether it is a table, an inline table or dotted keys.
type tomlFormat struct{}

func (tomlFormat) toJSON(text []byte) (rawjson.Value, error) { return configtext.TOML(text) }

func (tomlFormat) comments(text []byte) []configtext.Span {
	return configtext.Outline(string(text)).Comments
}

// extent returns each of the entry's headers and keys, with the comment lines that follow it directly.
func (tomlFormat) extent(text []byte, path []string) (spans []configtext.Span) {
	entry := tomledit.NewEditor(string(text)).Find(path...)
	if entry == nil {
		return nil
	}
	for _, span := range entry.Spans() {
		for next := lineEnd(text, span.End); bytes.HasPrefix(bytes.TrimLeft(text[next:], " \t"), []byte("#")); next = lineEnd(text, next) {
			span.End = next
		}
		spans = append(spans, span)
	}
	return spans
}

func (tomlFormat) put(text []byte, path []string, old, entry rawjson.Value) ([]byte, error) {
	if old == nil {
		old = rawjson.Value("{}") // A new entry is added key by key, which gives it a header of its own.
	}
	e := tomledit.NewEditor(string(text))
	e.Update(path, old, entry)
	return []byte(e.Text()), nil
}

var errUneditable = errors.New("its servers are written in a form that Toolgate cannot edit safely, so it was left as it is; " +
	"give each server a table or object of its own, then try again")

// textEdit is a text being edited, beside what it is meant to say.
type textEdit struct {
	format
	text   []byte
	want   rawjson.Value
	masked maskedValues
}

// newTextEdit prepares for edits at or below paths.
func newTextEdit(l format, text []byte, paths [][]string) (*textEdit, error) {
	text, folds := maskLargeValues(text, paths)
	meant, err := l.toJSON(text)
	if err == nil && !meant.IsObject() {
		err = errors.New("it is not a JSON object")
	}
	return &textEdit{l, text, meant, folds}, err
}

// put makes the entry at path say what entry does, or removes it if that is nil.
func (d *textEdit) put(path []string, entry rawjson.Value) (err error) {
	if old := d.want.Get(path...); !same(old, entry) {
		d.text, err = d.format.put(d.text, path, old, entry)
		d.want = replaced(d.want, path, entry)
	}
	return err
}

// verified returns the text once a parser agrees that nothing else has changed.
func (d *textEdit) verified() ([]byte, error) {
	says, err := d.toJSON(d.text)
	if err != nil || !same(withoutEmpty(says), withoutEmpty(d.want)) {
		return nil, errUneditable
	}
	return d.masked.restore(d.text), nil
}

// withoutEmpty overlooks that a TOML table may vanish with its last entry.
func withoutEmpty(root rawjson.Value) rawjson.Value {
	return slices.DeleteFunc(root.Object(), func(m rawjson.Member) bool { return string(m.Value) == "{}" }).Value()
}

func same(a, b rawjson.Value) bool {
	return bytes.Equal(a, b) || a != nil && b != nil && bytes.Equal(a.Canonical(), b.Canonical())
}

func replaced(root rawjson.Value, path []string, value rawjson.Value) rawjson.Value {
	if len(path) > 1 {
		value = replaced(root.Get(path[0]), path[1:], value)
	}
	if value == nil {
		return root.Object().Without(path[0]).Value()
	}
	return root.Object().With(path[0], value).Value()
}

func newline(text []byte) string {
	if bytes.Contains(text, []byte("\r\n")) {
		return "\r\n"
	}
	return "\n"
}

func lineStart(text []byte, offset int) int { return bytes.LastIndexByte(text[:offset], '\n') + 1 }

// lineEnd is after the line's break.
func lineEnd(text []byte, offset int) int {
	line, _, _ := bytes.Cut(text[offset:], []byte("\n"))
	return min(len(text), offset+len(line)+1)
}

func splice(text []byte, start, end int, with string) []byte {
	return slices.Concat(text[:start], []byte(with), text[end:])
}

// maskedValues are the large values of a JSON text that an edit does not touch, in order. They are taken
// out for the edit, because each step parses the text again and ~/.claude.json has megabytes of them.
type maskedValues struct {
	placeholder []byte
	values      [][]byte
}

// maskLargeValues puts a placeholder in place of each large value that none of the
// paths leads to. A text that is not JSON stays as it is.
func maskLargeValues(text []byte, paths [][]string) ([]byte, maskedValues) {
	const large = 256
	root, err := configtext.JSONTree(text)
	if err != nil {
		return text, maskedValues{}
	}
	f := maskedValues{placeholder: []byte(quote(rand.Text()))}
	var folded []byte
	done := 0
	var visit func(object *hujson.Value, paths [][]string)
	visit = func(object *hujson.Value, paths [][]string) {
		for _, m := range members(object) {
			var onward [][]string
			name := stringOf(&m.Name)
			for _, path := range paths {
				if path[0] == name {
					onward = append(onward, path[1:])
				}
			}
			switch start, end := m.Value.StartOffset, m.Value.EndOffset; {
			case onward == nil && end-start > large:
				folded = append(append(folded, text[done:start]...), f.placeholder...)
				f.values, done = append(f.values, text[start:end]), end
			case onward != nil && !slices.ContainsFunc(onward, func(rest []string) bool { return len(rest) == 0 }):
				visit(&m.Value, onward)
			}
		}
	}
	visit(root, paths)
	return append(folded, text[done:]...), f
}

func (f maskedValues) restore(text []byte) (whole []byte) {
	for _, value := range f.values {
		var before []byte
		before, text, _ = bytes.Cut(text, f.placeholder)
		whole = append(append(whole, before...), value...)
	}
	return append(whole, text...)
}
