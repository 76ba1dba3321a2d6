package home

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
)

// liveValues gives the values of servers' live variables in this process.
type liveValues struct {
	// carried holds what the client has handed on, by the carriers' names in upper case, as Windows may give them.
	carried map[string]string
	// inGateway is set once the process serves others, whose environment its own is not.
	inGateway atomic.Bool
}

// takeLiveValues moves what a client has handed on for its server out of the environment, so that
// it applies neither to Toolgate nor to the other programs that Toolgate starts.
func takeLiveValues() *liveValues {
	values := &liveValues{carried: map[string]string{}}
	take := func(name, carrier string) {
		if value, set := os.LookupEnv(name); set {
			values.carried[strings.ToUpper(carrier)] = value
			_ = os.Unsetenv(name) // It fails only for a name that could not have been set.
		}
	}
	for name := range strings.FieldsFuncSeq(os.Getenv(server.PassedList), func(r rune) bool { return r == ',' }) {
		carrier := server.LiveVariable{Name: name}.Carrier()
		values.carried[strings.ToUpper(carrier)] = server.Omitted
		take(name, carrier)
	}
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, server.CarrierPrefix) {
			take(name, name)
		}
	}
	return values
}

func (l *liveValues) environment() server.Environment {
	if l.inGateway.Load() {
		return nil
	}
	return func(v server.LiveVariable) (string, bool) {
		if value, set := l.carried[strings.ToUpper(v.Carrier())]; set || v.ClientOnly {
			return value, set
		}
		return os.LookupEnv(v.Name)
	}
}

// trialFolder returns what stands in for a client's project when a server is tried: the present folder,
// unless that would give the server the user's whole home.
func trialFolder(userHome string) string {
	if dir, err := os.Getwd(); err == nil && !contains(dir, userHome) {
		return dir
	}
	return os.TempDir()
}

// inPresentProject is [install.Config.InPresentProject].
func inPresentProject(value, project, userHome string) bool {
	here, _ := os.Getwd() // A folder that has been deleted has no files to offer.
	tops := projectTops(here, userHome)
	if own := projectTops(project, userHome); len(tops) == 0 || len(own) > 0 && own[len(own)-1] == tops[len(tops)-1] {
		return false
	}
	words := strings.FieldsFunc(value, func(r rune) bool { return r == filepath.ListSeparator || strings.ContainsRune(" =,\"'", r) })
	for _, path := range slices.Concat([]string{value}, filepath.SplitList(value), words) {
		if _, err := os.Stat(path); err == nil && sandbox.IsRelativePath(path) {
			path = filepath.Join(here, path)
		}
		for _, path := range withRealPath(path) {
			if slices.ContainsFunc(tops, func(top string) bool { return contains(top, path) }) {
				return true
			}
		}
	}
	return false
}

// projectTops returns the outermost Git repository around a folder, or else the folder itself, first by the
// given path and then by the real one. The user's home and the folders above it are no projects.
func projectTops(folder, userHome string) (tops []string) {
	homes := withRealPath(userHome)
	for _, dir := range withRealPath(folder) {
		var top string
		for ; filepath.Dir(dir) != dir && !slices.ContainsFunc(homes, func(home string) bool { return contains(dir, home) }); dir = filepath.Dir(dir) {
			if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil || top == "" {
				top = dir
			}
		}
		if top != "" {
			tops = append(tops, top)
		}
	}
	return tops
}

// withRealPath returns an absolute path and, if it exists, where its links lead. It returns nothing for any other text.
func withRealPath(path string) []string {
	if !filepath.IsAbs(path) {
		return nil
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return []string{filepath.Clean(path), target}
	}
	return []string{filepath.Clean(path)}
}

func contains(folder, path string) bool {
	return sandbox.Contains(filepath.ToSlash(folder), filepath.ToSlash(path))
}
