package clientconfig

import (
	"bytes"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/configtext"
)

// tomlLanguage edits an entry whether it is a table, an inline table or dotted keys.
type tomlLanguage struct{}

func (tomlLanguage) meaning(text []byte) (rawjson.Value, error) { return configtext.TOML(text) }

func (tomlLanguage) comments(text []byte) []configtext.Span {
	return configtext.Outline(string(text)).Comments
}

// under returns the statements at or below path.
func under(text []byte, path ...string) []configtext.Statement {
	return slices.DeleteFunc(configtext.Outline(string(text)).Statements, func(s configtext.Statement) bool {
		return len(s.Path) < len(path) || !slices.Equal(s.Path[:len(path)], path)
	})
}

// extent gives each statement with the comment lines that follow it directly.
func (tomlLanguage) extent(text []byte, path []string) (spans []configtext.Span) {
	for _, s := range under(text, path...) {
		for next := lineEnd(text, s.End); bytes.HasPrefix(bytes.TrimLeft(text[next:], " \t"), []byte("#")); next = lineEnd(text, next) {
			s.End = next
		}
		spans = append(spans, s.Span)
	}
	return spans
}

func (tomlLanguage) add(text []byte, path []string, entry rawjson.Object) ([]byte, error) {
	// Nothing may be added to an inline table, though our parser would let it pass.
	if slices.ContainsFunc(under(text, path[0]), func(s configtext.Statement) bool { return !s.Header && len(s.Path) < len(path) }) {
		return nil, errUneditable
	}
	lines := append([]string{"[" + dotted(path...) + "]"}, pairs(nil, entry)...)
	breaks, gap := newline(text), ""
	if len(text) > 0 {
		if gap = breaks; !bytes.HasSuffix(text, []byte("\n")) {
			gap += breaks
		}
	}
	return splice(text, len(text), len(text), gap+strings.Join(lines, breaks)+breaks), nil
}

func (tomlLanguage) remove(text []byte, path []string) ([]byte, error) {
	return cut(text, under(text, path...)), nil
}

func (tomlLanguage) change(text []byte, path []string, set rawjson.Object, drop []string) ([]byte, error) {
	for _, m := range set {
		drop = append(drop, m.Name())
	}
	goes := func(s configtext.Statement) bool {
		return len(s.Path) > len(path) && slices.Contains(drop, s.Path[len(path)])
	}
	own := under(text, path...)
	// New keys go where a key or the header of the entry's own table is.
	at := slices.IndexFunc(own, func(s configtext.Statement) bool { return s.Table <= len(path) })
	if at < 0 {
		return nil, errUneditable
	}
	anchor := own[at]
	if !anchor.Header && len(anchor.Path) == len(path) {
		var members []string
		for _, m := range slices.DeleteFunc(anchor.Members, goes) {
			members = append(members, string(text[m.Start:m.End]))
		}
		inline := dotted(path[anchor.Table:]...) + " = { " + strings.Join(append(pairs(nil, set), members...), ", ") + " }"
		return splice(text, anchor.Start, anchor.End, commentsIn(text, anchor.Span)+inline), nil
	}
	gone := slices.DeleteFunc(slices.Clone(own), func(s configtext.Statement) bool { return !goes(s) })
	later := slices.DeleteFunc(slices.Clone(gone), func(s configtext.Statement) bool { return s.Start <= anchor.Start })
	margin, breaks := (&document{text: text}).margin(anchor.Start), newline(text)
	text = cut(text, later)
	end, added := lineEnd(text, anchor.End), ""
	if text[end-1] != '\n' {
		added = breaks
	}
	for _, pair := range pairs(path[anchor.Table:], set) {
		added += margin + pair + breaks
	}
	return cut(splice(text, end, end, added), gone[:len(gone)-len(later)]), nil
}

// cut takes out statements with their lines, and leaves their comments.
func cut(text []byte, statements []configtext.Statement) []byte {
	for _, s := range slices.Backward(statements) {
		start, end := lineStart(text, s.Start), lineEnd(text, s.End)
		kept := commentsIn(text, configtext.Span{Start: s.Start, End: end})
		if above := lineStart(text, max(0, start-1)); s.Header && kept == "" && len(bytes.TrimSpace(text[above:start])) == 0 {
			start = above // the blank line that set the table off
		}
		text = splice(text, start, end, kept)
	}
	return text
}

// commentsIn returns those of a span that starts with a statement, one a line.
func commentsIn(text []byte, span configtext.Span) (lines string) {
	part := text[span.Start:span.End]
	for _, comment := range configtext.Outline(string(part)).Comments {
		lines += string(part[comment.Start:comment.End]) + newline(text)
	}
	return lines
}

func pairs(prefix []string, object rawjson.Object) (lines []string) {
	for _, m := range object {
		lines = append(lines, dotted(append(slices.Clone(prefix), m.Name())...)+" = "+tomlValue(m.Value))
	}
	return lines
}

func dotted(keys ...string) string {
	keys = slices.Clone(keys)
	for i, key := range keys {
		if key == "" || strings.Trim(strings.ToLower(key), "abcdefghijklmnopqrstuvwxyz0123456789_-") != "" {
			keys[i] = tomlValue(rawjson.String(key))
		}
	}
	return strings.Join(keys, ".")
}

func tomlValue(v rawjson.Value) string {
	switch {
	case v.IsObject():
		return "{ " + strings.Join(pairs(nil, v.Object()), ", ") + " }"
	case v.IsArray():
		var elements []string
		for _, element := range v.Elements() {
			elements = append(elements, tomlValue(element))
		}
		return "[" + strings.Join(elements, ", ") + "]"
	}
	return strings.ReplaceAll(string(v), "\x7f", `\u007f`) // the one character that JSON leaves bare and TOML does not
}
