package server

import (
	"errors"
	"regexp"
	"strings"
	"sync"

	"github.com/toolgate/toolgate/core/store/secret"
)

// Command is a server that runs as a child process.
type Command struct {
	Program string        `json:"program"`
	Args    []secret.Text `json:"args,omitempty"`
	Env     []Variable    `json:"env,omitempty"`
	// Declared holds the parts of Args and Env that were declared secret, whatever they look like.
	Declared []secret.Text `json:"declared,omitempty"`
	// Dir is the working directory; empty means Toolgate's own.
	Dir string `json:"dir,omitzero"`
	// FollowsClient is set if Dir is the project whose entry this was. The command then runs where its
	// client starts it, as long as that is in the project or in another work tree of its repository.
	FollowsClient bool `json:"follows_client,omitzero"`
	// Fallback holds the PATH folders of the terminal where the server was added.
	// A client started from the desktop lacks some of them, such as nvm's.
	Fallback []string `json:"fallback,omitempty"`
	Limits   Limits   `json:"limits,omitzero"`
	// Author says who wrote the command. It is empty in records that were stored without one.
	Author Author `json:"author,omitzero"`
	// Typed holds the values that the user put into a publisher's command.
	Typed []secret.Text `json:"typed,omitempty"`
	// Package is what the command's launcher would download, once that has been installed.
	Package Package `json:"package,omitzero"`
	Live    Live    `json:"live,omitzero"`
}

// Author is who wrote a command, which decides what its sandbox is given without asking the user.
type Author string

// The authors of a command.
const (
	// User typed the command, or had it in a client's config.
	User Author = "user"
	// Publisher wrote it for the registry, the catalogue or a document of theirs.
	Publisher Author = "publisher"
)

// Variable is one of a local server's environment variables.
type Variable struct {
	Name  string      `json:"name"`
	Value secret.Text `json:"value"`
	// Secret marks a value that was declared secret, whatever it looks like.
	Secret bool `json:"secret,omitzero"`
}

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

// Package says what runs in place of a command's launcher, such as npx or uvx.
type Package struct {
	// Request is a digest of what the command asks its launcher for. The other
	// fields are valid only while the command asks for the same.
	Request string `json:"request"`
	Name    string `json:"name,omitzero"`
	Version string `json:"version,omitzero"`
	// Lock is the digest of its [PackageLock]. With neither Lock nor Program, the
	// package cannot be locked, and the launcher starts it.
	Lock string `json:"lock,omitzero"`
	// Builds is set if installing runs the package's own code.
	Builds bool `json:"builds,omitzero"`
	// Program is the path of a program that the user had installed already, in a project or globally.
	Program string `json:"program,omitzero"`
	// Unsaved is a lock that has not been stored yet. The store keeps it apart from the record.
	Unsaved *PackageLock `json:"-"`
}

// PackageLock lists a package and its dependencies, with their versions and
// hashes. It names no registry and holds no login.
type PackageLock struct {
	// Text is a package-lock.json or a requirements.txt.
	Text string `json:"text"`
	// Python is the version that a requirements.txt was made for, such as 3.12.
	Python string `json:"python,omitzero"`
	// OwnRegistry is set if it came from a registry that the user had configured.
	OwnRegistry bool `json:"own_registry,omitzero"`
}

var userinfo = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`://[^\s/]*@`)
})

// HasLogin reports whether an address in a text names a user.
func HasLogin(text string) bool { return userinfo().MatchString(text) }

// WithoutLogin takes the user, the password and whatever looks like a key out of
// a list of registries' addresses, which then still lead to the same hosts.
func WithoutLogin(addresses string) string {
	addresses = userinfo().ReplaceAllString(addresses, "://")
	for address := range strings.FieldsFuncSeq(addresses, func(r rune) bool { return strings.ContainsRune(" \n,|", r) }) {
		for _, key := range (Record{Remote: &Remote{URL: secret.New(address)}}).Secrets() {
			addresses = strings.ReplaceAll(addresses, key.Reveal(), "secret")
		}
	}
	return addresses
}
