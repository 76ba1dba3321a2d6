package scan

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

// scriptEndings tell a script from the other arguments.
var scriptEndings = []string{".js", ".mjs", ".cjs", ".ts", ".py", ".rb", ".php", ".sh", ".jar"}

// Name names a local server's program, with its package, module or script unless that may hold a secret.
func Name(record server.Record) string {
	words := record.Command.Words()
	named := cmp.Or(record.Command.Package.Name, PackageOf(record).Name)
	if at := PythonModuleIndex(words); named == "" && at > 0 {
		named = words[at]
	}
	runs := named
	if runs == "" {
		runs = scriptOf(record.Command)
	}
	if runs == "" || holdsSecret(record, runs) {
		return filepath.Base(words[0])
	}
	return filepath.Base(words[0]) + " " + cmp.Or(named, filepath.Base(runs))
}

// scriptOf returns the script that a command's launchers start, or else its first argument if that is a script.
func scriptOf(command *server.Command) string {
	words := command.Words()[1:]
	candidates := []string{Command(*command, ProtectedFolders{}).Runs}
	if at := slices.IndexFunc(words, func(word string) bool { return !strings.HasPrefix(word, "-") }); at >= 0 {
		candidates = append(candidates, words[at])
	}
	for _, word := range candidates {
		if word != command.Program && slices.Contains(scriptEndings, filepath.Ext(word)) && !strings.ContainsAny(filepath.Base(word), " =:?") {
			return word
		}
	}
	return ""
}

// PackageOf returns the package or image that a local server runs. It is zero if there is doubt about which word that is.
func PackageOf(record server.Record) Package {
	launch, known := ParseLauncherCommand(record.Command)
	found := launch.Package
	if !known {
		found = Command(*record.Command, ProtectedFolders{}).Package
	}
	if found.Name == "" || !known && !found.Genuine || holdsSecret(record, found.Name) {
		return Package{}
	}
	return found
}

func holdsSecret(record server.Record, text string) bool {
	return slices.ContainsFunc(record.Sensitive(), func(s secret.Text) bool { return strings.Contains(text, s.Reveal()) })
}

// Masked is [server.Record.Masked] with the package and the module that a command runs left readable.
func Masked(record server.Record) server.Masked {
	if record.Command == nil {
		return record.Masked()
	}
	harmless := []string{PackageOf(record).Spec}
	if words := record.Command.Words(); PythonModuleIndex(words) > 0 {
		harmless = append(harmless, words[PythonModuleIndex(words)])
	}
	return record.Masked(harmless...)
}
