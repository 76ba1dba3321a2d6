package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/store/secret"
)

// valueFlags are read by givenValues and mayAsk.
func valueFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringSliceFlag{Name: "set", Aliases: []string{"env", "e"}, KeepSpace: true, Usage: "give an input as `NAME=VALUE`; NAME alone takes the value from this environment"},
		&cli.StringSliceFlag{Name: "set-file", Usage: "read an input from a file, as `NAME=FILE`; - is stdin"},
		yesFlag(),
	}
}

// givenValues reads the values that flags give.
func givenValues(c *cli.Context) (registry.Values, error) {
	values := registry.Values{}
	add := func(name, value string) {
		if earlier, again := values[name]; again {
			value = earlier.Reveal() + registry.RepeatSeparator + value
		}
		values[name] = secret.New(value)
	}
	for _, text := range c.StringSlice("set") {
		name, value, assigned := strings.Cut(text, "=")
		if !assigned {
			found, err := variableValue(c, name[strings.LastIndexByte(name, '.')+1:]) // For SERVER.NAME, the variable is NAME.
			if err != nil {
				return nil, fmt.Errorf("--set: %w", err)
			}
			value = found.Reveal()
		}
		add(strings.TrimSpace(name), value)
	}
	for _, text := range c.StringSlice("set-file") {
		name, file, assigned := strings.Cut(text, "=")
		if !assigned {
			return nil, errors.New("write --set-file NAME=FILE, or NAME=- for stdin")
		}
		value, err := readValueFile(c, name, file)
		if err != nil {
			return nil, fmt.Errorf("--set-file: %w", err)
		}
		add(strings.TrimSpace(name), value.Reveal())
	}
	return values, nil
}

func readValueFile(c *cli.Context, name, path string) (secret.Text, error) {
	if path == "-" {
		return console.ReadSecret(c, name)
	}
	text, err := console.ReadSecretFile(path)
	return secret.New(strings.ReplaceAll(text.Reveal(), "\r\n", "\n")), err
}

// askValues completes what was given for a candidate's inputs. If it may ask, it
// asks for the required ones, and for optional ones that are secret.
func askValues(c *cli.Context, inputs []registry.Input, given registry.Values) (values registry.Values, err error) {
	values = registry.Values{}
	maps.Copy(values, given)
	for _, input := range inputs {
		value, found := values[input.Name]
		if !found && mayAsk(c) && input.Default.IsZero() && (input.Required || input.Secret) {
			if value, err = askValue(c, input); err != nil {
				return nil, err
			}
		}
		if value.IsZero() {
			continue
		}
		if err := input.Check(value); err != nil {
			return nil, err
		}
		if input.Format == registry.FilePath {
			if value, err = absolutePaths(value); err != nil {
				return nil, fmt.Errorf("%s: %w", input.Name, err)
			}
		}
		values[input.Name] = value
	}
	return values, nil
}

func askValue(c *cli.Context, input registry.Input) (value secret.Text, err error) {
	if input.Description != "" {
		console.Tell(c, plaintext.Line(input.Description))
	}
	prompt := input.Name
	switch {
	case len(input.Choices) > 0:
		prompt += " (" + strings.Join(input.Choices, ", ") + ")"
	case input.Example != "":
		prompt += " (such as " + input.Example + ")"
	}
	if !input.Required {
		prompt += " (optional)"
	}
	for {
		if input.Secret {
			value, err = console.ReadSecret(c, plaintext.Line(prompt+" (not shown)"))
		} else {
			var line string
			line, err = askLine(c, prompt+": ")
			value = secret.New(line)
		}
		refusal := input.Check(value)
		if err != nil || refusal == nil {
			return value, err
		}
		console.Tell(c, refusal.Error())
	}
}

// absolutePaths makes each path absolute, so that it means the same wherever a client starts the server.
// The paths are one a line.
func absolutePaths(value secret.Text) (secret.Text, error) {
	paths := strings.FieldsFunc(value.Reveal(), func(r rune) bool { return strings.ContainsRune("\n"+registry.RepeatSeparator, r) })
	for i, path := range paths {
		var err error
		if rest, tilde := strings.CutPrefix(path, "~"); tilde && (rest == "" || os.IsPathSeparator(rest[0])) {
			path, err = os.UserHomeDir()
			paths[i] = filepath.Join(path, rest)
		} else if !strings.HasPrefix(path, "/") && !strings.Contains(path, "://") {
			paths[i], err = filepath.Abs(path)
		}
		if err != nil {
			return value, err
		}
	}
	return secret.New(strings.Join(paths, "\n")), nil
}

// explainMissing names the flags that give missing inputs their values. It leaves any other error as it is.
func explainMissing(err error) error {
	missing, found := errors.AsType[*install.MissingValuesError](err)
	if !found {
		return err
	}
	inputs, lines := missing.Inputs, []string{missing.Server + " needs values that were not given:"}
	for _, input := range inputs {
		flag := "--set " + plaintext.ShellQuote(input.Name+"="+cmp.Or(strings.Join(input.Choices, "|"), "VALUE"))
		if input.Secret {
			flag = "--set-file " + plaintext.ShellQuote(input.Name+"=FILE")
		}
		lines = append(lines, "  "+plaintext.Line(strings.TrimSpace(flag+"  "+input.Description)))
	}
	if slices.ContainsFunc(inputs, func(input registry.Input) bool { return input.Secret }) {
		lines = append(lines, "FILE may be - for stdin, and --set NAME alone takes a value from the environment.")
	}
	return errors.New(strings.Join(lines, "\n"))
}

func variableValue(c *cli.Context, name string) (secret.Text, error) {
	if value, set := os.LookupEnv(name); set {
		return secret.New(value), nil
	}
	if !console.Interactive() { // The name is not repeated, since it may be a value that was typed without its name.
		return secret.Text{}, errors.New("a variable that was given without =VALUE is not set in this environment")
	}
	return console.ReadSecret(c, name)
}
