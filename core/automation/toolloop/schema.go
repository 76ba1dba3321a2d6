package toolloop

import (
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
)

// maxBranches bounds the parts of one schema that are read, since references can form a cycle.
const maxBranches = 256

// parametersOf turns an input schema into a plain object schema with properties, which model APIs
// require at the top level. The properties of its branches are merged into its own, and the keywords
// that are removed are quoted in its description. The server still validates the arguments.
func parametersOf(inputSchema rawjson.Value) rawjson.Value {
	schema := inputSchema.Object()
	plain := schema.Without("anyOf", "oneOf", "allOf", "not", "enum", "const", "$ref").With("type", rawjson.String("object"))
	if !plain.Get("properties").IsObject() {
		plain = plain.With("properties", rawjson.Value("{}"))
	}
	removed := slices.DeleteFunc(slices.Clone(schema), func(m rawjson.Member) bool { return plain.Get(m.Name()) != nil })
	if len(removed) == 0 {
		return plain.Value()
	}
	f := flattener{root: inputSchema, definitions: map[string][]rawjson.Value{}, required: map[string]bool{}}
	f.add(inputSchema, true)
	var properties rawjson.Object
	var required []rawjson.Value
	for _, name := range f.names {
		property := f.definitions[name][0]
		if len(f.definitions[name]) > 1 {
			property = rawjson.Object{}.With("anyOf", rawjson.Array(f.definitions[name]...)).Value()
		}
		if properties = append(properties, rawjson.Object{}.With(name, property)...); f.required[name] {
			required = append(required, rawjson.String(name))
		}
	}
	description := strings.TrimSpace(textOf(schema.Get("description")) + " The arguments must also match this schema: " + string(removed.Value()))
	return plain.With("properties", properties.Value()).With("required", rawjson.Array(required...)).With("description", rawjson.String(description)).Value()
}

// flattener collects the properties of a schema and of its branches.
type flattener struct {
	root     rawjson.Value
	branches int
	// names are in the order of the schema. definitions has the distinct schemas of each name.
	names       []string
	definitions map[string][]rawjson.Value
	required    map[string]bool
}

// add collects the properties of a schema. Always is false if the schema is one of several
// alternatives, so that its properties are not required.
func (f *flattener) add(schema rawjson.Value, always bool) {
	if f.branches++; f.branches > maxBranches {
		return
	}
	for _, property := range schema.Get("properties").Object() {
		name := property.Name()
		if f.definitions[name] == nil {
			f.names = append(f.names, name)
		}
		if !slices.ContainsFunc(f.definitions[name], func(definition rawjson.Value) bool { return slices.Equal(definition, property.Value) }) {
			f.definitions[name] = append(f.definitions[name], property.Value)
		}
	}
	for _, name := range schema.Get("required").Elements() {
		f.required[textOf(name)] = f.required[textOf(name)] || always
	}
	if path, local := strings.CutPrefix(textOf(schema.Get("$ref")), "#/"); local {
		f.add(f.root.Get(strings.Split(path, "/")...), always)
	}
	for _, keyword := range []string{"allOf", "anyOf", "oneOf"} {
		for _, branch := range schema.Get(keyword).Elements() {
			f.add(branch, always && keyword == "allOf")
		}
	}
}
