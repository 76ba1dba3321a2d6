package sandbox

import (
	"io"
	"path"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/server"
)

// checkout is a work tree of a Git repository. Its paths are free of links.
type checkout struct {
	top string
	// gitFolder holds what all the repository's work trees share. It is empty if
	// the work tree names a folder that is not really its own.
	gitFolder string
}

// checkoutOf returns the work tree that holds a folder, or the zero checkout.
// It looks no higher than a project can be, so it never finds the home folder.
func (m hostView) checkoutOf(folder string) checkout {
	for top := m.resolve(folder); m.mayBeProject(top) && !m.isSecret(top); top = path.Dir(top) {
		switch marker := m.lstat(path.Join(top, ".git")); {
		case marker.err != nil:
		case marker.mode.IsDir():
			return checkout{top, path.Join(top, ".git")}
		default:
			return checkout{top, m.linkedGitFolder(top)}
		}
	}
	return checkout{}
}

// linkedGitFolder follows the .git file of a linked work tree or a submodule. Anybody
// can write such a file, so the folder that it names must name the work tree too.
func (m hostView) linkedGitFolder(top string) string {
	marker := path.Join(top, ".git")
	own := m.pathInFile(marker, "gitdir: ")
	shared := own
	namesTop := func(s setting) bool { return s.variable == "core.worktree" && m.resolveFrom(own, s.text) == top }
	switch {
	case own == "" || Contains(top, own):
		return ""
	case path.Base(path.Dir(own)) == "worktrees" && m.pathInFile(own+"/gitdir", "") == marker:
		shared = path.Dir(path.Dir(own))
	case !slices.ContainsFunc(m.readGitSettings(own+"/config"), namesTop):
		return ""
	}
	if !m.exists(shared+"/"+gitHead) || !m.isFolder(shared+"/objects") || !m.mayBeProject(shared) || m.isSecret(shared) {
		return ""
	}
	return shared
}

// pathInFile returns, free of links, the path that follows a prefix in one of Git's files.
func (m hostView) pathInFile(name, prefix string) string {
	if info := m.lstat(name); info.err != nil || !info.mode.IsRegular() {
		return ""
	}
	file, err := m.Files.Open(fsPath(name))
	if err != nil {
		return ""
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, maxPath))
	named, found := strings.CutPrefix(strings.TrimRight(string(text), "\r\n"), prefix)
	if !found {
		return ""
	}
	return m.resolveFrom(path.Dir(name), named)
}

// resolveFrom returns a path without links, or nothing if it does not exist.
func (m hostView) resolveFrom(folder, name string) string {
	if !path.IsAbs(name) {
		name = folder + "/" + name
	}
	if r, err := m.walk(name); err == nil {
		return r.end
	}
	return ""
}

// giveRepositories widens each folder that the client works in, and that the server may write, to its
// repository. A run has no such folder: its servers get no more than the workspace that its agent has.
func (g *grants) giveRepositories() {
	for _, folder := range g.Projects {
		if !g.hasClient || !g.containsResolved(slices.Concat(g.Folders, g.projects), g.resolve(folder)) {
			continue
		}
		found := g.checkoutOf(folder)
		if found.top != "" && !g.isGiven(found.top) {
			g.projects = append(g.projects, found.top)
		}
		if found.gitFolder != "" && !g.isGiven(found.gitFolder) {
			g.projects, g.gitFolders = append(g.projects, found.gitFolder), append(g.gitFolders, found.gitFolder)
		}
	}
}

// WorkingFolder returns the Dir with which a command starts at a place. One that follows its client
// does so throughout its project and the repository's other work trees, and nowhere else.
func (h Host) WorkingFolder(command *server.Command, at Place) string {
	m := h.view()
	if !command.FollowsClient || !m.mayBeProject(at.Here) {
		return command.Dir
	}
	own, clients := m.checkoutOf(command.Dir), m.checkoutOf(at.Here)
	if own.gitFolder != "" && own.gitFolder == clients.gitFolder || own == clients && Contains(m.resolve(command.Dir), m.resolve(at.Here)) {
		return at.Here
	}
	return command.Dir
}
