package redact

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"math/bits"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/toolgate/toolgate/core/store/secret"
)

const (
	gramSize  = 4
	maxStride = 32
)

// needles finds known strings without reading most of the text. It samples four
// bytes at every stride; the stride is short enough that a sample falls near
// the start of any needle, so only those places need to be known.
type needles struct {
	stride int
	grams  []gram          // ordered by word
	filter [1 << 10]uint64 // a bit for each gram's hash
	uses   [256]bool       // the bytes that occur in some needle
	// needsEscapes is set if JSON cannot write some needle as it is.
	needsEscapes bool
}

// gram is four bytes of a needle.
type gram struct {
	word   uint32
	offset int
	needle string
}

func hashGram(word uint32) uint16 { return uint16(word * 0x9E3779B1 >> 16) }

// newNeedles prepares the search for every spelling of the secrets. It returns nil if none is
// long enough.
func newNeedles(secrets []secret.Text, shortest int) *needles {
	var all []string
	for _, s := range secrets {
		if len(s.Reveal()) >= shortest {
			all = append(all, spellings(s.Reveal())...)
		}
	}
	all = slices.DeleteFunc(all, func(needle string) bool { return len(needle) < shortest })
	if len(all) == 0 {
		return nil
	}
	slices.Sort(all)
	all = slices.Compact(all)
	n := &needles{stride: maxStride}
	for _, needle := range all {
		n.stride = min(n.stride, len(needle)-gramSize+1)
	}
	n.grams = make([]gram, 0, len(all)*n.stride)
	for _, needle := range all {
		for i := range len(needle) {
			n.uses[needle[i]] = true
			n.needsEscapes = n.needsEscapes || needle[i] < ' ' || needle[i] == '"' || needle[i] == '\\'
		}
		for offset := range n.stride {
			word := binary.LittleEndian.Uint32([]byte(needle[offset : offset+gramSize]))
			n.grams = append(n.grams, gram{word, offset, needle})
			n.filter[hashGram(word)/64] |= 1 << (hashGram(word) % 64)
		}
	}
	slices.SortFunc(n.grams, func(a, b gram) int { return cmp.Compare(a.word, b.word) })
	return n
}

// spellings returns a value as it is, as it stands in a URL, and as it stands
// at each of the three alignments in base64.
func spellings(value string) []string {
	query := url.QueryEscape(value)
	component := strings.ReplaceAll(query, "+", "%20")
	all := []string{value, query, component, lowerPercent(query), url.PathEscape(value), strings.ReplaceAll(component, "%2F", "/")}
	for shift := range 3 {
		// Only the characters that do not depend on the value's neighbours are searched for.
		from, to := (shift*8+5)/6, (shift+len(value))*8/6
		shifted := append(make([]byte, shift), value...)
		all = append(all, base64.StdEncoding.EncodeToString(shifted)[from:to], base64.URLEncoding.EncodeToString(shifted)[from:to])
	}
	return all
}

func lowerPercent(escaped string) string {
	parts := strings.Split(escaped, "%")
	for i := 1; i < len(parts); i++ {
		parts[i] = strings.ToLower(parts[i][:2]) + parts[i][2:]
	}
	return strings.Join(parts, "%")
}

// find appends the places where a needle stands literally in text.
func (n *needles) find(spans []span, text []byte) []span {
	if n == nil {
		return spans
	}
	for at := n.nextSample(text, 0); at < len(text); at = n.nextSample(text, at+n.stride) {
		if found, ok := n.around(text, at); ok {
			spans = append(spans, found)
		}
	}
	return spans
}

// nextSample returns the next sample that passes the filter, or len(text).
func (n *needles) nextSample(text []byte, at int) int {
	for stride := n.stride; at+gramSize <= len(text); at += stride {
		if h := hashGram(binary.LittleEndian.Uint32(text[at : at+gramSize])); n.filter[h/64]&(1<<(h%64)) != 0 {
			return at
		}
	}
	return len(text)
}

// around returns the span of the needles that cover the sample at an offset.
func (n *needles) around(text []byte, at int) (span, bool) {
	word := binary.LittleEndian.Uint32(text[at:])
	first, _ := slices.BinarySearchFunc(n.grams, word, func(g gram, word uint32) int { return cmp.Compare(g.word, word) })
	found := span{start: at, kind: Credential}
	for _, g := range n.grams[first:] {
		if g.word != word {
			break
		}
		if start := at - g.offset; start >= 0 && hasPrefix(text[start:], g.needle) {
			found.start, found.end = min(found.start, start), max(found.end, start+len(g.needle))
		}
	}
	return found, found.end > 0
}

// standIn reports whether a needle stands literally in text.
func (n *needles) standIn(text []byte) bool {
	if n == nil {
		return false
	}
	for at := n.nextSample(text, 0); at < len(text); at = n.nextSample(text, at+n.stride) {
		if _, ok := n.around(text, at); ok {
			return true
		}
	}
	return false
}

// mayFindIn quickly reports whether a message could hold anything to replace. It could only if
// that stands there literally, or if an escape at some depth could spell a part of it.
func (r *Redactor) mayFindIn(text []byte) bool {
	switch {
	case r.personal || len(r.patterns) > 0 || r.credentials.standIn(text):
		return true
	case r.credentials == nil && !r.restorable:
		return false
	case r.secrets && mayHoldSecret(text), !r.secrets && r.restorable && indexMarker(text, 0) < len(text):
		return true
	}
	n := r.credentials
	every := n != nil && n.needsEscapes
	for at := nextEscape(text, 0, every); at < len(text); at = nextEscape(text, at+1, every) {
		// In a run of backslashes, the last one decides what is escaped.
		escaped, size := escapeAt(text[at:])
		var encoded [utf8.UTFMax]byte
		first := appendRune(encoded[:0], escaped)[0]
		spellsInnerEscape := size > 2 && (first == '\\' || classes[first]&alphanumeric != 0)
		if n != nil && n.uses[first] || spellsInnerEscape || r.restorable && hidesSecretText(first) {
			return true
		}
	}
	return false
}

// nextEscape returns the next backslash that may matter, or len(text). Few
// credentials hold a quote or a line break, so unless every escape is wanted it passes
// over those, of which source code is full, 32 bytes at a time.
func nextEscape(text []byte, at int, every bool) int {
	const stretch, block = 1024, 32
	for {
		if at = indexFrom(text, at, `\`); every || at+stretch >= len(text) {
			return at
		}
		rest := text[at : at+stretch+1]
		for len(rest) > block && rareEscapes(rest)|rareEscapes(rest[8:])|rareEscapes(rest[16:])|rareEscapes(rest[24:]) == 0 {
			rest = rest[block:]
		}
		for at += stretch + 1 - len(rest); len(rest) > 8; at, rest = at+8, rest[8:] {
			if found := rareEscapes(rest); found != 0 {
				return at + bits.TrailingZeros64(found)/8
			}
		}
	}
}

// rareEscapes marks, as [bytesBelow] does, a backslash among the first eight of nine bytes that
// is followed by u or a slash. It compares only the bits that those two share, which a few
// other characters have too, but none that JSON escapes.
func rareEscapes(nine []byte) uint64 {
	const shared = ones * (0xFF &^ ('u' ^ '/'))
	return bytesBelow((binary.LittleEndian.Uint64(nine)^ones*'\\')|(binary.LittleEndian.Uint64(nine[1:])^ones*'u')&shared, 1)
}
