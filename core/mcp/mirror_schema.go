package mcp

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
)

const (
	headerAnnotation = "x-mcp-header"
	eventsListing    = "events/list"
)

// MirroredParam is an argument that a schema wants repeated in a header.
type MirroredParam struct {
	Header string   // what follows "Mcp-Param-"
	Path   []string // the property names that lead to the argument
}

// SchemaListing returns the method that lists the input schemas for a method's
// arguments, or "" if they are never mirrored.
func SchemaListing(method string) string {
	switch {
	case method == CallTool:
		return ListTools
	case strings.HasPrefix(method, "events/") && method != eventsListing:
		return eventsListing
	}
	return ""
}

// listedSchemas returns the member of a method's result that holds entries with
// a name and an input schema, or "" if it is no such listing.
func listedSchemas(method string) string {
	switch method {
	case ListTools:
		return "tools"
	case eventsListing:
		return "events"
	}
	return ""
}

// MirroredParams reads the x-mcp-header annotations of an input schema. An
// error means that an HTTP client must not offer the tool.
func MirroredParams(schema rawjson.Value) ([]MirroredParam, error) {
	var found annotations
	if err := found.walk(schema, nil, true); err != nil {
		return nil, err
	}
	return found.params, nil
}

type annotations struct {
	params []MirroredParam
	taken  map[string]bool
}

// walk visits a schema. It is direct if only "properties" lead to it, along path.
func (a *annotations) walk(schema rawjson.Value, path []string, direct bool) error {
	// Most schemas have no annotation, unless an escape spells it.
	if !bytes.Contains(schema, []byte(headerAnnotation)) && !bytes.Contains(schema, []byte(`\u00`)) {
		return nil
	}
	keywords := schema.Object()
	if name := keywords.Get(headerAnnotation); name != nil {
		if !direct || len(path) == 0 {
			return errors.New(headerAnnotation + " is on something other than a property that only properties lead to")
		}
		if err := a.add(name, keywords.Get("type"), path); err != nil {
			return fmt.Errorf("%s of the property %q %w", headerAnnotation, strings.Join(path, "."), err)
		}
	}
	for _, property := range keywords.Get("properties").Object() {
		if err := a.walk(property.Value, append(slices.Clip(path), property.Name()), direct); err != nil {
			return err
		}
	}
	for _, keyword := range keywords {
		for _, sub := range subschemas(keyword) {
			if err := a.walk(sub, nil, false); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *annotations) add(name, kind rawjson.Value, path []string) error {
	header, _ := name.Text()
	switch {
	case !server.IsHeaderName(header):
		return errors.New("is not a header name")
	case a.taken[strings.ToLower(header)]:
		return errors.New("repeats another")
	case !isMirrorable(kind):
		return errors.New("needs the type string, integer or boolean")
	}
	if a.taken == nil {
		a.taken = map[string]bool{}
	}
	a.taken[strings.ToLower(header)] = true
	a.params = append(a.params, MirroredParam{Header: header, Path: path})
	return nil
}

// isMirrorable allows null beside the type, as generators write for an optional argument.
func isMirrorable(kind rawjson.Value) bool {
	if kinds := slices.DeleteFunc(kind.Elements(), func(k rawjson.Value) bool { return k.Is("null") }); len(kinds) == 1 {
		kind = kinds[0]
	}
	return kind.Is("string") || kind.Is("integer") || kind.Is("boolean")
}

// subschemas leaves out "properties", and keywords such as "default" that hold data.
func subschemas(keyword rawjson.Member) []rawjson.Value {
	switch keyword.Name() {
	case "$defs", "definitions", "patternProperties", "dependentSchemas", "dependencies":
		var schemas []rawjson.Value
		for _, named := range keyword.Value.Object() {
			schemas = append(schemas, named.Value)
		}
		return schemas
	case "items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "additionalProperties",
		"unevaluatedProperties", "propertyNames", "contentSchema", "oneOf", "anyOf", "allOf", "not", "if", "then", "else":
		if keyword.Value.IsArray() {
			return keyword.Value.Elements()
		}
		return []rawjson.Value{keyword.Value}
	}
	return nil
}
