package sandbox

import (
	"io"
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
