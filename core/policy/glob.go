package policy

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// maxGlobLength bounds the work for each byte of an argument.
const maxGlobLength = 256

// checkGlob refuses what other dialects give a meaning, since taking it
// literally would switch the rule off.
func checkGlob(pattern string) error {
	if len(pattern) > maxGlobLength {
		return fmt.Errorf("a glob has at most %d bytes", maxGlobLength)
	}
	for i := 0; i < len(pattern); i++ {
		switch pattern[i] {
		case '[', '{':
			return errors.New(`a glob has only the wildcards * and ?; list alternatives under any, or write \[ and \{ for the characters themselves`)
		case '\\':
			if i++; i == len(pattern) || !strings.ContainsAny(pattern[i:i+1], `*?[]{}\`) {
				return errors.New(`in a glob, \ must come before one of * ? [ ] { } \`)
			}
		}
	}
	return nil
}

// glob doubts a path that climbs, which "/tmp/*" would else take for its own.
func glob(pattern, text string) truth {
	if strings.ContainsAny(pattern, `/\`) && climbs(text) {
		return doubt
	}
	return known(matchGlob(pattern, text))
}

func climbs(text string) bool {
	for step := range strings.FieldsFuncSeq(text, func(c rune) bool { return c == '/' || c == '\\' }) {
		if step == ".." {
			return true
		}
	}
	return false
}

// matchGlob only ever returns to the latest star, so its time is linear in the text.
func matchGlob(pattern, text string) bool {
	var starPattern, starText string
	starred := false
	for text != "" {
		if rest, ok := strings.CutPrefix(pattern, "*"); ok {
			if rest == "" {
				return true
			}
			pattern, starPattern, starText, starred = rest, rest, text, true
			continue
		}
		literal := strings.TrimPrefix(pattern, `\`)
		switch {
		case strings.HasPrefix(pattern, "?"):
			pattern, text = pattern[1:], afterRune(text)
		case literal != "" && literal[0] == text[0]:
			pattern, text = literal[1:], text[1:]
		case starred:
			starText = afterRune(starText)
			pattern, text = starPattern, starText
		default:
			return false
		}
	}
	return strings.TrimLeft(pattern, "*") == ""
}

func afterRune(text string) string {
	_, size := utf8.DecodeRuneInString(text)
	return text[size:]
}
