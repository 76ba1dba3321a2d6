package tomlconfig

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// workspace returns the absolute path for a setting, which may be empty. It
// refuses a folder through which the agent could reach its rules or the keys.
func (a *Agents) workspace(name, setting string) (string, error) {
	home, err := filepath.Abs(a.home)
	if err != nil {
		return "", err
	}
	workspaces := filepath.Join(home, "workspaces")
	if setting == "" {
		return filepath.Join(workspaces, name), nil
	}
	dir, err := expandTilde(setting)
	if err != nil {
		return "", err
	}
	switch {
	case !filepath.IsAbs(dir):
		return "", errors.New(`give an absolute path, or one that starts with "~/"`)
	case holds(dir, home), holds(dir, filepath.Join(home, agentsDir, name, agentFile)):
		return "", errors.New("the folder holds Toolgate's own files, so the agent could edit its rules and read the keys; " +
			"choose a project's folder, or keep Toolgate's home elsewhere")
	case holds(home, dir) && !holds(workspaces, filepath.Dir(resolve(dir))):
		return "", fmt.Errorf("the folder is part of Toolgate's home; choose one outside it or below %s", workspaces)
	}
	return filepath.Clean(dir), nil
}

func expandTilde(path string) (string, error) {
	rest, found := strings.CutPrefix(path, "~")
	if !found {
		return path, nil
	}
	if rest != "" && !os.IsPathSeparator(rest[0]) {
		return "", errors.New(`only "~/" stands for a home folder; write this path out`)
	}
	userHome, err := os.UserHomeDir()
	return filepath.Join(userHome, rest), err
}

// holds reports whether path is dir or lies below it, also by way of symbolic
// links or on a file system that ignores letter case.
func holds(dir, path string) bool {
	dir = resolve(dir)
	want, _ := os.Stat(dir) // A missing folder matches no file.
	for path = resolve(path); ; path = filepath.Dir(path) {
		if got, err := os.Stat(path); path == dir || err == nil && os.SameFile(got, want) {
			return true
		}
		if path == filepath.Dir(path) {
			return false
		}
	}
}

// resolve follows the links in as much of an absolute path as exists.
func resolve(path string) string {
	path = filepath.Clean(path)
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolve(parent), filepath.Base(path))
	}
	return path
}
