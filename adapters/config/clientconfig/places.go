package clientconfig

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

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
	projects := m.system.projects()
	for _, client := range clients {
		if name != client.Name && (name != "" || !client.isOn(m.system)) {
			continue
		}
		found = append(found, m.file(client, client.Path(m.system), ""))
		for _, project := range projects {
			for _, file := range client.projectFiles {
				if path := filepath.Join(project, file); exists(path) && projectOf(m.system, path) != "" {
					found = append(found, m.file(client, path, project))
				}
			}
		}
	}
	return found, nil
}

// File implements [ports.Clients].
func (m *Machine) File(name, path string) (ports.ClientFile, error) {
	client, err := FindClient(name)
	if err != nil {
		return nil, err
	}
	path = m.system.abs(path)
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

// isOn reports whether the client has left its config or its own folder on a system.
func (c Client) isOn(s System) bool {
	config := c.Path(s)
	for _, place := range c.ownFolder {
		if first, rest, _ := strings.Cut(place, "/"); s.folder(first) != "" {
			return exists(config) || exists(filepath.Join(s.folder(first), rest))
		}
	}
	return exists(filepath.Dir(config))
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

// folder returns what the first element of a userConfig stands for, or nothing for a variable that is not set.
func (s System) folder(name string) string {
	switch {
	case name == "~":
		return s.Home
	case name != "APPS":
		return s.Getenv(strings.TrimPrefix(name, "$"))
	case s.OS == "darwin":
		return filepath.Join(s.Home, "Library", "Application Support")
	case s.OS == "windows":
		return cmp.Or(s.Getenv("APPDATA"), filepath.Join(s.Home, "AppData", "Roaming"))
	}
	return cmp.Or(s.Getenv("XDG_CONFIG_HOME"), filepath.Join(s.Home, ".config"))
}

// Path returns where the client keeps the user's own config.
func (c Client) Path(s System) string {
	for _, place := range c.userConfig {
		first, rest, _ := strings.Cut(place, "/")
		switch folder := s.folder(first); {
		case folder == "":
		case s.OS == "windows" && c.windowsPackage != "":
			return c.packagedPath(s, filepath.Join(folder, rest), rest)
		default:
			return filepath.Join(folder, rest)
		}
	}
	return ""
}

// packagedPath follows the rules of an MSIX package. That reads its own copy of a
// file if there is one, else the usual file, and makes a new one in its own folder.
func (c Client) packagedPath(s System, usual, belowAppData string) string {
	packages := filepath.Join(cmp.Or(s.Getenv("LOCALAPPDATA"), filepath.Join(s.Home, "AppData", "Local")), "Packages")
	names, _ := fs.Glob(os.DirFS(packages), c.windowsPackage) // The pattern is valid.
	var paths []string
	for _, name := range names {
		paths = append(paths, filepath.Join(packages, name, "LocalCache", "Roaming", belowAppData))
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
		if sameFolder(filepath.Dir(own), dir) || c.userOnly && filepath.Base(own) == filepath.Base(path) {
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
