package tomlconfig

import (
	"strconv"
	"strings"
)

// maxDepth is far above any valid file's, and keeps the parser's work in bounds.
const maxDepth = 40

// place says where a key or a list's item was written.
type place struct {
	line  int
	keys  map[string]*place
	items []*place
	bare  string // the value as written, if it has no quotes or brackets
	set   bool   // it stood before an equals sign

	// The rest is for editing, in offsets into the text.
	form form
	// from and to enclose the key with its value, the list's item or the header.
	from, to int
	// open is where an inline value starts. last is the end of the last thing in
	// it, or in a header's section, which reaches up to until.
	open, last, until int
}

// form is how a table or a value came to be.
type form uint8

const (
	implied form = iota // by the header of a table within it
	headed
	dotted
	inline
)

type repetition struct {
	key         string
	line, again int
}

// outline adds what the TOML library lacks. That keeps one position for all of
// a list's items, and lets a repeated key silently replace a list, such as the
// first of two action_rules. The outline leaves syntax to the library: on any
// text it merely ends.
type outline struct {
	root     *place
	repeated *repetition // the first
	tooDeep  int         // the line, if any

	rest       string
	line, size int
}

func (o *outline) offset() int { return o.size - len(o.rest) }

func outlineOf(text string) *outline {
	o := &outline{root: &place{line: 1, form: headed, until: len(text)}, size: len(text), rest: strings.TrimPrefix(text, "\ufeff"), line: 1} // as the library does
	table, depth := o.root, 0
	for o.skipBlank(); o.rest != ""; o.skipBlank() {
		previous, from := table, o.offset()
		switch {
		case o.take("[["):
			var list *place
			list, depth = o.key(o.root, 0, false)
			table = &place{line: o.line}
			list.items = append(list.items, table)
			o.take("]]")
		case o.take("["):
			table, depth = o.key(o.root, 0, false)
			o.take("]")
		default:
			o.pair(table, depth)
			table.last = o.offset()
			continue
		}
		previous.until = from
		table.form, table.from, table.to, table.last, table.until = headed, from, o.offset(), o.offset(), o.size
	}
	return o
}

func (o *outline) pair(table *place, depth int) {
	from := o.offset()
	p, depth := o.key(table, depth, true)
	o.take("=")
	o.value(p, depth)
	p.from = from
}

// key follows a dotted key down from p. A list of tables leads into its latest.
func (o *outline) key(p *place, depth int, assigned bool) (*place, int) {
	for more := true; more && o.enter(depth); depth++ {
		o.skipBlank()
		if len(p.items) > 0 {
			p = p.items[len(p.items)-1]
		}
		name := unquote(o.token(".=]"))
		next, seen := p.keys[name]
		if !seen {
			if next = (&place{line: o.line}); p.keys == nil {
				p.keys = map[string]*place{}
			}
			p.keys[name] = next
		}
		o.rest = strings.TrimLeft(o.rest, " \t")
		more = o.take(".")
		sets := assigned && !more
		if seen && (next.set || sets) && o.repeated == nil {
			o.repeated = &repetition{name, next.line, o.line}
		}
		if assigned && !seen {
			next.form = dotted
		}
		p, next.set = next, sets
	}
	return p, depth
}

func (o *outline) value(p *place, depth int) {
	o.skipBlank()
	p.form, p.from, p.open = inline, o.offset(), o.offset()
	switch {
	case !o.enter(depth):
	case o.take("["):
		o.until(p, "]", func() {
			item := &place{line: o.line}
			p.items = append(p.items, item)
			o.value(item, depth+1)
		})
	case o.take("{"):
		o.until(p, "}", func() { o.pair(p, depth) })
	default:
		p.bare = o.token(",]}")
	}
	p.to = o.offset()
}

func (o *outline) until(p *place, end string, element func()) {
	for o.skipBlank(); o.rest != "" && !o.take(end); o.skipBlank() {
		if !o.take(",") {
			element()
			p.last = o.offset()
		}
	}
}

func (o *outline) enter(depth int) bool {
	if depth > maxDepth && o.tooDeep == 0 {
		o.tooDeep, o.rest = o.line, ""
	}
	return o.tooDeep == 0
}

// token reads a string, or else at least one byte up to one of ends.
func (o *outline) token(ends string) string {
	size := quotedSize(o.rest)
	if size == 0 && o.rest != "" {
		if size = 1 + strings.IndexAny(o.rest[1:], ends+"#\n"); size == 0 {
			size = len(o.rest)
		}
	}
	return strings.TrimSpace(o.advance(size))
}

// quotedSize returns the length of the string that text starts with, or zero.
func quotedSize(text string) int {
	for _, quote := range [...]string{`"""`, `'''`, `"`, `'`} {
		if !strings.HasPrefix(text, quote) {
			continue
		}
		for i := len(quote); i < len(text); i++ {
			switch {
			case text[i] == '\\' && quote[0] == '"':
				i++
			case len(quote) > 1 && strings.HasPrefix(text[i:], quote+quote[:1]): // a quote just before the closing three
			case strings.HasPrefix(text[i:], quote):
				return i + len(quote)
			}
		}
		return len(text)
	}
	return 0
}

func unquote(key string) string {
	if strings.HasPrefix(key, "'") {
		return strings.Trim(key, "'")
	}
	if name, err := strconv.Unquote(key); err == nil {
		return name
	}
	return key
}

func (o *outline) skipBlank() {
	for {
		o.advance(len(o.rest) - len(strings.TrimLeft(o.rest, " \t\r\n")))
		if !strings.HasPrefix(o.rest, "#") {
			return
		}
		comment, _, _ := strings.Cut(o.rest, "\n")
		o.advance(len(comment))
	}
}

func (o *outline) take(prefix string) (found bool) {
	o.rest, found = strings.CutPrefix(o.rest, prefix)
	return found
}

func (o *outline) advance(size int) string {
	passed := o.rest[:size]
	o.rest, o.line = o.rest[size:], o.line+strings.Count(passed, "\n")
	return passed
}
