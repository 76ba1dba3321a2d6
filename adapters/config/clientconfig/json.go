package clientconfig

import (
	"bytes"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/configtext"
)

// jsonFormat is JSON, with or without comments.
type jsonFormat struct{}

func (jsonFormat) toJSON(text []byte) (rawjson.Value, error) {
	return configtext.JSON(orEmptyObject(text))
}

func (jsonFormat) comments(text []byte) []configtext.Span { return configtext.JSONComments(text) }

func orEmptyObject(text []byte) []byte {
	if len(bytes.TrimSpace(text)) == 0 {
		return []byte("{}\n")
	}
	return text
}

// descend returns the last object on the way to path's entry, and the keys from there.
func descend(text []byte, path []string) (d *jsonDocument, object *hujson.Value, rest []string, err error) {
	d = &jsonDocument{text: orEmptyObject(text)}
	if d.root, err = configtext.JSONTree(d.text); err != nil {
		return nil, nil, nil, err
	}
	for object, rest = d.root, path; ; object, rest = member(object, rest[0]), rest[1:] {
		if err := d.checkObject(object, "what holds its servers"); err != nil || len(rest) == 1 || member(object, rest[0]) == nil {
			return d, object, rest, err
		}
	}
}

func (jsonFormat) extent(text []byte, path []string) []configtext.Span {
	_, object, rest, err := descend(text, path)
	if err != nil || index(object, rest[0]) < 0 {
		return nil
	}
	m := members(object)[index(object, rest[0])]
	return []configtext.Span{{Start: m.Name.StartOffset, End: m.Value.EndOffset}}
}

func (jsonFormat) put(text []byte, path []string, old, entry rawjson.Value) ([]byte, error) {
	d, object, rest, err := descend(text, path)
	switch {
	case err != nil:
		return nil, err
	case old == nil:
		return d.insert(object, d.style().lines(rest[0], replaced(nil, rest, entry).Get(rest[0]))), nil
	case entry == nil:
		return d.remove(object, index(object, rest[0])), nil
	}
	return d.change(member(object, rest[0]), old, entry)
}

// change sets some of an entry's keys and drops others. It works on the entry's
// own text, since the whole file may be megabytes to parse for each key.
func (d *jsonDocument) change(written *hujson.Value, old, entry rawjson.Value) (_ []byte, err error) {
	lead := d.style().newline + d.margin(written.StartOffset)
	text := slices.Concat([]byte(lead), d.text[written.StartOffset:written.EndOffset])
	dropped := slices.DeleteFunc(old.Object(), func(m rawjson.Member) bool { return entry.Get(m.Name()) != nil })
	for _, m := range slices.Concat(entry.Object(), dropped) {
		if key := m.Name(); !same(old.Get(key), entry.Get(key)) {
			if text, err = setKey(text, key, entry.Get(key)); err != nil {
				return nil, err
			}
		}
	}
	return splice(d.text, written.StartOffset, written.EndOffset, string(text[len(lead):])), nil
}

// setKey removes the key if value is nil. Comments within its old value move above it.
func setKey(text []byte, key string, value rawjson.Value) ([]byte, error) {
	d, object, _, err := descend(text, []string{key})
	if err != nil {
		return nil, err
	}
	at, style := index(object, key), d.style()
	if at < 0 {
		return d.insert(object, style.lines(key, value)), nil
	}
	m := members(object)[at]
	start, end := m.Name.StartOffset, m.Value.EndOffset
	var lines []string
	for _, comment := range configtext.JSONComments(text[start:end]) {
		lines = append(lines, string(text[start:end][comment.Start:comment.End]))
	}
	breaks := style.newline + d.margin(start)
	switch {
	case value != nil:
		return splice(text, start, end, strings.Join(append(lines, style.lines(key, value)...), breaks)), nil
	case lines != nil:
		return setKey(splice(text, start, end, strings.Join(append(lines, field(key, "0")), breaks)), key, nil)
	}
	return d.remove(object, at), nil
}

// lines writes a member: an object a key a line, and anything else on one.
func (s style) lines(name string, value rawjson.Value) []string {
	if len(value.Object()) == 0 {
		return []string{field(name, oneLine(value))}
	}
	var body []string
	for i, m := range value.Object() {
		if i > 0 {
			body[len(body)-1] += ","
		}
		body = append(body, s.lines(m.Name(), m.Value)...)
	}
	return s.object(name, body)
}

func oneLine(value rawjson.Value) string {
	if !value.IsArray() {
		return string(value)
	}
	var elements []string
	for _, element := range value.Elements() {
		elements = append(elements, string(element))
	}
	return "[" + strings.Join(elements, ", ") + "]"
}
