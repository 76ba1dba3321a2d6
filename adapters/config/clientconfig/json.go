package clientconfig

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/store/configtext"
)

// jsonFormat is JSON, with or without comments.
type jsonFormat struct{}

func (jsonFormat) toJSON(text []byte) (rawjson.Value, error) {
	return configtext.JSON(orEmptyObject(text))
}

// withoutState returns a config for reading only. Where a client keeps its state beside its projects'
// servers, as Claude Code does by the megabyte, that is each large value with no "mcp" in its name.
// It is left out in one quick pass. A text that is not plain JSON stays whole.
func (c Client) withoutState(text []byte) []byte {
	if !c.privateScope || len(text) <= manifest.MaxTextSize {
		return text
	}
	s := rawjson.NewScanner(text)
	var object func(depth int) rawjson.Value
	object = func(depth int) rawjson.Value {
		if !s.AtObject() {
			return s.Value()
		}
		members, _ := s.Object(nil, func(m rawjson.Member) rawjson.Value {
			if depth == 1 || depth == 0 && m.Name() == "projects" {
				return object(depth + 1)
			}
			if value := s.Value(); len(value) <= largeValue || strings.Contains(strings.ToLower(m.Name()), "mcp") {
				return value
			}
			return nil
		})
		return slices.DeleteFunc(members, func(m rawjson.Member) bool { return m.Value == nil }).Value()
	}
	if kept := object(0); s.Finish() == nil {
		return kept
	}
	return text
}

func orEmptyObject(text []byte) []byte {
	if len(bytes.TrimSpace(text)) == 0 {
		return []byte("{}\n")
	}
	return text
}

func parseJSON(text []byte) (*jsonDocument, error) {
	text = orEmptyObject(text)
	root, err := configtext.JSONTree(text)
	if err != nil {
		return nil, err
	}
	d := &jsonDocument{text: text, root: root, indexes: map[*hujson.Value]map[string]int{}}
	d.style = style{indent: "  ", newline: newline(text)}
	if top := members(root); len(top) > 0 {
		d.style.indent = cmp.Or(strings.TrimPrefix(d.margin(top[0].Name.StartOffset), d.margin(root.StartOffset)), d.style.indent)
	}
	return d, nil
}

// descend returns the last object on the way to path's entry, the keys from there, and the
// index in it of the first of those, or -1.
func (d *jsonDocument) descend(path []string) (object *hujson.Value, rest []string, at int, err error) {
	for object, rest = d.root, path; ; object, rest = &members(object)[at].Value, rest[1:] {
		if d.indexes[object] == nil {
			if d.indexes[object], err = d.checkObject(object, "what holds its servers"); err != nil {
				return nil, nil, -1, err
			}
		}
		var found bool
		if at, found = d.indexes[object][rest[0]]; !found {
			return object, rest, -1, nil
		} else if len(rest) == 1 {
			return object, rest, at, nil
		}
	}
}

func (jsonFormat) layout(text []byte) ([]configtext.Span, func([]string) []configtext.Span) {
	d, err := parseJSON(text)
	return configtext.JSONComments(text), func(path []string) []configtext.Span {
		if err != nil {
			return nil
		}
		object, _, at, _ := d.descend(path) // The edit itself reports what is wrong.
		if at < 0 {
			return nil
		}
		return []configtext.Span{{Start: members(object)[at].Name.StartOffset, End: members(object)[at].Value.EndOffset}}
	}
}

// put changes and removes entries first, and then adds the new ones after those that are left.
func (jsonFormat) put(text []byte, edits []entryEdit) (_ []byte, err error) {
	for _, adding := range []bool{false, true} {
		if some := slices.DeleteFunc(slices.Clone(edits), func(e entryEdit) bool { return (e.old == nil) != adding }); len(some) > 0 {
			if text, err = putJSON(text, some); err != nil {
				return nil, err
			}
		}
	}
	return text, nil
}

func putJSON(text []byte, edits []entryEdit) ([]byte, error) {
	d, err := parseJSON(text)
	if err != nil {
		return nil, err
	}
	var patches []configtext.Patch
	added, removed := map[*hujson.Value][]entryEdit{}, map[*hujson.Value][]int{}
	for _, edit := range edits {
		switch object, rest, at, err := d.descend(edit.path); {
		case err != nil:
			return nil, err
		case at < 0:
			added[object] = append(added[object], entryEdit{path: rest, value: edit.value})
		case edit.value == nil:
			removed[object] = append(removed[object], at)
		default:
			written := &members(object)[at].Value
			changed, err := d.change(written, edit.old, edit.value)
			if err != nil {
				return nil, err
			}
			patches = append(patches, patch(written.StartOffset, written.EndOffset, changed))
		}
	}
	for object, edits := range added {
		patches = append(patches, d.insert(object, d.style.body(withEdits(nil, edits)))...)
	}
	for object, indexes := range removed {
		patches = append(patches, d.remove(object, indexes...)...)
	}
	return patched(d.text, patches...), nil
}

// change returns an entry's text with some of its keys set and others dropped.
func (d *jsonDocument) change(written *hujson.Value, old, entry rawjson.Value) (_ string, err error) {
	lead := d.style.newline + d.margin(written.StartOffset)
	text := slices.Concat([]byte(lead), d.text[written.StartOffset:written.EndOffset])
	dropped := slices.DeleteFunc(old.Object(), func(m rawjson.Member) bool { return entry.Get(m.Name()) != nil })
	for _, m := range slices.Concat(entry.Object(), dropped) {
		if key := m.Name(); !same(old.Get(key), entry.Get(key)) {
			if text, err = setKey(text, key, entry.Get(key)); err != nil {
				return "", err
			}
		}
	}
	return string(text[len(lead):]), nil
}

// setKey removes the key if value is nil. Comments within its old value move above it.
func setKey(text []byte, key string, value rawjson.Value) ([]byte, error) {
	d, err := parseJSON(text)
	if err != nil {
		return nil, err
	}
	object, _, at, err := d.descend([]string{key})
	if err != nil {
		return nil, err
	}
	style := d.style
	written := style.lines(key, value)
	all := members(object)
	isOneLine := len(all) > 0 && !bytes.ContainsRune(text[object.StartOffset:], '\n')
	if isOneLine { // Such an entry stays on its line.
		written = []string{field(key, oneLine(value))}
	}
	if at < 0 && isOneLine {
		end := all[len(all)-1].Value.EndOffset
		return patched(text, patch(end, end, ", "+written[0])), nil
	} else if at < 0 {
		return patched(text, d.insert(object, written)...), nil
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
		return patched(text, patch(start, end, strings.Join(append(lines, written...), breaks))), nil
	case lines != nil:
		return setKey(patched(text, patch(start, end, strings.Join(append(lines, field(key, "0")), breaks))), key, nil)
	}
	return patched(text, d.remove(object, at)...), nil
}

// lines writes a member: an object a key a line, and anything else on one.
func (s style) lines(name string, value rawjson.Value) []string {
	if len(value.Object()) == 0 {
		return []string{field(name, oneLine(value))}
	}
	return s.object(name, s.body(value))
}

// body writes the members of an object.
func (s style) body(value rawjson.Value) (body []string) {
	for i, m := range value.Object() {
		if i > 0 {
			body[len(body)-1] += ","
		}
		body = append(body, s.lines(m.Name(), m.Value)...)
	}
	return body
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
