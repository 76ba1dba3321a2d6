package packages

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/secret"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/vet"
	"github.com/toolgate/toolgate/ports"
)

// node is the real program behind a node on PATH, which may be a version manager's shim.
type node struct {
	Path string `json:"path"`
	// ABI is what a native module is built for.
	ABI   string `json:"abi"`
	Stamp string `json:"stamp"`
}

// node returns the Node that comes with the launcher. It asks each Node about itself only once.
func (n npm) node(ctx context.Context) (found node, err error) {
	var program string
	if launcher, err := n.find(n.launch.Launcher); err == nil {
		program = n.beside(launcher, "node")
	}
	if program == "" {
		if program, err = n.find("node"); err != nil {
			return found, err
		}
	}
	target, _ := filepath.EvalSymlinks(program)
	file := filepath.Join(n.Dir, ".settings", "node-"+digest(program, target, stamp(target)))
	if readJSON(file, &found) == nil && found.Stamp == stamp(found.Path) {
		return found, nil
	}
	err = n.inWorkFolder(func(dir string) error {
		text, err := n.run(ctx, n.Spawn, dir, n.Inherited, program, "-p",
			`JSON.stringify({path: process.execPath, abi: [process.platform, process.arch, process.versions.modules].join('-')})`)
		if err != nil {
			return err
		}
		return json.Unmarshal(text, &found)
	})
	if err != nil {
		return found, fmt.Errorf("ask %s for its version: %w", program, err)
	}
	found.Stamp = stamp(found.Path)
	return found, writeJSON(file, found)
}

func nodePrefix(node string) string {
	if onWindows {
		return filepath.Dir(node)
	}
	return filepath.Dir(filepath.Dir(node))
}

// startFile starts a script on Node, with the options of its #! line, and any other program as it is.
func (n npm) startFile(ctx context.Context, file, bin, code string) (ports.Installation, error) {
	node, err := n.node(ctx)
	if err != nil {
		return ports.Installation{}, err
	}
	opened, err := os.Open(file)
	if err != nil {
		return ports.Installation{}, err
	}
	defer opened.Close()
	line, _ := bufio.NewReader(io.LimitReader(opened, 256)).ReadString('\n')
	line, script := strings.CutPrefix(strings.TrimPrefix(line, "\uFEFF"), "#!")
	words := strings.Fields(line)
	target, _ := filepath.EvalSymlinks(file)
	program, args := file, []string(nil)
	if at := slices.IndexFunc(words, func(word string) bool { return path.Base(word) == "node" }); script && at >= 0 {
		program, args = node.Path, append(words[at+1:], file)
	} else if !script && slices.Contains([]string{".js", ".mjs", ".cjs"}, filepath.Ext(target)) {
		program, args = node.Path, []string{file}
	}
	command := n.command(program, args, bin, filepath.Dir(node.Path))
	for _, o := range n.launch.Options {
		if o.Name == "node-options" {
			command.Env = append(command.Env, server.Variable{Name: "NODE_OPTIONS", Value: secret.New(o.Value)})
		}
	}
	return ports.Installation{Command: command, Code: []string{code, node.Path}, Release: func() {}}, nil
}

// Existing implements [ports.Packages]. Only a name without a version can be such
// a program. The current folder counts only without -y, which asks for a download.
func (f *Folder) Existing(record server.Record, here bool) string {
	j, ok := f.jobOf(record)
	name := j.launch.Package.Name
	if !ok || j.launch.Package.Kind != registry.NPM || name == "" || name != j.launch.Package.Spec || j.launch.Program != "" || record.Command.Author == server.Publisher {
		return ""
	}
	if record.Command.Dir != "" || here && !j.launch.Yes {
		for _, folder := range ancestors(record.Command.Dir) {
			if program := projectProgram(folder, name); program != "" {
				return program
			}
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

func (n npm) startExisting(ctx context.Context) (ports.Installation, error) {
	program := n.record.Command.Package.Program
	target, err := filepath.EvalSymlinks(program)
	if err != nil {
		return ports.Installation{}, fmt.Errorf("the program %s is gone: install it there again, or add the server again", program)
	}
	// Its dependencies are in the outermost node_modules, or else in its own package's folder.
	code := target
	if before, _, found := strings.Cut(filepath.ToSlash(target), "/node_modules/"); found {
		code = filepath.Join(before, "node_modules")
	} else if at := slices.IndexFunc(ancestors(target), func(dir string) bool { return exists(filepath.Join(dir, "package.json")) }); at >= 0 && ancestors(target)[at] != n.UserHome {
		code = ancestors(target)[at]
	}
	return n.startFile(ctx, program, filepath.Dir(program), code)
}

var mentionsLauncher = regexp.MustCompile(`(^|[\s/\\;&|(])(npx|pnpx|npm(\.cmd)? (exec|x)|pnpm dlx)(\.cmd)?(\s|$)`)

// asTyped leaves the start to the command's own program, and keeps a project's
// .npmrc from acting on an npx in it. uvx reads no project's settings anyway.
func (j job) asTyped() (ports.Installation, error) {
	command, words := *j.record.Command, j.record.Command.Words()
	installation := ports.Installation{Command: &command, Release: func() {}}
	if !mentionsLauncher.MatchString(strings.Join(words, " ")) {
		return installation, nil
	}
	// Variables count for more than any .npmrc, also where a shell starts npx. An empty one would not count.
	guards := []server.Variable{{Name: npmPrefix + "node_options", Value: secret.New(" ")}, {Name: npmPrefix + "script_shell", Value: secret.New(" ")}}
	guards = slices.DeleteFunc(guards, func(guard server.Variable) bool {
		return slices.ContainsFunc(command.Env, func(v server.Variable) bool { return variableName(v.Name) == variableName(guard.Name) })
	})
	command.Env = append(guards, command.Env...)
	at := vet.NpxAt(words)
	if at == 0 {
		return installation, nil
	}
	j.launch.Launcher, j.launch.Package.Kind = words[at-1], registry.NPM
	if tool, _ := j.tool(); tool == "" {
		return installation, nil
	}
	// npm takes its prefix for the project. It would look there for an archive with a relative path.
	empty := filepath.Join(j.Dir, ".settings", "no-project")
	for i := at; i < len(words)-len(j.launch.Args); i++ {
		if registry.IsArchive(words[i]) {
			words[i] = j.local(words[i])
		}
	}
	command.Args, installation.Code = server.NewCommand(slices.Insert(words, at, "--prefix="+empty)).Args, []string{empty}
	return installation, os.MkdirAll(empty, 0o700)
}
