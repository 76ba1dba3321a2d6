package configtext

import (
	"fmt"
	"strings"
	"unicode"
)

// lookalikeOn names, for the end of an error, the first character of a line that looks
// like a plain one or like none, as text from a web page has. It is empty if there is none.
func lookalikeOn(text []byte, line int) string {
	for written := range strings.Lines(string(text)) {
		if line--; line > 0 {
			continue
		}
		for _, c := range written {
			if kind := lookalike(c); kind != "" {
				return fmt.Sprintf("; the line has %s (%U), so type it anew", kind, c)
			}
		}
		break
	}
	return ""
}

func lookalike(c rune) (kind string) {
	switch {
	case c == '\u00a0' || c == '\u202f':
		return "a no-break space"
	case strings.ContainsRune("“”„‘’", c):
		return "a curly quote"
	case c > unicode.MaxASCII && unicode.IsSpace(c):
		return "an unusual space"
	case unicode.Is(unicode.Cf, c):
		return "an invisible character"
	}
	return ""
}
