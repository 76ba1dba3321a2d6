package jsonrpc

import (
	"bytes"
	"fmt"

	"github.com/toolgate/toolgate/core/rawjson"
)

// Sniffer finds the id and kind of a message that cannot be parsed or is too large to keep, in
// constant memory. It only counts quotes and brackets. It must see the whole text, because
// some SDKs write the id last. The zero Sniffer is ready for one message.
type Sniffer struct {
	depth             int
	inString, escaped bool
	foreign           bool
	field             []byte // the start of the top-level key or value being read
	key               string // without quotes and escapes
	id                ID
	method            string

	hasVersion, hasMethod, hasOutcome bool
}

func sniff(text []byte) *Sniffer {
	s := new(Sniffer)
	s.Feed(text)
	return s
}

// sniffBroken is like sniff, but also finds an id that comes after a result with an unbalanced quote.
func sniffBroken(text []byte) *Sniffer {
	s := sniff(text)
	tail := bytes.LastIndex(text, []byte(`"jsonrpc"`))
	if s.id != nil || tail < 0 || !bytes.HasPrefix(text, []byte(`{"result":`)) && !bytes.HasPrefix(text, []byte(`{"error":`)) {
		return s
	}
	s = sniff([]byte(`{"result":0,`))
	s.Feed(text[tail:])
	return s
}

// Feed takes the next part of the text.
func (s *Sniffer) Feed(text []byte) {
	for _, c := range text {
		switch {
		case s.foreign:
			return
		case s.inString:
			s.inString, s.escaped = s.escaped || c != '"', !s.escaped && c == '\\'
			s.keep(c)
		case s.depth == 0:
			s.outside(c)
		default:
			s.inside(c)
		}
	}
}

// TooLarge returns the error for a message over [MaxSize].
func (s *Sniffer) TooLarge() *Malformed {
	return s.malformed(CodeInvalidRequest, fmt.Sprintf("the message is larger than %d MiB", MaxSize>>20))
}

func (s *Sniffer) outside(c byte) {
	switch {
	case s.hasVersion && s.id != nil: // trailing data tells us nothing more
	case c == '{':
		s.depth = 1
	case c > ' ':
		s.foreign = !s.hasVersion
	}
}

func (s *Sniffer) inside(c byte) {
	switch {
	case s.depth == 1 && c == ':':
		key, _ := rawjson.Parse(s.field)
		s.key, _ = key.Text()
		s.field = s.field[:0]
	case s.depth == 1 && c == ',':
		s.endMember()
	case c == '}' || c == ']':
		if s.depth--; s.depth == 0 {
			s.endMember()
		}
	case c == '{' || c == '[':
		s.depth++
	case c <= ' ' && len(s.field) == 0: // leading white space would use up the room in s.field
	default:
		s.inString = c == '"'
		s.keep(c)
	}
}

func (s *Sniffer) keep(c byte) {
	if s.depth == 1 && len(s.field) <= maxIDSize {
		s.field = append(s.field, c)
	}
}

func (s *Sniffer) endMember() {
	switch s.key {
	case "jsonrpc":
		s.hasVersion = true
	case "method":
		s.hasMethod = s.hasMethod || !bytes.HasPrefix(s.field, []byte("null")) // some servers write a null method in a response
		method, _ := rawjson.Parse(s.field)
		s.method, _ = method.Text()
	case "result", "error":
		s.hasOutcome = true
	case "id":
		if id, err := rawjson.Parse(s.field); err == nil && validID(id) && s.id == nil {
			s.id = bytes.Clone(id)
		}
	}
	s.key, s.field = "", s.field[:0]
}

func (s *Sniffer) malformed(code int64, reason string) *Malformed {
	s.endMember()
	e := &Malformed{Code: code, Reason: reason, ID: s.id, Method: s.method, Foreign: !s.hasVersion}
	switch {
	case s.hasMethod && s.id != nil:
		e.Kind = Request
	case s.hasMethod:
		e.Kind = Notification
	case s.hasOutcome:
		e.Kind = Response
	}
	return e
}
