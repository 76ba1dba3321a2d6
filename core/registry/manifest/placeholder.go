package manifest

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/server"
)

const longestPlaceholder = 80

// wholePlaceholder recognises a value that is only an example, such as "your-api-key", and turns it into an input.
func (r *entryParser) wholePlaceholder(value, about string) (registry.Template, bool) {
	scheme, example := "", strings.TrimSpace(value)
	if rest, found := strings.CutPrefix(example, "Bearer "); found {
		scheme, example = "Bearer ", rest
	}
	if r.InUse || len(example) > longestPlaceholder || strings.Contains(example, "${") || strings.Contains(example, "{file:") {
		return nil, false
	}
	lower := strings.ToLower(strings.ReplaceAll(example, `\`, "/"))
	var name string
	switch {
	case example == "" && server.IsSecretName(about) && registry.IsVariableName(about):
		return registry.Template{r.AddInput(registry.Input{Name: about, Secret: true})}, true
	case strings.Contains("/"+lower, "/path/to/"), strings.Contains(lower, "/users/username/"):
		name = lower[strings.LastIndexByte(strings.TrimRight(lower, "/"), '/')+1:] + " path"
	case strings.Contains(lower, "@host/"), strings.Contains(lower, "@host:"):
		return registry.Template{r.AddInput(registry.Input{Name: r.addPlaceholderInput(cmp.Or(about, "url"), about, example).Input, Secret: true})}, true
	case isExample(lower, about):
		name = example
	default:
		return nil, false
	}
	return append(literal(scheme, ""), r.addPlaceholderInput(cmp.Or(about, name), about, example)), true
}

func isExample(lower, about string) bool {
	words := strings.FieldsFunc(lower, func(c rune) bool { return strings.ContainsRune("_- ", c) })
	if !consistsOf(lower, variableLetters+"-. *…") || len(words) == 0 {
		return false
	}
	last := words[len(words)-1]
	if about != "" && (last == "..." || last == "…") {
		return true
	}
	if !server.IsSecretName(about) {
		return len(words) > 1 && words[0] == "your" && (about != "" || server.IsSecretName(lower))
	}
	return slices.Contains(words, "your") || last == "here" || len(last) > 2 && consistsOf(last, "x*.") ||
		slices.Contains([]string{"replaceme", "placeholder", "todo"}, strings.Join(words, ""))
}

// placeholder reads a placeholder such as <token> at an offset of value. It
// returns its size, which is zero if there is none.
func (r *entryParser) placeholder(value string, at int, about string) (registry.Template, int) {
	if r.InUse {
		return nil, 0
	}
	before, text := value[:at], value[at:min(len(value), at+longestPlaceholder)]
	var example string
	switch inner, _, closed := strings.Cut(text[1:], ">"); {
	case strings.TrimRight(before[max(0, at-1):], variableLetters+"?") == "" && at > 0 && !strings.HasSuffix(before, "_"):
		return nil, 0 // It is within a word, or is a group of a regular expression.
	case text[0] == '<' && closed && consistsOf(inner, variableLetters+"-./' ") && inner[0] != '/' && !strings.Contains(text, "</"):
		example = "<" + inner + ">"
	case strings.HasPrefix(text, "YOUR_"), strings.HasPrefix(text, "YOUR-"):
		example = text[:len(text)-len(strings.TrimLeft(text, upper+digits+"_-"))]
	case text[0] == '{' && strings.HasPrefix(value, "http") && !strings.HasSuffix(before, "$"), text[0] == '{' && server.IsSecretName(about):
		return r.bracedPlaceholder(text, about)
	default:
		return nil, 0
	}
	name := example
	if about != "" && strings.TrimSpace(strings.TrimPrefix(value, "Bearer")) == example {
		name = about
	}
	return registry.Template{r.addPlaceholderInput(name, about, example)}, len(example)
}

// bracedPlaceholder reads {name} or {one | other}.
func (r *entryParser) bracedPlaceholder(text, about string) (registry.Template, int) {
	inner, _, closed := strings.Cut(text[1:], "}")
	if !closed || !consistsOf(inner, variableLetters+"-| ") {
		return nil, 0
	}
	part := r.addPlaceholderInput(strings.ReplaceAll(inner, "|", " or "), about, "{"+inner+"}")
	if strings.Contains(inner, "|") {
		at := slices.IndexFunc(r.Inputs, func(input registry.Input) bool { return input.Name == part.Input })
		r.Inputs[at].Choices = strings.Fields(strings.ReplaceAll(inner, "|", " "))
	}
	return registry.Template{part}, len(inner) + 2
}

// addPlaceholderInput adds an input with a name in the style of a variable.
// Different examples get different inputs.
func (r *entryParser) addPlaceholderInput(name, about, example string) registry.Part {
	words := strings.FieldsFunc(strings.ToUpper(name), func(c rune) bool { return !strings.ContainsRune(upper+digits, c) })
	words = slices.DeleteFunc(words, func(word string) bool { return word == "YOUR" || word == "HERE" })
	base := cmp.Or(strings.Join(words, "_"), "VALUE")
	if name == about && registry.IsVariableName(name) && name != authorization {
		base = name
	}
	input := registry.Input{Name: base, Required: true, Example: example, Secret: server.IsSecretName(about) || server.IsSecretName(example)}
	clashes := func(other registry.Input) bool { return other.Name == input.Name && other.Example != example }
	for n := 2; slices.ContainsFunc(r.Inputs, clashes); n++ {
		input.Name = base + "_" + strconv.Itoa(n)
	}
	return r.AddInput(input)
}
