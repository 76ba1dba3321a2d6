package mcp

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
)

// maxSchemas bounds the schemas that are remembered, in case a server keeps listing new names.
const maxSchemas = 1 << 16

// Schemas remembers which arguments the listed tools and events want mirrored.
// The zero value is ready, and safe for concurrent use.
type Schemas struct {
	mu     sync.RWMutex
	params map[schemaKey][]MirroredParam
}

type schemaKey struct{ listing, name string }

// ParamsOf returns the mirrored arguments of the tool or event that a request names.
func (s *Schemas) ParamsOf(m jsonrpc.Message) []MirroredParam {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if len(s.params) == 0 {
		return nil
	}
	name, _ := mirroredName(m)
	return s.params[schemaKey{SchemaListing(m.Method), name}]
}

// Learn notes the schemas in a listing, and drops the entries whose annotations
// are invalid, as the protocol demands. Any other response comes back as it is.
func (s *Schemas) Learn(method string, response jsonrpc.Message, dropped func(name string, cause error)) jsonrpc.Message {
	member := listedSchemas(method)
	if member == "" || response.Failed {
		return response
	}
	entries := response.Body.Get(member).Elements()
	kept := slices.DeleteFunc(entries, func(entry rawjson.Value) bool {
		fields := entry.Object()
		name, _ := fields.Get("name").Text()
		params, err := mirroredParams(fields.Get("inputSchema"))
		s.set(schemaKey{method, name}, params)
		if err != nil {
			dropped(name, err)
		}
		return err != nil
	})
	if len(kept) == len(entries) {
		return response
	}
	return response.With(member, rawjson.Array(kept...))
}

func (s *Schemas) set(key schemaKey, params []MirroredParam) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(params) == 0 {
		delete(s.params, key)
		return
	}
	if s.params == nil || len(s.params) >= maxSchemas {
		s.params = map[schemaKey][]MirroredParam{}
	}
	s.params[key] = params
}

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

// mirroredParams reads the x-mcp-header annotations of an input schema. An
// error means that an HTTP client must not offer the tool.
func mirroredParams(schema rawjson.Value) ([]MirroredParam, error) {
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

// walk collects the annotations in a schema and its subschemas. Direct says that only
// "properties" keywords lead to the schema, in which case path holds the property names.
func (a *annotations) walk(schema rawjson.Value, path []string, direct bool) error {
	// Most schemas have no annotation and are skipped. One with escapes could spell the
	// keyword in another way.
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

// isMirrorable reports whether an argument of this type can go in a header. The type may also
// allow null, which is how schema generators write an optional argument.
func isMirrorable(kind rawjson.Value) bool {
	if kinds := slices.DeleteFunc(kind.Elements(), func(k rawjson.Value) bool { return k.Is("null") }); len(kinds) == 1 {
		kind = kinds[0]
	}
	return kind.Is("string") || kind.Is("integer") || kind.Is("boolean")
}

// subschemas returns the schemas under a keyword. It returns none for "properties", which walk
// handles, or for keywords such as "default" that hold data.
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
