package plaintext

import (
	"strings"
	"unicode"

	"github.com/toolgate/toolgate/core/rawjson"
)

// maxIndent is the depth past which JSON stays on one line, so that deep nesting
// cannot multiply the size of what is shown.
const maxIndent = 12

// JSON returns v indented, with its strings escaped as by [Line]. The result is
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
			out.WriteRune(c)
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
	return Lines(out.String())
}
