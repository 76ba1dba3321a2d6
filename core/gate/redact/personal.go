package redact

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// layouts are the ways in which people write card and phone numbers: # is a digit, and N is
// one from 2 to 9. Digits without separators count only as a card with a valid checksum,
// because ids and timestamps look the same.
var layouts = [...]struct {
	pattern string
	kind    Kind
}{
	{"N###############", Card},
	{"3##############", Card},
	{"3#############", Card},
	{"N### #### #### #### ###", Card},
	{"N### #### #### ####", Card},
	{"N###-####-####-####", Card},
	{"3### ###### #####", Card},
	{"3###-######-#####", Card},
	{"3### ###### ####", Card},
	{"N##-###-####", Phone},
	{"N##.###.####", Phone},
	{"1-N##-###-####", Phone},
	{"(N##) ###-####", Phone},
	{"(N##)###-####", Phone},
	{"(N##) ### ####", Phone},
	{"02# #### ####", Phone},
	{"07### ######", Phone},
}

// ibanLengths holds each country's code and the length of its account numbers.
const ibanLengths = "AD24 AE23 AL28 AT20 AZ28 BA20 BE16 BG22 BH22 BI27 BR29 BY28 CH21 CR22 CY28 CZ24 DE22 DJ27 DK18 DO28 " +
	"EE20 EG29 ES24 FI18 FK18 FO18 FR27 GB22 GE22 GI23 GL18 GR27 GT28 HN28 HR21 HU28 IE22 IL23 IQ23 IS26 IT27 JO30 KW30 " +
	"KZ20 LB28 LC32 LI21 LT20 LU20 LV21 LY25 MC27 MD24 ME22 MK19 MN20 MR27 MT31 MU30 NI28 NL18 NO15 OM23 PK24 PL28 PS29 " +
	"PT25 QA29 RO24 RS22 RU33 SA24 SC31 SD18 SE24 SI19 SK24 SM27 SO23 ST25 SV28 TL23 TN24 TR26 UA29 VA22 VG24 XK20 YE30"

func findNumbers(spans []span, text []byte) []span {
	for at := nextDigit(text, 0); at < len(text); at = nextDigit(text, at) {
		if found, ok := numberAt(text, at); ok {
			spans, at = append(spans, found), found.end
		} else {
			at = word.end(text, at)
		}
	}
	return spans
}

// nextDigit returns the offset of the next digit, or len(text). It reads eight bytes at a
// time.
func nextDigit(text []byte, at int) int {
	for ; at+8 <= len(text); at += 8 {
		if digits := bytesBelow(binary.LittleEndian.Uint64(text[at:])^ones*'0', 10); digits != 0 {
			return at + bits.TrailingZeros64(digits)/8
		}
	}
	for at < len(text) && !digit.at(text, at) {
		at++
	}
	return at
}

// numberAt returns the card, phone or account number whose first digit is at an offset.
func numberAt(text []byte, at int) (span, bool) {
	before := byteAt(text, at-1)
	switch {
	case upper.at(text, at-1) && upper.at(text, at-2) && !alphanumeric.at(text, at-3):
		end := ibanEnd(text, at-2)
		return span{at - 2, end, IBAN}, end > 0
	case joined(text, at-1, -1) || !digit.at(text, at+8) && !digit.at(text, at+9) && !digit.at(text, at+10):
		return span{}, false
	case before == '+' && !word.at(text, at-2):
		if end := internationalEnd(text, at); end > 0 {
			return span{at - 1, end, Phone}, true
		}
	}
	if lead := digit.end(text, at) - at; !slices.Contains([]int{1, 3, 4, 5, 14, 15, 16}, lead) || text[at] == '2' && fits(text, at, "####-##-") {
		return span{}, false // Most ids and dates are ruled out here, without trying each layout.
	}
	for i := range layouts {
		start, layout := at, &layouts[i]
		if layout.pattern[0] == '(' {
			start--
		}
		end := start + len(layout.pattern)
		if fits(text, start, layout.pattern) && !joined(text, end, 1) && (layout.kind != Card || isCard(text[start:end])) {
			return span{start, end, layout.kind}, true
		}
	}
	return span{}, false
}

// joined reports whether the text beside a number, read in a direction, makes
// it a part of something longer: a word, a decimal, a version or a UUID.
func joined(text []byte, beside, direction int) bool {
	return word.at(text, beside) || dash.at(text, beside) && alphanumeric.at(text, beside+direction) ||
		dot.at(text, beside) && digit.at(text, beside+direction)
}

func fits(text []byte, start int, pattern string) bool {
	for i := range len(pattern) {
		c, want := byteAt(text, start+i), pattern[i]
		if want == '#' && c-'0' > 9 || want == 'N' && c-'2' > 7 || want != '#' && want != 'N' && c != want {
			return false
		}
	}
	return true
}

// isCard checks the issuer's prefix and the Luhn sum.
func isCard(number []byte) bool {
	sum, count := 0, 0
	for i, c := range slices.Backward(number) {
		if digit.at(number, i) {
			d := int(c-'0') << (count % 2)
			sum, count = sum+d/10+d%10, count+1
		}
	}
	prefix := int(number[0]-'0')*10 + int(number[1]-'0')
	issued := prefix == 35 || 22 <= prefix && prefix <= 27 || 40 <= prefix && prefix <= 55 || prefix == 60 || prefix == 62 || prefix == 64 || prefix == 65
	switch count {
	case 14:
		issued = prefix == 30 || prefix == 36 || prefix == 38
	case 15:
		issued = prefix == 34 || prefix == 37
	}
	return issued && sum%10 == 0
}

// internationalEnd returns the end of the phone number after a plus sign, or 0.
func internationalEnd(text []byte, start int) int {
	const fewest, most = 10, 15
	limit := most
	if text[start] == '1' || text[start] == '7' {
		limit = 11 // these two countries have one length
	}
	end, digits := start, 0
	for at := start; digit.at(text, at); {
		groupEnd := digit.end(text, at)
		if digits+groupEnd-at > limit {
			break
		}
		end, digits = groupEnd, digits+groupEnd-at
		for at = end; at < end+2 && strings.IndexByte(" -.()", byteAt(text, at)) >= 0; {
			at++
		}
	}
	number := text[start:end]
	dots := bytes.Count(number, []byte("."))
	isOther := text[start] == '0' || dots == 1 && digit.end(number, 0) > 3 || dots == 3 && !fits(number, 0, "#.###.###.####") ||
		dots == 1 && text[start] != '1' || fits(number, 0, "####-##-##") // a decimal, an IP address or a date, as in a diff
	if digits < fewest || limit != most && digits != limit || isOther || joined(text, end, 1) {
		return 0
	}
	return end
}

// ibanEnd returns the end of an account number with a right checksum, or 0.
func ibanEnd(text []byte, start int) int {
	country := strings.Index(ibanLengths, string(text[start:start+2]))
	if country < 0 || !digit.at(text, start+3) {
		return 0
	}
	length := int(ibanLengths[country+2]-'0')*10 + int(ibanLengths[country+3]-'0')
	remainder := 0
	add := func(c byte) {
		if c <= '9' {
			remainder = (remainder*10 + int(c-'0')) % 97
		} else {
			remainder = (remainder*100 + int(c-'A') + 10) % 97
		}
	}
	at := start + 4
	for range length - 4 {
		if byteAt(text, at) == ' ' {
			at++
		}
		if !(upper | digit).at(text, at) {
			return 0
		}
		add(text[at])
		at++
	}
	for _, c := range text[start : start+4] {
		add(c)
	}
	if remainder != 1 || alphanumeric.at(text, at) {
		return 0
	}
	return at
}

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

// inAddress reports whether a character can be part of an address. Beyond ASCII it accepts
// only scripts that put spaces between words, because in the others nothing shows where an
// address ends.
func inAddress(r rune, ascii byteClass) bool {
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
			return (dot | dash | plus).end(text, start) // This skips leading punctuation, such as a diff's + or -.
		}
		start -= size
	}
}

// domainEnd returns the end of the mail domain that starts here, or 0 if there is none.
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
