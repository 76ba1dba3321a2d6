package clientconfig

import (
	"bytes"
	"regexp"
	"slices"
	"sort"
	"strings"
	"sync"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/configtext"
	"github.com/toolgate/toolgate/core/store/secret"
)

const removedMark = "[removed by toolgate]"

// scrub names an entry, and the secrets to take out of its comments.
type scrub struct {
	path  []string
	known []secret.Text
}

// scrub has secrets taken out of the comments within an entry, directly above it and at the end of its lines.
func (d *textEdit) scrub(path []string, known []secret.Text) {
	d.scrubs = append(d.scrubs, scrub{path, known})
}

func (d *textEdit) scrubbedText() []byte {
	if d.scrubs == nil {
		return d.text
	}
	comments, extent := d.layout(d.text)
	known := map[configtext.Span][]secret.Text{}
	for _, s := range d.scrubs {
		for _, span := range extent(s.path) {
			for _, comment := range commentsOf(d.text, comments, span) {
				known[comment] = append(known[comment], s.known...)
			}
		}
	}
	var patches []configtext.Patch
	for comment, secrets := range known {
		inner := strings.TrimSuffix(string(d.text[comment.Start:comment.End]), "*/")
		patches = append(patches, patch(comment.Start, comment.Start+len(inner), scrubbed(inner, secrets)))
	}
	return patched(d.text, patches...)
}

// commentsOf returns those of a text's comments that share a line with a span, or stand alone directly above it.
func commentsOf(text []byte, comments []configtext.Span, span configtext.Span) []configtext.Span {
	if len(comments) == 0 {
		return nil
	}
	top, bottom := lineStart(text, span.Start), lineEnd(text, span.End)
	first := sort.Search(len(comments), func(i int) bool { return comments[i].End >= top })
	end := sort.Search(len(comments), func(i int) bool { return comments[i].Start >= bottom })
	for ; first > 0; first-- {
		above := comments[first-1]
		line := lineStart(text, above.Start)
		if lineEnd(text, above.End) != top || len(bytes.TrimSpace(text[line:above.Start])) > 0 {
			break
		}
		top = line
	}
	return comments[first:end]
}

var assignment = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`([\w-]+)["']?\s*[:=]\s*(?:"([^"\n]{4,})"|'([^'\n]{4,})'|([\w.~+-]{4,})(?:\s|$))`)
})

// scrubbed returns a comment without secrets. It also finds one that the entry no
// longer has, such as a key that was commented out.
func scrubbed(comment string, known []secret.Text) string {
	words := strings.FieldsFunc(comment, func(c rune) bool { return strings.ContainsRune(" \t\r\n\"',[](){}", c) })
	command := server.NewCommand(append([]string{""}, words...))
	found := slices.Concat(known, server.Record{Command: &command}.Secrets())
	for _, match := range assignment().FindAllStringSubmatch(comment, -1) {
		// Prose has colons too, so a bare word counts only with a digit in it.
		if value := match[2] + match[3]; server.IsSecretName(match[1]) && (value != "" || strings.ContainsAny(match[4], "0123456789")) {
			found = append(found, secret.New(value+match[4]))
		}
	}
	slices.SortFunc(found, func(a, b secret.Text) int { return len(b.Reveal()) - len(a.Reveal()) })
	var replacements []string
	for _, s := range slices.DeleteFunc(found, secret.Text.IsZero) {
		replacements = append(replacements, s.Reveal(), removedMark)
	}
	return strings.NewReplacer(replacements...).Replace(comment)
}
