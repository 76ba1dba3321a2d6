package tomlconfig

import "github.com/toolgate/toolgate/core/store/configtext"

// place says where a key or a list's item was written.
type place struct {
	line  int
	keys  map[string]*place
	items []*place
	bare  string // the value as written, for the digits of a number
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
// first of two action_rules.
type outline struct {
	root     *place
	repeated *repetition // the first
	tooDeep  int         // the line, if any

	text string
}

func outlineOf(text string) *outline {
	layout := configtext.Outline(text)
	o := &outline{root: &place{line: 1, form: headed, until: len(text)}, tooDeep: layout.TooDeep, text: text}
	table := o.root
	for _, s := range layout.Statements {
		if !s.Header {
			o.pair(table, s)
			continue
		}
		table.until = s.Start
		if table = o.follow(o.root, s.Path, s); s.List {
			item := &place{line: s.Line}
			table.items, table = append(table.items, item), item
		}
		table.form, table.from, table.to, table.last, table.until = headed, s.Start, s.End, s.End, len(text)
	}
	return o
}

func (o *outline) pair(table *place, s configtext.Statement) {
	o.value(o.follow(table, s.Path[s.Table:], s), s)
	table.last = s.End
}

// follow goes down from p along a statement's keys. A list of tables leads into its latest.
func (o *outline) follow(p *place, keys []string, s configtext.Statement) *place {
	for i, name := range keys {
		if len(p.items) > 0 {
			p = p.items[len(p.items)-1]
		}
		next, seen := p.keys[name]
		if !seen {
			if next = (&place{line: s.Line}); p.keys == nil {
				p.keys = map[string]*place{}
			}
			p.keys[name] = next
		}
		sets := !s.Header && i == len(keys)-1
		if seen && (next.set || sets) && o.repeated == nil {
			o.repeated = &repetition{name, next.line, s.Line}
		}
		if !s.Header && !seen {
			next.form = dotted
		}
		p, next.set = next, sets
	}
	return p
}

func (o *outline) value(p *place, s configtext.Statement) {
	p.form, p.from, p.open, p.to, p.bare = inline, s.Start, s.Value, s.End, o.text[s.Value:s.End]
	for _, member := range s.Members {
		o.pair(p, member)
	}
	for _, written := range s.Items {
		item := &place{line: written.Line}
		p.items, p.last = append(p.items, item), written.End
		o.value(item, written)
	}
}
