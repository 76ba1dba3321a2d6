package console

import (
	"io"
	"strconv"
	"unicode/utf8"

	"github.com/toolgate/toolgate/core/mcp/plaintext"
)

// ExitStatus ends a command with another program's exit status, and prints nothing.
type ExitStatus int

func (s ExitStatus) Error() string { return "exit status " + strconv.Itoa(int(s)) }

// NewTextWriter passes on another program's output as it comes, as text. The caller must Close it.
func NewTextWriter(to io.Writer) io.WriteCloser { return &stream{to: to} }

type stream struct {
	to   io.Writer
	held []byte // the start of a character or of a CRLF
}

func (s *stream) Write(p []byte) (int, error) {
	s.held = append(s.held, p...)
	whole := len(s.held)
	for at := max(0, whole-utf8.UTFMax); at < len(s.held); at++ {
		if rest := s.held[at:]; !utf8.FullRune(rest) || string(rest) == "\r" {
			whole = at
			break
		}
	}
	return len(p), s.flush(whole)
}

func (s *stream) Close() error { return s.flush(len(s.held)) }

func (s *stream) flush(n int) error {
	text := plaintext.Lines(string(s.held[:n]))
	s.held = append(s.held[:0], s.held[n:]...)
	_, err := io.WriteString(s.to, text)
	return err
}
