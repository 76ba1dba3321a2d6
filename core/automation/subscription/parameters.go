package subscription

import (
	"cmp"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
)

// Parameter is one argument of an event type, in the server's words.
type Parameter struct {
	Name, Description string
	// Kind is a JSON type, or the types or values to choose from.
	Kind     string
	Required bool
}

// Parameters reads the top of the type's schema, for a person.
func (t Type) Parameters() (parameters []Parameter) {
	required := map[string]bool{}
	for _, element := range t.Arguments.Get("required").Elements() {
		name, _ := element.Text()
		required[name] = true
	}
	for _, property := range t.Arguments.Get("properties").Object() {
		description, _ := property.Value.Get("description").Text()
		kind, _ := property.Value.Get("type").Text()
		kind = cmp.Or(choices(property.Value.Get("enum")), kind, strings.ReplaceAll(choices(property.Value.Get("type")), `"`, ""), "any value")
		parameters = append(parameters, Parameter{property.Name(), description, kind, required[property.Name()]})
	}
	return parameters
}

func choices(list rawjson.Value) string {
	var texts []string
	for _, element := range list.Elements() {
		texts = append(texts, string(element))
	}
	return strings.Join(texts, " or ")
}

// String is as in "branch (string, required): Only this branch".
func (p Parameter) String() string {
	if p.Required {
		p.Kind += ", required"
	}
	return strings.TrimSuffix(p.Name+" ("+p.Kind+"): "+p.Description, ": ")
}
