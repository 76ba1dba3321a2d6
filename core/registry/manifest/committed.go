package manifest

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/store/secret"
)

// The obstacles that only the entry of a project's file can have. Such an entry is never started.
// The obstacle's detail gives the cause and, after a semicolon, the way out.
const (
	// NotApproved means that the user is not known to have approved the entry in its client.
	NotApproved registry.Reason = "not_approved"
	// InCommittedFile means that the entry could be gated only by editing a file that git tracks or would add.
	InCommittedFile registry.Reason = "committed_file"
)

// Committed ties a server to a project's file that git tracks or would add, and that set-up
// therefore does not edit. The server's Path is in the client's private scope, unless InFile is set.
type Committed struct {
	// File is the project's file.
	File string
	// InFile is set for an entry that no private entry stands for.
	InFile bool
	// Rewritten is set if an earlier set-up wrote this user's paths into the file.
	// Writing a private entry for it then puts the file back.
	Rewritten bool

	// Entry is the committed entry as JSON. It is set only if a private entry is yet to be made of it.
	Entry secret.Text
	// Shown is what the committed entry runs or reaches now, with its secrets masked.
	Shown string
	// Digest identifies the committed entry as it is now, whatever its layout, or that it is gone or rejected.
	// Accepted is the digest that the private entry was made for, and Declined the last that the user turned down.
	Digest, Accepted, Declined string

	// Change is set if the committed entry is no longer the accepted one, which
	// Before shows. Server names the stored server that was made of that.
	Change         CommittedChange
	Before, Server string
	// Next is the server that accepting an [EntryChanged] gives.
	Next *Server
}

// CommittedChange is what has happened to a committed entry since the user accepted it.
type CommittedChange string

// The changes.
const (
	EntryChanged  CommittedChange = "changed"
	EntryRemoved  CommittedChange = "removed"
	EntryRejected CommittedChange = "rejected"
)

// Undecided reports whether the committed entry has changed in a way that the user has not yet turned down.
func (c *Committed) Undecided() bool {
	return c != nil && c.Change != "" && c.Digest != c.Declined && !c.IsAccepted()
}

// IsAccepted reports whether the committed entry has changed, and the user has just accepted that.
func (c *Committed) IsAccepted() bool { return c != nil && c.Change != "" && c.Digest == c.Accepted }

// FullName is the entry's name in its config, after the folder of its project.
func (s Server) FullName() string { return filepath.Join(s.Project, s.Path[len(s.Path)-1]) }

// HasChange reports whether the entry stands for a committed one that has changed, and
// whether the name is its own, its full one or that of the server that it starts.
func (s Server) HasChange(name string) bool {
	c := s.Committed
	return c != nil && c.Change != "" && slices.Contains([]string{s.Path[len(s.Path)-1], s.FullName(), c.Server}, name)
}

// Describe says in a clause what has happened to the committed entry.
func (c *Committed) Describe() string {
	return "its entry in " + c.File + map[CommittedChange]string{
		EntryChanged: " has changed", EntryRemoved: " has been removed", EntryRejected: " is no longer approved in the client",
	}[c.Change]
}

// Shown returns on one line what the entry runs or reaches, with its variables or headers. Secrets
// are masked, and a value that the environment gives reads "${NAME}".
func (s Server) Shown() string {
	c, placeholders := s.Candidate, registry.Values{}
	var references []string
	c.Inputs = slices.Clone(c.Inputs)
	for i, input := range s.Display(nil).Inputs {
		placeholder := "{" + input.Name + "}" // A display masks no word that holds this.
		c.Inputs[i].Secret, placeholders[input.Name] = false, secret.New(placeholder)
		references = append(references, placeholder, "${"+strings.TrimSuffix(input.Name+":-"+input.Default, ":-")+"}")
	}
	var shown string
	if c.Remote != nil {
		shown = showRemote(c, placeholders)
	} else if c.Command != nil {
		shown = showCommand(c, placeholders)
	}
	return plaintext.Line(strings.NewReplacer(references...).Replace(shown))
}

// showCommand shows variables as it does arguments, since one such as NODE_OPTIONS can choose what runs.
func showCommand(c registry.Candidate, placeholders registry.Values) string {
	command := *c.Command
	command.Args = nil
	for _, variable := range command.Env {
		command.Args = append(command.Args, registry.Argument{Words: []registry.Template{slices.Concat(registry.Literal(variable.Name+"="), variable.Value)}})
	}
	command.Args, c.Command = append(command.Args, c.Command.Args...), &command
	display := c.Display(placeholders)
	words := slices.Insert(display.Args, min(len(command.Env), len(display.Args)), display.Command)
	for i, word := range words {
		if word == "" || strings.ContainsAny(word, ` "'`) {
			words[i] = plaintext.ShellQuote(word)
		}
	}
	return strings.Join(words, " ")
}

// showRemote masks all the fixed text of a header's value.
func showRemote(c registry.Candidate, placeholders registry.Values) string {
	shown := []string{c.Display(placeholders).URL}
	for _, header := range append([]registry.Setting{{Name: "Authorization", Value: c.Remote.Bearer}}, c.Remote.Headers...) {
		var value strings.Builder
		for _, part := range header.Value {
			if fixed := part.Text.Reveal(); strings.EqualFold(fixed, "bearer ") {
				value.WriteString(fixed)
			} else {
				value.WriteString(cmp.Or(placeholders[part.Input].Reveal(), fmt.Sprint(part.Text)))
			}
		}
		if value.Len() > 0 {
			shown = append(shown, header.Name+": "+value.String())
		}
	}
	return strings.Join(shown, ", ")
}
