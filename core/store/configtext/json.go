// Package configtext parses the formats of config files: JSON with comments, TOML and YAML. It returns
// each as plain JSON. It also finds where things are written, which an edit needs.
//
// Such files hold secrets, so an error gives a line and never quotes the text.
// Nesting is bounded before a parser that recurses without a bound sees it.
package configtext

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/tailscale/hujson"

	"github.com/toolgate/toolgate/core/rawjson"
)

const maxJSONDepth = 100

func tooDeep(limit int) error { return fmt.Errorf("it is nested more than %d levels deep", limit) }

// JSONTree parses JSON that may have comments and trailing commas.
func JSONTree(text []byte) (*hujson.Value, error) {
	if _, depth := scanJSON(text); depth > maxJSONDepth {
		return nil, tooDeep(maxJSONDepth)
	}
	// The parser wants a line comment ended, even at the end of the file.
	root, err := hujson.Parse(append(slices.Clip(text), '\n'))
	if err != nil {
		var line, column int
		_, _ = fmt.Sscanf(err.Error(), "hujson: line %d, column %d", &line, &column)
		line = min(line, 1+bytes.Count(text, []byte("\n")))
		return nil, fmt.Errorf("line %d: it is not valid JSON (column %d)%s", line, column, lookalikeOn(text, line))
	}
	return &root, nil
}

// JSON turns JSON with comments and trailing commas into plain JSON, in which a name may still be repeated.
func JSON(text []byte) (rawjson.Value, error) {
	root, err := JSONTree(text)
	if err != nil {
		return nil, err
	}
	root.Minimize()
	return root.Pack(), nil
}

// JSONComments returns where the comments of a JSON text are.
func JSONComments(text []byte) []Span {
	comments, _ := scanJSON(text)
	return comments
}

func scanJSON(text []byte) (comments []Span, deepest int) {
	for i, depth := 0, 0; i < len(text); i++ {
		switch rest := text[i:]; {
		case rest[0] == '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case bytes.HasPrefix(rest, []byte("//")):
			comment, _, _ := bytes.Cut(rest, []byte("\n"))
			comments = append(comments, Span{i, i + len(bytes.TrimSuffix(comment, []byte("\r")))})
			i += len(comment)
		case bytes.HasPrefix(rest, []byte("/*")):
			inner, _, _ := bytes.Cut(rest[2:], []byte("*/"))
			comments = append(comments, Span{i, min(len(text), i+len(inner)+4)})
			i += len(inner) + 3
		case rest[0] == '{' || rest[0] == '[':
			depth++
			deepest = max(deepest, depth)
		case rest[0] == '}' || rest[0] == ']':
			depth--
		}
	}
	return comments, deepest
}
