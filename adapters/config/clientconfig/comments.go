package clientconfig

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/configtext"
	"github.com/toolgate/toolgate/core/store/secret"
)

const removedMark = "[removed by toolgate]"

// scrub takes secrets out of the comments within an entry, directly above it and at the end of its lines.
func (d *textEdit) scrub(path []string, known []secret.Text) {
	comments, text := d.comments(d.text), d.text
	if len(comments) == 0 {
		return
	}
	extent := d.extent(text, path)
	above := -1 // This is where the line of the entry's highest comment so far starts.
	for _, comment := range slices.Backward(comments) {
		line, next := lineStart(text, comment.Start), lineEnd(text, comment.End)
		alone := len(bytes.TrimSpace(text[line:comment.Start])) == 0
		owns := func(s configtext.Span) bool {
			return comment.End >= lineStart(text, s.Start) && line <= s.End || alone && next == lineStart(text, s.Start)
		}
		if alone && next == above || slices.ContainsFunc(extent, owns) {
			inner := strings.TrimSuffix(string(text[comment.Start:comment.End]), "*/")
			d.text, above = splice(d.text, comment.Start, comment.Start+len(inner), scrubbed(inner, known)), line
		}
	}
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
