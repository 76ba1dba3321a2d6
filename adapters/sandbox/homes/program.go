package homes

import (
	"cmp"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
)

// program is the code that a command runs, whatever its version and arguments.
type program struct {
	// kind is set for a package, and name is then the package's.
	kind registry.Kind
	// name is otherwise that of a program or a module, or a path.
	name string
}

var (
	// launcherName matches the programs that run what their arguments name.
	launcherName = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(node(js)?|npx|npm|pnpm|pnpx|yarn|bunx?|deno|tsx|ts-node|(python|pypy)[\d.]*|uvx?|pipx|poetry|ruby|bundle|perl|php|java|dotnet|go|cargo|(ba|z|da)?sh|env)$`)
	})
	scriptName = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^[^-=][^=]*\.([cm]?[jt]s|py|rb|pl|php|jar|dll|go|sh)$`)
	})
	versionText = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(@|==)[\w.^~<>=*+-]+$|[-_@]?v?\d+(\.\d+)+`)
	})
	npmFolder = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(.*)/node_modules/((?:@[^/]+/)?[^/.][^/]*)(?:/|$)`)
	})
)

func programOf(command *server.Command) program {
	if run := scan.Command(*command, scan.ProtectedFolders{}).Package; run.Name != "" {
		return program{kind: run.Kind, name: run.Name}
	}
	name := filepath.ToSlash(mainWord(command))
	if match := npmFolder().FindStringSubmatch(name); match != nil {
		return program{kind: registry.NPM, name: match[2]}
	}
	if folder := path.Base(path.Dir(name)); !scriptName().MatchString(name) && (folder == "bin" || folder == ".bin") {
		name = path.Base(name) // An installed program is the same in every installation.
	}
	return program{name: versionText().ReplaceAllString(name, "")}
}

func (p program) identity() string { return string(p.kind) + ":" + p.name }

// mainWord returns the word that says what a command runs: its program or, for
// an interpreter or a launcher, the script, module or package.
func mainWord(command *server.Command) string {
	words, dir := command.Words(), command.Dir
	resolve := func(word string) string {
		if dir != "" && !filepath.IsAbs(word) && (scriptName().MatchString(word) || strings.HasPrefix(word, ".")) {
			return filepath.Join(dir, word)
		}
		return word
	}
	for i := 0; i < len(words); i++ {
		switch word := words[i]; {
		case launcherName().MatchString(strings.TrimSuffix(filepath.Base(word), ".exe")):
		case i == 0:
			return resolve(word)
		case i+1 < len(words) && slices.Contains([]string{"--directory", "--project", "--prefix", "--cwd", "--manifest-path", "-C"}, word):
			i++
			dir = words[i]
		case slices.Contains([]string{"--registry", "--index", "--index-url", "--default-index", "--extra-index-url", "--find-links", "--with", "--python", "--env-file", "--require", "-r", "--import", "--loader", "--cache", "-cp"}, word):
			i++
		case strings.HasPrefix(word, "-"), isAssignment(word), slices.Contains([]string{"run", "exec", "dlx", "tool", "start"}, word):
		default:
			return resolve(word)
		}
	}
	return cmp.Or(dir, command.Program)
}

func isAssignment(word string) bool {
	name, value, found := strings.Cut(word, "=")
	return found && !strings.HasPrefix(value, "=") && !strings.ContainsAny(name, "/ <>~")
}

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

	word = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`[a-z0-9]+`)
	})
	settingsEnding = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(\.(jsonl?|toml|ya?ml|ini|conf|cfg|env|db|sqlite3?|d)|rc)$`)
	})
)

// LikelyPaths returns the existing paths in the user's home that a server probably needs and has not
// been given. These are settings that are named after the server or its platform, and settings that
// the server has made again in its private home. A server can influence the result, so it is only
// advice.
func (h Homes) LikelyPaths(record server.Record) []string {
	dir, names := h.Path(record), programOf(record.Command).names()
	found := h.namedAfter(names)
	for _, word := range slices.Concat(names...) {
		if folder, known := platformSettings[word]; known {
			found = append(found, filepath.FromSlash(folder))
		}
	}
	for _, item := range savedItems(dir) {
		found = append(found, item.name)
	}
	return h.notGiven(dir, found)
}

// NamedPaths returns those of the [Homes.LikelyPaths] that are named after the server, which it cannot influence.
func (h Homes) NamedPaths(record server.Record) []string {
	return h.notGiven(h.Path(record), h.namedAfter(programOf(record.Command).names()))
}

func (h Homes) namedAfter(names [][]string) (found []string) {
	for _, folder := range append(slices.Collect(maps.Keys(settingsFolders)), ".") {
		// Most of these folders exist only on another system.
		entries, _ := os.ReadDir(h.userPath(filepath.Join(folder, "any")).dir)
		for _, entry := range entries {
			if (folder != "." || strings.HasPrefix(entry.Name(), ".")) && isNamedAfter(entry.Name(), names) {
				found = append(found, filepath.Join(folder, entry.Name()))
			}
		}
	}
	return found
}

// notGiven returns the user's paths of the names that exist, and that the private home dir does not stand for.
func (h Homes) notGiven(dir string, found []string) (paths []string) {
	synced := readSynced(dir) // These files of the user's are only exports of the server's own.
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
	if p.kind != "" { // A package's scope counts as a name too.
		for _, part := range parts {
			names = append(names, wordsOf(part))
		}
		return names
	}
	if last := len(parts) - 1; scriptName().MatchString(parts[last]) {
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
	for _, words := range [][]string{wordsOf(file), wordsOf(settingsEnding().ReplaceAllString(file, ""))} {
		for _, name := range names {
			// A generic name such as "memory" matches only if both names also have a word such as "mcp" or "server".
			bothServers := len(withoutFiller(name)) < len(name) && len(withoutFiller(words)) < len(words)
			if len(withoutFiller(name)) > 0 && slices.Equal(withoutFiller(name), withoutFiller(words)) && (isDistinctive(name) || bothServers) {
				return true
			}
		}
	}
	return false
}

func wordsOf(name string) []string { return word().FindAllString(strings.ToLower(name), -1) }

// withoutFiller returns a name without its filler words.
func withoutFiller(words []string) []string {
	return slices.DeleteFunc(slices.Clone(words), func(w string) bool { return slices.Contains(fillerWords, w) })
}

func isDistinctive(words []string) bool {
	return slices.ContainsFunc(withoutFiller(words), func(w string) bool { return !slices.Contains(genericWords, w) })
}
