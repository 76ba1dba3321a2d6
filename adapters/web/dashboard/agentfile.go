package dashboard

import (
	"errors"
	"fmt"
	"html/template"
	"strings"
	"unicode"

	"github.com/labstack/echo/v4"

	"github.com/toolgate/toolgate/adapters/web"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/problem"
)

var errOvertaken = errors.New("nothing was saved, since the file has changed meanwhile: compare it below, and save again to replace it with yours")

type agentFile struct {
	Agent  string
	Stored admin.AgentFile
	// Text is the edit, and Base the digest of the file that it will replace.
	Text, Base string
	Overtaken  bool
}

func loadAgentFile(c echo.Context) (agentFile, error) {
	stored, err := web.Call(c, admin.PolicyReadFile, admin.OfAgent{Agent: c.Param("agent")})
	page := agentFile{Agent: c.Param("agent"), Stored: stored, Text: stored.Text, Base: stored.Digest}
	if f, text := failureOf(c), editedText(c); f != nil && text != nil {
		page.Text, page.Overtaken = *text, errors.Is(f.err, errOvertaken)
		if !page.Overtaken { // only somebody who was shown the newer file may replace it
			page.Base = c.FormValue("base")
		}
	}
	return page, err
}

// editedText is nil without the field, which must not pass for an empty file.
func editedText(c echo.Context) *string {
	if sent := several(c, "text"); len(sent) > 0 {
		return new(strings.ReplaceAll(sent[0], "\r\n", "\n"))
	}
	return nil
}

func saveAgentFile(c echo.Context) error {
	_, err := web.Call(c, admin.PolicyReplaceFile, admin.FileChange{Agent: c.Param("agent"), Text: editedText(c), Base: c.FormValue("base")})
	if problem.FieldOf(err) == "base" {
		err = errOvertaken
	}
	return then(c, err, "/agents/"+c.Param("agent")+"/file", "done", "saved")
}

// Editable returns the text with character references, which a page leaves alone.
// Saved as an escape, an unseen character would change what a literal string matches.
func (f agentFile) Editable() template.HTML {
	var text strings.Builder
	for _, r := range template.HTMLEscapeString(f.Text) {
		if r > unicode.MaxASCII && !unicode.IsControl(r) { // a reference to a control means another character
			fmt.Fprintf(&text, "&#%d;", r)
		} else {
			text.WriteRune(r)
		}
	}
	return template.HTML(text.String()) //nolint:gosec // escaped above
}

// Unseen returns the numbered lines with a character that the field does not show.
func (f agentFile) Unseen() (found []string) {
	for i, line := range strings.Split(f.Text, "\n") {
		if line = strings.TrimSuffix(line, "\r"); plaintext.Lines(line) != line {
			found = append(found, fmt.Sprintf("%d: %s", i+1, line))
		}
	}
	return found
}
