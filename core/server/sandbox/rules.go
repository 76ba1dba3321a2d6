// Package sandbox decides what a local server or an agent's runtime may reach. A
// program sees the system's folders, its own code and what it was given, and
// nothing else.
//
// A server's [Reach] is what it was given, in terms that a person can review. A
// [Spec] is that as rules, and a [Layout] is a spec fitted to the disk and to one
// start, which a sandbox enforces. [WrapConnection] keeps a client's roots within the
// layout, and explains the sandbox's refusals in the server's answers.
//
// Paths are absolute and use "/".
package sandbox

import (
	"errors"
	"path"
	"slices"
	"strings"
)

// ErrUnavailable means that this system can isolate nothing, as opposed to a
// spec or a program that is at fault.
var ErrUnavailable = errors.New("isolation is not available here")

// Access is what a program may do with a file, or with a folder and all below it.
type Access int

// The kinds of access, from none to full.
const (
	// Secret is hidden, and only a rule marked Exempt opens anything below it.
	Secret Access = iota
	// Hidden can be neither read nor written. It is the access where no rule applies.
	Hidden
	// Private starts empty, may be written, and goes when the program ends. A
	// sandbox that cannot mount a folder hides it instead.
	Private
	ReadOnly
	Writable
)

// Visible reports whether the real content shows.
func (a Access) Visible() bool { return a >= ReadOnly }

// Rule sets the access to a path, which need not exist.
type Rule struct {
	Path   string
	Access Access
	// Fixed keeps the program from making Path mean something else, by moving
	// it or a folder or link on the way to it.
	Fixed bool
	// Exempt lets Path lie in a secret folder, though not lead there by a link.
	Exempt bool
	// AtMost makes the rule apply only where the others allow more.
	AtMost bool
	// Hook marks a file in a writable folder that Git or a client runs. Landlock
	// could keep it read-only only by allowing no new file beside it, and does not.
	Hook bool
}

// Rules decide the access to every path. The rule with the longest matching path
// applies, and of two with the same path the later one.
type Rules []Rule

// At returns the access to a path that is free of links.
func (r Rules) At(name string) Access { return r.ruleAt(name).Access }

func (r Rules) ruleAt(name string) Rule {
	found := Rule{Access: Hidden}
	for _, rule := range r {
		if len(rule.Path) >= len(found.Path) && Contains(rule.Path, name) {
			found = rule
		}
	}
	return found
}

// Around returns the access to the folder that holds a path.
func (r Rules) Around(name string) Access { return r.At(path.Dir(name)) }

// Ordered returns the rules that apply, each folder before what lies in it.
func (r Rules) Ordered() Rules {
	rules := slices.Clone(r)
	slices.Reverse(rules)
	slices.SortStableFunc(rules, func(a, b Rule) int { return strings.Compare(a.Path, b.Path) })
	return slices.CompactFunc(rules, func(a, b Rule) bool { return a.Path == b.Path })
}

// Narrow adds those of the rules that take some access away.
func (r *Rules) Narrow(rules ...Rule) {
	for _, rule := range rules {
		if r.At(rule.Path) > rule.Access {
			*r = append(*r, rule)
		}
	}
}

// add adds a copy of a rule for each path, leaving out empty and relative paths.
func (r *Rules) add(like Rule, paths ...string) {
	for _, name := range paths {
		if path.IsAbs(name) {
			like.Path = path.Clean(name)
			*r = append(*r, like)
		}
	}
}

// Contains reports whether name is folder or lies below it.
func Contains(folder, name string) bool {
	rest, found := strings.CutPrefix(name, folder)
	return found && folder != "" && (rest == "" || rest[0] == '/' || folder == "/")
}

// containedInAny reports whether one of the folders holds name.
func containedInAny(folders []string, name string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return Contains(folder, name) })
}

// pathsIn joins a folder with each of the space-separated names. It returns nothing if the folder is empty.
func pathsIn(folder, names string) (paths []string) {
	for name := range strings.FieldsSeq(names) {
		if folder != "" {
			paths = append(paths, path.Join(folder, name))
		}
	}
	return paths
}

// inList reports whether word is in a list that spaces separate.
func inList(word, list string) bool { return slices.Contains(strings.Fields(list), word) }
