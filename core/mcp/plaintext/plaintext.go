// Package plaintext makes other people's text safe to show to a person.
package plaintext

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
)

// Line writes each character that could move a cursor, reorder text or hide
// itself as a \u escape. JSON keeps its meaning, unless it has such a character
// as white space between tokens.
func Line(text string) string { return escape(text, "") }

// Lines is like [Line], but keeps line feeds and tabs.
func Lines(text string) string { return escape(strings.ReplaceAll(text, "\r\n", "\n"), "\n\t") }

func escape(text, keep string) string {
	var out strings.Builder
	for _, r := range text {
		if visible(r) || strings.ContainsRune(keep, r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

func visible(r rune) bool {
	const blankBraille = '\u2800'
	return unicode.IsPrint(r) && r != blankBraille && !unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
}
