package redact

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
)

const (
	// maxLayers is how many times escapes are undone inside a string's own text.
	maxLayers = 4
	// maxMatches is more placeholders than fit in a message.
	maxMatches = jsonrpc.MaxSize / len("<REDACT:K:12345678>")
)

// span is a sensitive stretch of some text.
type span struct {
	start, end int
	kind       Kind
}

// scrutiny says how closely a text is looked at.
type scrutiny uint8

const (
	nothing         scrutiny = iota
	credentialsOnly          // and planted placeholders, which are a danger anywhere
	everything
)

// pattern is a detector of the user's own.
type pattern struct {
	kind   Kind
	regexp *regexp.Regexp
}

func patternsOf(settings agent.Redaction) []pattern {
	var patterns []pattern
	for _, p := range settings.Patterns {
		words := strings.FieldsFunc(strings.ToUpper(p.Name), func(r rune) bool { return r > 'Z' || classes[r]&alphanumeric == 0 })
		kind := Kind(strings.Join(words, "_"))
		if kind == "" || kind == Credential || kind == Literal || len(kind) > longestKind {
			kind = Custom
		}
		patterns = append(patterns, pattern{kind, p.Regexp})
	}
	return patterns
}

// findInString takes what stands between a JSON string's quotes. Its spans
// never cut an escape in two.
func (r *Redactor) findInString(raw []byte, look scrutiny) []span {
	if spans, escaped := underEscapes(raw, func(text []byte) []span { return r.find(text, look, 0) }); escaped {
		return spans
	}
	return r.find(raw, look, maxLayers)
}

// find returns ordered spans that do not overlap. What is known exactly is
// sought in every layer of escapes, since a backslash may be part of it; the
// detectors see only the innermost, where "\n" no longer looks like a letter.
func (r *Redactor) find(text []byte, look scrutiny, layer int) []span {
	var spans []span
	escaped := false
	if layer < maxLayers {
		spans, escaped = underEscapes(text, func(inner []byte) []span { return r.find(inner, look, layer+1) })
	}
	spans = r.credentials.find(spans, text)
	if !escaped && (r.restorable || look == everything) {
		spans = findLookalikes(spans, text)
	}
	if look == credentialsOnly {
		return merged(spans)
	}
	if !escaped {
		spans = r.detect(spans, text)
	}
	for _, p := range r.patterns {
		for _, at := range p.regexp.FindAllIndex(text, maxMatches) {
			if at[0] < at[1] {
				spans = append(spans, span{at[0], at[1], p.kind})
			}
		}
	}
	if len(spans) == 0 {
		return nil
	}
	return outsideMedia(merged(spans), text)
}

func (r *Redactor) detect(spans []span, text []byte) []span {
	if len(text) < len("a@b.cd") {
		return spans
	}
	if r.secrets {
		spans = findURLPasswords(findTokens(findPrivateKeys(spans, text), text), text)
	}
	if r.personal {
		spans = findNumbers(findEmails(spans, text), text)
	}
	return spans
}

// merged joins spans that overlap. Whatever touches a credential becomes one,
// so that it is never stored.
func merged(spans []span) []span {
	if len(spans) < 2 {
		return spans
	}
	slices.SortStableFunc(spans, func(a, b span) int { return cmp.Or(a.start-b.start, b.end-a.end) })
	out := spans[:1]
	for _, s := range spans[1:] {
		last := &out[len(out)-1]
		if s.start >= last.end {
			out = append(out, s)
			continue
		}
		if last.end = max(last.end, s.end); s.kind == Credential || last.kind == Literal {
			last.kind = s.kind
		}
	}
	return out
}

// indexFrom is bytes.Index from an offset, with len(text) for no match.
func indexFrom(text []byte, from int, needle string) int {
	if at := bytes.Index(text[from:], []byte(needle)); at >= 0 {
		return from + at
	}
	return len(text)
}

func hasPrefix(text []byte, prefix string) bool {
	return len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix
}
