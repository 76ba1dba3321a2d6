package packages

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

// FindProgram implements [ports.Packages]. npx looks for an installed program only if the
// name has no version. The current folder counts only without -y, which asks for a download.
func (f *Folder) FindProgram(record server.Record, here bool) string {
	j, ok := f.parseServer(record)
	name := j.launch.Package.Name
	if !ok || j.launch.Package.Kind != registry.NPM || name == "" || name != j.launch.Package.Spec || j.launch.Program != "" || record.Command.Author == server.Publisher {
		return ""
	}
	if record.Command.Dir != "" || here && !j.launch.Yes {
		if program := nearestProgram(record.Command.Dir, name); program != "" {
			return program
		}
	}
	// A global package's program is a link into node_modules, and on Windows a script beside that.
	if program, err := j.find(path.Base(name)); err == nil {
		if onWindows {
			return projectProgram(filepath.Dir(program), name)
		}
		if target, _ := os.Readlink(program); strings.Contains(target, "node_modules/"+name+"/") || name == path.Base(name) && strings.Contains(target, "node_modules/") {
			return program
		}
	}
	return ""
}

// ancestors returns a folder, or else the current one, and those above it.
func ancestors(dir string) (all []string) {
	dir, err := filepath.Abs(dir)
	for ; err == nil && !slices.Contains(all, dir); dir = filepath.Dir(dir) {
		all = append(all, dir)
	}
	return all
}

func nearestProgram(dir, name string) string {
	for _, folder := range ancestors(dir) {
		if program := projectProgram(folder, name); program != "" && filepath.IsLocal(name) {
			return program
		}
	}
	return ""
}

// projectProgram returns the program of that name that a project has or has installed, or that of the package of that name.
func projectProgram(project, name string) string {
	if file := binOf(project)[name]; file != "" {
		return filepath.Join(project, file)
	}
	modules := filepath.Join(project, "node_modules")
	link := filepath.Join(modules, ".bin", name)
	if onWindows {
		link += ".cmd"
	}
	if exists(link) {
		return link
	}
	bin := binOf(filepath.Join(modules, name))
	if file := bin[defaultProgram(name, bin)]; file != "" {
		return filepath.Join(modules, name, file)
	}
	return ""
}

// binOf returns the programs that a folder's package.json declares.
func binOf(dir string) (bin map[string]string) {
	var manifest struct {
		Name string
		Bin  json.RawMessage
	}
	var only string
	if readJSON(filepath.Join(dir, "package.json"), &manifest) == nil && json.Unmarshal(manifest.Bin, &bin) != nil && json.Unmarshal(manifest.Bin, &only) == nil {
		return map[string]string{path.Base(manifest.Name): only}
	}
	return bin
}

// startExisting starts a program that Toolgate did not install. It names no folders of
// code: the sandbox finds those itself, and does not trust the links that lead to them.
func (n npm) startExisting(ctx context.Context) (ports.Installation, error) {
	program := n.record.Command.Package.Program
	info, err := os.Stat(program)
	if err != nil {
		return ports.Installation{}, fmt.Errorf("the program %s is gone: install it there again, or add the server again", program)
	}
	installation, err := n.startFile(ctx, program, filepath.Dir(program))
	if err == nil && info.Mode()&0o111 != 0 {
		direct := n.command(program, nil)
		installation.Command.Program, installation.Command.Args = direct.Program, direct.Args
	}
	return installation, err
}

var (
	mentionsLauncher = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(^|[\s/\\;&|("'])(npx|pnpx|npm(\.cmd)? (exec|x)|pnpm dlx)(\.cmd)?["']?(\s|$)`)
	})
	// npxInShell matches npx in a shell's command line, and then the start of its first argument.
	npxInShell = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?:^|[\s/\\;&|("'])(?:npx|npm(?:\.cmd)? (?:exec|x))(?:\.cmd)?["']?([ \t]+(?:[-@"'$\\a-zA-Z]|\d+[^\d<>]))`)
	})
	// leavesProject matches a shell's change to a folder that does not depend on the project.
	leavesProject = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(^|[\s;&|(])(cd|pushd)\s+["']?(/|~|[A-Za-z]:|\$\{?HOME\b)`)
	})
)

//go:embed npx-shell.sh
var npxShell []byte

// startAsTyped runs the command as the user wrote it, but keeps a project's .npmrc
// and programs from affecting an npx in it. uvx reads no project's settings anyway.
func (j launchedServer) startAsTyped() (ports.Installation, error) {
	command, words := *j.record.Command, j.record.Command.Words()
	installation := ports.Installation{Command: &command, Release: func() {}}
	if command.Dir == "" {
		command.Args = withoutProjectModules(words)
	}
	if !mentionsLauncher().MatchString(strings.Join(words, " ")) {
		return installation, nil
	}
	// npm treats its prefix as the project, so it is given an empty one.
	empty := filepath.Join(j.Dir, ".settings", "no-project")
	keepOut := j.keepProjectFromNpx
	if scan.NpxOptionsIndex(words) == 0 {
		keepOut = j.keepProjectFromShell
	}
	changed, err := keepOut(slices.Clone(words), empty)
	if err != nil {
		return installation, err
	}
	shell := " " // npm ignores an empty variable.
	if !slices.Equal(changed, words) {
		command.Args, installation.Code = server.NewCommand(changed).Args, []string{empty}
		err = os.MkdirAll(empty, files.DirMode)
		if err == nil && command.Dir == "" && !onWindows {
			shell, err = writeNpxShell(empty)
		}
	}
	// These variables override any .npmrc, also where a shell starts npx.
	guards := []server.Variable{{Name: npmPrefix + "node_options", Value: secret.New(" ")}, {Name: npmPrefix + "script_shell", Value: secret.New(shell)}}
	guards = slices.DeleteFunc(guards, func(guard server.Variable) bool {
		return slices.ContainsFunc(command.Env, func(v server.Variable) bool { return variableName(v.Name) == variableName(guard.Name) })
	})
	command.Env = append(guards, command.Env...)
	return installation, err
}

func writeNpxShell(dir string) (string, error) {
	file := filepath.Join(dir, "npx-shell")
	if current, _ := os.ReadFile(file); bytes.Equal(current, npxShell) {
		return file, nil
	}
	return file, files.ReplaceProgram(file, npxShell)
}

// keepProjectFromNpx gives the npx among a command's words an empty project, unless it is to start a project's program.
func (j launchedServer) keepProjectFromNpx(words []string, empty string) ([]string, error) {
	at := scan.NpxOptionsIndex(words)
	j.launch.Launcher, j.launch.Package.Kind = words[at-1], registry.NPM
	if tool, _ := j.tool(); tool == "" {
		return words, nil
	}
	if program := j.projectProgramAmong(words[at:]); program != "" && j.record.Command.Dir == "" {
		return nil, errProjectsProgram(program)
	} else if program != "" { // npx starts the project's program, and asks no registry.
		return words, nil
	}
	// With another prefix, the path of an archive must be absolute.
	for i := at; i < len(words)-len(j.launch.Args); i++ {
		if registry.IsArchive(words[i]) {
			words[i] = j.localPath(words[i])
		}
	}
	return slices.Insert(words, at, "--prefix="+empty), nil
}

// keepProjectFromShell does the same for each npx in a shell's command line, if that runs in the client's project.
func (j launchedServer) keepProjectFromShell(words []string, empty string) ([]string, error) {
	if c := j.record.Command; c.Dir != "" || c.Limits.Project == nil && c.Author == server.Publisher || c.Limits.Project != nil && !*c.Limits.Project {
		return words, nil
	}
	for i, line := range words {
		for _, match := range slices.Backward(npxInShell().FindAllStringSubmatchIndex(line, -1)) {
			at := match[2]
			if leavesProject().MatchString(line[:at]) {
				continue
			}
			if program := j.projectProgramAmong(strings.Fields(strings.NewReplacer(`"`, "", "'", "").Replace(line[at:]))); program != "" {
				return nil, errProjectsProgram(program)
			}
			if !onWindows { // Its shells quote in other ways.
				words[i] = words[i][:at] + " " + plaintext.ShellQuote("--prefix="+empty) + words[i][at:]
			}
		}
	}
	return words, j.checkClientsProject()
}

func errProjectsProgram(program string) error {
	return problem.New(problem.Invalid, "npx would start %s, which is this project's", program).With(
		problem.Advise("to run that, tie the server to this folder").Set("dir", ""), problem.Advise("add it with `npx -y` to run the package"))
}

// runModule does what `python -m` does, but does not look in the current folder first.
const runModule = `import sys; sys.path[:] = filter(None, sys.path); import runpy; runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)`

// withoutProjectModules returns a command's arguments. It keeps `python -m` from importing
// the files of whichever project a client happens to be in, which would get the server's secrets.
func withoutProjectModules(words []string) []secret.Text {
	if at := scan.PythonModuleIndex(words); at > 0 {
		words = slices.Concat(words[:at-1], []string{"-c", runModule}, words[at:])
	}
	return server.NewCommand(words).Args
}

// checkClientsProject refuses a launcher in a shell command if the project that a client happens
// to be in would choose its registry. No variable can undo a registry that the user has not set.
func (j launchedServer) checkClientsProject() error {
	file, project := j.projectSettings()
	own := npmSettings(j.Environ, j.UserHome).registries()
	for name, value := range project.registries() {
		if own[name] != value && (name != "registry" || own[name] == "") {
			return problem.New(problem.Denied, "%s would choose where this server's package comes from", file).With(
				problem.Advise("add the server with npx as its program"), problem.Advise("give it a folder of its own").Set("dir", ""),
				problem.Advise("keep it out of the project").Set("no_project", ""))
		}
	}
	return nil
}

// projectSettings reads the .npmrc of the project that the server would run in.
func (j launchedServer) projectSettings() (file string, found settings) {
	all := ancestors(j.record.Command.Dir)
	at := slices.IndexFunc(all, func(dir string) bool {
		return exists(filepath.Join(dir, "package.json")) || exists(filepath.Join(dir, "node_modules"))
	})
	if len(all) == 0 || all[max(at, 0)] == j.UserHome {
		return "", nil
	}
	file = filepath.Join(all[max(at, 0)], ".npmrc")
	return file, readNpmrc(file, j.Environ)
}

// projectProgramAmong returns the project's program that the first operand of npx names, if npx would start that.
func (j launchedServer) projectProgramAmong(args []string) string {
	for _, arg := range args {
		switch name, _, _ := strings.Cut(arg, " "); { // npx -c takes a whole command.
		case (arg == "-y" || arg == "--yes") && j.record.Command.Dir == "":
			return ""
		case !strings.HasPrefix(arg, "-") && !slices.Contains([]string{"exec", "x"}, arg):
			return nearestProgram(j.record.Command.Dir, name)
		}
	}
	return ""
}
