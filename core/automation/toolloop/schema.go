package toolloop

import (
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
)

// maxBranches bounds the parts of one schema that are read, since references can form a cycle.
const maxBranches = 256

// parametersOf makes an input schema a plain object with properties, as model
// APIs demand of its top level. The properties of its branches join its own, and
// what is taken out goes into its description. The server still checks the arguments.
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
	f := flattening{root: inputSchema, forms: map[string][]rawjson.Value{}, required: map[string]bool{}}
	f.add(inputSchema, true)
	var properties rawjson.Object
	var required []rawjson.Value
	for _, name := range f.names {
		property := f.forms[name][0]
		if len(f.forms[name]) > 1 {
			property = rawjson.Object{}.With("anyOf", rawjson.Array(f.forms[name]...)).Value()
		}
		if properties = append(properties, rawjson.Object{}.With(name, property)...); f.required[name] {
			required = append(required, rawjson.String(name))
		}
	}
	description := strings.TrimSpace(textOf(schema.Get("description")) + " The arguments must also match this schema: " + string(removed.Value()))
	return plain.With("properties", properties.Value()).With("required", rawjson.Array(required...)).With("description", rawjson.String(description)).Value()
}

// flattening collects the properties of a schema and of its branches.
type flattening struct {
	root     rawjson.Value
	branches int
	// names are in the order of the schema, and forms has each one's definitions.
	names    []string
	forms    map[string][]rawjson.Value
	required map[string]bool
}

// add takes in a schema, which either always applies or is one of several alternatives.
func (f *flattening) add(schema rawjson.Value, always bool) {
	if f.branches++; f.branches > maxBranches {
		return
	}
	for _, property := range schema.Get("properties").Object() {
		name := property.Name()
		if f.forms[name] == nil {
			f.names = append(f.names, name)
		}
		if !slices.ContainsFunc(f.forms[name], func(form rawjson.Value) bool { return slices.Equal(form, property.Value) }) {
			f.forms[name] = append(f.forms[name], property.Value)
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
