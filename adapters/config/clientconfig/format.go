package clientconfig

import (
	"bytes"
	"crypto/rand"
	"errors"
	"slices"

	"github.com/tailscale/hujson"

	"github.com/toolgate/toolgate/adapters/config/internal/tomledit"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/store/configtext"
)

// format edits the entries of a config in place. A path is an entry's keys from the root.
// Each method parses the text a fixed number of times, however many entries it is about.
type format interface {
	// toJSON returns a text as JSON.
	toJSON(text []byte) (rawjson.Value, error)
	// layout returns where a text's comments are, in order, and a function that says where an entry is.
	layout(text []byte) (comments []configtext.Span, extent func(path []string) []configtext.Span)
	// put makes the edits, of which no two have the same path. Comments stay.
	put(text []byte, edits []entryEdit) ([]byte, error)
}

// entryEdit changes the entry at path from old to value, either of which is nil for none.
type entryEdit struct {
	path       []string
	old, value rawjson.Value
}

// tomlFormat edits an entry whether it is a table, an inline table or dotted keys.
type tomlFormat struct{}

func (tomlFormat) toJSON(text []byte) (rawjson.Value, error) {
	if len(text) > manifest.MaxTextSize {
		return nil, tooLarge(manifest.MaxTextSize)
	}
	return configtext.TOML(text)
}

// layout gives each of an entry's headers and keys, with the comment lines that follow it directly.
func (tomlFormat) layout(text []byte) ([]configtext.Span, func([]string) []configtext.Span) {
	root := tomledit.Parse(string(text)).Root
	return configtext.Outline(string(text)).Comments, func(path []string) (spans []configtext.Span) {
		entry := root.Find(path...)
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
}

func (tomlFormat) put(text []byte, edits []entryEdit) ([]byte, error) {
	changes := make([]tomledit.Change, len(edits))
	for i, edit := range edits {
		changes[i] = tomledit.Change{Path: edit.path, Old: edit.old, Value: edit.value}
	}
	e := tomledit.NewEditor(string(text))
	e.Update(changes...)
	return []byte(e.Text()), nil
}

var errUneditable = errors.New("its servers are written in a form that Toolgate cannot edit safely, so it was left as it is; " +
	"give each server a table or object of its own, then try again")

// textEdit collects the edits of a text, and makes them all at once.
type textEdit struct {
	format
	text []byte
	// says is the text as JSON, before any edit.
	says   rawjson.Value
	masked maskedValues

	edits []entryEdit
	// edited has the index in edits, and objects the members in says, of each path that was asked for.
	edited  map[string]int
	objects map[string]map[string]rawjson.Value
	scrubs  []scrub
}

// newTextEdit prepares for edits at or below paths.
func newTextEdit(l format, text []byte, paths [][]string) (*textEdit, error) {
	text, folds := maskLargeValues(text, paths)
	says, err := l.toJSON(text)
	if err == nil && !says.IsObject() {
		err = errors.New("it is not a JSON object")
	}
	return &textEdit{format: l, text: text, says: says, masked: folds, edited: map[string]int{}, objects: map[string]map[string]rawjson.Value{}}, err
}

func pathKey(path []string) string { return string(rawjson.Encode(path)) }

// get returns the entry at path as the edits so far leave it.
func (d *textEdit) get(path []string) rawjson.Value {
	if at, found := d.edited[pathKey(path)]; found {
		return d.edits[at].value
	} else if len(path) == 0 {
		return d.says
	}
	parent, name := path[:len(path)-1], path[len(path)-1]
	key := pathKey(parent)
	if d.objects[key] == nil {
		d.objects[key] = byName(d.get(parent))
	}
	return d.objects[key][name]
}

// byName indexes an object's members. Of two with one name, the first counts.
func byName(object rawjson.Value) map[string]rawjson.Value {
	values := map[string]rawjson.Value{}
	for _, m := range slices.Backward(object.Object()) {
		values[m.Name()] = m.Value
	}
	return values
}

// put makes the entry at path say what value does, or removes it if that is nil.
func (d *textEdit) put(path []string, value rawjson.Value) {
	if at, found := d.edited[pathKey(path)]; found {
		d.edits[at].value = value
		return
	}
	d.edits = append(d.edits, entryEdit{path, d.get(path), value})
	d.edited[pathKey(path)] = len(d.edits) - 1
}

// verified returns the edited text, once a parser agrees that nothing else has changed.
func (d *textEdit) verified() ([]byte, error) {
	edits := slices.DeleteFunc(slices.Clone(d.edits), func(e entryEdit) bool { return same(e.old, e.value) })
	if len(edits) == 0 {
		return d.masked.restore(d.text), nil
	}
	text, err := d.format.put(d.scrubbedText(), edits)
	if err != nil {
		return nil, err
	}
	says, err := d.toJSON(text)
	if err != nil || !same(withoutEmpty(says), withoutEmpty(withEdits(d.says, edits))) {
		return nil, errUneditable
	}
	return d.masked.restore(text), nil
}

// withEdits returns what an object is meant to be after edits. New members come last, in the order of the edits.
func withEdits(object rawjson.Value, edits []entryEdit) rawjson.Value {
	var names []string
	below := map[string][]entryEdit{}
	for _, edit := range edits {
		if len(edit.path) == 0 {
			return edit.value
		}
		name := edit.path[0]
		if below[name] == nil {
			names = append(names, name)
		}
		below[name] = append(below[name], entryEdit{edit.path[1:], edit.old, edit.value})
	}
	var members rawjson.Object
	for _, m := range object.Object() {
		if own := below[m.Name()]; own != nil {
			m.Value = withEdits(m.Value, own)
			delete(below, m.Name())
		}
		if m.Value != nil {
			members = append(members, m)
		}
	}
	for _, name := range names {
		if own := below[name]; own != nil {
			members = append(members, rawjson.Object{}.With(name, withEdits(nil, own))...)
		}
	}
	return members.Value()
}

// withoutEmpty overlooks that a TOML table may vanish with its last entry.
func withoutEmpty(root rawjson.Value) rawjson.Value {
	return slices.DeleteFunc(root.Object(), func(m rawjson.Member) bool { return string(m.Value) == "{}" }).Value()
}

func same(a, b rawjson.Value) bool {
	return bytes.Equal(a, b) || a != nil && b != nil && bytes.Equal(a.Canonical(), b.Canonical())
}

func replaced(root rawjson.Value, path []string, value rawjson.Value) rawjson.Value {
	return withEdits(root, []entryEdit{{path: path, value: value}})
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

func patch(start, end int, with string) configtext.Patch {
	return configtext.Patch{Span: configtext.Span{Start: start, End: end}, Text: with}
}

func patched(text []byte, patches ...configtext.Patch) []byte {
	return []byte(configtext.Patched(string(text), patches))
}

// largeValue is the size above which a JSON value is worth setting aside before a text is parsed.
const largeValue = 256

// maskedValues are the large values of a JSON text that an edit does not touch, in order. They are taken
// out for the edit, because each step parses the text again and ~/.claude.json has megabytes of them.
type maskedValues struct {
	placeholder []byte
	values      [][]byte
}

// maskLargeValues puts a placeholder in place of each large value that none of the
// paths leads to. A text that is not JSON stays as it is.
func maskLargeValues(text []byte, paths [][]string) ([]byte, maskedValues) {
	root, err := configtext.JSONTree(text)
	if err != nil {
		return text, maskedValues{}
	}
	f := maskedValues{placeholder: []byte(quote(rand.Text()))}
	var folded []byte
	done := 0
	var visit func(object *hujson.Value, paths [][]string)
	visit = func(object *hujson.Value, paths [][]string) {
		below := map[string][][]string{}
		for _, path := range paths {
			below[path[0]] = append(below[path[0]], path[1:])
		}
		for _, m := range members(object) {
			onward := below[stringOf(&m.Name)]
			switch start, end := m.Value.StartOffset, m.Value.EndOffset; {
			case onward == nil && end-start > largeValue:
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
