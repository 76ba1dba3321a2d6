package registry

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

// maxItems bounds each list in an entry, and a candidate's uses of inputs. The longest
// published list has about 70 items.
const maxItems = 500

var tooLarge = Obstacle{TooLarge, "the entry lists more than " + strconv.Itoa(maxItems) + " packages, arguments, variables or headers"}

// candidateBuilder puts a candidate together from an entry.
type candidateBuilder struct {
	Candidate
	inputUses int
}

func (d *candidateBuilder) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(d.Notes, note) {
		d.Notes = append(d.Notes, note)
	}
}

// refuse marks the candidate as not installable. Only the first reason is kept.
func (d *candidateBuilder) refuse(reason Reason, format string, args ...any) {
	d.Obstacle = cmp.Or(d.Obstacle, Obstacle{reason, fmt.Sprintf(format, args...)})
}

// addUniqueInput adds an input, and numbers its name if a different input has that
// already. An entry's variable names are unique only within one argument.
func (d *candidateBuilder) addUniqueInput(input Input) Part {
	if d.inputUses++; d.inputUses > maxItems {
		d.Obstacle = tooLarge
		return Part{}
	}
	name, taken := input.Name, 1
	for _, known := range d.Inputs {
		if known.Name != input.Name {
			continue
		}
		if known.Default.Equal(input.Default) && known.Example == input.Example && (known.Description == input.Description || input.Description == "") {
			break
		}
		taken++
		input.Name = name + "_" + strconv.Itoa(taken)
	}
	return d.AddInput(input)
}

func inputOf(name string, f fields) Input {
	input := Input{
		Name: name, Description: f.word("description"), Example: f.word("placeholder"),
		Required: f.is("isrequired"), Secret: f.is("issecret"), Repeated: f.is("isrepeated"),
	}
	if format := Format(f.word("format")); format == Number || format == Boolean || format == FilePath {
		input.Format = format
	}
	for _, choice := range f["choices"].Elements() {
		input.Choices = append(input.Choices, scalar(choice))
	}
	if input.Format != Number && input.Format != Boolean && len(input.Choices) == 0 && server.IsSecretName(name) {
		input.Secret = true
	}
	switch preset := f.text("default"); {
	case slices.Contains(input.Choices, "stdio") && strings.Contains(strings.ToLower(name), "transport"):
		input.Default = secret.New("stdio") // With any other transport the server would never answer.
	case isSample(preset) || strings.Contains(preset, "${"):
		input.Example = preset
	default:
		input.Default = secret.New(preset)
	}
	return input
}

// isSample recognises a value that only shows where the user's own belongs.
func isSample(value string) bool {
	if strings.HasPrefix(value, "<") && strings.Index(value, ">") == len(value)-1 {
		return true
	}
	lower := strings.ToLower(value)
	return slices.ContainsFunc([]string{"your_", "your-", "/your/", "yourname", "/path/to/"},
		func(mark string) bool { return strings.Contains(lower, mark) })
}

// value returns the template of an argument, a variable or a header. A fixed
// value stays fixed; without one the user is asked, under the given name.
func (d *candidateBuilder) value(name string, f fields, unknown func(name string) bool) Template {
	fixed := f.text("value")
	if fixed != "" && (!isSample(fixed) || strings.Contains(fixed, "{")) {
		return d.template(fixed, f, unknown)
	}
	input := inputOf(name, f)
	input.Example = cmp.Or(input.Example, fixed)
	return Template{d.addUniqueInput(input)}
}

// template turns the {placeholders} in text into inputs. One that the owner does not declare
// becomes an input if unknown returns true or if it is written "${name}". Otherwise it stays text.
func (d *candidateBuilder) template(text string, owner fields, unknown func(name string) bool) (t Template) {
	declared := map[string]Input{}
	for _, member := range owner["variables"].Object() {
		declared[member.Name()] = inputOf(member.Name(), fieldsOf(member.Value))
	}
	inherited := inputOf("", owner)
	optional := owner.isNot("isrequired")
	var literal strings.Builder
	for piece := range strings.SplitAfterSeq(text, "}") {
		open := strings.LastIndexByte(piece, '{')
		name := strings.TrimSuffix(piece[open+1:], "}")
		before, shell := strings.CutSuffix(piece[:max(open, 0)], "$")
		input, known := declared[name]
		placeholder := open >= 0 && name != "" && strings.HasSuffix(piece, "}")
		if !placeholder || !known && (!consistsOf(name, alphanumeric+"_-.") || !shell && !unknown(name)) {
			literal.WriteString(piece)
			continue
		}
		if literal.WriteString(before); literal.Len() > 0 {
			t = append(t, Literal(literal.String())...)
			literal.Reset()
		}
		if !known {
			input = inputOf(name, nil)
		}
		if !known && len(piece) == len(text) && before == "" { // The placeholder is the whole value, so the owner describes it.
			input.Default, input.Choices, input.Description = inherited.Default, inherited.Choices, inherited.Description
		}
		input.Required = inherited.Required || (input.Required || !known) && !optional
		input.Secret = input.Secret || inherited.Secret
		if t = append(t, d.addUniqueInput(input)); d.inputUses > maxItems {
			return nil
		}
	}
	if literal.Len() > 0 {
		t = append(t, Literal(literal.String())...)
	}
	return t
}

func always(string) bool { return true }

// finish returns the candidate, without the inputs that nothing in it uses.
func (d *candidateBuilder) finish() Candidate {
	used := map[string]bool{}
	use := func(templates ...Template) {
		for _, part := range slices.Concat(templates...) {
			used[part.Input] = true
		}
	}
	var settings []Setting
	if c := d.Command; c != nil {
		settings = c.Env
		for _, argument := range c.Args {
			use(argument.Words...)
			used[argument.Switch] = true
		}
	}
	if r := d.Remote; r != nil {
		settings = r.Headers
		use(r.URL, r.Bearer)
	}
	for _, setting := range settings {
		use(setting.Value)
	}
	d.Inputs = slices.DeleteFunc(d.Inputs, func(input Input) bool { return !used[input.Name] })
	return d.Candidate
}
