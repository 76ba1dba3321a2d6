package clientconfig

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/ports"
)

// Machine finds the clients' configs on a system. It implements [ports.Clients].
type Machine struct {
	editor *Editor
	system System
	env    map[string]string
}

// Machine returns the clients of a system. Env is what Toolgate needs in its own
// environment, since not every client hands its own on.
func (e *Editor) Machine(system System, env map[string]string) *Machine {
	return &Machine{e, system, env}
}

// Files implements [ports.Clients].
func (m *Machine) Files(name string) (found []ports.ClientFile, err error) {
	if name != "" {
		if _, err := FindClient(name); err != nil {
			return nil, err
		}
	}
	for _, each := range ClientNames() {
		if name == each || name == "" {
			found = append(found, m.filesOf(each, name != "")...)
		}
	}
	return found, nil
}

// filesOf returns the configs of one client. Unless always is set, it returns none if the client is not on the machine.
func (m *Machine) filesOf(name string, always bool) (found []ports.ClientFile) {
	rows := slices.DeleteFunc(slices.Clone(clients), func(c Client) bool { return c.Name != name })
	if !always && !slices.ContainsFunc(rows, func(c Client) bool { return c.isOn(m.system) }) {
		return nil
	}
	seen := map[string]bool{}
	add := func(client Client, path, project string) {
		// Two places may be one file. One whose links cannot be followed fails when it is read.
		if target, err := files.Resolve(path); err != nil || !seen[target] {
			seen[target], found = true, append(found, asFound(m.file(client, path, project)))
		}
	}
	for _, client := range rows {
		for _, path := range client.userFiles(m.system) {
			add(client, path, "")
		}
	}
	for _, project := range m.system.projects() {
		for _, client := range rows {
			for _, pattern := range client.projectFiles {
				for _, path := range glob(project, pattern) {
					if projectOf(m.system, path) != "" {
						add(client, path, project)
					}
				}
			}
		}
	}
	for _, file := range m.otherProjectFiles(rows[0]) {
		add(file.client, file.path, file.project)
	}
	return found
}

// File implements [ports.Clients].
func (m *Machine) File(name, path string) (ports.ClientFile, error) {
	file, err := m.fileAt(name, path)
	if err != nil {
		return nil, err
	}
	return m.asNamed(file), nil
}

func (m *Machine) fileAt(name, path string) (*File, error) {
	client, err := FindClient(name)
	if err != nil {
		return nil, err
	}
	path = m.system.abs(path)
	for _, row := range clients {
		if row.Name == name && slices.ContainsFunc(row.projectFiles, func(file string) bool { return filepath.Ext(file) == filepath.Ext(path) }) {
			client = row
		}
	}
	return m.file(client, path, projectOf(m.system, path)), nil
}

func (m *Machine) file(client Client, path, project string) *File {
	return &File{editor: m.editor, client: client, system: m.system, path: m.system.abs(path), project: project, env: m.env}
}

// abs makes a path absolute. It expands a leading "~", which a shell leaves in --file=~/name.
func (s System) abs(path string) string {
	if rest, tilde := strings.CutPrefix(path, "~"); tilde && (rest == "" || os.IsPathSeparator(rest[0])) {
		return filepath.Join(s.Home, rest)
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(s.Dir, path)
}

// projects returns the folders whose configs a client may read when it starts in the present one: that
// folder and, in a Git repository, those above it up to the top. The user's home is no project.
func (s System) projects() (folders []string) {
	for dir := s.Dir; dir != "" && !sameFolder(dir, s.Home) && filepath.Dir(dir) != dir; dir = filepath.Dir(dir) {
		if folders = append(folders, dir); exists(filepath.Join(dir, ".git")) {
			return folders
		}
	}
	return folders[:min(1, len(folders))]
}

// isOn reports whether the client has left a config or its own folder on a system.
func (c Client) isOn(s System) bool {
	folder, rest := s.first(c.ownFolder)
	if config := c.Path(s); folder == "" && config != "" {
		folder = filepath.Dir(config)
	}
	return exists(filepath.Join(folder, rest)) || slices.ContainsFunc(c.userFiles(s), exists)
}

// userFiles returns the user's configs that exist, after the one that takes new entries. That is the usual
// one. If it is missing, another in its folder stands in for it, or one of its name if the folder is missing too.
func (c Client) userFiles(s System) (paths []string) {
	usual := c.Path(s)
	for _, place := range c.moreConfigs {
		if strings.HasPrefix(place, ".") {
			top, pattern, _ := strings.Cut(place, "/")
			paths = append(paths, glob(filepath.Join(filepath.Dir(usual), top), pattern)...)
		} else {
			paths = append(paths, glob(s.locate(place))...)
		}
	}
	if usual == "" {
		return paths
	}
	at := slices.IndexFunc(paths, func(path string) bool {
		return filepath.Dir(path) == filepath.Dir(usual) || !exists(filepath.Dir(usual)) && filepath.Base(path) == filepath.Base(usual)
	})
	if at >= 0 && !exists(usual) {
		usual = paths[at]
	}
	return append([]string{usual}, paths...)
}

// glob returns what exists of a pattern below a folder, whose own name is no pattern.
func glob(folder, pattern string) (paths []string) {
	switch {
	case folder == "" || !exists(folder):
		return nil
	case pattern == "":
		return []string{folder}
	}
	names, _ := fs.Glob(os.DirFS(folder), pattern) // The patterns are valid.
	for _, name := range names {
		paths = append(paths, filepath.Join(folder, name))
	}
	return paths
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// System is what the place of a user's config depends on.
type System struct {
	OS, Home string
	// Dir is the present folder. It is empty if that is not known.
	Dir    string
	Getenv func(name string) string
}

// locate returns the folder that a place starts with, and the rest of it. The folder
// is empty if the place is for another system, or its variable is not set.
func (s System) locate(place string) (folder, rest string) {
	if system, limited, found := strings.Cut(place, ":"); found {
		if place = limited; system != s.OS {
			return "", ""
		}
	}
	switch name, rest, _ := strings.Cut(place, "/"); {
	case name == "~":
		return s.Home, rest
	case strings.HasPrefix(name, "$"):
		return s.Getenv(name[1:]), rest
	case name == "APPS" && s.OS == "darwin":
		return filepath.Join(s.Home, "Library", "Application Support"), rest
	case name == "APPS" && s.OS == "windows":
		return cmp.Or(s.Getenv("APPDATA"), filepath.Join(s.Home, "AppData", "Roaming")), rest
	default:
		return cmp.Or(s.Getenv("XDG_CONFIG_HOME"), filepath.Join(s.Home, ".config")), rest
	}
}

// first locates the first of the places that applies.
func (s System) first(places []string) (folder, rest string) {
	for _, place := range places {
		if folder, rest = s.locate(place); folder != "" {
			return folder, rest
		}
	}
	return "", ""
}

// Path returns where the client usually keeps the user's own config.
func (c Client) Path(s System) string {
	folder, rest := s.first(c.userConfig)
	if s.OS == "windows" && c.windowsPackage != "" {
		return c.packagedPath(s, filepath.Join(folder, rest), rest)
	}
	return filepath.Join(folder, rest)
}

// packagedPath follows the rules of an MSIX package. That reads its own copy of a
// file if there is one, else the usual file, and makes a new one in its own folder.
func (c Client) packagedPath(s System, usual, belowAppData string) string {
	packages := filepath.Join(cmp.Or(s.Getenv("LOCALAPPDATA"), filepath.Join(s.Home, "AppData", "Local")), "Packages")
	var paths []string
	for _, folder := range glob(packages, c.windowsPackage) {
		paths = append(paths, filepath.Join(folder, "LocalCache", "Roaming", belowAppData))
	}
	paths = append(paths, usual)
	return paths[max(0, slices.IndexFunc(paths, exists))]
}

// projectOf returns the project that the config at an absolute path belongs to,
// or nothing if it is the user's own for every project.
func projectOf(s System, path string) string {
	dir := filepath.Dir(path)
	projectFolders := []string{".agents"} // Several agents share this folder.
	for _, c := range clients {
		own := c.Path(s)
		if own != "" && sameFolder(filepath.Dir(own), dir) || c.userOnly && filepath.Base(own) == filepath.Base(path) || slices.Contains(c.userFiles(s), path) {
			return ""
		}
		for _, file := range c.projectFiles {
			projectFolders = append(projectFolders, filepath.Dir(filepath.FromSlash(file)))
		}
	}
	for _, folder := range projectFolders {
		if top, found := strings.CutSuffix(dir, string(filepath.Separator)+folder); found && folder != "." {
			dir = filepath.Clean(top + string(filepath.Separator))
			break
		}
	}
	if sameFolder(dir, s.Home) {
		return ""
	}
	return dir
}
