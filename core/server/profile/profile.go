// Package profile holds what Toolgate knows of well-known servers, and of the
// toolchains that start servers: how to recognise each, and what it needs.
//
// A profile is one embedded TOML file, whose keys are the tags of [Profile]. It is
// recognised by a package or a program, never by the name that a user gave the
// server. The user's settings override it, and it is never copied into them.
package profile

import (
	"embed"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/BurntSushi/toml"

	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
)

// Profile describes one server or toolchain.
type Profile struct {
	Title string `toml:"title"`
	// Version is the one that the profile was made from.
	Version string `toml:"version"`
	// NPM and PyPI name its packages, and Programs the commands that those install.
	NPM      []string `toml:"npm"`
	PyPI     []string `toml:"pypi"`
	Programs []string `toml:"programs"`
	// Downloads marks the argument with which a toolchain fetches the server itself,
	// into the server's own home. It then needs nothing of the user's.
	Downloads string `toml:"downloads"`

	Needs Needs `toml:"needs"`
	Data  Data  `toml:"data"`
}

// Needs is what a server cannot work without. A path may start with "~" or with
// a variable such as $KUBECONFIG, and counts only if it exists.
type Needs struct {
	// Project gives it its client's project even if a publisher wrote its command.
	Project     bool     `toml:"project"`
	Folders     []string `toml:"folders"`
	ReadFolders []string `toml:"read_folders"`
	// Paths sets each variable to the first of its paths that exists, which the server may then read.
	Paths map[string][]string `toml:"paths"`
	// Variables are set unless the command sets them. They may hold $HOME and $TMPDIR,
	// which are the server's own, or be "~", which is the user's home.
	Variables map[string]string `toml:"variables"`
	// Programs are those that it starts from PATH.
	Programs []string `toml:"programs"`
	// Hosts are all that it contacts, besides those that its arguments and variables
	// name. It is nil where they are not known, and empty for a server that needs no network.
	Hosts []string `toml:"hosts"`
	// Display is set if it opens windows, and Headless are the arguments with which it does without.
	Display  bool     `toml:"display"`
	Headless []string `toml:"headless"`
	// FolderArguments is set if it keeps to the folders among its arguments, or to
	// its client's roots. Those that the user gives it are then added to both.
	FolderArguments bool `toml:"folder_arguments"`
	// Git is set if it runs Git, which needs the user's settings, and may succeed though it could not save one.
	Git bool `toml:"git"`
}

// Data describes a server that keeps all its data in one file, and reads that
// file anew for each call. Its calls are serialized across processes.
type Data struct {
	// Variable tells the server where the file is.
	Variable string `toml:"variable"`
	// Since is the first version that reads the variable.
	Since string `toml:"since"`
	// File is where it is without the variable, below the package's folder.
	File string `toml:"file"`
	// OlderFiles are where earlier versions had it, in the same format.
	OlderFiles []string `toml:"older_files"`
}

//go:embed servers/*.toml toolchains/*.toml
var files embed.FS

var (
	servers    = sync.OnceValue(func() []Profile { return load("servers") })
	toolchains = sync.OnceValue(func() []Profile { return load("toolchains") })
)

// load panics on a faulty file, which the package's tests rule out.
func load(folder string) (profiles []Profile) {
	names, _ := fs.Glob(files, folder+"/*.toml") // the pattern is valid
	for _, name := range names {
		var p Profile
		if meta, err := toml.DecodeFS(files, name, &p); err != nil || len(meta.Undecoded()) > 0 {
			panic(fmt.Sprint("profile ", name, ": ", err, meta.Undecoded()))
		}
		profiles = append(profiles, p)
	}
	return profiles
}

// ForServer returns the profile of the server that a command runs, or a zero one.
func ForServer(command *server.Command) Profile {
	run, words := scan.Command(*command, scan.ProtectedFolders{}).Package, command.Words()
	if run.Name != "" {
		if command.Author == server.Publisher && !run.Genuine {
			return Profile{}
		}
		return find(servers(), func(p Profile) bool { return p.hasPackage(run) })
	}
	return find(servers(), func(p Profile) bool { return slices.ContainsFunc(launched(words), p.isStartedBy) })
}

// ForToolchain returns the profile of a command's own program, such as go or uv, or a zero one.
func ForToolchain(command *server.Command) Profile {
	return find(toolchains(), func(p Profile) bool {
		downloads := p.Downloads != "" && strings.Contains(operand(command.Words()), p.Downloads)
		return slices.Contains(p.Programs, path.Base(command.Program)) && !downloads
	})
}

// operand returns what follows a toolchain's "run" and its options.
func operand(words []string) string {
	for _, word := range words[slices.Index(words, "run")+1:] {
		if strings.ContainsAny(word, "./") && word[0] != '-' {
			return word
		}
	}
	return ""
}

func find(profiles []Profile, match func(Profile) bool) Profile {
	if at := slices.IndexFunc(profiles, match); at >= 0 {
		return profiles[at]
	}
	return Profile{}
}

func (p Profile) hasPackage(run scan.Package) bool {
	if run.Kind == registry.PyPI {
		return slices.Contains(p.PyPI, pythonName(run.Name))
	}
	return run.Kind == registry.NPM && slices.Contains(p.NPM, run.Name)
}

// launched returns the words that may say which server runs: the program or,
// if that is an interpreter, what it is given.
func launched(words []string) []string {
	name := path.Base(words[0])
	if strings.HasPrefix(name, "python") || slices.Contains([]string{"node", "bun", "deno", "uv", "uvx", "npx", "env"}, name) {
		return words[1:]
	}
	return words[:1]
}

// isStartedBy recognises a program, a script in an installed package, and a Python module.
func (p Profile) isStartedBy(word string) bool {
	inPackage := func(name string) bool { return strings.Contains(word, "/node_modules/"+name+"/") }
	return slices.Contains(p.Programs, path.Base(word)) || slices.ContainsFunc(p.NPM, inPackage) || slices.Contains(p.PyPI, pythonName(word))
}

func pythonName(name string) string {
	return strings.NewReplacer("_", "-", ".", "-").Replace(strings.ToLower(name))
}
