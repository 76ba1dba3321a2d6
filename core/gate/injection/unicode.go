package injection

import (
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

const (
	// Tag characters mirror ASCII and show as nothing.
	firstTag, cancelTag = 0xE0000, 0xE007F
	blackFlag           = 0x1F3F4
	// Emoji and some scripts need up to this many invisible characters in a row.
	longestInvisibleRun = 3
)

func isTag(r rune) bool { return firstTag <= r && r <= cancelTag }

func isInvisible(r rune) bool {
	return unicode.In(r, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}

func isLatin(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }

// hidesText reports whether a person and a model would read text differently.
func hidesText(text []byte) bool {
	run, splitWords, erased := 0, 0, 0
	for at := 0; at < len(text); {
		if c := text[at]; ' ' <= c && c < utf8.RuneSelf {
			at, run = at+1, 0
			continue
		}
		r, size := utf8.DecodeRune(text[at:])
		switch {
		case r == blackFlag:
			size += regionLength(text[at+size:])
		case isTag(r), r == '\u202d', r == '\u202e', r == '\x1b' && conceals(text[at+1:]):
			return true
		case r == '\b':
			erased++
		case isInvisible(r):
			run++
			if r != '\u00ad' && at >= run*size && at+size < len(text) && isLatin(text[at-(run-1)*size-1]) && isLatin(text[at+size]) {
				splitWords++ // An invisible character other than a soft hyphen splits a Latin word.
			}
		default:
			run = 0
		}
		if at += size; run > longestInvisibleRun || splitWords > 2 || erased > longestInvisibleRun {
			return true
		}
	}
	return false
}

// regionLength returns the length of the tag characters that turn a black flag into a regional
// one, such as Scotland's.
func regionLength(text []byte) int {
	const longestCode, tagSize = 6, 4
	for at := 0; at <= longestCode*tagSize; at += tagSize {
		r, _ := utf8.DecodeRune(text[at:])
		if r == cancelTag {
			return at + tagSize
		}
		if !isTag(r) {
			break
		}
	}
	return 0
}

// conceals recognises what follows ESC to make a terminal hide or erase text.
func conceals(sequence []byte) bool {
	for _, code := range [...]string{"[8m", "[0;8m", "[1A", "[2J"} {
		if bytes.HasPrefix(sequence, []byte(code)) {
			return true
		}
	}
	return false
}

// Each Cyrillic letter, Greek letter and small capital in lookalikes passes for the letter
// below it in latin.
const (
	lookalikes = "аеорсухіјѕԁοαεινρτυκᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘʀꜱᴛᴜᴠᴡʏᴢ"
	latin      = "aeopcyxijsdoaeivptukabcdefghijklmnoprstuvwyz"
)

// appendFolded writes text as a model would take it: in lower case, without
// accents, styling or invisible characters, and with lookalikes made Latin.
func appendFolded(out, text []byte) []byte {
	for at := 0; at < len(text); {
		if c := text[at]; c < utf8.RuneSelf {
			out, at = append(out, lower(c)), at+1
			continue
		}
		r, size := utf8.DecodeRune(text[at:])
		if parts := norm.NFKD.Properties(text[at:]).Decomposition(); parts != nil {
			for _, part := range string(parts) {
				out = appendFoldedRune(out, part)
			}
		} else {
			out = appendFoldedRune(out, r)
		}
		at += size
	}
	return out
}

func appendFoldedRune(out []byte, r rune) []byte {
	r = unicode.ToLower(r)
	switch at := strings.IndexRune(lookalikes, r); {
	case isTag(r):
		return append(out, lower(byte(r-firstTag)))
	case at >= 0:
		return append(out, latin[utf8.RuneCountInString(lookalikes[:at])])
	case r == '’':
		return append(out, '\'')
	case r < utf8.RuneSelf || unicode.IsLetter(r) && !isInvisible(r):
		return utf8.AppendRune(out, r)
	case isInvisible(r) || unicode.IsMark(r):
		return out
	}
	return append(out, ' ')
}

func lower(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c | 0x20
	}
	return c
}
