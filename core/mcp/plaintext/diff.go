package plaintext

import (
	"regexp"
	"strings"
	"sync"

	"github.com/aymanbagabas/go-udiff/lcs"
)

// Span is a part of two texts: what both have in common, and then what differs, if anything does.
type Span struct{ Common, Removed, Added string }

// word matches an escape, a character of a script that has no spaces, a word, a run of
// white space, or else one character.
var word = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s)\\u[0-9a-fA-F]{4}|\\.|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|[\pL\pM\pN]+|\s+|.`)
})

// DiffWords compares two texts word by word. The spans hold all of both, in order. The search
// gives up after about a hundred differences and reports the rest as one, so its time grows
// only with the length of the texts.
func DiffWords(before, after string) (spans []Span) {
	old, now := word().FindAllString(before, -1), word().FindAllString(after, -1)
	end := 0
	for _, d := range lcs.DiffLines(old, now) {
		next := Span{strings.Join(old[end:d.Start], ""), strings.Join(old[d.Start:d.End], ""), strings.Join(now[d.ReplStart:d.ReplEnd], "")}
		end = d.End
		if len(spans) == 0 || strings.TrimSpace(next.Common) != "" {
			spans = append(spans, next)
			continue
		}
		// Changed words with only spaces between them read as one change.
		last := &spans[len(spans)-1]
		last.Removed, last.Added = last.Removed+next.Common+next.Removed, last.Added+next.Common+next.Added
	}
	if end < len(old) {
		spans = append(spans, Span{Common: strings.Join(old[end:], "")})
	}
	return spans
}
