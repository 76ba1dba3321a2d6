package rawjson

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// Member is one member of an object.
type Member struct {
	quoted Value  // the name as it was written
	name   []byte // the name without quotes and escapes
	Value  Value
}

// Name returns the member's name.
func (m Member) Name() string { return string(m.name) }

// Is reports whether the member has exactly this name.
func (m Member) Is(name string) bool { return string(m.name) == name }

// Object holds an object's members in their order. The nil Object is empty,
// and edits return a copy.
type Object []Member

// Get returns the value of the member with exactly this name, or nil.
func (o Object) Get(name string) Value {
	for i := range o {
		if o[i].Is(name) {
			return o[i].Value
		}
	}
	return nil
}

// With sets a member, in its old place if it had one. A nil value removes it.
func (o Object) With(name string, value Value) Object {
	if value == nil {
		return o.Without(name)
	}
	at := slices.IndexFunc(o, func(m Member) bool { return m.Is(name) })
	if at < 0 {
		return append(slices.Clip(o), Member{quoted: String(name), name: []byte(name), Value: value})
	}
	o = slices.Clone(o)
	o[at].Value = value
	return o
}

// Without removes members.
func (o Object) Without(names ...string) Object {
	return slices.DeleteFunc(slices.Clone(o), func(m Member) bool { return slices.ContainsFunc(names, m.Is) })
}

// Value writes the object out.
func (o Object) Value() Value {
	size := len("{}")
	for _, m := range o {
		size += len(m.quoted) + len(m.Value) + len(":,")
	}
	out := append(make(Value, 0, size), '{')
	for i, m := range o {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(append(append(out, m.quoted...), ':'), m.Value...)
	}
	return append(out, '}')
}

// CheckUnambiguous returns an error if a member's name differs from one of names only in
// letter case. Some parsers, Go's among them, would take it for that name.
func (o Object) CheckUnambiguous(names ...string) error {
	for i := range o {
		if slices.ContainsFunc(names, o[i].Is) {
			continue
		}
		for _, name := range names {
			if couldFold(o[i].name, name) && EqualFold(string(o[i].name), name) {
				return fmt.Errorf("the key %q differs from %q only in letter case", o[i].name, name)
			}
		}
	}
	return nil
}

// EqualFold reports whether a parser that ignores case could take one
// name for the other, by Unicode folding or by mapping both to one case.
func EqualFold(a, b string) bool {
	return strings.EqualFold(a, b) || strings.EqualFold(strings.ToUpper(a), strings.ToUpper(b)) ||
		strings.EqualFold(strings.ToLower(a), strings.ToLower(b))
}

// couldFold rules out most pairs cheaply: case mapping keeps the rune count
// and an ASCII first letter's identity.
func couldFold(found []byte, name string) bool {
	if len(found) == 0 || name == "" {
		return false
	}
	if found[0] < utf8.RuneSelf && name[0] < utf8.RuneSelf && found[0]|0x20 != name[0]|0x20 {
		return false
	}
	return utf8.RuneCount(found) == utf8.RuneCountInString(name)
}
