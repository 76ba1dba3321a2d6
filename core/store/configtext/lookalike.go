package configtext

import (
	"fmt"
	"strings"
	"unicode"
)

// lookalikeOn returns a hint to append to an error, or nothing. The hint names the first character
// of a line that is invisible or only looks like ASCII, as happens in text copied from a web page.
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
