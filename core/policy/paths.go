package policy

import (
	"errors"
	"fmt"
	"path"
	"strings"
	"unicode/utf8"

	"github.com/toolgate/toolgate/core/rawjson"
)

// maxGlobLength bounds the work for each byte of an argument.
const maxGlobLength = 256

// checkGlob refuses syntax that has a meaning in other glob dialects. Taken literally, it
// would silently keep the rule from matching.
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

// glob matches a text against a pattern. The result is doubt for a path with a ".." segment,
// which "/tmp/*" would otherwise match.
func glob(pattern, text string) truth {
	if strings.ContainsAny(pattern, `/\`) && hasParentSegment(text) {
		return doubt
	}
	return truthOf(matchGlob(pattern, text))
}

func hasParentSegment(text string) bool {
	for step := range strings.FieldsFuncSeq(text, func(c rune) bool { return c == '/' || c == '\\' }) {
		if step == ".." {
			return true
		}
	}
	return false
}

// matchGlob backtracks only to the latest star, so its time is linear in the text.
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

// within reports whether a path is the folder or lies below it, comparing them as text. The
// result is doubt if that holds only on a file system that ignores letter case.
func within(folder, file string) truth {
	folder, _ = cleanPath(folder)
	file, ok := cleanPath(file)
	if !ok || (folder[0] == '/') != (file[0] == '/') {
		return doubt
	}
	result := yes
	for want := range strings.SplitSeq(strings.TrimSuffix(folder, "/"), "/") {
		var got string
		if got, file, _ = strings.Cut(file, "/"); got == want {
			continue
		}
		if !rawjson.EqualFold(got, want) {
			return no
		}
		result = doubt
	}
	return result
}

// cleanPath resolves "." and ".." in an absolute path, Unix or Windows. It
// reports false for any other, and for one that systems read differently.
func cleanPath(name string) (string, bool) {
	drive := ""
	if len(name) > 2 && name[1] == ':' && 'a' <= name[0]|0x20 && name[0]|0x20 <= 'z' {
		drive, name = strings.ToUpper(name[:2]), strings.ReplaceAll(name[2:], `\`, "/")
	}
	if !path.IsAbs(name) || strings.ContainsAny(name, "\x00\\") {
		return "", false
	}
	return drive + path.Clean(name), true
}
