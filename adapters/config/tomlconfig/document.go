// Package tomlconfig reads a home's config.toml and its agents' agent.toml.
//
// Reading is strict, so that a typo never switches a rule off: a key or word
// that is unknown, misplaced, repeated or in the wrong letter case is an error
// that names the file and the line. Errors quote keys and fixed words, and no
// other value.
//
// Known gap: a server's or tool's name is checked only for its form, since the
// server may be added later.
package tomlconfig

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/BurntSushi/toml"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/toolgate/toolgate/adapters/config/internal/tomledit"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/store/configtext"
)

const maxFileSize = agent.MaxDocumentSize

// readText returns a file's content as UTF-8 without a byte order mark.
func readText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileSize+1))
	if len(text) > maxFileSize {
		return "", fmt.Errorf("%s is larger than the limit of %d MiB", path, maxFileSize>>20)
	}
	return string(text), err
}

// document is a file being read. The first fault sticks, so that readers can
// carry on with zero values and check once at the end.
type document struct {
	path   string
	schema schema
	err    error
}

// parse returns the top-level table. It decodes into a map because the library
// matches a struct's fields in any letter case.
func (d *document) parse(text string) node {
	root := node{doc: d, place: &tomledit.Node{Line: 1}}
	o := tomledit.Parse(text)
	if o.TooDeep > 0 {
		d.fail(o.TooDeep, fmt.Sprintf("tables and lists nest deeper than %d levels", configtext.MaxTOMLDepth))
		return root
	}
	var values map[string]any
	_, err := toml.Decode(text, &values)
	syntax, located := errors.AsType[toml.ParseError](err)
	switch {
	case o.Duplicate != nil && (err == nil || syntax.Position.Line >= o.Duplicate.Line):
		d.fail(o.Duplicate.Line, fmt.Sprintf("%q is already set on line %d; merge the two", o.Duplicate.Key, o.Duplicate.FirstLine))
	case located:
		d.fail(syntax.Position.Line, printable(syntax.Message))
	case err != nil:
		d.err = fmt.Errorf("%s: %w", d.path, err)
	default:
		root.value, root.place = values, o.Root
	}
	return root.table(topLevel)
}

func (d *document) fail(line int, problem string) {
	if d.err == nil {
		d.err = &LineError{d.path, line, problem}
	}
}

// LineError is a fault at one line of a file.
type LineError struct {
	File    string
	Line    int
	Problem string
}

func (e *LineError) Error() string { return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Problem) }
