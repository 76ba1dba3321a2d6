package stdio

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

// ResolvePaths makes a command that works in this terminal work from wherever a
// client starts it, or says that its program cannot be found.
func ResolvePaths(command server.Command, environ []string) (server.Command, error) {
	var err error
	if command.Dir != "" || slices.ContainsFunc(command.Args, isHere) || runsModuleFromHere(command.Words()) {
		if command.Dir, err = filepath.Abs(command.Dir); err != nil {
			return command, err
		}
	}
	found, err := FindProgram(&command, environ)
	if err != nil {
		return command, err
	}
	if filepath.Base(command.Program) != command.Program {
		command.Program = found.Path
	}
	command.Fallback = found.Fallback
	return command, nil
}

// isHere reports whether an argument, or a flag's value, is a relative path to something that exists.
func isHere(arg secret.Text) bool {
	path := arg.Reveal()
	if strings.HasPrefix(path, "-") {
		_, path, _ = strings.Cut(path, "=")
	}
	_, err := os.Stat(path)
	return !filepath.IsAbs(path) && (err == nil || strings.HasPrefix(path, "./"))
}

// runsModuleFromHere recognises `python -m MODULE` for a module in the current folder.
func runsModuleFromHere(words []string) bool {
	at := scan.PythonModuleIndex(words)
	top, _, _ := strings.Cut(words[at], ".")
	return at > 0 && (isHere(secret.New(top)) || isHere(secret.New(top+".py")))
}
