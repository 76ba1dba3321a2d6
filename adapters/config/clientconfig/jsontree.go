package clientconfig

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// jsonDocument is a parsed file. Edits splice its text at the parser's offsets.
type jsonDocument struct {
	text    []byte
	root    *hujson.Value
	servers *hujson.Value // nil if the file has none
}

const blanks = " \t\r\n"

// style is how a file is laid out.
type style struct{ indent, newline string }

func (d *jsonDocument) style() style {
	s := style{indent: "  ", newline: newline(d.text)}
	if top := members(d.root); len(top) > 0 {
		s.indent = cmp.Or(strings.TrimPrefix(d.margin(top[0].Name.StartOffset), d.margin(d.root.StartOffset)), s.indent)
	}
	return s
}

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

// insert adds a member at the end of an object, after any comments there.
func (d *jsonDocument) insert(object *hujson.Value, lines []string) []byte {
	style, siblings := d.style(), members(object)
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
	return slices.Concat(d.text[:commaAt], []byte(comma), d.text[commaAt:at], []byte(added), d.text[at:])
}

// remove takes out an object's ith member and one comma. Comments around it stay.
func (d *jsonDocument) remove(object *hujson.Value, i int) []byte {
	siblings, text := members(object), slices.Clone(d.text)
	start, end := siblings[i].Name.StartOffset, siblings[i].Value.EndOffset
	comma := d.comma(siblings[i])
	if comma >= 0 {
		text = slices.Delete(text, comma, comma+1)
	}
	// Lines that it had to itself go with it.
	before, after := bytes.TrimRight(text[:start], " \t"), bytes.TrimLeft(text[end:], " \t")
	rest, endsLine := bytes.CutPrefix(bytes.TrimPrefix(after, []byte("\r")), []byte("\n"))
	if endsLine && bytes.HasSuffix(before, []byte("\n")) {
		start, end = len(before), len(text)-len(rest)
	}
	text = slices.Delete(text, start, end)
	if comma < 0 && i > 0 {
		comma = d.comma(siblings[i-1])
		text = slices.Delete(text, comma, comma+1)
	}
	return text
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

// checkObject fails unless v is an object without a repeated name, which clients read in different ways.
func (d *jsonDocument) checkObject(v *hujson.Value, what string) error {
	if v.Value.Kind() != '{' {
		return errorAt(d.line(v.StartOffset), what+" is not a JSON object")
	}
	seen := map[string]bool{}
	for _, m := range members(v) {
		name := stringOf(&m.Name)
		if seen[name] {
			return errorAt(d.line(m.Name.StartOffset), what+" has the same name twice")
		}
		seen[name] = true
	}
	return nil
}
