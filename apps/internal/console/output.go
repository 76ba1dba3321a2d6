package console

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/rs/zerolog"
	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/core/mcp/plaintext"
)

// JSONFlag is the flag that every listing takes.
func JSONFlag() cli.Flag { return &cli.BoolFlag{Name: "json", Usage: "print JSON"} }

// Print writes a line of the command's result on stdout.
func Print(c *cli.Context, line string) { fmt.Fprintln(c.App.Writer, plaintext.Lines(line)) }

// Tell writes a line for the person on stderr.
func Tell(c *cli.Context, line string) { fmt.Fprintln(c.App.ErrWriter, plaintext.Lines(line)) }

// PrintJSON writes a value on stdout, indented. Raw JSON within it keeps its numbers.
func PrintJSON[T any](c *cli.Context, value T) error {
	text, err := json.Marshal(value, jsontext.WithIndent("  "), json.Deterministic(true), jsontext.AllowInvalidUTF8(true), jsontext.PreserveRawStrings(true))
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(c.App.Writer, plaintext.Lines(string(text)))
	return err
}

// Table says how a listing looks to a person.
type Table[T any] struct {
	Headings []string
	Cells    func(T) []string
	// Empty says what to do when there are no rows.
	Empty string
}

// Print writes rows as a table or, with --json, as one array.
func (t Table[T]) Print(c *cli.Context, rows []T) error {
	switch {
	case c.Bool("json"):
		return PrintJSON(c, rows)
	case len(rows) == 0:
		Tell(c, t.Empty)
		return nil
	}
	var table strings.Builder
	columns := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	writeRow(columns, t.Headings)
	for _, row := range rows {
		writeRow(columns, t.Cells(row))
	}
	_ = columns.Flush() // a strings.Builder does not fail
	for line := range strings.Lines(table.String()) {
		if _, err := fmt.Fprintln(c.App.Writer, strings.TrimRight(line, " \n")); err != nil {
			return err
		}
	}
	return nil
}

func writeRow(w io.Writer, cells []string) {
	for _, cell := range cells {
		fmt.Fprint(w, plaintext.Line(cell), "\t")
	}
	fmt.Fprintln(w)
}

// newLogger writes readable lines on stderr.
func newLogger(c *cli.Context) zerolog.Logger {
	lines := zerolog.ConsoleWriter{Out: plainWriter{c.App.ErrWriter}, NoColor: true, PartsExclude: []string{zerolog.TimestampFieldName}}
	return zerolog.New(lines).Level(zerolog.InfoLevel)
}

type plainWriter struct{ io.Writer }

func (w plainWriter) Write(line []byte) (int, error) {
	_, err := io.WriteString(w.Writer, plaintext.Lines(string(line)))
	return len(line), err
}

// ExitStatus ends a command with another program's exit status, and prints nothing.
type ExitStatus int

func (s ExitStatus) Error() string { return "exit status " + strconv.Itoa(int(s)) }

// NewTextWriter passes on another program's output as it comes, with its control
// characters escaped. The caller must Close it.
func NewTextWriter(to io.Writer) io.WriteCloser { return &textWriter{to: to} }

type textWriter struct {
	to      io.Writer
	pending []byte // an incomplete character, or a CR that an LF may follow
}

func (s *textWriter) Write(p []byte) (int, error) {
	s.pending = append(s.pending, p...)
	whole := len(s.pending)
	for at := max(0, whole-utf8.UTFMax); at < len(s.pending); at++ {
		if rest := s.pending[at:]; !utf8.FullRune(rest) || string(rest) == "\r" {
			whole = at
			break
		}
	}
	return len(p), s.flush(whole)
}

func (s *textWriter) Close() error { return s.flush(len(s.pending)) }

func (s *textWriter) flush(n int) error {
	text := plaintext.Lines(string(s.pending[:n]))
	s.pending = append(s.pending[:0], s.pending[n:]...)
	_, err := io.WriteString(s.to, text)
	return err
}
