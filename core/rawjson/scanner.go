package rawjson

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync"
	"unicode/utf8"
)

// MaxDepth is how deeply arrays and objects may nest.
const MaxDepth = 10_000

// Scanner validates one JSON text in a single pass while its caller picks out
// the parts that it needs. It refuses duplicate keys, bytes that are not UTF-8,
// trailing data and nesting past [MaxDepth]. It lets an escaped lone surrogate
// pass, since JavaScript writes one whenever it cuts a string inside an emoji.
//
// It accepts exactly the texts that package jsontext does, which a fuzz test checks.
// That package reads a string byte by byte, and was most of what a large result cost.
//
// After the first error, reads return nothing, and Finish reports that error.
type Scanner struct {
	text   []byte
	at     int
	depth  int
	strict bool  // duplicate keys are refused
	keys   []key // those of the open objects, if strict
	err    error
}

// key is a member's name without quotes and escapes, and where it starts in the text.
type key struct {
	name []byte
	at   int
}

// maxPooledKeys keeps one huge object from leaving its memory behind.
const maxPooledKeys = 1024

var scanners = sync.Pool{New: func() any { return new(Scanner) }}

// NewScanner starts on text. The caller must end with Finish.
func NewScanner(text []byte) *Scanner {
	s := newLenientScanner(text)
	s.strict = true
	if !utf8.Valid(text) {
		s.err = errors.New("the text is not UTF-8")
	}
	return s
}

// newLenientScanner checks only the syntax.
func newLenientScanner(text []byte) *Scanner {
	s := scanners.Get().(*Scanner) //nolint:errcheck,forcetypeassert // the pool holds nothing else
	s.text = text
	return s
}

// AtObject reports whether the next value is an object.
func (s *Scanner) AtObject() bool { return s.err == nil && s.peek() == '{' }

// Value reads the next value whole.
func (s *Scanner) Value() Value {
	if s.err != nil {
		return nil
	}
	s.peek()
	start := s.at
	s.skipValue()
	return s.since(start)
}

// Object reads the next value, an object, appends its members to members, and
// also returns its text. If read is not nil, it consumes each member's value.
func (s *Scanner) Object(members Object, read func(Member) Value) (Object, Value) {
	s.peek()
	start, outer := s.at, len(s.keys)
	for more := s.open('{', '}'); more; more = s.next('}') {
		var m Member
		if m.quoted, m.name = s.name(); s.err != nil {
			break
		}
		if read != nil {
			m.Value = read(m)
		} else {
			m.Value = s.Value()
		}
		members = append(members, m)
	}
	if s.checkKeys(outer); s.err != nil {
		return nil, nil
	}
	return members, s.since(start)
}

func (s *Scanner) elements(limit int) []Value {
	elements := []Value{}
	for more := s.open('[', ']'); more; more = s.next(']') {
		if elements = append(elements, s.Value()); len(elements) == limit {
			return elements
		}
	}
	if s.err != nil {
		return nil
	}
	return elements
}

// Finish ends the scan and returns its first error, which quotes none of the text.
func (s *Scanner) Finish() error {
	defer s.release()
	end := s.at
	if s.peek(); s.err == nil && s.at < len(s.text) {
		return fmt.Errorf("data follows the value that ends at byte %d", end)
	}
	return s.err
}

// release returns the scanner to the pool, without a reference to the text, which may be 64
// MiB.
func (s *Scanner) release() {
	if cap(s.keys) <= maxPooledKeys {
		*s = Scanner{keys: s.keys[:0]}
		scanners.Put(s)
	}
}

// since returns the text that has been read from an offset on, or nil after an error.
func (s *Scanner) since(start int) Value {
	if s.err != nil {
		return nil
	}
	return s.text[start:s.at:s.at]
}

// peek passes over white space and returns the next byte, or 0 at the end of the text.
func (s *Scanner) peek() byte {
	for ; s.at < len(s.text); s.at++ {
		if c := s.text[s.at]; c > ' ' || c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
	}
	return 0
}

// expect reads the next byte after any white space, and fails unless it is c.
func (s *Scanner) expect(c byte) bool {
	if s.err != nil || s.peek() != c {
		s.fail()
		return false
	}
	s.at++
	return true
}

// fail notes that the syntax does not allow the next byte, unless there is an earlier error.
func (s *Scanner) fail() {
	switch {
	case s.err != nil:
	case s.at == len(s.text):
		s.err = errors.New("the JSON ends early")
	default:
		s.err = fmt.Errorf("invalid JSON at byte %d", s.at)
	}
}

// open reads the start of an array or an object, and reports whether an item follows.
func (s *Scanner) open(opening, closing byte) bool {
	if !s.expect(opening) {
		return false
	}
	if s.depth++; s.depth > MaxDepth {
		s.err = fmt.Errorf("nesting is deeper than %d levels", MaxDepth)
		return false
	}
	return !s.close(closing)
}

// next reads what ends an item of an array or an object, and reports whether another follows.
func (s *Scanner) next(closing byte) bool {
	if s.peek() == ',' {
		s.at++
		return s.err == nil
	}
	if !s.close(closing) {
		s.fail()
	}
	return false
}

// close reads the closing bracket if it comes next.
func (s *Scanner) close(closing byte) bool {
	if s.peek() != closing {
		return false
	}
	s.at++
	s.depth--
	return true
}

func (s *Scanner) skipValue() {
	var valid bool
	switch s.peek() {
	case '{':
		outer := len(s.keys)
		for more := s.open('{', '}'); more; more = s.next('}') {
			if s.name(); s.err == nil {
				s.skipValue()
			}
		}
		s.checkKeys(outer)
		return
	case '[':
		for more := s.open('[', ']'); more; more = s.next(']') {
			s.skipValue()
		}
		return
	case '"':
		s.at, valid = stringEnd(s.text, s.at+1)
	case 't':
		s.at, valid = literalEnd(s.text, s.at, "true")
	case 'f':
		s.at, valid = literalEnd(s.text, s.at, "false")
	case 'n':
		s.at, valid = literalEnd(s.text, s.at, "null")
	default:
		s.at, valid = numberEnd(s.text, s.at)
	}
	if !valid {
		s.fail()
	}
}

// name reads a member's name and the colon after it. In the unquoted name, every lone surrogate
// is U+FFFD, as it is to some parsers. So two names that differ only in those are duplicates.
func (s *Scanner) name() (quoted Value, unquoted []byte) {
	if s.peek() != '"' {
		s.fail()
		return nil, nil
	}
	start := s.at
	if end := plainEnd(s.text, start+1); end < len(s.text) && s.text[end] == '"' {
		s.at = end + 1
		quoted, unquoted = s.text[start:s.at:s.at], s.text[start+1:end]
	} else if quoted = s.Value(); quoted != nil {
		unquoted, _ = unquote(quoted)
	}
	if !s.expect(':') {
		return nil, nil
	}
	if s.strict {
		s.keys = append(s.keys, key{unquoted, start})
	}
	return quoted, unquoted
}

// checkKeys refuses a duplicate among the keys of the object that has just ended, and forgets
// them. Outer is how many keys the objects around it have.
func (s *Scanner) checkKeys(outer int) {
	keys := s.keys[outer:]
	if s.err == nil {
		if at := duplicateAt(keys); at > 0 {
			s.err = fmt.Errorf("duplicate key at byte %d", at)
		}
	}
	clear(keys)
	s.keys = s.keys[:outer]
}

// duplicateAt returns the offset of a key that repeats an earlier one, or 0. It may reorder keys.
func duplicateAt(keys []key) int {
	const few = 32
	reach := few // how many keys before it each one is compared with
	if len(keys) > few {
		slices.SortFunc(keys, func(a, b key) int { return bytes.Compare(a.name, b.name) })
		reach = 1
	}
	for i := range keys {
		for j := max(0, i-reach); j < i; j++ {
			if bytes.Equal(keys[i].name, keys[j].name) {
				return max(keys[i].at, keys[j].at)
			}
		}
	}
	return 0
}
