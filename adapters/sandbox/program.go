//go:build linux || darwin

package sandbox

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/confine"
)

const (
	maxInterpreters = 4   // as in Linux
	maxFirstLine    = 256 // likewise
)

func programPath(cmd *exec.Cmd) string {
	if filepath.IsAbs(cmd.Path) {
		return cmd.Path
	}
	path, _ := filepath.Abs(filepath.Join(cmd.Dir, cmd.Path))
	return path
}

// programFiles lists what a program needs in order to start from a folder that
// is otherwise hidden: itself, its interpreters, and the installations of each.
// A link that the program could have planted never decides what else is shown.
func programFiles(w walker, cmd *exec.Cmd, profile confine.Profile) (paths []string) {
	planted := func(path string) bool {
		r, _ := w.walk(path)
		return slices.ContainsFunc(r.links, func(link confine.Link) bool { return profile.Around(link.Path) == confine.Writable })
	}
	programs := []string{programPath(cmd)}
	for i := 0; i < len(programs) && i <= maxInterpreters; i++ {
		r, err := w.walk(programs[i])
		if err != nil || !isProgram(r.end) {
			continue
		}
		folders := installation(r.end)
		if !planted(programs[i]) {
			folders = append(folders, installation(programs[i])...)
		}
		paths = slices.Concat(paths, slices.DeleteFunc(folders, planted), programs[i:i+1])
		for _, name := range interpreters(r.end) {
			if found := lookPath(name, cmd.Environ()); found != "" && !slices.Contains(programs, found) {
				programs = append(programs, found)
			}
		}
	}
	return paths
}

// isProgram is false for a socket, whatever its mode says.
func isProgram(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

// installation names the folders that belong to a program. It never takes all
// of a prefix: ~/.local and ~/.cargo hold data and tokens beside their bin.
func installation(program string) []string {
	if prefix, _, found := strings.Cut(program, "/node_modules/"); found {
		return []string{prefix + "/node_modules"}
	}
	folder := filepath.Dir(program)
	prefix := filepath.Dir(folder)
	switch {
	case filepath.Base(folder) == "shims", filepath.Base(prefix) == ".volta": // a version manager picks the program
		return []string{prefix}
	case filepath.Base(folder) == "bin":
		return []string{folder, prefix + "/lib", prefix + "/lib64", prefix + "/libexec", prefix + "/pyvenv.cfg"}
	case strings.Contains(prefix, "/."): // an installer's own, such as ~/.local/share/pnpm
		return []string{folder}
	}
	return nil
}

// interpreters reads a script's #! line.
func interpreters(program string) []string {
	file, err := os.Open(program)
	if err != nil {
		return nil
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, maxFirstLine))
	line, _, _ := bytes.Cut(head, []byte("\n"))
	words, isScript := strings.CutPrefix(string(line), "#!")
	if !isScript {
		return nil
	}
	// Package managers' shell wrappers go on to start node.
	return slices.DeleteFunc(append(strings.Fields(words), "node"), func(word string) bool {
		return word[0] == '-' || strings.Contains(word, "=")
	})
}

func lookPath(name string, env []string) string {
	if filepath.IsAbs(name) {
		found, _ := exec.LookPath(name)
		return found
	}
	for _, entry := range env {
		if folders, isPath := strings.CutPrefix(entry, "PATH="); isPath {
			for _, folder := range filepath.SplitList(folders) {
				if found, err := exec.LookPath(filepath.Join(folder, name)); err == nil && filepath.IsAbs(found) {
					return found
				}
			}
		}
	}
	return ""
}
