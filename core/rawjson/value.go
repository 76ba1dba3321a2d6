// Package rawjson reads and edits JSON without decoding it, so that numbers,
// escapes and unknown members stay the bytes that they arrived as.
//
// Text from outside enters through [Parse] or a [Scanner], which refuse what
// two parsers could read differently. Everything else assumes valid JSON and
// treats a value of the wrong kind as absent.
package rawjson

import (
	"bytes"
	"math"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Value is one valid JSON value, or nil for a value that is absent.
type Value []byte

// Parse checks that text is exactly one JSON value, as a [Scanner] does.
func Parse(text []byte) (Value, error) {
	s := NewScanner(text)
	v := s.Value()
	if err := s.Finish(); err != nil {
		return nil, err
	}
	return v, nil
}

// Split returns the first elements, at most limit, of text that opens an array.
// It checks only their syntax: each must still pass [Parse].
func Split(text []byte, limit int) ([]Value, error) {
	s := newLenientScanner(text)
	elements := s.elements(limit)
	if len(elements) == limit && s.err == nil {
		s.release()
		return elements, nil
	}
	if err := s.Finish(); err != nil {
		return nil, err
	}
	return elements, nil
}

// String quotes s. Bytes that are not UTF-8 become U+FFFD.
func String(s string) Value {
	quoted, _ := jsontext.AppendQuote(make([]byte, 0, len(s)+2), s) // the error only reports the replacement
	return quoted
}

// Int writes n as a JSON number.
func Int(n int64) Value { return strconv.AppendInt(nil, n, 10) }

// Array joins values into a JSON array.
func Array(values ...Value) Value {
	out := Value{'['}
	for i, v := range values {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, v...)
	}
	return append(out, ']')
}

// IsObject reports whether v is an object.
func (v Value) IsObject() bool { return len(v) > 0 && v[0] == '{' }

// IsArray reports whether v is an array.
func (v Value) IsArray() bool { return len(v) > 0 && v[0] == '[' }

// IsString reports whether v is a string.
func (v Value) IsString() bool { return len(v) > 0 && v[0] == '"' }

// IsNumber reports whether v is a number.
func (v Value) IsNumber() bool { return len(v) > 0 && (v[0] == '-' || '0' <= v[0] && v[0] <= '9') }

// IsTrue reports whether v is the literal true.
func (v Value) IsTrue() bool { return string(v) == "true" }

// IsNull reports whether v is null or absent.
func (v Value) IsNull() bool { return len(v) == 0 || v[0] == 'n' }

// Text returns the content of a string. It reports false for any other kind,
// and for a string with a lone surrogate, on which parsers disagree.
func (v Value) Text() (string, bool) {
	if !v.IsString() {
		return "", false
	}
	text, exact := unquote(v)
	return string(text), exact
}

// Is reports whether v is the string s.
func (v Value) Is(s string) bool {
	if !v.IsString() {
		return false
	}
	text, exact := unquote(v)
	return exact && string(text) == s
}

// Int returns a number that is written as an integer and fits an int64.
func (v Value) Int() (int64, bool) {
	n, err := strconv.ParseInt(string(v), 10, 64)
	return n, err == nil
}

// Object returns the members of an object, and nil for any other kind.
func (v Value) Object() Object {
	if !v.IsObject() {
		return nil
	}
	s := newLenientScanner(v)
	defer s.release()
	members, _ := s.Object(make(Object, 0, 4), nil)
	return members
}

// Elements returns the elements of an array, and nil for any other kind.
func (v Value) Elements() []Value {
	if !v.IsArray() {
		return nil
	}
	s := newLenientScanner(v)
	defer s.release()
	return s.elements(math.MaxInt)
}

// Get follows member names down through nested objects.
func (v Value) Get(path ...string) Value {
	for _, name := range path {
		v = v.Object().Get(name)
	}
	return v
}

// MarshalJSON embeds v as it is.
func (v Value) MarshalJSON() ([]byte, error) {
	if len(v) == 0 {
		return []byte("null"), nil
	}
	return v, nil
}

// UnmarshalJSON keeps a copy of the text.
func (v *Value) UnmarshalJSON(text []byte) error {
	*v = bytes.Clone(text)
	return nil
}

// Encode marshals a value of Toolgate's own making. It panics on a type that
// has no JSON form, which is a programming error.
func Encode[T any](value T) Value {
	out, err := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true), jsontext.PreserveRawStrings(true))
	if err != nil {
		panic(err)
	}
	return out
}

// unquote returns a string's content, without copying when it has no escapes.
func unquote(quoted []byte) (text []byte, exact bool) {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1], true
	}
	text, err := jsontext.AppendUnquote(nil, quoted)
	return text, err == nil
}
