package subscription

import (
	"cmp"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
)

// maxSubschemas is the most parts of an input schema that are read for parameters.
const maxSubschemas = 64

// Parameter is one argument of an event type, as the server describes it.
type Parameter struct {
	Name, Description string
	// Kind is a JSON type, or the types or values to choose from.
	Kind string
	// Required is set if every form of the arguments needs it.
	Required bool
}

// String returns a text such as "branch (string, required): Only this branch".
func (p Parameter) String() string {
	if p.Required {
		p.Kind += ", required"
	}
	return strings.TrimSuffix(p.Name+" ("+p.Kind+"): "+p.Description, ": ")
}

// Parameters returns the top-level properties of the type's input schema and of its alternatives, to be
// shown to a person.
func (t EventType) Parameters() (parameters []Parameter) {
	required, index, seen := map[string]bool{}, map[string]int{}, map[[2]string]bool{}
	for _, part := range subschemas(t.Arguments) {
		for _, element := range part.schema.Get("required").Elements() {
			name, _ := element.Text()
			required[name] = required[name] || part.always
		}
		for _, property := range part.schema.Get("properties").Object() {
			name, kind := property.Name(), kindOf(property.Value)
			description, _ := property.Value.Get("description").Text()
			if i, known := index[name]; !known {
				index[name], parameters = len(parameters), append(parameters, Parameter{Name: name, Description: description, Kind: kind})
			} else if !seen[[2]string{name, kind}] {
				parameters[i].Kind += " or " + kind
			}
			seen[[2]string{name, kind}] = true
		}
	}
	for i, p := range parameters {
		parameters[i].Required = required[p.Name]
	}
	return parameters
}

// NeedsSchema reports whether the input schema says more than [EventType.Parameters] can show.
func (t EventType) NeedsSchema() bool {
	saysMore := func(schema rawjson.Value, shown ...string) bool {
		for _, keyword := range schema.Object() {
			name := keyword.Name()
			closed := name == "additionalProperties" && !keyword.Value.IsObject()
			if !closed && !slices.Contains(shown, name) && !slices.Contains([]string{"$schema", "title", "description", "type"}, name) {
				return true
			}
		}
		return false
	}
	for _, property := range t.Arguments.Get("properties").Object() {
		if saysMore(property.Value, "enum", "const", "x-mcp-header") {
			return true
		}
	}
	return saysMore(t.Arguments, "properties", "required")
}

// subschema describes the same object as the schema that it is part of. Always is set unless it is an
// alternative, or applies under a condition.
type subschema struct {
	schema rawjson.Value
	always bool
}

// subschemas returns a schema and the parts that it combines or refers to.
func subschemas(root rawjson.Value) []subschema {
	parts := []subschema{{root, true}}
	for i := 0; i < len(parts) && len(parts) < maxSubschemas; i++ {
		part := parts[i]
		add := func(always bool, schemas ...rawjson.Value) {
			for _, schema := range schemas {
				if schema.IsObject() && len(parts) < maxSubschemas {
					parts = append(parts, subschema{schema, always})
				}
			}
		}
		if ref, _ := part.schema.Get("$ref").Text(); strings.HasPrefix(ref, "#/") {
			add(part.always, root.Get(strings.Split(ref[2:], "/")...))
		}
		add(part.always, part.schema.Get("allOf").Elements()...)
		add(false, slices.Concat(part.schema.Get("oneOf").Elements(), part.schema.Get("anyOf").Elements())...)
		add(false, part.schema.Get("then"), part.schema.Get("else"))
	}
	return parts
}

func kindOf(property rawjson.Value) string {
	kind, _ := property.Get("type").Text()
	types := strings.ReplaceAll(joinChoices(property.Get("type")), `"`, "")
	if kind == "" && slices.ContainsFunc([]string{"$ref", "oneOf", "anyOf", "allOf"}, func(keyword string) bool { return property.Get(keyword) != nil }) {
		kind = "see the schema"
	}
	return cmp.Or(string(property.Get("const")), joinChoices(property.Get("enum")), types, kind, "any value")
}

func joinChoices(list rawjson.Value) string {
	var texts []string
	for _, element := range list.Elements() {
		texts = append(texts, string(element))
	}
	return strings.Join(texts, " or ")
}
