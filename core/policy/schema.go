package policy

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
)

// These limits keep the cost of a guess small, whatever the size of a definition.
const (
	openingLength  = 400 // bytes of a description
	mostParameters = 100
)

// parameter is one argument that a tool's schema describes.
type parameter struct {
	// field is its path in a call, and key its last step in lower case, without "_" and "-".
	field, key string
	schema     rawjson.Object
	required   bool
}

func (p parameter) name() string   { return p.field[strings.LastIndexByte(p.field, '.')+1:] }
func (p parameter) isNested() bool { return strings.Contains(p.field, ".") }

func (p parameter) isOneOf(keys ...string) bool { return slices.Contains(keys, p.key) }

func (p parameter) endsIn(endings ...string) bool {
	return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(p.key, ending) })
}

func (p parameter) description() string { return openingOf(p.schema.Get("description")) }

// mayBe reports whether the schema allows a type, or names none.
func (p parameter) mayBe(kind string) bool {
	types := p.schema.Get("type")
	return types == nil || types.Is(kind) || slices.ContainsFunc(types.Elements(), func(v rawjson.Value) bool { return v.Is(kind) })
}

// choices returns the texts that the schema lists as its values.
func (p parameter) choices() (texts []string) {
	values := p.schema.Get("enum").Elements()
	for _, alternative := range alternativesOf(p.schema) {
		values = append(values, alternative.Get("const"))
	}
	for _, value := range values {
		if text, isText := value.Text(); isText {
			texts = append(texts, text)
		}
	}
	return texts
}

// parametersOf lists a schema's properties. Some servers wrap them all in one object, so the
// properties of a lone one are listed too.
func parametersOf(schema rawjson.Object) []parameter {
	definitions := slices.Concat(schema.Get("$defs").Object(), schema.Get("definitions").Object())
	parameters := propertiesOf(schema, "", definitions)
	if len(parameters) == 1 {
		return append(parameters, propertiesOf(parameters[0].schema, parameters[0].field+".", definitions)...)
	}
	return parameters
}

// nestedParametersOf lists the properties of a schema, and those of its objects and lists of objects.
func nestedParametersOf(schema rawjson.Object) []parameter {
	definitions := slices.Concat(schema.Get("$defs").Object(), schema.Get("definitions").Object())
	all := propertiesOf(schema, "", definitions)
	for i := 0; i < len(all) && len(all) < mostParameters; i++ {
		p := all[i]
		all = append(all, propertiesOf(p.schema, p.field+".", definitions)...)
		all = append(all, propertiesOf(resolve(p.schema.Get("items").Object(), definitions), p.field+".*.", definitions)...)
	}
	return all
}

func propertiesOf(schema rawjson.Object, prefix string, definitions rawjson.Object) []parameter {
	properties, required := schema.Get("properties").Object(), schema.Get("required").Elements()
	parameters := make([]parameter, min(len(properties), mostParameters))
	for i := range parameters {
		name := properties[i].Name()
		parameters[i] = parameter{
			field:    prefix + name,
			key:      strings.ToLower(strings.ReplaceAll(strings.ReplaceAll(name, "_", ""), "-", "")),
			schema:   resolve(properties[i].Value.Object(), definitions),
			required: slices.ContainsFunc(required, func(v rawjson.Value) bool { return v.Is(name) }),
		}
	}
	return parameters
}

// resolve adds to a schema the members of its first alternative, which is how an optional
// argument is often written, and of the definition that it refers to.
func resolve(schema, definitions rawjson.Object) rawjson.Object {
	if alternatives := alternativesOf(schema); len(alternatives) > 0 {
		schema = append(schema, alternatives[0].Object()...)
	}
	if reference, refers := schema.Get("$ref").Text(); refers {
		schema = append(schema, definitions.Get(reference[strings.LastIndexByte(reference, '/')+1:]).Object()...)
	}
	return schema
}

func alternativesOf(schema rawjson.Object) []rawjson.Value {
	return slices.Concat(schema.Get("anyOf").Elements(), schema.Get("oneOf").Elements(), schema.Get("allOf").Elements())
}

// openingOf returns the start of a JSON string, and does not decode the rest.
func openingOf(value rawjson.Value) (text string) {
	if !value.IsString() {
		return ""
	}
	if len(value) <= openingLength {
		if text, exact := value.Text(); exact {
			return text
		}
	}
	for end := min(len(value)-1, openingLength); end > 0; end-- { // The cut may fall inside an escape.
		if json.Unmarshal(append(value[:end:end], '"'), &text) == nil {
			break
		}
	}
	return text
}
