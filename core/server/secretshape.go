package server

import (
	"path"
	"slices"
	"strings"
	"unicode"
)

const (
	digits       = "0123456789"
	hexDigits    = digits + "abcdefABCDEF"
	alphanumeric = hexDigits + "ghijklmnopqrstuvwxyzGHIJKLMNOPQRSTUVWXYZ"
)

func consistsOf(text, alphabet string) bool { return strings.Trim(text, alphabet) == "" }

// nameWords splits API_KEY, --api-key and apiKey alike, into lower case.
func nameWords(name string) []string {
	var spaced strings.Builder
	previous := ' '
	for _, r := range name {
		if unicode.IsUpper(r) && unicode.IsLower(previous) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(r))
		previous = r
	}
	return strings.FieldsFunc(spaced.String(), func(r rune) bool { return !unicode.IsLetter(r) })
}

// IsSecretName reports whether a flag, variable or header of this name is likely
// to hold a credential: API_KEY and TOKEN_PROD, but not TOKEN_FILE or AUTH_MODE,
// which only say something about one.
func IsSecretName(name string) bool {
	words := nameWords(name)
	about := strings.Fields(`account algorithm alias audience client dir directory domain email enabled endpoint env file
		filename format header host id ids issuer location method mode model name path prefix project provider region
		scheme scope scopes server source store strategy type uri url user username var vault version`)
	if len(words) == 0 || slices.Contains(about, words[len(words)-1]) && !slices.Contains(words, "authorization") {
		return false
	}
	whole := strings.Fields("auth authorization bearer cookie credential credentials jwt key keys pass pat pw pwd sig signature")
	endings := strings.Fields("accesskey apikey authkey passphrase passwd password privatekey secret secretkey token")
	plainKey := strings.Fields("cache idempotency partition primary project public repo sort space")
	for i, word := range words {
		if i > 0 && strings.HasPrefix(word, "key") && slices.Contains(plainKey, words[i-1]) {
			continue
		}
		if slices.Contains(whole, word) || slices.ContainsFunc(endings, func(e string) bool { return strings.HasSuffix(word, e) }) {
			return true
		}
	}
	return false
}

// isIdentifier recognises a tenant, a commit or the like, which an agent has to
// read and send back, however random it looks.
func isIdentifier(name, value string) bool {
	words := nameWords(name)
	endings := strings.Fields("address commit digest id ids ref rev revision sha subscription tenant")
	return len(words) > 0 && slices.Contains(endings, words[len(words)-1]) && consistsOf(value, hexDigits+"-x")
}

func isScheme(word string) bool {
	return strings.EqualFold(word, "bearer") || strings.EqualFold(word, "basic")
}

// isName accepts what may stand before = or : in a setting.
func isName(text string) bool {
	return consistsOf(text, alphanumeric+"_-.") && strings.ContainsFunc(text, unicode.IsLetter) && !isRandom(text)
}

func isPadding(text string) bool { return consistsOf(text, "=") }

// isUnfilled recognises a placeholder for a value that was never filled in, such as
// "Bearer ${TOKEN}" or YOUR_KEY_HERE.
func isUnfilled(value string) bool {
	if scheme, rest, ok := strings.Cut(value, " "); ok && consistsOf(scheme, alphanumeric) && rest != "" {
		value = rest
	}
	name := strings.Trim(value, "${}<>")
	if !consistsOf(name, alphanumeric+"_-:") || isKeyLike(name) {
		return false
	}
	return strings.ContainsAny(value[len(value)-1:], "}>") && strings.ContainsAny(value[:1], "${<") ||
		strings.ToUpper(name) == name && (value[0] == '$' || strings.HasPrefix(name, "YOUR_"))
}

func isURL(value string) bool {
	scheme, _, found := strings.Cut(value, "://")
	return found && consistsOf(scheme, alphanumeric+"+-.:") && !strings.ContainsAny(value, " \n")
}

func isPath(value string) bool {
	rooted := slices.ContainsFunc([]string{"/", "~/", "./", "../", `~\`, `.\`, `..\`, `\\`, "$HOME/", "${"},
		func(start string) bool { return strings.HasPrefix(value, start) })
	drive := value[1] == ':' && (value[2] == '\\' || value[2] == '/')
	file := slices.Contains([]string{".json", ".key", ".p12", ".pem", ".txt", ".yaml", ".yml"}, path.Ext(value)) && !strings.ContainsAny(value, ":= ")
	return (rooted || drive || file) && !isBase64(value) && !strings.Contains(value, " -")
}

// isBase64 tells a key that happens to hold slashes from a path.
func isBase64(value string) bool {
	first, _, _ := strings.Cut(strings.TrimPrefix(value, "/"), "/")
	underFolder := len(first) >= 3 && !strings.ContainsAny(first, "+0123456789") && strings.ToLower(first[1:]) == first[1:]
	return consistsOf(value, alphanumeric+"+/=") && !underFolder && irregularities(value)*7 >= len(value)
}

// isRandom reports whether a whole value looks generated rather than chosen.
func isRandom(value string) bool {
	if strings.Contains(value, "/") {
		return isBase64(value)
	}
	return consistsOf(value, alphanumeric+"_-.~+=:|!*#%") && isKeyLike(value)
}

// isKeyLike reports whether some part of text looks generated. The names of
// models and packages mix digits and letters too, but in short words.
func isKeyLike(text string) bool {
	if joined := strings.ReplaceAll(text, "-", ""); len(joined) >= 32 && consistsOf(joined, hexDigits) {
		return true
	}
	for run := range strings.FieldsFuncSeq(text, func(r rune) bool { return !strings.ContainsRune(alphanumeric, r) }) {
		oneCase := strings.ToLower(run) == run || strings.ToUpper(run) == run
		if len(run) >= 12 && irregularities(run) >= max(3, len(run)/8) ||
			len(run) >= 16 && consistsOf(run, hexDigits) || len(run) >= 24 && oneCase {
			return true
		}
	}
	return irregularities(text) >= max(7, len(text)/5)
}

// hasRandomWord accepts the likes of "team-5f3a9c1e". It is too eager for
// settings, but a URL's path has little other reason to look like that.
func hasRandomWord(segment string) bool {
	words := strings.FieldsFunc(segment, func(r rune) bool { return !strings.ContainsRune(alphanumeric, r) })
	isVersionOrFile := strings.Contains(segment, ".")
	return !isVersionOrFile && slices.ContainsFunc(words, func(word string) bool { return len(word) >= 8 && irregularities(word) >= 3 })
}

// irregularities counts the places where text changes in a way that words seldom do:
// between a letter and a digit, or to a capital that starts no word.
func irregularities(text string) int {
	is := func(class func(rune) bool, at int) bool { return at < len(text) && class(rune(text[at])) }
	count := 0
	for i := 1; i < len(text); i++ {
		startsWord := is(unicode.IsLower, i+1) && is(unicode.IsLower, i+2)
		if is(unicode.IsDigit, i-1) && is(unicode.IsLetter, i) || is(unicode.IsLetter, i-1) && is(unicode.IsDigit, i) ||
			is(unicode.IsLower, i-1) && is(unicode.IsUpper, i) && !startsWord {
			count++
		}
	}
	return count
}

// IsPlain reports whether a value is evidently a setting: a few ordinary words
// and small numbers, or a path or a host made of those. Use it where a value
// that is in doubt must stay hidden.
func IsPlain(value string) bool {
	const longestName, longestWord, longestNumber, longestMixed = 64, 15, 5, 4
	if host, port, found := strings.Cut(value, ":"); found && consistsOf(port, digits) && len(port) <= longestNumber {
		value = host
	}
	separators := "-_./@,+*"
	if len(value) > len("C:") && isPath(value) {
		separators += ` ~\:`
	} else if len(value) > longestName {
		return false
	}
	words := strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(separators, r) })
	keyPrefixes := strings.Fields("ghp gho ghs glpat hf key ntn pat pk rk secret sk tok token whsec xapp xoxb xoxp")
	if len(words) > 1 && slices.Contains(keyPrefixes, strings.ToLower(words[0])) && strings.HasPrefix(value, words[0]) || isKeyLike(value) {
		return false
	}
	return !slices.ContainsFunc(words, func(word string) bool {
		switch {
		case consistsOf(word, digits):
			return len(word) > longestNumber
		case strings.ContainsAny(word, digits):
			return len(word) > longestMixed || !consistsOf(word, alphanumeric)
		}
		return len(word) > longestWord || irregularities(word) > 1 || strings.ContainsFunc(word, func(r rune) bool { return !unicode.IsLetter(r) })
	})
}
