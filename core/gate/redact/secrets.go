package redact

import (
	"bytes"
	"encoding/binary"
	"slices"
	"sync"
)

// tokenFormat is a kind of token that its issuer marks with a prefix.
type tokenFormat struct {
	prefix   string
	body     byteClass
	shortest int // of the body
}

// shortestToken is the length of the shortest token of any format, with its prefix.
const shortestToken = 20

var tokenFormats = [...]tokenFormat{
	{"ghp_", alphanumeric, 30},
	{"gho_", alphanumeric, 30},
	{"ghu_", alphanumeric, 30}, // GitHub
	{"ghs_", word, 30},
	{"ghr_", alphanumeric, 30},
	{"github_pat_", word, 40},
	{"glpat-", dotted, 20},
	{"glrt-", dotted, 20},
	{"gldt-", urlSafe, 20},
	{"glptt-", urlSafe, 20}, // GitLab
	{"sk-ant-", urlSafe, 24},
	{"sk-proj-", urlSafe, 24},
	{"sk-svcacct-", urlSafe, 24},
	{"sk-admin-", urlSafe, 24}, // model APIs
	{"sk-or-v1-", alphanumeric, 32},
	{"sk-", alphanumeric, 32},
	{"gsk_", alphanumeric, 40},
	{"xai-", alphanumeric, 40},
	{"pplx-", alphanumeric, 40},
	{"hf_", alphanumeric, 30},
	{"r8_", alphanumeric, 30},
	{"sk_live_", alphanumeric, 16},
	{"sk_test_", alphanumeric, 16},
	{"rk_live_", alphanumeric, 16}, // Stripe
	{"rk_test_", alphanumeric, 16},
	{"whsec_", base64Text, 24},
	{"xoxb-", urlSafe, 20},
	{"xoxp-", urlSafe, 20},
	{"xoxa-", urlSafe, 20},
	{"xoxr-", urlSafe, 20}, // Slack
	{"xoxs-", urlSafe, 20},
	{"xoxc-", urlSafe, 20},
	{"xoxe-", urlSafe, 20},
	{"xapp-1-", urlSafe, 20},
	{"AKIA", upper | digit, 16},
	{"ASIA", upper | digit, 16}, // AWS
	{"AIza", urlSafe, 35},
	{"ya29.", dotted, 30},
	{"GOCSPX-", urlSafe, 24}, // Google
	{"npm_", alphanumeric, 36},
	{"pypi-Ag", urlSafe, 50},
	{"dckr_pat_", urlSafe, 24},
	{"rubygems_", alphanumeric, 48}, // packages
	{"shpat_", alphanumeric, 32},
	{"shpss_", alphanumeric, 32},
	{"dop_v1_", alphanumeric, 64}, // Shopify, DigitalOcean
	{"ntn_", alphanumeric, 40},
	{"lin_api_", alphanumeric, 32},
	{"figd_", urlSafe, 36}, // Notion, Linear, Figma
	{"ATATT3", urlSafe | slashOrEquals, 60},
	{"sntrys_", base64Text | word, 50},
	{"sntryu_", alphanumeric, 50}, // Atlassian, Sentry
	{"sbp_", alphanumeric, 40},
	{"sb_secret_", urlSafe, 24},
	{"glsa_", word, 32},
	{"PMAK-", urlSafe, 50}, // Supabase, Grafana, Postman
	{"SG.", dotted, 60},
	{"hvs.", urlSafe, 24},
	{"tskey-", urlSafe, 30},
	{"AGE-SECRET-KEY-1", upper | digit, 50}, // SendGrid, Vault, Tailscale, age
	{"eyJ", dotted, 40},                     // JWT
}

var formatsByInitial = sync.OnceValue(func() *[256][]tokenFormat {
	var table [256][]tokenFormat
	for _, f := range tokenFormats {
		table[f.prefix[0]] = append(table[f.prefix[0]], f)
	}
	return &table
})

// findSecrets runs the detectors of [agent.DetectSecrets] on text without escapes.
func findSecrets(spans []span, text []byte) []span {
	return findURLPasswords(findAWSSecrets(findTokens(findPrivateKeys(spans, text), text), text), text)
}

// longBase64 is the length from which [mayHoldSecret] does not search base64, and reports true. Searching
// it is slow, and it is usually an image, which the walk through a message passes over.
const longBase64 = 16 << 10

// mayHoldSecret reports whether the strings of some JSON could hold a lookalike, or anything that
// [findSecrets] finds, without undoing their escapes. It does not see through one that [hidesSecretText].
func mayHoldSecret(text []byte) bool {
	for at := indexFrom(text, 0, "@"); at < len(text); at = indexFrom(text, at+1, "@") {
		if _, inURL := loginBefore(text, at); inURL {
			return true
		}
	}
	// No marker lies inside a run, so the middle of a long one is read only once.
	const long, margin = 1024, longestMarker
	unread, base64End := 0, 0
	for at, end := nextLongRun(text, 0), 0; at < len(text); at = nextLongRun(text, end) {
		var tokens []span
		if tokens, end = tokensInRun(nil, text, at); tokens != nil || end-at > long && hasMarker(text[unread:at+margin]) {
			return true
		}
		if end-at > long {
			unread = end - margin
		}
		if end >= base64End {
			if base64End = base64Text.end(text[:min(len(text), end+longBase64)], end); base64End == end+longBase64 {
				return true
			}
		}
	}
	return hasMarker(text[unread:])
}

const (
	// markerPart is how much text [hasMarker] searches at a time.
	markerPart = 32 << 10
	// longestMarker bounds what it finds, of which a private key's header is the longest.
	longestMarker = 64
)

// hasMarker reports whether text has the words that begin a lookalike, a private key or an AWS secret.
//
// Each kind takes a search of its own, so it goes by parts that stay in the processor's cache.
func hasMarker(text []byte) bool {
	for start := 0; start < len(text); start += markerPart {
		part := text[start:min(len(text), start+markerPart+longestMarker)]
		if indexMarker(part, 0) < len(part) || nextKeyHeader(part, 0).start < len(part) ||
			slices.ContainsFunc(awsLabels[:], func(label awsLabel) bool { return label.next(part, 0) < len(part) }) {
			return true
		}
	}
	return false
}

// hidesSecretText reports whether a character, if JSON escapes it, could be part of what [mayHoldSecret] looks for.
func hidesSecretText(c byte) bool {
	return classes[c]&(dotted|base64Text|percent) != 0 || c == ' ' || c == ':' || c == '@'
}

// findTokens looks only into runs that are long enough for a token.
func findTokens(spans []span, text []byte) []span {
	for at := nextLongRun(text, 0); at < len(text); at = nextLongRun(text, at) {
		spans, at = tokensInRun(spans, text, at)
	}
	return spans
}

// nextLongRun returns where the next run of at least [shortestToken] dotted bytes starts, or
// len(text). Such a run covers a whole window that starts at one of every eight bytes, and
// most windows are ruled out at once by a space, a quote or a bracket.
func nextLongRun(text []byte, from int) int {
	for at := nextWindow(text, from); at < len(text); at = nextWindow(text, at+8) {
		if end := dotted.end(text[:min(len(text), at+shortestToken)], at); end >= at+window {
			if start := from + dotted.start(text[from:], at-from); end-start >= shortestToken {
				return start
			}
		}
	}
	return len(text)
}

// window is the length of what [nextWindow] finds.
const window = shortestToken - 7

// nextWindow returns the first offset, in steps of eight from the one given, at which a window holds
// nothing below a dash and only ASCII, or len(text).
func nextWindow(text []byte, at int) int {
	for ; at <= len(text)-32-window; at += 32 {
		block := (*[24 + window]byte)(text[at:])
		if isWindow(block[:]) || isWindow(block[8:]) || isWindow(block[16:]) || isWindow(block[24:]) {
			break
		}
	}
	for ; at <= len(text)-window; at += 8 {
		if isWindow(text[at:]) {
			return at
		}
	}
	return len(text)
}

func isWindow(text []byte) bool {
	a, b := binary.LittleEndian.Uint64(text), binary.LittleEndian.Uint64(text[window-8:])
	return ((a-ones*'-')|a|(b-ones*'-')|b)&highBits == 0
}

// tokensInRun tries the start of each word in a run, and returns the run's end.
func tokensInRun(spans []span, text []byte, at int) ([]span, int) {
	byInitial := formatsByInitial()
	if start := afterEscape(text, at); start > at {
		if end := tokenEnd(text, start, byInitial[text[start]]); end > 0 {
			spans, at = append(spans, span{start, end, Token}), end
		}
	}
	for dotted.at(text, at) {
		if end := tokenEnd(text, at, byInitial[text[at]]); end > 0 {
			spans, at = append(spans, span{at, end, Token}), end
			continue
		}
		at = (dotted &^ alphanumeric).end(text, wordEnd(text, at))
	}
	return spans, at
}

// afterEscape passes over the end of an escape such as %20, \n or \u003c, if a run starts with one.
func afterEscape(text []byte, at int) int {
	switch before := byteAt(text, at-1); {
	case before == '%':
		return at + len("20")
	case before == '\\' && text[at] == 'u':
		return at + len("u003c")
	case before == '\\':
		return at + len("n")
	}
	return at
}

// tokenEnd returns the end of the token that starts here, or 0 if there is none.
func tokenEnd(text []byte, start int, candidates []tokenFormat) int {
	for i := range candidates {
		f := &candidates[i]
		if byteAt(text, start+1) != f.prefix[1] || !hasPrefix(text[start:], f.prefix) || f.prefix == "eyJ" && !isJWT(text, start) {
			continue
		}
		body := start + len(f.prefix)
		end := dot.start(text, f.body.end(text, body)) // a full stop belongs to the sentence
		if isAWS := f.prefix == "AKIA" || f.prefix == "ASIA"; end-body >= f.shortest && (!isAWS || end-body == f.shortest) &&
			!isExampleToken(text[body:end]) {
			return end
		}
	}
	return 0
}

// isJWT tells a signed token from other JSON in base64. It gives up on a start
// in the middle of a run, where trying each word would take quadratic time.
func isJWT(text []byte, start int) bool {
	const longestLabel = 32
	label := text[max(0, start-longestLabel):start]
	if len(label) == longestLabel && urlSafe.start(label, len(label)) == 0 {
		return false
	}
	return hasPrefix(text[urlSafe.end(text, start):], ".eyJ")
}

// awsLabel is a name of AWS's secret access key, whose beginning may be in any letter case.
type awsLabel struct{ beginning, ending string }

var awsLabels = [...]awsLabel{{"secret_access", "_KEY"}, {"secret_access", "_key"}, {"secretacces", "sKey"}}

// next returns the end of the next such label, or len(text).
func (l awsLabel) next(text []byte, from int) int {
	for at := indexByTwo(text, from, l.ending, 1, 0); at < len(text); at = indexByTwo(text, at+1, l.ending, 1, 0) {
		if at >= len(l.beginning) && bytes.EqualFold(text[at-len(l.beginning):at], []byte(l.beginning)) {
			return at + len(l.ending)
		}
	}
	return len(text)
}

// findAWSSecrets finds secret access keys, which have no prefix, by their label.
func findAWSSecrets(spans []span, text []byte) []span {
	const length, longestGap = 40, 8
	for _, label := range awsLabels {
		for at := label.next(text, 0); at < len(text); at = label.next(text, at) {
			gap := text[at:min(len(text), at+longestGap)]
			start := at + len(gap) - len(bytes.TrimLeft(gap, " \t\"':="))
			end := base64Text.end(text[:min(len(text), start+length+1)], start)
			if start > at && end == start+length && !isExampleToken(text[start:end]) {
				spans = append(spans, span{start, end, Token})
			}
		}
	}
	return spans
}

const (
	dashes = "-----"
	// longestLabel bounds the text between the dashes of a key's header or footer.
	longestLabel = 40
)

// nextKeyHeader finds a line such as "-----BEGIN RSA PRIVATE KEY-----". If there is none,
// the span starts at the end of text.
func nextKeyHeader(text []byte, from int) span {
	const begin = dashes + "BEGIN "
	for start := indexByTwo(text, from, begin, len(dashes), 0); start < len(text); start = indexByTwo(text, start+1, begin, len(dashes), 0) {
		at := start + len(dashes)
		label, _, closed := bytes.Cut(text[at:min(len(text), at+longestLabel)], []byte(dashes))
		if closed && bytes.Contains(label, []byte("PRIVATE KEY")) {
			return span{start, at + len(label) + len(dashes), PrivateKey}
		}
	}
	return span{start: len(text)}
}

// findPrivateKeys finds PEM, OpenSSH and PGP blocks, also ones that are cut short.
func findPrivateKeys(spans []span, text []byte) []span {
	for header := nextKeyHeader(text, 0); header.start < len(text); header = nextKeyHeader(text, header.start+1) {
		start, body := header.start, header.end
		footer := indexFrom(text, body, dashes)
		if hasPrefix(text[footer:], "-----END ") && isKeyBody(text[body:footer]) {
			line := text[:min(len(text), footer+len(dashes)+longestLabel)]
			spans = append(spans, span{start, min(len(line), indexFrom(line, footer+len(dashes), dashes)+len(dashes)), PrivateKey})
		} else if end := lastKeyLineEnd(text[:footer], body); end > body {
			spans = append(spans, span{start, end, PrivateKey})
		}
	}
	return spans
}

// keyLine is the shortest run of base64 that counts as a line of a key. Source code that only
// mentions a key's header has none that long.
const keyLine = 40

// isKeyBody accepts plain base64, or long lines of it among headers, line
// numbers or quotes.
func isKeyBody(body []byte) bool {
	if (base64Text|blank).end(body, 0) == len(body) {
		return len(bytes.Trim(body, " \t\r\nxX")) >= keyLine
	}
	return lastKeyLineEnd(body, 0) > 0
}

// lastKeyLineEnd follows long lines of base64 for as long as they keep coming.
func lastKeyLineEnd(text []byte, from int) int {
	const longestGap = 160 // room for the headers of an encrypted key
	last := from
	for at := from; at < len(text) && at-last <= longestGap; at++ {
		end := base64Text.end(text, at)
		if end-at >= keyLine || end > at && last > from && at-last <= len("\r\n") && text[at-1] == '\n' {
			last = end
		}
		at = end
	}
	return last
}

// findURLPasswords finds the password in scheme://user:password@host.
func findURLPasswords(spans []span, text []byte) []span {
	for at := indexFrom(text, 0, "@"); at < len(text); at = indexFrom(text, at+1, "@") {
		login, ok := loginBefore(text, at)
		if !ok {
			continue
		}
		if user, password, _ := bytes.Cut(text[login:at], []byte(":")); !isExamplePassword(user, password) {
			spans = append(spans, span{at - len(password), at, Password})
		}
	}
	return spans
}

// loginBefore returns where the login starts, if the @ at an offset is a URL's.
func loginBefore(text []byte, at int) (start int, ok bool) {
	start = at
	for start > 0 && text[start-1] > ' ' && bytes.IndexByte([]byte(`/@"<>`), text[start-1]) < 0 {
		start--
	}
	return start, bytes.HasSuffix(text[:start], []byte("://"))
}
