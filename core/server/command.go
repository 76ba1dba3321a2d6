package server

import (
	"errors"
	"strings"

	"github.com/toolgate/toolgate/core/store/secret"
)

// NewCommand takes a program and its arguments.
func NewCommand(words []string) Command {
	command := Command{Program: words[0]}
	for _, arg := range words[1:] {
		command.Args = append(command.Args, secret.New(arg))
	}
	return command
}

// ParseVariable reads "NAME=value". A bare NAME takes its value from lookup,
// which keeps a secret off the command line.
func ParseVariable(text string, lookup func(name string) (secret.Text, error)) (Variable, error) {
	name, value, assigned := strings.Cut(text, "=")
	if name == "" || strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return Variable{}, errors.New("write a variable as NAME=value or as NAME, with no space in the name")
	}
	if assigned {
		return Variable{Name: name, Value: secret.New(value)}, nil
	}
	found, err := lookup(name)
	return Variable{Name: name, Value: found}, err
}

// Words returns the program and its arguments, which may hold secrets.
func (c *Command) Words() []string {
	words := []string{c.Program}
	for _, arg := range c.Args {
		words = append(words, arg.Reveal())
	}
	return words
}

// Getenv returns the value of one of the command's own variables, which may be a secret.
func (c *Command) Getenv(name string) (value string) {
	for _, v := range c.Env {
		if v.Name == name {
			value = v.Value.Reveal()
		}
	}
	return value
}
