package sandbox

import (
	"bytes"
	"io"
	"path"
	"slices"
	"strings"
)

const (
	maxInterpreters = 4   // as in Linux
	maxFirstLine    = 256 // likewise
	// maxModules bounds the files beside a lone script that are shown with it.
	maxModules = 100
	// maxSourceDepth is how far below the top of its project a script may lie.
	maxSourceDepth = 3

	modules = `.js .mjs .cjs .ts .mts .py .rb .php .pl .jar .dll`
	// toolchainMarkers are those of an installation that holds nothing else: conda's, a virtual environment, Go's and Java's.
	toolchainMarkers = `conda-meta pyvenv.cfg pkg/tool lib/jvm.cfg`
	// shimSettings tell a version manager which program to start.
	shimSettings = `.tool-versions .python-version .node-version .config/mise/config.toml`
)

// isScript reports whether a toolchain is given this file in order to run it.
func isScript(name string) bool {
	return inList(path.Ext(name), modules+" .sh") || path.Base(name) == "Cargo.toml"
}

// ScriptIndex returns the place in a command of the script that it runs, or 0 if it evidently runs none.
// A file that follows a flag may be something else, unless only flags come before it.
func ScriptIndex(words []string) int {
	onlyFlags := true
	for i := 1; i < len(words); i++ {
		isFlag := strings.HasPrefix(words[i], "-")
		if !isFlag && isScript(words[i]) && !strings.Contains(words[i], " -") && words[i-1] != "-c" {
			if onlyFlags || !strings.HasPrefix(words[i-1], "-") {
				return i
			}
			return 0
		}
		onlyFlags = onlyFlags && isFlag
	}
	return 0
}

// IsRelativePath reports whether a word of a command is plainly a path from its working folder.
func IsRelativePath(word string) bool {
	return word == "." || strings.HasPrefix(word, "./") || strings.HasPrefix(word, "../") ||
		isScript(word) && !strings.ContainsAny(word[:1], `/~$-@"'`) && !strings.Contains(word, ":")
}

// programFiles lists what a program needs in order to start from a folder that
// is otherwise hidden: itself, its interpreters, and the installation of each.
// A link that the program could have made never decides what else is shown.
func (m hostView) programFiles(program, searchPath string, rules Rules) (paths []string) {
	planted := func(name string) bool {
		r, _ := m.walk(name)
		return slices.ContainsFunc(r.links, func(link Link) bool { return rules.Around(link.Path) == Writable })
	}
	programs := []string{program}
	for i := 0; i < len(programs) && i <= maxInterpreters; i++ {
		if !m.isProgram(programs[i]) {
			continue
		}
		end := m.resolve(programs[i])
		folders := m.installation(end)
		if !planted(programs[i]) {
			folders = append(folders, m.installation(programs[i])...)
		}
		paths = slices.Concat(paths, slices.DeleteFunc(folders, planted), programs[i:i+1])
		for _, name := range m.interpreters(end) {
			if found := m.lookPath(name, searchPath); found != "" && !slices.Contains(programs, found) {
				programs = append(programs, found)
			}
		}
	}
	return paths
}

// installation names the folders that belong to a program. Of a prefix that
// programs share with data and tokens, such as ~/.local, it takes only the libraries.
func (m hostView) installation(program string) []string {
	if prefix, _, found := strings.Cut(program, "/node_modules/"); found {
		return []string{prefix + "/node_modules"}
	}
	folder := path.Dir(program)
	prefix := path.Dir(folder)
	switch {
	case path.Base(folder) == "shims", path.Base(prefix) == ".volta": // a version manager picks the program
		return append(pathsIn(m.UserHome, shimSettings), prefix)
	case path.Base(folder) != "bin" && strings.Contains(prefix, "/.") && m.mayBeProject(folder): // an installer's own, such as ~/.local/share/pnpm
		return []string{folder}
	case path.Base(folder) != "bin", prefix == m.UserHome:
		return nil
	case !m.mayBeProject(prefix):
		return pathsIn(prefix, "lib")
	case m.has(prefix, toolchainMarkers):
		return []string{prefix}
	}
	return pathsIn(prefix, "bin lib lib64 libexec include")
}

// sourceFiles names what belongs to a script or a program that the command names:
// its project and the libraries above that or, for a lone script, the modules beside it.
func (m hostView) sourceFiles(script string) (paths []string) {
	end := m.resolve(script)
	if strings.Contains(end, "/node_modules/") {
		return append(m.installation(end), script)
	}
	if !isScript(end) && !m.exists(path.Dir(path.Dir(end))+"/pyvenv.cfg") && !m.exists(path.Dir(path.Dir(script))+"/pyvenv.cfg") {
		return []string{script}
	}
	if !isScript(end) { // a virtual environment may hold its project as a link
		end = script
	}
	for folder := path.Dir(end); folder != "/" && inList(path.Ext(end), ".js .mjs .cjs .ts .mts"); folder = path.Dir(folder) {
		paths = append(paths, folder+"/node_modules")
	}
	if project := m.projectOf(end); project != "" {
		return append(paths, project, script)
	}
	return slices.Concat(paths, m.modulesBeside(end), []string{script})
}

// sourceMarkers names the files by which the top folder of a script's source is known.
func sourceMarkers(script string) string {
	switch extension := path.Ext(script); {
	case inList(extension, ".js .mjs .cjs .ts .mts"):
		return "package.json deno.json"
	case extension == ".py", path.Base(path.Dir(script)) == "bin" && extension == "":
		return "pyproject.toml setup.py requirements.txt"
	}
	return "package.json pyproject.toml Gemfile composer.json Cargo.toml"
}

// projectOf returns the top folder of a script's source, or nothing for a lone script.
func (m hostView) projectOf(script string) string {
	for depth, folder := 0, path.Dir(script); depth <= maxSourceDepth; depth, folder = depth+1, path.Dir(folder) {
		if m.has(folder, sourceMarkers(script)) && m.mayBeProject(folder) {
			return folder
		}
	}
	return ""
}

func (m hostView) modulesBeside(script string) (paths []string) {
	folder := path.Dir(script)
	if !inList(path.Ext(script), modules) || !m.mayBeProject(folder) {
		return nil
	}
	entries, _ := m.list(folder)
	for _, e := range entries {
		name := path.Join(folder, e.Name())
		isPackage := e.IsDir() && path.Ext(script) == ".py" && m.exists(name+"/__init__.py")
		if len(paths) < maxModules && (isPackage || e.Type().IsRegular() && path.Ext(name) == path.Ext(script)) {
			paths = append(paths, name)
		}
	}
	return paths
}

// interpreters reads a script's #! line.
func (m hostView) interpreters(program string) []string {
	file, err := m.Files.Open(fsPath(program))
	if err != nil {
		return nil
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, maxFirstLine))
	line, rest, _ := bytes.Cut(head, []byte("\n"))
	words, isScript := strings.CutPrefix(string(line), "#!")
	if !isScript {
		return nil
	}
	// The first word is what runs. A later one that names any other program in full would only show its folder.
	names := strings.Fields(words)
	for i, name := range names {
		if base := path.Base(name); i > 0 && path.IsAbs(name) && !strings.HasPrefix(base, "python") && !inList(base, "node bun deno") {
			names[i] = "-"
		}
	}
	if bytes.HasPrefix(rest, []byte("'''exec'")) { // pip's wrapper for an interpreter with a long path
		names = append(names, path.Dir(program)+"/python")
	}
	// Package managers' shell wrappers go on to start node.
	return slices.DeleteFunc(append(names, "node"), func(word string) bool {
		return word[0] == '-' || strings.Contains(word, "=")
	})
}

func (m hostView) lookPath(name, searchPath string) string {
	if path.IsAbs(name) {
		return name
	}
	for folder := range strings.SplitSeq(searchPath, ":") {
		if found := path.Join(folder, name); !strings.Contains(name, "/") && m.isProgram(found) {
			return found
		}
	}
	return ""
}

const (
	// maxWords bounds the words of a command and its scripts that are looked for on PATH.
	maxWords = 128
	// maxShellText is how much of a shell script is read.
	maxShellText = 4 << 10
)

// shellText returns the start of a shell script that is not the system's, and else nothing.
func (m hostView) shellText(script string) string {
	if mode, exists := m.mode(script); !exists || !mode.IsRegular() || m.inSystem(m.resolve(script)) {
		return ""
	}
	file, err := m.Files.Open(fsPath(m.resolve(script)))
	if err != nil {
		return ""
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, maxShellText))
	first, _, _ := strings.Cut(string(text), "\n")
	isShell := func(word string) bool { return inList(path.Base(word), "sh bash dash zsh ksh") }
	if path.Ext(script) == ".sh" || strings.HasPrefix(first, "#!") && slices.ContainsFunc(strings.Fields(first), isShell) {
		return string(text)
	}
	return ""
}

func shellWords(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r <= ' ' || strings.ContainsRune("\"';|&()`", r) })
}

// programNames picks the words of some texts that could name a program on PATH.
func programNames(texts []string) (names []string) {
	for _, word := range shellWords(strings.Join(texts, " ")) {
		if len(names) < maxWords && !strings.ContainsAny(word, "/=$") && word[0] != '-' && !slices.Contains(names, word) {
			names = append(names, word)
		}
	}
	return names
}

// execTargets returns the programs and scripts that a wrapper script names in full in its exec command.
func (m hostView) execTargets(text string) (code []string) {
	for line := range strings.Lines(text) {
		words := shellWords(line)
		if at := slices.Index(words, "exec"); at >= 0 && words[0][0] != '#' {
			code = append(code, slices.DeleteFunc(words[at:], func(word string) bool { return !m.isProgram(word) && (!isScript(word) || !m.exists(word)) })...)
		}
	}
	return code
}
