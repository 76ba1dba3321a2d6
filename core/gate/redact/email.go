package redact

import (
	"bytes"
	"slices"
	"unicode"
	"unicode/utf8"
)

// notDomains are endings after which name@something is a file, a unit or a
// member in source code.
var notDomains = []string{
	"css", "gif", "go", "html", "jpeg", "jpg", "js", "json", "jsx", "lock", "md", "mjs", "patch", "png", "service",
	"shape", "socket", "svg", "tar", "tgz", "timer", "ts", "tsx", "txt", "webp", "yaml", "yml", "zip",
}

func findEmails(spans []span, text []byte) []span {
	for at := indexFrom(text, 0, "@"); at < len(text); at = indexFrom(text, at+1, "@") {
		start, end := mailboxStart(text, at), domainEnd(text, at+1)
		if start == at || end == 0 || string(text[start:at]) == "git" {
			continue
		}
		if _, inURL := loginBefore(text, at); !inURL {
			spans = append(spans, span{start, end, Email})
		}
	}
	return spans
}

// inAddress accepts letters of scripts that put spaces between words: in the
// others nothing shows where an address ends.
func inAddress(r rune, ascii class) bool {
	if r < utf8.RuneSelf {
		return classes[r]&ascii != 0
	}
	return unicode.In(r, unicode.Latin, unicode.Cyrillic, unicode.Greek)
}

func mailboxStart(text []byte, at int) int {
	start := at
	for {
		r, size := utf8.DecodeLastRune(text[:start])
		apostrophe := r == '\'' && start < at && letter.at(text, start-2) && !alphanumeric.at(text, start-3) && byteAt(text, start-2)|0x20 == 'o'
		if !inAddress(r, dotted|plus|percent) && !apostrophe {
			return (dot | dash | plus).end(text, start) // such as a diff's mark
		}
		start -= size
	}
}

// domainEnd returns 0 if no mail domain starts here.
func domainEnd(text []byte, start int) int {
	end := start
	for {
		r, size := utf8.DecodeRune(text[end:])
		if !inAddress(r, alphanumeric|dash|dot) || r == '.' && byteAt(text, end+1) == '.' {
			break
		}
		end += size
	}
	end = max(start, (dot|dash).start(text, end))
	lastDot := bytes.LastIndexByte(text[start:end], '.')
	ending := text[start+lastDot+1 : end]
	isCode := byteAt(text, end) == '(' || byteAt(text, end) == '_'
	if lastDot < 1 || len(ending) < 2 || isCode || bytes.ContainsAny(ending, "0123456789") && !hasPrefix(ending, "xn--") ||
		isVersion(text[start:end]) || slices.ContainsFunc(notDomains, func(e string) bool { return e == string(ending) }) {
		return 0
	}
	return end
}

// isVersion recognises what follows the @ in "package@1.2.0-rc.final".
func isVersion(domain []byte) bool {
	domain = bytes.TrimPrefix(domain, []byte("v"))
	major := digit.end(domain, 0)
	return major > 0 && dot.at(domain, major) && digit.at(domain, major+1)
}
