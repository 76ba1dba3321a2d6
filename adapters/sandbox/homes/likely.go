package homes

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/server"
)

var (
	// fillerWords are in the names of many servers, and say nothing about any.
	fillerWords = strings.Fields("mcp server servers modelcontextprotocol cli")
	// genericWords are too common for a file of that name to belong to a server.
	genericWords = strings.Fields(`memory filesystem file files fetch time search data db database tool tools app api agent local config cache
		index main run start src dist build bin lib out test user node python js ts py`)
	// platformSettings are where a platform's tools keep their settings, by the words in its servers' names.
	platformSettings = map[string]string{
		"kubernetes": ".kube", "k8s": ".kube", "kubectl": ".kube", "helm": ".kube", "aws": ".aws", "awslabs": ".aws",
		"azure": ".azure", "gcloud": ".config/gcloud", "gcp": ".config/gcloud",
	}

	word           = regexp.MustCompile(`[a-z0-9]+`)
	settingsEnding = regexp.MustCompile(`(\.(jsonl?|toml|ya?ml|ini|conf|cfg|env|db|sqlite3?|d)|rc)$`)
)

// LikelyPaths returns the existing paths in the user's home that a server probably
// needs and has not been given: settings that are named after it or its platform, and those of
// which it has made its own. A server can influence the result, so it is only advice.
func (h Homes) LikelyPaths(record server.Record) (paths []string) {
	dir, names := h.Path(record), programOf(record.Command).names()
	var found []string
	for _, folder := range append(slices.Collect(maps.Keys(settingsFolders)), ".") {
		entries, _ := os.ReadDir(h.userPath(filepath.Join(folder, "any")).dir) // most of the folders are another system's
		for _, entry := range entries {
			if (folder != "." || strings.HasPrefix(entry.Name(), ".")) && isNamedAfter(entry.Name(), names) {
				found = append(found, filepath.Join(folder, entry.Name()))
			}
		}
	}
	for _, word := range slices.Concat(names...) {
		if folder, known := platformSettings[word]; known {
			found = append(found, filepath.FromSlash(folder))
		}
	}
	for _, item := range items(dir) {
		found = append(found, item.name)
	}
	synced := readSynced(dir) // these are copies of the server's own
	for _, name := range found {
		userPath := h.userPath(name)
		if _, holdsOurs := below(userPath.path(), h.Dir); userPath.exists() && !holdsOurs && !isLinked(dir, name) && synced[name] == "" {
			paths = append(paths, userPath.path())
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// names returns the words of each name by which a program may be known.
func (p program) names() (names [][]string) {
	parts := strings.Split(p.name, "/")
	if p.kind != "" { // a package's scope is a name too
		for _, part := range parts {
			names = append(names, wordsOf(part))
		}
		return names
	}
	if last := len(parts) - 1; scriptName.MatchString(parts[last]) {
		parts[last] = strings.TrimSuffix(parts[last], filepath.Ext(parts[last]))
	}
	// A script such as weather/build/index.js has the name of its project.
	for _, part := range slices.Backward(parts[max(0, len(parts)-3):]) {
		if names = append(names, wordsOf(part)); isDistinctive(wordsOf(part)) {
			break
		}
	}
	return names
}

func isNamedAfter(file string, names [][]string) bool {
	file = strings.ToLower(file)
	for _, words := range [][]string{wordsOf(file), wordsOf(settingsEnding.ReplaceAllString(file, ""))} {
		for _, name := range names {
			// Generic words count only if both names say that they are a server's.
			bothServers := len(subject(name)) < len(name) && len(subject(words)) < len(words)
			if len(subject(name)) > 0 && slices.Equal(subject(name), subject(words)) && (isDistinctive(name) || bothServers) {
				return true
			}
		}
	}
	return false
}

func wordsOf(name string) []string { return word.FindAllString(strings.ToLower(name), -1) }

// subject returns a name without its filler words.
func subject(words []string) []string {
	return slices.DeleteFunc(slices.Clone(words), func(w string) bool { return slices.Contains(fillerWords, w) })
}

func isDistinctive(words []string) bool {
	return slices.ContainsFunc(subject(words), func(w string) bool { return !slices.Contains(genericWords, w) })
}
