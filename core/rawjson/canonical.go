package rawjson

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"unicode/utf16"
	"unicode/utf8"
)

// Canonical returns v in canonical form: members sorted by name, no white space, and no
// escapes but those that JSON requires.
//
// Unlike RFC 8785 it never merges what a server could tell apart. A number stays
// as it was written, and a lone surrogate stays its own escape.
func (v Value) Canonical() Value {
	if len(v) == 0 {
		return nil
	}
	s := newLenientScanner(v)
	defer s.release()
	t := trees.Get().(*tree) //nolint:errcheck,forcetypeassert // the pool holds nothing else
	defer t.release()
	return t.write(make(Value, 0, len(v)), t.read(s, nil))
}

// tree lets members be sorted without moving their text, which would cost the
// size of a value once for every level above it.
type tree struct {
	open   []node // the children so far of the values being read
	closed []node // the children of finished values, each one's together
}

type node struct {
	name     Value // for an object's member
	text     Value // a whole scalar, or a pair of brackets
	from, to int   // its children in closed
}

// maxPooledNodes keeps one huge value from leaving its memory behind.
const maxPooledNodes = 1024

var (
	trees            = sync.Pool{New: func() any { return new(tree) }}
	braces, brackets = Value("{}"), Value("[]")
)

func (t *tree) read(s *Scanner, name Value) node {
	n := node{name: name}
	switch s.decoder.PeekKind() {
	case '{':
		n.text = braces
	case '[':
		n.text = brackets
	default:
		n.text = canonicalScalar(s.Value())
		return n
	}
	s.token()
	first := len(t.open)
	for s.err == nil && byte(s.decoder.PeekKind()) != n.text[1] {
		var member Value
		if n.text.IsObject() {
			member = canonicalScalar(s.Value())
		}
		child := t.read(s, member)
		t.open = append(t.open, child)
	}
	s.token()
	children := t.open[first:]
	if n.text.IsObject() {
		slices.SortFunc(children, func(a, b node) int { return bytes.Compare(a.name, b.name) })
	}
	n.from, n.to = len(t.closed), len(t.closed)+len(children)
	t.open, t.closed = t.open[:first], append(t.closed, children...)
	clear(children)
	return n
}

func (t *tree) write(out Value, n node) Value {
	if n.name != nil {
		out = append(append(out, n.name...), ':')
	}
	if n.from == n.to {
		return append(out, n.text...)
	}
	out = append(out, n.text[0])
	for i, child := range t.closed[n.from:n.to] {
		if i > 0 {
			out = append(out, ',')
		}
		out = t.write(out, child)
	}
	return append(out, n.text[1])
}

func (t *tree) release() {
	if len(t.closed) <= maxPooledNodes {
		clear(t.closed)
		t.closed = t.closed[:0]
		trees.Put(t)
	}
}

// canonicalScalar gives a scalar's escapes their canonical form.
func canonicalScalar(scalar Value) Value {
	at := bytes.IndexByte(scalar, '\\')
	if at < 0 {
		return scalar
	}
	out := make(Value, 0, len(scalar))
	for ; at >= 0; at = bytes.IndexByte(scalar, '\\') {
		out, scalar = append(out, scalar[:at]...), scalar[at:]
		size := len(`\n`)
		switch scalar[1] {
		case '/':
			out = append(out, '/')
		case 'u':
			var r rune
			r, size = readEscape(scalar)
			out = appendRune(out, r)
		default:
			out = append(out, scalar[:size]...)
		}
		scalar = scalar[size:]
	}
	return append(out, scalar...)
}

// readEscape reads the \u escape that text starts with, or the two of a surrogate pair.
func readEscape(text []byte) (r rune, size int) {
	const width = len(`\u0000`)
	unit := func(escape []byte) rune {
		n, _ := strconv.ParseUint(string(escape[2:width]), 16, 16) // the scanner has checked the digits
		return rune(n)
	}
	r = unit(text)
	if rest := text[width:]; utf16.IsSurrogate(r) && bytes.HasPrefix(rest, []byte(`\u`)) {
		if pair := utf16.DecodeRune(r, unit(rest)); pair != utf8.RuneError {
			return pair, 2 * width
		}
	}
	return r, width
}

func appendRune(out Value, r rune) Value {
	switch {
	case utf16.IsSurrogate(r):
		return fmt.Appendf(out, `\u%04x`, r)
	case r < ' ' || r == '"' || r == '\\':
		quoted := String(string(r))
		return append(out, quoted[1:len(quoted)-1]...)
	}
	return utf8.AppendRune(out, r)
}

// Quoted returns the member's name as it was written. Unlike [Member.Name], it
// keeps lone surrogates apart.
func (m Member) Quoted() Value { return m.quoted }
