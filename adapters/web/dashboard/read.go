package dashboard

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/toolgate/toolgate/adapters/web"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/store/secret"
)

// typed returns a field without the spaces around it, and with plain line ends.
func typed(c echo.Context, name string) string {
	return strings.TrimSpace(strings.ReplaceAll(c.FormValue(name), "\r\n", "\n"))
}

// password is taken as it is.
func password(c echo.Context, name string) secret.Text {
	return secret.New(c.Request().PostFormValue(name))
}

// private returns what was typed into a field now, or else before.
func private(c echo.Context, name string) (secret.Text, error) {
	fresh, sealed := typed(c, name), c.FormValue("sealed."+name)
	if fresh != "" || sealed == "" {
		return secret.New(fresh), nil
	}
	value, err := web.Unseal(c, sealed)
	return value, problem.InField(name, err)
}

func checked(c echo.Context, name string) bool { return c.FormValue(name) != "" }

func number(c echo.Context, name string) int {
	n, _ := strconv.Atoi(c.FormValue(name))
	return n
}

func several(c echo.Context, name string) []string {
	values, _ := c.FormParams()
	return values[name]
}

func words(c echo.Context, name string) []string {
	if found := strings.Fields(strings.ReplaceAll(c.FormValue(name), ",", " ")); len(found) > 0 {
		return found
	}
	return nil
}

func lines(text string) (found []string) {
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" {
			found = append(found, line)
		}
	}
	return found
}

// pairs reads lines such as "Name: value", and is nil without any. No error quotes one.
func pairs(c echo.Context, name, separator string) (found map[string]secret.Text, err error) {
	text, err := private(c, name)
	for i, line := range lines(text.Reveal()) {
		key, value, ok := strings.Cut(line, separator)
		key = strings.TrimSpace(key)
		if _, twice := found[key]; !ok || twice {
			return nil, problem.InField(name, fmt.Errorf("line %d needs a name of its own, then %q, then a value", i+1, separator))
		}
		if found == nil {
			found = map[string]secret.Text{}
		}
		found[key] = secret.New(strings.TrimSpace(value))
	}
	return found, err
}

// inputs reads the values of a server's declared inputs, whose fields share a prefix.
func inputs(c echo.Context, prefix string) (registry.Values, error) {
	sent, err := c.FormParams()
	values := registry.Values{}
	for name := range sent {
		name = strings.TrimPrefix(name, "sealed.")
		if input, ok := strings.CutPrefix(name, prefix); ok {
			value, err := private(c, name)
			if err != nil {
				return nil, err
			}
			if !value.IsZero() {
				values[input] = value
			}
		}
	}
	return values, err
}
