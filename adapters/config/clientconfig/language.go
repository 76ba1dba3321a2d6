package clientconfig

import (
	"bytes"
	"errors"
	"slices"

	"github.com/toolgate/toolgate/adapters/config/internal/tomledit"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/configtext"
)

// language edits the entries of a config in place. A path is an entry's keys from the root.
type language interface {
	// meaning returns a text as JSON.
	meaning(text []byte) (rawjson.Value, error)
	// comments returns where a text's comments are, and extent where an entry is.
	comments(text []byte) []configtext.Span
	extent(text []byte, path []string) []configtext.Span
	// put changes the entry at path from old to entry, either of which is nil for none. Comments stay.
	put(text []byte, path []string, old, entry rawjson.Value) ([]byte, error)
}

// tomlLanguage edits an entry whether it is a table, an inline table or dotted keys.
type tomlLanguage struct{}

func (tomlLanguage) meaning(text []byte) (rawjson.Value, error) { return configtext.TOML(text) }

func (tomlLanguage) comments(text []byte) []configtext.Span {
	return configtext.Outline(string(text)).Comments
}

// extent returns each of the entry's headers and keys, with the comment lines that follow it directly.
func (tomlLanguage) extent(text []byte, path []string) (spans []configtext.Span) {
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

func (tomlLanguage) put(text []byte, path []string, old, entry rawjson.Value) ([]byte, error) {
	if old == nil {
		old = rawjson.Value("{}") // A new entry is added key by key, which gives it a header of its own.
	}
	e := tomledit.NewEditor(string(text))
	e.Update(path, old, entry)
	return []byte(e.Text()), nil
}

var errUneditable = errors.New("its servers are written in a form that Toolgate cannot edit safely, so it was left as it is; " +
	"give each server a table or object of its own, then try again")

// draft is a text being edited, beside what it is meant to say.
type draft struct {
	language
	text  []byte
	meant rawjson.Value
	folds folds
}

// newDraft prepares for edits at or below paths.
func newDraft(l language, text []byte, paths [][]string) (*draft, error) {
	text, folds := fold(text, paths)
	meant, err := l.meaning(text)
	if err == nil && !meant.IsObject() {
		err = errors.New("it is not a JSON object")
	}
	return &draft{l, text, meant, folds}, err
}

// put makes the entry at path say what entry does, or removes it if that is nil.
func (d *draft) put(path []string, entry rawjson.Value) (err error) {
	if old := d.meant.Get(path...); !same(old, entry) {
		d.text, err = d.language.put(d.text, path, old, entry)
		d.meant = replaced(d.meant, path, entry)
	}
	return err
}

// verified returns the text once a parser agrees that nothing else has changed.
func (d *draft) verified() ([]byte, error) {
	says, err := d.meaning(d.text)
	if err != nil || !same(withoutEmpty(says), withoutEmpty(d.meant)) {
		return nil, errUneditable
	}
	return d.folds.unfold(d.text), nil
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
