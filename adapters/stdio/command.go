package stdio

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

// Program says where a command's program is.
type Program struct {
	// Path is absolute. Store it in place of a program that was given by a relative path.
	Path string
	// Fallback is the value for [server.Command.Fallback].
	Fallback []string
}

// FindProgram looks for a command's program as [Start] would. Environ is Toolgate's own environment.
func FindProgram(command *server.Command, environ []string) (Program, error) {
	if hasLiveDir(*command) { // Its folder is known only at a start, and so is a program in it.
		if command = new(*command); filepath.Base(command.Program) != command.Program && !filepath.IsAbs(command.Program) {
			return Program{Path: command.Program}, nil
		}
		command.Dir = ""
	}
	env := inherit(environ, onWindows)
	ownPath := env.addOwn(command.Env)
	program, err := resolve(command, env, ownPath)
	if err != nil || ownPath {
		return Program{Path: program}, err
	}
	var fallback []string
	for _, folder := range searchable(filepath.SplitList(env.get("PATH"))) {
		// The folder may be a link that lasts only as long as this terminal, as fnm's links do.
		if target, err := filepath.EvalSymlinks(folder); err == nil {
			fallback = append(fallback, folder, target)
		}
	}
	return Program{Path: program, Fallback: searchable(fallback)}, nil
}

func hasLiveDir(command server.Command) bool { return len(command.Live.In(command.Dir)) > 0 }

func prepare(o Options) (*exec.Cmd, error) {
	env := inherit(o.Environ, onWindows)
	if o.CAFile != "" {
		if err := trust(env, o.CAFile); err != nil {
			return nil, fmt.Errorf("cannot hand the CA file to the server: %w", err)
		}
	}
	program, err := resolve(o.Command, env, env.addOwn(o.Command.Env))
	if err != nil {
		return nil, err
	}
	// Some programs, Python among them, find their own files by their first argument.
	cmd := &exec.Cmd{Path: program, Args: []string{program}, Env: env.entries, Dir: o.Command.Dir}
	for _, arg := range o.Command.Args {
		cmd.Args = append(cmd.Args, arg.Reveal())
	}
	return cmd, nil
}

// resolve returns the program's absolute path, and adds the fallback folders to
// the PATH in env unless that is the server's own.
func resolve(command *server.Command, env *environment, ownPath bool) (string, error) {
	if command.Dir != "" {
		if info, err := os.Stat(command.Dir); err != nil || !info.IsDir() {
			return "", fmt.Errorf("the server's working directory %s is missing: create it, or add the server again", command.Dir)
		}
	}
	names := []string{command.Program}
	if onWindows {
		names = withExtensions(command.Program, env.get("PATHEXT"))
	}
	folders := searchable(filepath.SplitList(env.get("PATH")))
	if !ownPath && len(command.Fallback) > 0 {
		if findIn(folders, names) != "" {
			folders = searchable(slices.Concat(folders, command.Fallback))
		} else { // nvm's npx must run on nvm's node, not on an older one of the system's
			folders = searchable(slices.Concat(command.Fallback, folders))
		}
		env.set("PATH", joinFolders(folders))
	}
	if filepath.Base(command.Program) != command.Program {
		return findByPath(command, names)
	}
	if program := findIn(folders, names); program != "" {
		return program, nil
	}
	return "", fmt.Errorf("the program %q was not found: install it, or add the server with its full path (PATH searched: %s)",
		command.Program, cmp.Or(joinFolders(folders), "empty"))
}

func findByPath(command *server.Command, names []string) (string, error) {
	folder := command.Dir
	if filepath.IsAbs(command.Program) {
		folder = ""
	}
	if program := findIn([]string{folder}, names); program != "" {
		return filepath.Abs(program)
	}
	program := filepath.Join(folder, command.Program)
	if _, err := os.Stat(program); err == nil {
		return "", fmt.Errorf("%s is not executable: make it so, or name its interpreter first", program)
	}
	return "", fmt.Errorf("the program %s was not found: check the path, and add the server again", program)
}

func findIn(folders, names []string) string {
	for _, folder := range folders {
		for _, name := range names {
			file := filepath.Join(folder, name)
			if info, err := os.Stat(file); err == nil && !info.IsDir() && (onWindows || info.Mode()&0o111 != 0) {
				return file
			}
		}
	}
	return ""
}

// searchable drops duplicates and relative folders. A relative folder lies in the workspace,
// where the agent could plant a program that would then get the server's secrets.
func searchable(folders []string) (kept []string) {
	for _, folder := range folders {
		if filepath.IsAbs(folder) && !slices.Contains(kept, folder) {
			kept = append(kept, folder)
		}
	}
	return kept
}

func joinFolders(folders []string) string { return strings.Join(folders, string(os.PathListSeparator)) }

// withExtensions lists the file names that program may mean on Windows. The name without an
// extension is not among them, because "npx" beside npx.cmd is a Unix shell script.
func withExtensions(program, pathext string) (names []string) {
	for extension := range strings.SplitSeq(strings.ToLower(cmp.Or(pathext, ".com;.exe;.bat;.cmd")), ";") {
		switch extension = strings.TrimSpace(extension); {
		case !slices.Contains([]string{".com", ".exe", ".bat", ".cmd"}, extension): // only a shell starts the others
		case strings.HasSuffix(strings.ToLower(program), extension):
			return []string{program}
		default:
			names = append(names, program+extension)
		}
	}
	return names
}

// ResolvePaths makes a command independent of the current folder and PATH, so that it works
// wherever a client starts it. It fails if the program cannot be found.
func ResolvePaths(command server.Command, environ []string) (server.Command, error) {
	var err error
	if !hasLiveDir(command) && (command.Dir != "" || slices.ContainsFunc(command.Args, isLocalPath) || runsLocalModule(command.Words())) {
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

// isLocalPath reports whether an argument, or a flag's value, is a relative path to something that exists.
func isLocalPath(arg secret.Text) bool {
	path := arg.Reveal()
	if strings.HasPrefix(path, "-") {
		_, path, _ = strings.Cut(path, "=")
	}
	_, err := os.Stat(path)
	return !filepath.IsAbs(path) && (err == nil || strings.HasPrefix(path, "./"))
}

// runsModuleFromHere recognises `python -m MODULE` for a module in the current folder.
func runsLocalModule(words []string) bool {
	at := scan.PythonModuleIndex(words)
	top, _, _ := strings.Cut(words[at], ".")
	return at > 0 && (isLocalPath(secret.New(top)) || isLocalPath(secret.New(top+".py")))
}
