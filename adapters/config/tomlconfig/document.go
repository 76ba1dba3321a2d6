// Package tomlconfig reads a home's config.toml, and keeps its agents' agent.toml
// and skills, as files or in the store.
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
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/BurntSushi/toml"
	"github.com/xrash/smetrics"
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

// document is a file being read. It keeps the first error, so that readers can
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

// section is a kind of table, worded to complete "the key belongs ...".
type section string

const topLevel section = "at the top, before any [table]"

// schema lists the keys of each section.
type schema map[section][]string

// advise says what to write in place of an unknown key.
func (s schema) advise(in section, key string) string {
	var homes []string
	for _, other := range slices.Sorted(maps.Keys(s)) {
		if slices.Contains(s[other], key) {
			homes = append(homes, string(other))
		}
	}
	if homes != nil {
		return "it belongs " + strings.Join(homes, " or ")
	}
	return suggest(key, s[in])
}

func suggest(typed string, valid []string) string {
	const enough = 64 // Only this many bytes of a word are compared.
	typed = strings.ToLower(typed[:min(len(typed), enough)])
	typed = cmp.Or(synonymOf(typed), typed)
	distance := func(word string) int { return smetrics.WagnerFischer(typed, word, 1, 1, 2) }
	nearest := slices.MinFunc(valid, func(a, b string) int { return distance(a) - distance(b) })
	if distance(nearest) == len(typed)+len(nearest) { // They have no letter in common.
		return "choose from " + strings.Join(valid, ", ")
	}
	return fmt.Sprintf("did you mean %q? (valid: %s)", nearest, strings.Join(valid, ", "))
}

// synonymOf returns the valid word for a typed one whose nearest spelling would mean something else.
func synonymOf(typed string) string {
	switch typed {
	case "deny", "refuse", "reject", "forbid", "disallow":
		return "block"
	case "confirm", "prompt", "approve":
		return "ask"
	case "write":
		return "modify"
	case "ne", "!=":
		return "neq"
	}
	return ""
}

// printable quotes a text with control characters, so that a file cannot send commands to the terminal.
func printable(text string) string {
	if strings.ContainsFunc(text, func(c rune) bool { return !strconv.IsPrint(c) }) {
		return strconv.Quote(text)
	}
	return text
}
