package configtext

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/toolgate/toolgate/core/rawjson"
)

// maxAliasGrowth bounds what aliases may add to a document, in bytes.
const maxAliasGrowth = 1 << 20

// YAML returns the first document of a text as JSON, with its keys in the order of the
// text. A scalar keeps its spelling: 1.10 stays 1.10, and what JSON lacks, such as 007, becomes a string.
func YAML(text []byte) (rawjson.Value, error) {
	root, err := YAMLTree(text)
	if err != nil {
		return nil, err
	}
	e := yamlEncoder{budget: 8*len(text) + maxAliasGrowth}
	for _, document := range root.Content {
		e.value(document, 0)
	}
	return e.out, e.err
}

// YAMLTree parses the first document of a text.
func YAMLTree(text []byte) (*yaml.Node, error) {
	if line := lookalikeIndent(text); line > 0 {
		return nil, invalidYAML(text, line)
	}
	var root yaml.Node
	if err := yaml.Unmarshal(text, &root); err != nil {
		if before, _, found := strings.Cut("\n"+string(text), "\n\t"); found {
			return nil, fmt.Errorf("line %d: it is not valid YAML; indent it with spaces, not tabs", 1+strings.Count(before, "\n"))
		}
		var line int
		_, _ = fmt.Sscanf(err.Error(), "yaml: line %d", &line)
		return nil, invalidYAML(text, max(1, line))
	}
	return &root, nil
}

func invalidYAML(text []byte, line int) error {
	return fmt.Errorf("line %d: it is not valid YAML%s", line, lookalikeOn(text, line))
}

// lookalikeIndent returns the first line that has an unusual space in its indentation or after
// its first colon, or zero. YAML takes that for text, and so would read the file differently.
func lookalikeIndent(text []byte) (line int) {
	unusual := func(rest string) bool {
		c, _ := utf8.DecodeRuneInString(rest)
		return c > unicode.MaxASCII && unicode.IsSpace(c)
	}
	for written := range strings.Lines(string(text)) {
		line++
		written = strings.TrimLeft(written, " -")
		if key, value, _ := strings.Cut(written, ":"); unusual(written) || unusual(value) && !strings.ContainsAny(key, " #") {
			return line
		}
	}
	return 0
}

// yamlEncoder writes JSON, and stops at its first error.
type yamlEncoder struct {
	out    []byte
	budget int // This many bytes may still be read or written.
	err    error
}

// enter returns the node that n stands for, or nil after an error.
func (e *yamlEncoder) enter(n *yaml.Node, depth int) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	switch e.budget -= len(n.Value) + 1; {
	case e.err != nil:
	case depth > maxJSONDepth:
		e.err = tooDeep(maxJSONDepth)
	case e.budget < 0:
		e.err = errors.New("its aliases repeat too much; write the values out")
	default:
		return n
	}
	return nil
}

func (e *yamlEncoder) value(n *yaml.Node, depth int) {
	switch n = e.enter(n, depth); {
	case n == nil:
	case n.Kind == yaml.MappingNode:
		e.out = append(e.out, '{')
		e.members(n, map[string]bool{}, depth)
		e.close('}')
	case n.Kind == yaml.SequenceNode:
		e.out = append(e.out, '[')
		for _, element := range n.Content {
			e.value(element, depth+1)
			e.out = append(e.out, ',')
		}
		e.close(']')
	case n.Tag == "!!null":
		e.out = append(e.out, "null"...)
	case n.Tag == "!!bool":
		e.out = append(e.out, rawjson.Encode(strings.EqualFold(n.Value, "true"))...)
	case (n.Tag == "!!int" || n.Tag == "!!float") && isJSONNumber(n.Value):
		e.out = append(e.out, n.Value...)
	default:
		e.out = append(e.out, rawjson.String(n.Value)...)
	}
}

func isJSONNumber(text string) bool {
	value, err := rawjson.Parse([]byte(text))
	return err == nil && value.IsNumber()
}

// members writes a mapping's own keys that are not taken, and then those that it merges in with "<<".
func (e *yamlEncoder) members(n *yaml.Node, taken map[string]bool, depth int) {
	var own []string
	var merged []*yaml.Node
	for pair := range slices.Chunk(n.Content, 2) {
		switch key := e.enter(pair[0], depth); {
		case key == nil:
			return
		case key.Tag == "!!merge" && pair[1].Kind == yaml.SequenceNode:
			merged = append(merged, pair[1].Content...)
		case key.Tag == "!!merge":
			merged = append(merged, pair[1])
		case !taken[key.Value]:
			own = append(own, key.Value)
			e.out = append(append(e.out, rawjson.String(key.Value)...), ':')
			e.value(pair[1], depth+1)
			e.out = append(e.out, ',')
		}
	}
	for _, name := range own {
		taken[name] = true
	}
	for _, other := range merged {
		if other = e.enter(other, depth+1); other != nil && other.Kind == yaml.MappingNode {
			e.members(other, taken, depth+1)
		}
	}
}

// close puts a bracket in the place of the last comma, if there is one.
func (e *yamlEncoder) close(bracket byte) {
	if last := len(e.out) - 1; e.out[last] == ',' {
		e.out = e.out[:last]
	}
	e.out = append(e.out, bracket)
}
