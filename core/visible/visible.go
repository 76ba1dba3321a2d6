// Package visible writes other people's text so that a person who must decide on
// it sees all of it, and a terminal acts on none of it.
//
// Known gap: letters that merely look alike, such as Latin and Cyrillic "a", are
// shown as they are.
package visible

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/toolgate/toolgate/core/rawjson"
)

const (
	// maxIndent is the depth past which JSON stays on one line, so that deep
	// nesting cannot multiply the size of what is shown.
	maxIndent = 12
	// brailleBlank draws nothing, though Unicode files it as a symbol.
	brailleBlank = '\u2800'
)

// Text returns text on one line, with a \u escape for each character that is
// invisible, controls a terminal or reorders its neighbours. Applied to JSON
// without white space, it gives JSON of the same value.
func Text(text string) string {
	var out strings.Builder
	for _, c := range text {
		write(&out, c)
	}
	return out.String()
}

// JSON returns v indented, with its strings escaped as by [Text]. The result is
// JSON of the same value, with members, numbers and escapes as they were written.
func JSON(v rawjson.Value) string {
	var (
		out             strings.Builder
		depth           int
		quoted, escaped bool
		opened          bool // whether the last token opened an object or array
	)
	newline := func(level int) {
		if depth <= maxIndent {
			out.WriteString("\n" + strings.Repeat("  ", level))
		}
	}
	for _, c := range string(v) {
		if quoted {
			quoted, escaped = escaped || c != '"', !escaped && c == '\\'
			write(&out, c)
			continue
		}
		if unicode.IsSpace(c) {
			continue
		}
		closes := c == '}' || c == ']'
		if closes && !opened {
			newline(depth - 1)
		} else if opened && !closes {
			newline(depth)
		}
		out.WriteRune(c)
		switch quoted, opened = c == '"', c == '{' || c == '['; {
		case opened:
			depth++
		case closes:
			depth--
		case c == ',':
			newline(depth)
		case c == ':':
			out.WriteByte(' ')
		}
	}
	return out.String()
}

func write(out *strings.Builder, c rune) {
	if unicode.IsPrint(c) && (c < utf8.RuneSelf || c != brailleBlank && !unicode.In(c, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)) {
		out.WriteRune(c)
		return
	}
	for _, unit := range utf16.AppendRune(nil, c) {
		fmt.Fprintf(out, `\u%04x`, unit)
	}
}
