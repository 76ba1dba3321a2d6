package server

import (
	"fmt"
	"strings"
)

const maxNameLength = 64

// ID names one agent's server.
type ID struct {
	Agent string `json:"agent"`
	Name  string `json:"server"`
}

// Key is the server's key in the store. An agent's servers share the prefix
// ID{Agent: agent}.Key().
func (id ID) Key() string { return id.Agent + "/" + id.Name }

// Check returns an error unless both names are valid.
func (id ID) Check() error {
	if err := CheckName("agent", id.Agent); err != nil {
		return err
	}
	return CheckName("server", id.Name)
}

// CheckName returns an error unless name can name an agent or a server; what
// says which. Two underscores are out because clients join names with them.
func CheckName(what, name string) error {
	valid := name != "" && len(name) <= maxNameLength && !strings.Contains(name, "__")
	for i, c := range name {
		alphanumeric := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
		valid = valid && (alphanumeric || i > 0 && (c == '_' || c == '-'))
	}
	if valid {
		return nil
	}
	// The name is not quoted: a URL typed in its place may hold a key.
	return fmt.Errorf(`invalid %s name: use 1 to %d letters, digits, "-" and "_", starting with a letter or digit and without "__"`, what, maxNameLength)
}
