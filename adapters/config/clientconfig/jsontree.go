package clientconfig

import (
	"bytes"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/toolgate/toolgate/core/store/configtext"
)

// jsonDocument is a parsed file. Edits splice its text at the parser's offsets.
type jsonDocument struct {
	text    []byte
	root    *hujson.Value
	servers *hujson.Value // nil if the file has none
	style   style
	// indexes say, for the objects that were looked into, where each member is.
	indexes map[*hujson.Value]map[string]int
}

const blanks = " \t\r\n"

// style is how a file is laid out.
type style struct{ indent, newline string }

// margin returns the indentation of the line that holds an offset.
func (d *jsonDocument) margin(offset int) string {
	line := d.text[lineStart(d.text, offset):offset]
	return string(line[:len(line)-len(bytes.TrimLeft(line, " \t"))])
}

// object returns the lines of a member whose value is an object.
func (s style) object(name string, body []string) []string {
	lines := []string{field(name, "{")}
	for _, line := range body {
		lines = append(lines, s.indent+line)
	}
	return append(lines, "}")
}

func quote(text string) string { return string(hujson.String(text)) }

func field(name, value string) string { return quote(name) + ": " + value }

// comma returns the offset of the comma after a member, or -1.
func (d *jsonDocument) comma(m hujson.ObjectMember) int {
	if at := m.Value.EndOffset + len(m.Value.AfterExtra); d.text[at] == ',' {
		return at
	}
	return -1
}

// insert adds members at the end of an object, after any comments there.
func (d *jsonDocument) insert(object *hujson.Value, lines []string) []configtext.Patch {
	style, siblings := d.style, members(object)
	closing := object.EndOffset - 1
	at := len(bytes.TrimRight(d.text[:closing], blanks))
	if end := bytes.IndexAny(d.text[at:closing], "\r\n"); end >= 0 {
		at += end // Spaces at the end of a line stay on it.
	}
	outer := d.margin(object.StartOffset)
	margin, commaAt, comma, trailingComma := outer+style.indent, at, "", ""
	if len(siblings) > 0 {
		last := siblings[len(siblings)-1]
		if bytes.ContainsRune(last.Name.BeforeExtra, '\n') {
			margin = d.margin(last.Name.StartOffset)
		}
		if d.comma(last) >= 0 {
			trailingComma = ","
		} else {
			commaAt, comma = last.Value.EndOffset, ","
		}
	}
	added := style.newline + margin + strings.Join(lines, style.newline+margin) + trailingComma
	if !bytes.ContainsRune(d.text[at:closing], '\n') {
		added += style.newline + outer
	}
	return []configtext.Patch{patch(commaAt, commaAt, comma), patch(at, at, added)}
}

// remove takes out an object's members at the indexes, each with one comma. Comments around them stay.
func (d *jsonDocument) remove(object *hujson.Value, indexes ...int) (patches []configtext.Patch) {
	siblings := members(object)
	slices.Sort(indexes)
	lastKept := len(siblings) - 1
	for _, i := range slices.Backward(indexes) {
		if i == lastKept {
			lastKept--
		}
		start, end := siblings[i].Name.StartOffset, siblings[i].Value.EndOffset
		if comma := d.comma(siblings[i]); comma >= 0 && len(bytes.Trim(d.text[end:comma], " \t")) == 0 {
			end = comma + 1
		} else if comma >= 0 {
			patches = append(patches, patch(comma, comma+1, ""))
		}
		// Lines that it had to itself go with it.
		before, after := bytes.TrimRight(d.text[:start], " \t"), bytes.TrimLeft(d.text[end:], " \t")
		rest, endsLine := bytes.CutPrefix(bytes.TrimPrefix(after, []byte("\r")), []byte("\n"))
		if endsLine && bytes.HasSuffix(before, []byte("\n")) {
			start, end = len(before), len(d.text)-len(rest)
		} else if !bytes.HasSuffix(before, []byte("\n")) {
			start = len(before)
		}
		patches = append(patches, patch(start, end, ""))
	}
	if last := len(siblings) - 1; lastKept >= 0 && lastKept < last && d.comma(siblings[last]) < 0 {
		comma := d.comma(siblings[lastKept])
		patches = append(patches, patch(comma, comma+1, ""))
	}
	return patches
}

// The functions below look into a parsed value. They find nothing in nil or in a value of another kind.

func members(v *hujson.Value) []hujson.ObjectMember {
	if v != nil {
		if object, ok := v.Value.(*hujson.Object); ok {
			return object.Members
		}
	}
	return nil
}

func elements(v *hujson.Value) []hujson.Value {
	if v != nil {
		if array, ok := v.Value.(*hujson.Array); ok {
			return array.Elements
		}
	}
	return nil
}

func stringOf(v *hujson.Value) string {
	literal, ok := v.Value.(hujson.Literal)
	if !ok || literal.Kind() != '"' {
		return ""
	}
	return literal.String()
}

func index(object *hujson.Value, name string) int {
	return slices.IndexFunc(members(object), func(m hujson.ObjectMember) bool { return stringOf(&m.Name) == name })
}

func member(object *hujson.Value, name string) *hujson.Value {
	if i := index(object, name); i >= 0 {
		return &members(object)[i].Value
	}
	return nil
}

func arguments(entry *hujson.Value) []string {
	var args []string
	for _, element := range elements(member(entry, "args")) {
		args = append(args, stringOf(&element))
	}
	return args
}

func (d *jsonDocument) line(offset int) int { return 1 + bytes.Count(d.text[:offset], []byte("\n")) }

// checkObject returns the index of each member of v. It fails unless v is an object without a
// repeated name, which clients read in different ways.
func (d *jsonDocument) checkObject(v *hujson.Value, what string) (map[string]int, error) {
	if v.Value.Kind() != '{' {
		return nil, errorAt(d.line(v.StartOffset), what+" is not a JSON object")
	}
	indexes := map[string]int{}
	for i, m := range members(v) {
		name := stringOf(&m.Name)
		if _, seen := indexes[name]; seen {
			return nil, errorAt(d.line(m.Name.StartOffset), what+" has the same name twice")
		}
		indexes[name] = i
	}
	return indexes, nil
}
