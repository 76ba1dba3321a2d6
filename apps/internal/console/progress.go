package console

import (
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/toolgate/toolgate/core/mcp/plaintext"
)

// Progress is a bar on stderr for work of unknown length. It draws only on a terminal.
type Progress struct {
	terminal     *os.File
	steps, drawn int
}

// NewProgress returns a bar, which is first drawn by [Progress.Step].
func NewProgress(c *cli.Context) *Progress {
	if file, ok := c.App.ErrWriter.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		return &Progress{terminal: file}
	}
	return &Progress{}
}

// Visible reports whether a person sees the bar.
func (p *Progress) Visible() bool { return p.terminal != nil }

// Step advances the bar, and shows a label beside it.
func (p *Progress) Step(label string) {
	const track = 16
	at := p.steps % (2 * track)
	at, p.steps = min(at, 2*track-at), p.steps+1
	p.draw(fmt.Sprintf("[%s====%s] %s", strings.Repeat(" ", at), strings.Repeat(" ", track-at), plaintext.Line(label)))
}

// Clear erases the bar.
func (p *Progress) Clear() { p.draw("") }

func (p *Progress) draw(line string) {
	if !p.Visible() {
		return
	}
	if width, _, err := term.GetSize(int(p.terminal.Fd())); err == nil && width > 0 {
		line = fmt.Sprintf("%.*s", width-1, line) // a line that wraps cannot be overwritten
	}
	fmt.Fprintf(p.terminal, "%-*s\r", p.drawn, line)
	p.drawn = len(line)
}
