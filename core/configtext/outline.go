package configtext

import (
	"slices"
	"strconv"
	"strings"
)

// Span is a range of bytes.
type Span struct{ Start, End int }

// Statement is a table's header, or a key with its value. A comment at the end
// of its last line is not part of it.
type Statement struct {
	Span
	// Path leads from the root. Its first Table keys are those of the header in force.
	Path   []string
	Table  int
	Header bool
	// Members are the pairs of a value that is an inline table.
	Members []Statement
}

// Layout says where things stand in a TOML document.
type Layout struct {
	Statements []Statement
	Comments   []Span
}

// Outline leaves syntax to [TOML]: on text that is not valid it merely ends.
func Outline(text string) (Layout, error) {
	s := &scanner{text: text}
	var table []string
	for s.skipBlank(); s.more(); s.skipBlank() {
		start := s.at
		if !s.take("[") {
			s.Statements = append(s.Statements, s.pair(table, 0))
			continue
		}
		s.take("[")
		table = s.key(nil)
		s.take("]")
		s.take("]")
		s.Statements = append(s.Statements, Statement{Span: Span{start, s.at}, Path: table, Table: len(table), Header: true})
	}
	return s.Layout, s.err
}

type scanner struct {
	Layout
	text string
	at   int
	err  error
}

func (s *scanner) more() bool { return s.at < len(s.text) && s.err == nil }

func (s *scanner) take(prefix string) bool {
	found := strings.HasPrefix(s.text[s.at:], prefix)
	if found {
		s.at += len(prefix)
	}
	return found
}

func (s *scanner) skip(set string) { s.at = len(s.text) - len(strings.TrimLeft(s.text[s.at:], set)) }

func (s *scanner) skipBlank() {
	for s.skip(" \t\r\n"); strings.HasPrefix(s.text[s.at:], "#"); s.skip(" \t\r\n") {
		comment, _, _ := strings.Cut(s.text[s.at:], "\n")
		s.Comments = append(s.Comments, Span{s.at, s.at + len(strings.TrimSuffix(comment, "\r"))})
		s.at += len(comment)
	}
}

func (s *scanner) pair(table []string, depth int) Statement {
	start := s.at
	path := s.key(table)
	s.take("=")
	members := s.value(path, depth)
	return Statement{Span: Span{start, s.at}, Path: path, Table: len(table), Members: members}
}

func (s *scanner) key(table []string) []string {
	path := slices.Clone(table)
	for dotted := true; dotted && s.more(); dotted = s.take(".") {
		s.skip(" \t")
		name := s.token(".=]")
		if unquoted, err := strconv.Unquote(name); err == nil && name[0] == '"' {
			name = unquoted
		} else {
			name = strings.TrimSuffix(strings.TrimPrefix(name, "'"), "'")
		}
		if path = append(path, name); len(path) > maxDepth {
			s.err = errTooDeep
		}
		s.skip(" \t")
	}
	return path
}

func (s *scanner) value(path []string, depth int) (members []Statement) {
	switch s.skip(" \t"); {
	case depth >= maxDepth:
		s.err = errTooDeep
	case s.take("["):
		s.until("]", func() { s.value(path, depth+1) })
	case s.take("{"):
		s.until("}", func() { members = append(members, s.pair(path, depth+1)) })
	default:
		s.token(",]}")
	}
	return members
}

func (s *scanner) until(end string, element func()) {
	for s.skipBlank(); s.more() && !s.take(end); s.skipBlank() {
		if !s.take(",") {
			element()
		}
	}
}

// token passes a string, or else at least one byte and all up to one of ends.
func (s *scanner) token(ends string) string {
	start, rest := s.at, s.text[s.at:]
	for _, quote := range [...]string{`"""`, `'''`, `"`, `'`} {
		if s.take(quote) {
			s.closeString(quote)
			return s.text[start:s.at]
		}
	}
	if end := strings.IndexAny(rest, ends+"#\n"); end >= 0 {
		rest = rest[:end]
	}
	s.at = min(len(s.text), start+max(1, len(strings.TrimRight(rest, " \t\r"))))
	return s.text[start:s.at]
}

func (s *scanner) closeString(quote string) {
	for s.more() && !s.take(quote) {
		if quote[0] == '"' {
			s.take(`\`)
		}
		s.at = min(len(s.text), s.at+1)
	}
	if len(quote) > 1 {
		s.skip(quote[:1]) // its text may end in quotes
	}
}
