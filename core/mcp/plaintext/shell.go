package plaintext

import (
	"bytes"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ShellQuote writes words so that a person can paste them into a POSIX shell.
func ShellQuote(words ...string) string {
	special := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("@%+=:,./_-", r)
	}
	quoted := make([]string, len(words))
	for i, word := range words {
		if quoted[i] = word; word == "" || strings.ContainsFunc(word, special) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// Read reads all of r, at most limit bytes, as a shell or an editor on any system may have written it.
func Read(r io.Reader, limit int) (string, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), int64(limit)+1))
	if err == nil && len(text) > limit {
		err = fmt.Errorf("the input is longer than %d bytes", limit)
	}
	return string(text), err
}

// Labelled returns a writer that puts a name before each line. It must be given whole lines.
func Labelled(to io.Writer, name string) io.Writer { return labelled{to, "[" + name + "] "} }

type labelled struct {
	to    io.Writer
	label string
}

func (l labelled) Write(lines []byte) (int, error) {
	var text []byte
	for line := range bytes.Lines(lines) {
		text = append(append(text, l.label...), line...)
	}
	_, err := l.to.Write(text)
	return len(lines), err
}
