package rawjson

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// MaxDepth is how deeply arrays and objects may nest.
const MaxDepth = 10_000

// Scanner validates one JSON text in a single pass while its caller picks out
// the parts that it needs. It refuses duplicate keys, bytes that are not UTF-8,
// trailing data and nesting past [MaxDepth]. It lets an escaped lone surrogate
// pass, since JavaScript writes one whenever it cuts a string inside an emoji.
//
// After the first error, reads return nothing, and Finish reports that error.
type Scanner struct {
	text    []byte
	source  bytes.Buffer // the one kind of reader that jsontext does not copy
	decoder jsontext.Decoder
	err     error
}

var (
	scanners = sync.Pool{New: func() any { return new(Scanner) }}

	strict  = []jsontext.Options{jsontext.AllowInvalidUTF8(true)}
	lenient = []jsontext.Options{jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)}
)

// NewScanner starts on text. The caller must end with Finish.
func NewScanner(text []byte) *Scanner {
	s := newScanner(text, strict)
	if !utf8.Valid(text) {
		s.err = errors.New("the text is not UTF-8")
	}
	return s
}

func newLenientScanner(v Value) *Scanner { return newScanner(v, lenient) }

func newScanner(text []byte, options []jsontext.Options) *Scanner {
	s := scanners.Get().(*Scanner) //nolint:errcheck,forcetypeassert // the pool holds nothing else
	s.text, s.source, s.err = text, *bytes.NewBuffer(text), nil
	s.decoder.Reset(&s.source, options...)
	return s
}

// AtObject reports whether the next value is an object.
func (s *Scanner) AtObject() bool { return s.err == nil && s.decoder.PeekKind() == '{' }

// Value reads the next value whole.
func (s *Scanner) Value() Value {
	if s.err != nil {
		return nil
	}
	var read jsontext.Value
	if read, s.err = s.decoder.ReadValue(); s.err != nil {
		return nil
	}
	end := s.offset()
	return s.text[end-len(read) : end : end]
}

// Object reads the next value, an object, appends its members to members, and
// also returns its text. If read is not nil, it consumes each member's value.
func (s *Scanner) Object(members Object, read func(Member) Value) (Object, Value) {
	s.token()
	start := s.offset() - 1
	for s.err == nil && s.decoder.PeekKind() != '}' {
		m := Member{quoted: s.Value()}
		if s.err != nil {
			break
		}
		m.name, _ = unquote(m.quoted) // a lone surrogate matches no name that we look for
		if read != nil {
			m.Value = read(m)
		} else {
			m.Value = s.Value()
		}
		members = append(members, m)
	}
	if s.token(); s.err != nil {
		return nil, nil
	}
	return members, s.text[start:s.offset():s.offset()]
}

func (s *Scanner) elements(limit int) []Value {
	elements := []Value{}
	s.token()
	for s.err == nil && s.decoder.PeekKind() != ']' {
		if elements = append(elements, s.Value()); len(elements) == limit {
			return elements
		}
	}
	if s.token(); s.err != nil {
		return nil
	}
	return elements
}

// Finish ends the scan and returns its first error, which quotes none of the text.
func (s *Scanner) Finish() error {
	defer s.release()
	if s.err != nil {
		return describe(s.err)
	}
	if len(bytes.TrimLeft(s.text[s.offset():], " \t\r\n")) > 0 {
		return fmt.Errorf("data follows the value that ends at byte %d", s.offset())
	}
	return nil
}

func (s *Scanner) token() {
	if s.err == nil {
		_, s.err = s.decoder.ReadToken()
	}
}

func (s *Scanner) offset() int { return int(s.decoder.InputOffset()) }

// release returns the scanner to the pool, without a reference to the text, which may be 64
// MiB.
func (s *Scanner) release() {
	s.text, s.source = nil, bytes.Buffer{}
	s.decoder.Reset(&s.source)
	scanners.Put(s)
}

func describe(err error) error {
	syntax, located := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the JSON ends early")
	case !located:
		return err
	case errors.Is(err, jsontext.ErrDuplicateName):
		return fmt.Errorf("duplicate key at byte %d", syntax.ByteOffset)
	case strings.Contains(syntax.Err.Error(), "max depth"): // jsontext exports no such error
		return fmt.Errorf("nesting is deeper than %d levels", MaxDepth)
	}
	return fmt.Errorf("invalid JSON at byte %d", syntax.ByteOffset)
}
