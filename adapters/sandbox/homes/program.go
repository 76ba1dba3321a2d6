package homes

import (
	"cmp"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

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
	launcherName = regexp.MustCompile(`^(node(js)?|npx|npm|pnpm|pnpx|yarn|bunx?|deno|tsx|ts-node|(python|pypy)[\d.]*|uvx?|pipx|poetry|ruby|bundle|perl|php|java|dotnet|go|cargo|(ba|z|da)?sh|env)$`)
	scriptName   = regexp.MustCompile(`^[^-=][^=]*\.([cm]?[jt]s|py|rb|pl|php|jar|dll|go|sh)$`)
	versionText  = regexp.MustCompile(`(@|==)[\w.^~<>=*+-]+$|[-_@]?v?\d+(\.\d+)+`)
	npmFolder    = regexp.MustCompile(`^(.*)/node_modules/((?:@[^/]+/)?[^/.][^/]*)(?:/|$)`)
)

func programOf(command *server.Command) program {
	if run := scan.Command(*command, scan.ProtectedFolders{}).Package; run.Name != "" {
		return program{kind: run.Kind, name: run.Name}
	}
	name := filepath.ToSlash(mainWord(command))
	if match := npmFolder.FindStringSubmatch(name); match != nil {
		return program{kind: registry.NPM, name: match[2]}
	}
	if folder := path.Base(path.Dir(name)); !scriptName.MatchString(name) && (folder == "bin" || folder == ".bin") {
		name = path.Base(name) // an installed program is the same one in any installation
	}
	return program{name: versionText.ReplaceAllString(name, "")}
}

func (p program) identity() string { return string(p.kind) + ":" + p.name }

// mainWord returns the word that says what a command runs: its program or, for
// an interpreter or a launcher, the script, module or package.
func mainWord(command *server.Command) string {
	words, dir := command.Words(), command.Dir
	resolve := func(word string) string {
		if dir != "" && !filepath.IsAbs(word) && (scriptName.MatchString(word) || strings.HasPrefix(word, ".")) {
			return filepath.Join(dir, word)
		}
		return word
	}
	for i := 0; i < len(words); i++ {
		switch word := words[i]; {
		case launcherName.MatchString(strings.TrimSuffix(filepath.Base(word), ".exe")):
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
