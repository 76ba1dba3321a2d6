package console

import (
	"io"

	"github.com/rs/zerolog"
	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/core/mcp/plaintext"
)

// Logger writes readable lines on stderr.
func Logger(c *cli.Context) zerolog.Logger {
	lines := zerolog.ConsoleWriter{Out: plainWriter{c.App.ErrWriter}, NoColor: true, PartsExclude: []string{zerolog.TimestampFieldName}}
	return zerolog.New(lines).Level(zerolog.InfoLevel)
}

type plainWriter struct{ io.Writer }

func (w plainWriter) Write(line []byte) (int, error) {
	_, err := io.WriteString(w.Writer, plaintext.Lines(string(line)))
	return len(line), err
}
