package sandbox

import (
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"
)

// These bound what is read of the user's Git settings.
const (
	maxGitFiles    = 32
	maxGitFileSize = 256 << 10
)

// giveGitSettings lets a server read the user's Git settings with the files that
// they name. Git silently ignores a missing one, and would then commit under
// another name, or commit what the user ignores.
func (g *grants) giveGitSettings() {
	files := pathsIn(g.UserHome, ".gitconfig .config/git/config")
	others := pathsIn(g.UserHome, ".config/git/ignore .config/git/attributes")
	for i := 0; i < len(files) && i < maxGitFiles; i++ {
		// A file that a server may have written must not make other files readable.
		if writable := g.isGiven(g.resolve(files[i])); !g.give(files[i], false, false) || writable {
			continue
		}
		for _, s := range g.readGitSettings(files[i]) {
			switch s.variable {
			case "include.path", "includeif.path":
				files = append(files, g.asPath(s.text, path.Dir(files[i])))
			case "core.excludesfile", "core.attributesfile", "core.hookspath":
				others = append(others, g.asPath(s.text, ""))
			case "includeif":
				if strings.Contains(s.text, ":~/") { // Git compares a repository's path with HOME
					g.env = append(g.env, "HOME="+g.UserHome, "XDG_CACHE_HOME=$HOME/.cache", "XDG_DATA_HOME=$HOME/.local/share", "npm_config_cache=$HOME/.npm")
				}
			}
		}
	}
	for _, name := range others {
		g.give(name, false, false)
	}
}

// readGitSettings returns each value under "section.key" in lower case, and each subsection under "section".
func (m hostView) readGitSettings(name string) (settings []setting) {
	if mode, _ := m.mode(name); !mode.IsRegular() {
		return nil
	}
	file, err := m.Files.Open(fsPath(m.resolve(name)))
	if err != nil {
		return nil
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, maxGitFileSize))
	var section string
	for line := range strings.Lines(strings.TrimPrefix(string(text), "\ufeff")) {
		if header, found := strings.CutPrefix(strings.TrimSpace(line), "["); found {
			header, line, _ = strings.Cut(header, "]")
			title, subsection, _ := strings.Cut(header, `"`)
			section = strings.ToLower(strings.TrimSpace(title))
			settings = append(settings, setting{section, strings.TrimSuffix(subsection, `"`)})
		}
		key, value, _ := strings.Cut(line, "=")
		if quoted, found := strings.CutPrefix(strings.TrimSpace(value), `"`); found {
			value, _, _ = strings.Cut(quoted, `"`)
		} else if comment := strings.IndexAny(value, "#;"); comment >= 0 {
			value = value[:comment]
		}
		settings = append(settings, setting{section + "." + strings.ToLower(strings.TrimSpace(key)), strings.TrimSpace(value)})
	}
	return settings
}

// These name the files that make Git or a client run commands when somebody works in a folder.
const (
	clientSettings = `.mcp.json .claude .codex .cursor .gemini .grok .agents .vscode .windsurf .zed .kiro .continue opencode.json
		.husky .githooks .pre-commit-config.yaml .envrc .npmrc`
	gitSettings = `config config.worktree hooks commondir`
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
		case name == ".git", (name[0] == '.' || name == "opencode.json") && inList(name, clientSettings):
			found = append(found, path.Join(folder, name))
		case e.IsDir() && name[0] != '.' && name != "node_modules":
			folders = append(folders, path.Join(folder, name))
		}
	}
	return found, folders
}

// gitHooks also names those of a repository's submodules and linked work trees.
func (m hostView) gitHooks(repository string) []string {
	paths := pathsIn(repository, gitSettings)
	for _, folder := range pathsIn(repository, "modules worktrees") {
		entries, _ := m.list(folder)
		for _, e := range entries[:min(len(entries), maxHookFolders)] {
			paths = append(paths, pathsIn(path.Join(folder, e.Name()), gitSettings)...)
		}
	}
	return paths
}
