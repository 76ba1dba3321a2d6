// Package confine describes what a local server or an agent's runtime may reach.
// A [Profile] names paths as people and settings do; a [Layout] is the same once
// links are followed. Paths are absolute and use "/".
package confine

import (
	"errors"
	"path"
	"slices"
	"strings"
)

// ErrUnavailable means that this system can isolate nothing, as opposed to a
// profile or a program that is at fault.
var ErrUnavailable = errors.New("isolation is not available here")

// Access is what a program may do with a file, or with a folder and all below it.
type Access int

// The kinds of access, from none to full.
const (
	// Secret is hidden, and only a rule marked Exempt opens anything below it.
	Secret Access = iota
	// Hidden looks empty.
	Hidden
	// Private starts empty, may be written, and goes when the program ends.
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
	// AtMost makes the rule hold only where the others allow more.
	AtMost bool
}

// Profile is one program's confinement. No profile lets it reach other processes.
type Profile struct {
	// Rules hold by the longest path, and for equal paths by the later rule.
	Rules []Rule
	// Strict makes what no rule covers read-only, and keeps the program from
	// others' shared memory and terminals.
	Strict bool
	// OnlySystem hides all but the system's own folders, unless a rule opens it.
	OnlySystem bool
	NoNetwork  bool
	// NoAbstractSockets closes the Linux sockets that have no path to hide.
	NoAbstractSockets bool
	// Dir is where the program starts if Toolgate's own folder is out of its reach.
	Dir string
}

// Layout is a profile on one machine: every path exists and is free of links.
type Layout struct {
	Profile
	// Pins are the files, folders and links that must keep their names.
	Pins []string
	// Links lie in hidden folders, on the way to something that shows.
	Links []Link
}

// Link is a symbolic link.
type Link struct{ Path, Target string }

// At returns the access to a path that is free of links.
func (p Profile) At(name string) Access {
	found := Rule{Access: Writable}
	if p.Strict {
		found.Access = ReadOnly
	}
	for _, rule := range p.Rules {
		if len(rule.Path) >= len(found.Path) && Holds(rule.Path, name) {
			found = rule
		}
	}
	return found.Access
}

// Around returns the access to the folder that holds a path.
func (p Profile) Around(name string) Access { return p.At(path.Dir(name)) }

// Ordered returns the rules that hold, each folder before what lies in it.
func (p Profile) Ordered() []Rule {
	rules := slices.Clone(p.Rules)
	slices.Reverse(rules)
	slices.SortStableFunc(rules, func(a, b Rule) int { return strings.Compare(a.Path, b.Path) })
	return slices.CompactFunc(rules, func(a, b Rule) bool { return a.Path == b.Path })
}

// Holds reports whether name is folder or lies below it.
func Holds(folder, name string) bool {
	rest, found := strings.CutPrefix(name, folder)
	return found && (rest == "" || rest[0] == '/' || folder == "/")
}

// add gives like's terms to each path, leaving out unset and relative ones.
func (p *Profile) add(like Rule, paths ...string) {
	for _, name := range paths {
		if path.IsAbs(name) {
			like.Path = path.Clean(name)
			p.Rules = append(p.Rules, like)
		}
	}
}
