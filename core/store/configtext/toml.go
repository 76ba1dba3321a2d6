package configtext

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/toolgate/toolgate/core/rawjson"
)

// TOML returns a document as JSON, with its keys in the order of the text. What
// JSON lacks, such as a date, becomes a string.
func TOML(text []byte) (rawjson.Value, error) {
	if Outline(string(text)).TooDeep > 0 {
		return nil, tooDeep(MaxTOMLDepth)
	}
	var document map[string]any
	meta, err := toml.Decode(string(text), &document)
	if err != nil {
		syntax, _ := errors.AsType[toml.ParseError](err)
		line := max(1, syntax.Position.Line)
		return nil, fmt.Errorf("line %d: it is not valid TOML%s", line, lookalikeOn(text, line))
	}
	order := keyOrder{}
	for i, key := range slices.Backward(meta.Keys()) {
		for depth := range key {
			order[strings.Join(key[:depth+1], "\x00")+"\x00"] = i
		}
	}
	return order.encode("", document), nil
}

// keyOrder holds where each path first appears.
type keyOrder map[string]int

func (o keyOrder) encode(path string, value any) rawjson.Value {
	switch value := value.(type) {
	case map[string]any:
		byPlace := func(a, b string) int { return cmp.Or(o[path+a+"\x00"]-o[path+b+"\x00"], cmp.Compare(a, b)) }
		var members []string
		for _, key := range slices.SortedFunc(maps.Keys(value), byPlace) {
			members = append(members, string(rawjson.String(key))+":"+string(o.encode(path+key+"\x00", value[key])))
		}
		return rawjson.Value("{" + strings.Join(members, ",") + "}")
	case []map[string]any:
		return encodeList(o, path, value)
	case []any:
		return encodeList(o, path, value)
	case bool, int64:
		return rawjson.Encode(value)
	case float64:
		if !math.IsNaN(value) && !math.IsInf(value, 0) {
			return rawjson.Encode(value)
		}
	}
	return rawjson.String(fmt.Sprint(value))
}

func encodeList[T any](o keyOrder, path string, items []T) rawjson.Value {
	values := make([]rawjson.Value, len(items))
	for i, item := range items {
		values[i] = o.encode(path, item)
	}
	return rawjson.Array(values...)
}

// Span is a range of bytes.
type Span struct{ Start, End int }

// MaxTOMLDepth is far above any real file's, and keeps the parser's work in bounds.
const MaxTOMLDepth = 40

// Statement is a table's header, a key with its value, or an item of a list. A
// comment at the end of its last line is not part of it.
type Statement struct {
	Span
	Line int
	// Path leads from the root. Its first Table keys are those of the table that it is in, or heads.
	Path  []string
	Table int
	// Header is set for [name], and with List for [[name]].
	Header, List bool
	// Value is where the value starts. Members are its pairs, or Items its items.
	Value          int
	Members, Items []Statement
}

// Layout says where things stand in a TOML document.
type Layout struct {
	Statements []Statement
	Comments   []Span
	// TooDeep is the line at which the nesting passed the limit and reading stopped, or zero.
	TooDeep int
}

// Outline finds the statements and comments of a TOML text. It does not check the syntax, but ends on any text.
func Outline(text string) Layout {
	s := &scanner{text: text}
	s.consume("\ufeff") // The TOML library skips it too.
	var table []string
	for s.skipBlank(); s.more(); s.skipBlank() {
		statement := s.begin(table)
		if statement.Header = s.consume("["); statement.Header {
			statement.List = s.consume("[")
			table = s.key(nil)
			s.consume("]")
			s.consume("]")
			statement.Path, statement.Table, statement.End = table, len(table), s.at
		} else {
			statement = s.pair(table, 0)
		}
		s.Statements = append(s.Statements, statement)
	}
	return s.Layout
}

// SkipBlank returns the first offset from at on that is not space or part of a TOML comment.
func SkipBlank(text string, at int) int {
	s := &scanner{text: text, at: at}
	s.skipBlank()
	return s.at
}

type scanner struct {
	Layout
	text string
	at   int
	// breaks is the number of line ends before counted.
	breaks, counted int
}

func (s *scanner) line() int {
	s.breaks, s.counted = s.breaks+strings.Count(s.text[s.counted:s.at], "\n"), s.at
	return s.breaks + 1
}

func (s *scanner) begin(table []string) Statement {
	return Statement{Span: Span{Start: s.at}, Line: s.line(), Path: table, Table: len(table)}
}

func (s *scanner) withinDepth(depth int) bool {
	if depth > MaxTOMLDepth && s.TooDeep == 0 {
		s.TooDeep = s.line()
	}
	return s.TooDeep == 0
}

func (s *scanner) more() bool { return s.at < len(s.text) && s.TooDeep == 0 }

func (s *scanner) consume(prefix string) bool {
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

// pair reads "key = value" within that many lists.
func (s *scanner) pair(table []string, lists int) Statement {
	pair := s.begin(table)
	pair.Path = s.key(table)
	s.consume("=")
	return s.value(pair, lists)
}

func (s *scanner) key(table []string) []string {
	path := slices.Clone(table)
	for dotted := true; dotted && s.more() && s.withinDepth(len(path)+1); dotted = s.consume(".") {
		s.skip(" \t")
		name := s.token(".=]")
		if unquoted, err := strconv.Unquote(name); err == nil && name[0] == '"' {
			name = unquoted
		} else {
			name = strings.TrimSuffix(strings.TrimPrefix(name, "'"), "'")
		}
		path = append(path, name)
		s.skip(" \t")
	}
	return path
}

func (s *scanner) value(of Statement, lists int) Statement {
	s.skip(" \t")
	switch of.Value = s.at; {
	case !s.withinDepth(len(of.Path) + lists):
	case s.consume("["):
		s.until("]", func() { of.Items = append(of.Items, s.value(s.begin(of.Path), lists+1)) })
	case s.consume("{"):
		s.until("}", func() { of.Members = append(of.Members, s.pair(of.Path, lists)) })
	default:
		s.token(",]}")
	}
	of.End = s.at
	return of
}

func (s *scanner) until(end string, element func()) {
	for s.skipBlank(); s.more() && !s.consume(end); s.skipBlank() {
		if !s.consume(",") {
			element()
		}
	}
}

// token passes a string, or else at least one byte and all up to one of ends.
func (s *scanner) token(ends string) string {
	start, rest := s.at, s.text[s.at:]
	for _, quote := range [...]string{`"""`, `'''`, `"`, `'`} {
		if s.consume(quote) {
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
	for s.more() && !s.consume(quote) {
		if quote[0] == '"' {
			s.consume(`\`)
		}
		s.at = min(len(s.text), s.at+1)
	}
	if len(quote) > 1 {
		s.skip(quote[:1]) // A multi-line string may end in further quotes.
	}
}
