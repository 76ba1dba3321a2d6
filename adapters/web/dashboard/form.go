package dashboard

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/toolgate/toolgate/adapters/web"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry"
)

const failureKey = "dashboard.failure"

// A failure is shown once: by its field, else in its form, else atop the page.
type failure struct {
	err             error
	byField, inForm bool
}

func failureOf(c echo.Context) *failure {
	f, _ := c.Get(failureKey).(*failure)
	return f
}

func orAgain(action, page echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		err := action(c)
		if err == nil || c.Response().Committed {
			return err
		}
		c.Set(failureKey, &failure{err: err})
		if page(c) != nil {
			return err // the first fault explains the second
		}
		return nil
	}
}

// then ends an action: with its error, or by leading to a page.
func then(c echo.Context, err error, path string, parameters ...string) error {
	if err != nil {
		return err
	}
	return c.Redirect(http.StatusSeeOther, address(path, parameters...))
}

// Error returns a failure that no form has shown.
func (v *visit) Error() string {
	if f := v.failure; f != nil && !f.byField && !f.inForm {
		return f.err.Error()
	}
	return ""
}

// Remedies returns the links that go with the failure of this request.
func (v *visit) Remedies() []link {
	if v.failure == nil {
		return nil
	}
	return v.remedyLinks(v.failure.err)
}

// A form is one of a page's forms. It sends its ID along, so that only it shows what was typed.
type form struct {
	visit *visit
	ID    string
	Sent  bool
}

// Form returns the form that these words name.
func (v *visit) Form(words ...string) form {
	id := anchor(words...)
	return form{v, id, v.c.Request().PostFormValue("form") == id}
}

// Remedies returns the links that go with the form's failure.
func (f form) Remedies() []link { return f.visit.Remedies() }

// CSRF is the session's proof.
func (f form) CSRF() string { return web.CSRF(f.visit.c) }

// Failed reports whether this form was sent and refused.
func (f form) Failed() bool { return f.Sent && f.visit.failure != nil }

// Error returns the form's failure, unless a field shows it.
func (f form) Error() string {
	if !f.Failed() || f.visit.failure.byField {
		return ""
	}
	f.visit.failure.inForm = true
	return f.visit.failure.err.Error()
}

// A control is a labelled field.
type control struct {
	Kind, ID, Name, Label, Value string
	Hint, Example, Autocomplete  string
	Error                        string
	Remedies                     []link
	// Sealed carries a secret that was typed before.
	Sealed   string
	Required bool
	Options  []option

	sent   bool
	chosen []string
}

type option struct{ Value, Label string }

// Chosen reports whether an option is selected.
func (c control) Chosen(value string) bool { return slices.Contains(c.chosen, value) }

// Field returns a control. Its kind is text, lines, select, radios, checks or
// check; password, which is never sent back; or private, private-masked or
// private-lines, which come back sealed.
func (f form) Field(kind, name, label string) control {
	c := control{Kind: kind, ID: anchor(f.ID, name), Name: name, Label: label, Autocomplete: "off", sent: f.Sent}
	if f.Failed() && problem.FieldOf(f.visit.failure.err) == name {
		c.Error, c.Remedies, f.visit.failure.byField = f.visit.failure.err.Error(), f.Remedies(), true
	}
	switch {
	case !f.Sent, kind == "password":
	case strings.HasPrefix(kind, "private"):
		if value, _ := private(f.visit.c, name); !value.IsZero() && c.Error == "" {
			c.Sealed = web.Seal(f.visit.c, value)
		}
	default:
		c.Value, c.chosen = typed(f.visit.c, name), f.visit.c.Request().PostForm[name]
	}
	return c
}

// Input returns the control for a value that a server declares.
func (f form) Input(prefix string, input registry.DisplayInput) control {
	kind, choices := "text", input.Choices
	if input.Format == registry.Boolean && choices == nil {
		choices = []string{"true", "false"}
	}
	switch {
	case input.Secret && input.Repeated:
		kind = "private-lines"
	case input.Secret:
		kind = "private-masked"
	case input.Repeated:
		kind = "lines"
	case len(choices) > 0:
		kind = "select"
	case strings.Contains(strings.ToUpper(input.Name), "URL"):
		kind = "private"
	}
	c := f.Field(kind, prefix+input.Name, input.Name)
	c.Hint, c.Example, c.Required = input.Description, cmp.Or(input.Default, input.Example), input.Needed()
	if input.Repeated {
		c.Hint = strings.TrimPrefix(strings.TrimSuffix(c.Hint, ".")+". One a line.", ". ")
	}
	return withOptions(choices, withOption("", cmp.Or(input.Default, "Choose…"), c))
}

func withOption(value, label string, c control) control {
	c.Options = append(c.Options, option{value, label})
	return c
}

func withOptions(values []string, c control) control {
	for _, value := range values {
		c = withOption(value, value, c)
	}
	return c
}

// withInitial gives a control what it holds until its form is sent.
func withInitial(values []string, c control) control {
	if !c.sent {
		c.Value, c.chosen = strings.Join(values, "\n"), values
	}
	return c
}
