package sandbox

import (
	"io/fs"
	"path"
	"slices"
	"strings"
)

// HookGuard judges a server's writes to its given folders while it runs. Mounts protect only the
// hooks that exist at its start, and this covers those that it, or anybody else, adds later.
// All paths are free of links.
type HookGuard struct {
	// Unguarded are the places where the server writes without being judged.
	Unguarded []string
	// Refused is called for each write that would have made, changed or removed a hook.
	Refused func(Refusal)

	host    Host
	layout  Layout
	folders []string
}

// HookGuard returns the guard for a layout whose GuardHooks is set.
func (h Host) HookGuard(layout Layout) *HookGuard {
	m, g := h.view(), &HookGuard{host: h, layout: layout, Unguarded: []string{"/dev", "/proc"}}
	for _, rule := range layout.Rules.Ordered() {
		switch own := rule.Path == m.resolve(layout.home) || rule.Path == m.resolve(layout.temp); {
		case rule.Access != Writable:
		case !own && m.isFolder(rule.Path):
			g.folders = append(g.folders, rule.Path)
		case layout.Rules.Around(rule.Path) != Writable:
			g.Unguarded = append(g.Unguarded, rule.Path)
		}
	}
	return g
}

// Covers reports whether a path lies in a given folder that the server may write.
func (g *HookGuard) Covers(name string) bool {
	rule := g.layout.Rules.ruleAt(name)
	return rule.Access == Writable && !slices.Contains(g.Unguarded, rule.Path) && !Contains("/proc", name)
}

// ReportReadOnly reports whether a path lies in a hook that is mounted read-only, and if so records a change to it as refused.
func (g *HookGuard) ReportReadOnly(name string) bool {
	if name == "" {
		return false
	}
	rule := g.layout.Rules.ruleAt(name)
	return rule.Hook && rule.Access == ReadOnly && !g.allows(rule.Path, name)
}

// Pinned reports whether a path must keep its name.
func (g *HookGuard) Pinned(name string) bool { return slices.Contains(g.layout.Pins, name) }

// MayWrite reports whether the server may make or change a file of a kind, such as [fs.ModeDir].
func (g *HookGuard) MayWrite(name string, kind fs.FileMode) bool {
	hook, _ := g.hookAt(name, kind)
	return g.allows(hook, name)
}

// MayMove reports whether the server may give a file or a folder another name. That must neither
// make a hook, nor take one to where it could be changed.
func (g *HookGuard) MayMove(from, to string, kind fs.FileMode) bool {
	// Like a link, a folder that is moved brings its contents along, which a new one does not.
	if hook, _ := g.hookAt(to, fs.ModeSymlink); hook != "" && kind.IsDir() {
		return g.allows(hook, to)
	}
	hook := g.hookInMove(from, to, kind)
	return g.allows(hook, from, to)
}

// allows records a refusal unless hook is empty. Its file is the first of the names that lies in the hook.
func (g *HookGuard) allows(hook string, names ...string) bool {
	if hook == "" {
		return true
	}
	refusal := Refusal{Path: hook, File: hook}
	if at := slices.IndexFunc(names, func(name string) bool { return Contains(hook, name) }); at >= 0 {
		refusal.File = names[at]
	}
	g.Refused(refusal)
	return false
}

func (g *HookGuard) hookInMove(from, to string, kind fs.FileMode) string {
	old, searchOld := g.hookAt(from, kind)
	made, searchNew := g.hookAt(to, kind)
	switch {
	case old != "":
		return old
	case made != "", !kind.IsDir(), !searchOld && !searchNew:
		return made
	}
	entries, err := fs.ReadDir(g.host.Files, fsPath(from))
	if err != nil { // The server may have closed the folder to hide what it holds.
		return to
	}
	for _, e := range entries {
		if hook := g.hookInMove(path.Join(from, e.Name()), path.Join(to, e.Name()), e.Type()); hook != "" {
			return hook
		}
	}
	return ""
}

// hookAt returns the hook that a path is or lies in, unless the user has opened that.
// It also reports whether the path is a folder in which hooks are looked for.
func (g *HookGuard) hookAt(name string, kind fs.FileMode) (_ string, searched bool) {
	for _, top := range g.folders {
		if top == name || !Contains(top, name) {
			continue
		}
		parts := strings.Split(strings.TrimPrefix(name[len(top):], "/"), "/")
		find := hookIn
		if slices.Contains(g.layout.gitFolders, top) {
			find = hookInRepository
		}
		length, below := find(parts, kind)
		searched = searched || below
		if hook := path.Join(top, path.Join(parts[:length]...)); length > 0 && !g.isOpened(hook, name) && !g.isKnownHead(top, hook) {
			return hook, false
		}
	}
	return "", searched
}

func (g *HookGuard) isOpened(hook, name string) bool {
	return Contains(hook, g.layout.Rules.ruleAt(name).Path) || opens(g.layout.openedHooks, hook)
}

// isKnownHead reports whether a file is the HEAD of a bare repository that exists, or another of that name in it.
func (g *HookGuard) isKnownHead(top, name string) bool {
	for folder := path.Dir(name); path.Base(name) == gitHead && Contains(top, folder) && folder != "/"; folder = path.Dir(folder) {
		if head := g.host.view().lstat(path.Join(folder, gitHead)); head.err == nil && head.mode.IsRegular() {
			return true
		}
	}
	return false
}

// hookIn returns how many of the parts of a path below a given folder name a hook, or 0. It finds
// what [hostView.hooks] does, and a repository at any depth, since Git enters one that the index names.
// It ignores case, as some disks do.
func hookIn(parts []string, kind fs.FileMode) (length int, searched bool) {
	searched = true
	for i, part := range parts {
		switch name, last := strings.ToLower(part), i == len(parts)-1; {
		case name == ".git":
			length, searched = hookInRepository(parts[i+1:], kind)
			if length > 0 || last {
				length += i + 1
			}
			return length, searched
		case !searched:
		case inList(name, clientSettings), last && !kind.IsDir() && (part == gitHead || name == ".github"):
			return i + 1, false
		case name == ".github" && last:
			return 0, true
		case name == ".github" && inList(strings.ToLower(parts[i+1]), gitHubSettings):
			return i + 2, false
		}
		searched = searched && i < maxHookDepth && isSearched(part)
	}
	return 0, searched
}

// hookInRepository is hookIn for a path below .git. A submodule's name may have several parts.
func hookInRepository(parts []string, kind fs.FileMode) (length int, searched bool) {
	for i, part := range parts {
		switch name := strings.ToLower(part); {
		case i == 1: // This is the name of a submodule or a work tree.
		case inList(name, gitSettings):
			return i + 1, false
		case i == 0 && !inList(name, gitFolders):
			return 0, false
		}
	}
	if len(parts) <= 2 || kind == fs.ModeSymlink {
		return len(parts), false
	}
	return 0, true
}
