package clientconfig

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/store/configtext"
)

// yamlFormat is YAML. An edit replaces the lines of the keys that change, and no others.
type yamlFormat struct {
	// list is the key of a list of servers at the top, if there is one. Everything else treats
	// that list as a map, in which each item is under its name.
	list string
}

func (f yamlFormat) toJSON(text []byte) (rawjson.Value, error) {
	if len(text) > manifest.MaxTextSize {
		return nil, tooLarge(manifest.MaxTextSize)
	}
	document, err := configtext.YAML(text)
	switch list := document.Get(f.list); {
	case err != nil:
		return nil, err
	case document.IsNull():
		return rawjson.Value("{}"), nil
	case !document.IsObject():
		return nil, errors.New("it is not a YAML mapping")
	case f.list == "" || list.IsNull():
		return document, nil
	case !list.IsArray():
		return nil, errors.New("its " + f.list + " is not a list")
	}
	var named rawjson.Object
	for i, item := range document.Get(f.list).Elements() {
		named = append(named, rawjson.Object{}.With(itemName(item, i), item)...)
	}
	if len(byName(named.Value())) < len(named) {
		return nil, errors.New("two of its servers have the same name")
	}
	return replaced(document, []string{f.list}, named.Value()), nil
}

// itemName returns the name of a list's ith item, or that of the block that it uses.
func itemName(item rawjson.Value, i int) string {
	name, _ := item.Get("name").Text()
	block, _ := item.Get("uses").Text()
	return cmp.Or(name, block, "item-"+strconv.Itoa(i+1))
}

func (f yamlFormat) layout(text []byte) ([]configtext.Span, func([]string) []configtext.Span) {
	text, _ = withLineFeeds(text)
	says, _ := f.toJSON(text) // It has been read before.
	d, err := parseYAML(text)
	if err != nil {
		return nil, func([]string) []configtext.Span { return nil }
	}
	parts, values := map[string]yamlPart{}, byName(says)
	for _, top := range d.children(d.root, says) {
		parts[pathKey([]string{top.name})] = top
		for _, entry := range d.children(top, values[top.name]) {
			parts[pathKey([]string{top.name, entry.name})] = entry
		}
	}
	return d.comments, func(path []string) []configtext.Span {
		part, found := parts[pathKey(path)]
		if !found { // It is within braces or brackets.
			part = cmp.Or(parts[pathKey(path[:1])], d.root)
		}
		return []configtext.Span{{Start: part.Start, End: max(part.Start, part.End-1)}}
	}
}

func (f yamlFormat) put(text []byte, edits []entryEdit) ([]byte, error) {
	old, err := f.toJSON(text)
	if err != nil {
		return nil, err
	}
	text, hadReturns := withLineFeeds(text)
	e := yamlEdit{list: f.list, newline: newline(text), unended: len(text) > 0 && !bytes.HasSuffix(text, []byte("\n"))}
	if e.unended {
		text = slices.Concat(text, []byte(e.newline))
	}
	if e.yamlDocument, err = parseYAML(text); err != nil {
		return nil, err
	}
	if value := withEdits(old, edits); !e.update(e.root, old, value) {
		e.replace(e.root, value)
	}
	if text = patched(text, e.patches...); e.unended {
		text = bytes.TrimSuffix(text, []byte(e.newline))
	}
	if hadReturns {
		text = bytes.ReplaceAll(text, []byte("\n"), []byte("\r"))
	}
	return text, e.err
}

// withLineFeeds converts a text whose lines end in a carriage return alone, and reports whether it did.
func withLineFeeds(text []byte) ([]byte, bool) {
	if bytes.ContainsRune(text, '\n') || !bytes.ContainsRune(text, '\r') {
		return text, false
	}
	return bytes.ReplaceAll(text, []byte("\r"), []byte("\n")), true
}

// yamlEdit collects the patches that make a document say something else.
type yamlEdit struct {
	*yamlDocument
	list, newline string
	// unended is set if the file's last line has no break. A block of text that ends there would change if it got one.
	unended bool
	patches []configtext.Patch
	err     error
}

// update changes only the children of a part that differ. It reports false if the part has to be written anew.
func (e *yamlEdit) update(part yamlPart, old, value rawjson.Value) bool {
	children, was, will := e.children(part, old), byName(old), byName(value)
	if len(children) == 0 || len(will) == 0 || will[children[0].name] == nil && !e.startsLine(children[0].Start) {
		return false
	}
	for _, child := range children {
		if before, after := was[child.name], will[child.name]; !same(before, after) && !e.update(child, before, after) {
			e.replace(child, after)
		}
	}
	added := children[len(children)-1]
	at := added.End
	if e.unended && at == len(e.text) && part.depth == 0 {
		at = lineStart(e.text, added.Start)
	}
	for _, m := range value.Object() {
		if added.name = m.Name(); was[added.name] == nil {
			e.patches = append(e.patches, patch(at, at, strings.Repeat(" ", added.indent)+e.render(added, m.Value)))
		}
	}
	return true
}

// replace writes a part anew, or removes it if value is nil. Its comments move above it, except one that ends its only line.
func (e *yamlEdit) replace(part yamlPart, value rawjson.Value) {
	line, comments := lineStart(e.text, part.Start), e.commentsIn(part.Span)
	written := e.render(part, value)
	if value == nil {
		part.Start = line
	} else if len(comments) == 1 && lineEnd(e.text, part.Start) == part.End && strings.Count(written, "\n") == 1 {
		written = strings.TrimSuffix(written, e.newline) + " " + string(e.text[comments[0].Start:comments[0].End]) + e.newline
		comments = nil
	}
	for _, comment := range comments {
		e.patches = append(e.patches, patch(line, line, strings.Repeat(" ", part.indent)+string(e.text[comment.Start:comment.End])+e.newline))
	}
	e.patches = append(e.patches, patch(part.Start, part.End, written))
}

// render returns the lines of a part with a value. All but the first are indented.
func (e *yamlEdit) render(part yamlPart, value rawjson.Value) string {
	asList := func(named rawjson.Value) rawjson.Value {
		var items []rawjson.Value
		for _, m := range named.Object() {
			items = append(items, m.Value)
		}
		return rawjson.Array(items...)
	}
	switch {
	case value == nil:
		return ""
	case part.item:
		value = rawjson.Array(value)
	case part.depth > 0:
		value = rawjson.Object{}.With(part.name, value).Value()
	}
	if named := value.Get(e.list); part.depth <= 1 && named.IsObject() {
		value = replaced(value, []string{e.list}, asList(named))
	}
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	e.err = errors.Join(e.err, encoder.Encode(yamlNode(value)), encoder.Close())
	return strings.ReplaceAll(strings.TrimSuffix(out.String(), "\n"), "\n", e.newline+strings.Repeat(" ", part.indent)) + e.newline
}

// yamlNode converts JSON. A list of scalars goes on one line.
func yamlNode(value rawjson.Value) *yaml.Node {
	switch text, isText := value.Text(); {
	case isText && strings.ContainsAny(text, "\r\n"):
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text, Style: yaml.DoubleQuotedStyle}
	case isText:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	case value.IsObject():
		node := &yaml.Node{Kind: yaml.MappingNode}
		for _, m := range value.Object() {
			node.Content = append(node.Content, yamlNode(rawjson.String(m.Name())), yamlNode(m.Value))
		}
		return node
	case value.IsArray():
		node := &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
		for _, element := range value.Elements() {
			if node.Content = append(node.Content, yamlNode(element)); element.IsObject() {
				node.Style = 0
			}
		}
		return node
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: string(value)}
}
