package registry

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/core/store/secret"
)

// Template is a text made of literals and of the values of inputs.
type Template []Part

// Part is the value of the named Input or, without a name, the literal Text.
type Part struct {
	Input string      `json:"input,omitzero"`
	Text  secret.Text `json:"text,omitzero"`
	// Secret marks a literal that is known to be a credential.
	Secret bool `json:"secret,omitzero"`
}

// Literal returns a template that always gives text.
func Literal(text string) Template { return Template{{Text: secret.New(text)}} }

// SecretLiteral is like [Literal] for a credential, which is never displayed.
func SecretLiteral(text string) Template { return Template{{Text: secret.New(text), Secret: true}} }

// Format says what kind of value an input takes. Empty means any text.
type Format string

// The formats besides text.
const (
	Number   Format = "number"
	Boolean  Format = "boolean"
	FilePath Format = "filepath"
)

// Input is a value that the user is asked for.
type Input struct {
	Name        string `json:"name"`
	Description string `json:"description,omitzero"`
	Required    bool   `json:"required"`
	Secret      bool   `json:"secret"`
	// Default is used when no value is given. It may be an imported credential.
	Default secret.Text `json:"default,omitzero"`
	// Example shows what a value looks like, and is never used as one.
	Example string   `json:"example,omitzero"`
	Choices []string `json:"choices,omitempty"`
	Format  Format   `json:"format,omitzero"`
	// Repeated takes several values, one a line, and repeats its argument for each.
	Repeated bool `json:"repeated,omitzero"`
}

// RepeatSeparator joins values that were given for one input, which only a Repeated one
// accepts. A line break cannot, since a single value such as a PEM key has those.
const RepeatSeparator = "\x00"

// Needed reports whether the user has to give a value.
func (i Input) Needed() bool { return i.Required && i.Default.IsZero() }

// Check returns an error unless the input can take value. It never quotes value.
func (i Input) Check(value secret.Text) error {
	for _, text := range i.split(value.Reveal()) {
		if err := i.check(text); err != nil {
			return fmt.Errorf("the value of %s %w", i.Name, err)
		}
	}
	return nil
}

func (i Input) check(text string) error {
	_, notNumber := strconv.ParseFloat(text, 64)
	_, notBoolean := strconv.ParseBool(text)
	switch {
	case strings.Contains(text, RepeatSeparator):
		return errors.New("is given more than once, or holds a NUL character")
	case slices.Contains(i.Choices, text):
		return nil
	case len(i.Choices) > 0:
		return fmt.Errorf("must be one of %s", strings.Join(i.Choices, ", "))
	case i.Format == Number && notNumber != nil:
		return errors.New("must be a number")
	case i.Format == Boolean && notBoolean != nil:
		return errors.New("must be true or false")
	}
	return nil
}

func (i Input) split(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return i.Repeated && strings.ContainsRune("\n\r"+RepeatSeparator, r) })
}
