package tomlconfig

import (
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/store/configtext"
)

// draft is the text of a valid TOML file under edit. An edit touches only the
// characters that it is about, in whichever way their table is written.
type draft struct {
	text    string
	newline string
}

func newDraft(text string) *draft {
	if strings.Contains(text, "\r\n") {
		return &draft{text, "\r\n"}
	}
	return &draft{text, "\n"}
}

// trail returns the places from the top down along path, as far as they exist.
func (d *draft) trail(path []string) []*place {
	places := []*place{outlineOf(d.text).root}
	for _, key := range path {
		next := places[len(places)-1].keys[key]
		if next == nil {
			break
		}
		places = append(places, next)
	}
	return places
}

// find returns nil if nothing is at path.
func (d *draft) find(path []string) *place {
	if places := d.trail(path); len(places) > len(path) {
		return places[len(path)]
	}
	return nil
}

func (d *draft) insert(at int, text string) {
	d.text = d.text[:at] + strings.ReplaceAll(text, "\n", d.newline) + d.text[at:]
}

// set adds "key = value" to the table at path, and makes the table if need be.
func (d *draft) set(path []string, pair string) {
	places := d.trail(path)
	depth := len(places) - 1
	for places[depth].form != headed && places[depth].form != inline {
		depth--
	}
	host, exists := places[depth], len(places) > len(path)
	dottedPair := strings.Join(append(slices.Clone(path[depth:]), pair), ".")
	switch {
	case host.form == inline:
		d.addInline(host, dottedPair)
	case exists && places[len(path)].form != implied:
		d.addLines(d.sectionEnd(host), dottedPair)
	case depth == 0:
		d.addLines(len(d.text), "\n["+strings.Join(path, ".")+"]\n"+pair)
	default:
		d.addLines(d.sectionEnd(host), "\n["+strings.Join(path, ".")+"]\n"+pair)
	}
}

// push adds an item to the list at path. A table is given as its pairs.
func (d *draft) push(path []string, item string, pairs ...string) {
	if pairs != nil {
		item = "{ " + strings.Join(pairs, ", ") + " }"
	}
	switch list := d.find(path); {
	case list == nil:
		d.set(path[:len(path)-1], path[len(path)-1]+" = ["+item+"]")
	case list.form == inline:
		d.addInline(list, item)
	default:
		d.addLines(len(d.text), "\n[["+strings.Join(path, ".")+"]]\n"+strings.Join(pairs, "\n"))
	}
}

func (d *draft) addLines(at int, lines string) {
	if at > 0 && d.text[at-1] != '\n' {
		lines = "\n" + lines
	}
	d.insert(at, lines+"\n")
}

func (d *draft) addInline(p *place, element string) {
	closing := d.lineStart(p.to - 1)
	switch {
	case closing > p.open && isBlank(d.text[closing:p.to-1]):
		d.insert(closing, "  "+element+",\n")
		if _, found := d.commaAfter(p.last); p.last > 0 && !found {
			d.insert(p.last, ",")
		}
	case p.last > 0:
		d.insert(p.last, ", "+element)
	default:
		d.insert(p.open+1, element)
	}
}

// sectionEnd leaves the next header the comments right above it, and the blank lines above those.
func (d *draft) sectionEnd(p *place) int {
	end := p.until
	retreat := func(over func(line string) bool) {
		for end > 0 && d.lineStart(end-1) >= p.last && over(strings.TrimSpace(d.text[d.lineStart(end-1):end])) {
			end = d.lineStart(end - 1)
		}
	}
	if end < len(d.text) {
		end = d.lineStart(end)
		retreat(func(line string) bool { return strings.HasPrefix(line, "#") })
	}
	retreat(isBlank)
	return end
}

func (d *draft) lineStart(at int) int { return strings.LastIndexByte(d.text[:at], '\n') + 1 }

func (d *draft) commaAfter(at int) (int, bool) {
	at = configtext.SkipBlank(d.text, at)
	return at, strings.HasPrefix(d.text[at:], ",")
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }

// remove takes out a value or a table with all that is in it, and leaves comments around it.
func (d *draft) remove(p *place) {
	parts := written(p)
	slices.SortFunc(parts, func(a, b *place) int { return b.from - a.from })
	for _, part := range parts {
		d.cut(part)
	}
}

// written returns the headers and the outermost values that make up a place.
func written(p *place) (parts []*place) {
	if p.form == inline || p.form == headed {
		parts = append(parts, p)
	}
	if p.form == inline {
		return parts
	}
	for _, member := range p.keys {
		parts = append(parts, written(member)...)
	}
	for _, item := range p.items {
		parts = append(parts, written(item)...)
	}
	return parts
}

func (d *draft) cut(p *place) {
	before, after := d.text[:p.from], d.text[p.to:]
	if comma, found := d.commaAfter(p.to); found {
		after = strings.TrimLeft(d.text[p.to:comma]+d.text[comma+1:], " \t")
	} else if bare := strings.TrimRight(before, " \t"); strings.HasSuffix(bare, ",") {
		before = strings.TrimSuffix(bare, ",")
	}
	start := strings.LastIndexByte(before, '\n') + 1
	if line, rest, _ := strings.Cut(after, "\n"); isBlank(before[start:]) && isBlank(line) {
		before, after = before[:start], rest
		if p.form == headed && (before == d.newline || strings.HasSuffix(before, d.newline+d.newline)) {
			before = strings.TrimSuffix(before, d.newline)
		}
	}
	d.text = before + after
}

// prune removes the brackets or headers along path under which not even a comment is left.
func (d *draft) prune(path []string) {
	for ; len(path) > 0; path = path[:len(path)-1] {
		switch p := d.find(path); {
		case p == nil:
		case p.form == inline && isBlank(d.text[p.open+1:p.to-1]), p.form == headed && isBlank(d.text[p.to:max(p.to, d.sectionEnd(p))]):
			d.cut(p)
		}
	}
}
