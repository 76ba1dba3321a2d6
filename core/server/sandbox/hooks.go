package sandbox

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// These name the files that make Git or a client run commands when somebody works in a folder.
const (
	clientSettings = `.mcp.json .claude .codex .cursor .gemini .grok .agents .vscode .windsurf .zed .kiro .continue .cline .clinerules
		.devin .goose .opencode opencode.json opencode.jsonc
		.husky .githooks .pre-commit-config.yaml .envrc .npmrc`
	gitSettings = `config config.worktree hooks commondir`
	// gitFolders hold a folder with such settings for each submodule and each linked work tree.
	gitFolders = `modules worktrees`
	// gitHead makes Git take the folder that holds it for a bare repository, with the settings beside it.
	gitHead = "HEAD"
	// gitHubSettings are those of GitHub Copilot in the folder .github, whose other files are ordinary ones.
	gitHubSettings = `mcp.json hooks copilot`
)

// A given folder is searched for hooks this many folders deep, and in this many folders.
const (
	maxHookDepth   = 3
	maxHookFolders = 1000
)

// hooks lists the hooks and clients' settings in a folder that is free of links,
// and in the projects below it.
func (m hostView) hooks(top string) (paths []string) {
	level, left := []string{top}, maxHookFolders
	for depth := 0; depth <= maxHookDepth; depth++ {
		level = level[:min(len(level), left)]
		left -= len(level)
		var next []string
		for _, folder := range level {
			found, folders := m.hooksIn(folder)
			paths, next = append(paths, found...), append(next, folders...)
		}
		level = next
	}
	return paths
}

func (m hostView) hooksIn(folder string) (found, folders []string) {
	entries, err := m.list(folder)
	if errors.Is(err, fs.ErrPermission) { // the server may have closed it, to open it again once it has started
		return []string{folder}, nil
	}
	for _, e := range entries {
		switch name := e.Name(); {
		case name == ".git" && e.IsDir():
			found = append(found, m.gitHooks(path.Join(folder, name))...)
		case name == ".github" && e.IsDir():
			found = append(found, slices.DeleteFunc(pathsIn(path.Join(folder, name), gitHubSettings), func(file string) bool { return !m.exists(file) })...)
		case name == ".git", (name[0] == '.' || strings.HasPrefix(name, "opencode.")) && inList(name, clientSettings):
			found = append(found, path.Join(folder, name))
		case e.IsDir() && isSearched(name):
			folders = append(folders, path.Join(folder, name))
		}
	}
	return found, folders
}

// isGitConfig reports whether a hook is a file of Git's settings.
func isGitConfig(hook string) bool {
	return strings.Contains(hook, ".git/") && inList(path.Base(hook), "config config.worktree")
}

// isSearched reports whether a folder of this name may be a project.
func isSearched(name string) bool { return name[0] != '.' && name != "node_modules" }

// opens reports whether one of the paths that the user has given by name lets a server change a hook.
func opens(given []string, hook string) bool {
	return slices.ContainsFunc(given, func(name string) bool { return name == hook || path.Base(name) == ".git" && Contains(name, hook) })
}

// gitHooks also names those of a repository's submodules and linked work trees.
func (m hostView) gitHooks(repository string) []string {
	paths := pathsIn(repository, gitSettings)
	for _, folder := range pathsIn(repository, gitFolders) {
		entries, _ := m.list(folder)
		for _, e := range entries[:min(len(entries), maxHookFolders)] {
			paths = append(paths, pathsIn(path.Join(folder, e.Name()), gitSettings)...)
		}
	}
	return paths
}
