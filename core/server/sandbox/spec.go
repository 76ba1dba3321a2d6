package sandbox

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/server"
)

// ProjectVariables are those by which clients tell a server where the project is.
const ProjectVariables = `CLAUDE_PROJECT_DIR GEMINI_PROJECT_DIR CURSOR_PROJECT_DIR WORKSPACE_FOLDER_PATHS`

// Spec is one program's confinement. No spec lets it reach other processes.
type Spec struct {
	Rules   Rules
	Network Network
	// Unconfined is set if the rules only keep the program from Toolgate's own files.
	Unconfined bool
	// AbstractSockets opens the Linux sockets that have no path to hide.
	AbstractSockets bool
	// WatchGit asks the sandbox to report Git's attempts to change a read-only setting.
	WatchGit bool
	// GuardHooks asks the sandbox to apply a [HookGuard]. A sandbox that cannot do so clears it in the layout.
	GuardHooks bool

	home        string   // becomes HOME
	dir         string   // where it starts, unless its command says
	given       []string // the paths that it also finds through HOME
	projects    []string
	gitFolders  []string // the projects that are a work tree's Git folder, free of links
	named       []string // all the paths that it is given, which stay visible even if they are logins
	code        []string // scripts, which are shown with what belongs to them
	programs    []string // further programs to show, by their names on PATH
	wholePath   bool     // every folder on PATH is shown
	byArguments bool     // it restricts itself to the folders among its arguments
	added       []string // further folders that the user has given it
	args        []string // arguments to add after its own
	env         []string // NAME=value, in which $HOME and $TMPDIR are its own
	kept        []string // the names of variables that stay as they are
	openedHooks []string // what the user has given by name, free of links
}

// ServerSpec returns the spec of a local server, whose installed code lies in the folders named.
func (h Host) ServerSpec(local LocalServer, installed ...string) (Spec, Reach) {
	g := h.view().grants(local)
	if g.Unconfined {
		spec := Spec{Unconfined: true, AbstractSockets: true, dir: g.Here}
		spec.Rules.add(Rule{Access: Writable}, "/")
		spec.Rules.add(Rule{Access: Writable, Exempt: true}, append(installed, local.Home, local.Workspace)...)
		spec.Rules = g.protectToolgate(spec.Rules)
		return spec, g.Reach
	}
	spec := Spec{
		Rules: g.systemRules(), Network: g.Network, AbstractSockets: strings.Contains(local.Command.Getenv("DBUS_SESSION_BUS_ADDRESS"), "abstract="),
		home: local.Home, dir: g.startFolder(), given: slices.Concat(g.Folders, g.ReadFolders), projects: g.projects, code: g.code, env: g.env,
		gitFolders: g.gitFolders,
	}
	if g.Network.Limited {
		spec.Rules.add(Rule{Access: Hidden}, "/run/nscd") // it would look up any name
	}
	spec.Rules.add(Rule{Access: Writable, Exempt: true}, local.Home)
	spec.Rules.add(Rule{Access: ReadOnly, Exempt: true}, installed...)
	for _, name := range g.Databases {
		spec.Rules = append(spec.Rules, g.databaseRules(name)...)
	}
	written := slices.Concat(g.projects, g.Folders)
	for i, name := range slices.Concat(g.ReadFolders, written) {
		rule := Rule{Access: ReadOnly, Fixed: true, Exempt: Contains(local.Workspace, name) || Contains(g.resolve(local.Workspace), name)}
		if i >= len(g.ReadFolders) {
			rule.Access = Writable
		}
		spec.Rules.add(rule, name)
	}
	spec.named = slices.Concat(spec.given, g.projects)
	for _, name := range local.Command.Limits.Folders {
		spec.openedHooks = append(spec.openedHooks, g.resolve(name))
	}
	spec.GuardHooks = len(g.Databases) > 0 || slices.ContainsFunc(written, g.isFolder)
	spec.Rules = slices.Concat(spec.Rules, g.hideLogins(spec.named), g.hookRules(written, spec.openedHooks))
	g.addNeeds(&spec)
	spec.Rules = g.protectToolgate(spec.Rules)
	return spec, g.Reach
}

// startFolder returns the server's working folder: the client's, if the server is given
// that or its command names a file in it, and otherwise its own home.
func (g *grants) startFolder() string {
	named := func(arg string) bool {
		return !path.IsAbs(arg) && g.Here != "" && g.exists(path.Join(g.Here, arg)) && arg != ""
	}
	words := g.Command.Words()
	if g.Here != "" && g.isGiven(g.resolve(g.Here)) || g.Command.Author != server.Publisher && slices.ContainsFunc(words[1:], named) {
		return g.Here
	}
	return g.LocalServer.Home
}

// hookRules makes the hooks in writable folders read-only, except those that the user has given by name.
func (g *grants) hookRules(written, opened []string) (rules Rules) {
	for _, folder := range written {
		search := g.hooks
		if slices.Contains(g.gitFolders, folder) {
			search = g.gitHooks
		}
		for _, hook := range search(g.resolve(folder)) {
			if !opens(opened, hook) {
				rules.add(Rule{Access: ReadOnly, Fixed: true, AtMost: true, Hook: true}, hook)
			}
		}
	}
	return rules
}

// databaseRules open a database's folder, and hide all that is in it but the database.
func (g *grants) databaseRules(name string) (rules Rules) {
	file := g.resolve(name)
	folder := g.resolve(path.Dir(file))
	rules.add(Rule{Access: Writable, Fixed: true}, path.Dir(file))
	rules.add(Rule{Access: Writable}, name) // for the links on the way to it
	entries, _ := g.list(folder)
	for _, e := range entries {
		other := path.Join(folder, e.Name())
		own := slices.ContainsFunc(g.Databases, func(name string) bool {
			suffix, found := strings.CutPrefix(e.Name(), path.Base(g.resolve(name)))
			return found && (suffix == "" || inList(suffix, "-journal -wal -shm .wal .tmp"))
		})
		if !own && g.lstat(other).target == "" {
			rules.add(Rule{Access: Hidden}, other)
		}
	}
	return rules
}

func (g *grants) addNeeds(spec *Spec) {
	display := g.agreedTo(g.resolve(displayFolder))
	if display {
		cookie := g.expand([]string{"$XAUTHORITY", "~/.Xauthority"})[0]
		spec.Rules.add(Rule{Access: ReadOnly}, cookie)
		spec.env, spec.kept = append(spec.env, "XAUTHORITY="+cookie), append(spec.kept, "DISPLAY")
	}
	words := g.Command.Words()
	for _, needs := range g.needs {
		for _, name := range slices.Sorted(maps.Keys(needs.Variables)) {
			spec.env = append(spec.env, name+"="+g.expandHome(needs.Variables[name]))
		}
		spec.programs, spec.WatchGit = append(spec.programs, needs.Programs...), spec.WatchGit || needs.Git
		if spec.byArguments = spec.byArguments || needs.FolderArguments; needs.FolderArguments {
			spec.added = slices.DeleteFunc(slices.Concat(g.Command.Limits.Folders, g.Command.Limits.ReadFolders), func(name string) bool {
				return !g.isFolder(name) || !slices.Contains(spec.given, name)
			})
			spec.args = append(spec.args, spec.added...)
		}
		if !display && len(needs.Headless) > 0 && !slices.ContainsFunc(words, func(word string) bool { return strings.HasPrefix(word, needs.Headless[0]) }) {
			spec.args = append(spec.args, needs.Headless...)
		}
	}
	for _, v := range g.Command.Env {
		spec.kept = append(spec.kept, v.Name)
	}
	if len(g.Projects) > 0 {
		spec.kept = append(spec.kept, strings.Fields(ProjectVariables)...)
	}
	if g.Command.Author != server.Publisher { // a wrapper such as env or sh goes on to start what its arguments name
		spec.programs = append(spec.programs, words[1:]...)
	} else if at := slices.IndexFunc(words, isScript); at == 1 && g.Command.Package.Name == "" {
		spec.code = append(spec.code, g.asPath(words[at], g.Here))
	}
}

// Run is one run of an agent's runtime, or of an installation's scripts.
type Run struct {
	// Workspace is where it works, and Home is its private home folder.
	Workspace, Home string
	// ReadOnly is set in the read-only lane.
	ReadOnly bool
	// State holds the files and folders that the runtime writes in either lane.
	// They must exist, and may lie in Toolgate's home.
	State []string
	// Readable holds what it must find in either lane, such as the folder of the
	// run's socket, which stays connectable. They too may lie in Toolgate's home.
	Readable []string
	// Listed and Shown are the user's files that it may write and read in the normal lane.
	Listed, Shown []string
}

// RuntimeSpec returns the spec of an agent's runtime. Unlike a server it has a
// private /tmp, the programs on PATH, and Toolgate's own binary.
func (h Host) RuntimeSpec(run Run) Spec {
	m, workspace := h.view(), Writable
	if run.ReadOnly {
		workspace, run.Listed, run.Shown = ReadOnly, nil, nil
	} else if run.Workspace != "" { // commits need the user's name
		git := grants{hostView: m, LocalServer: LocalServer{Command: &server.Command{}}, projects: append([]string{run.Workspace}, run.Listed...)}
		git.giveGitSettings()
		run.Shown = slices.Concat(run.Shown, git.ReadFolders)
	}
	spec := Spec{
		home: run.Home, dir: run.Workspace, given: slices.Concat(run.Listed, run.Shown), wholePath: true,
		env: []string{"CLAUDE_CODE_TMPDIR=$TMPDIR"},
	}
	spec.Rules.add(Rule{Access: Private}, "/tmp", "/var/tmp")
	spec.Rules = append(spec.Rules, m.systemRules()...)
	spec.Rules.add(Rule{Access: ReadOnly, Exempt: true}, slices.Concat(run.Readable, h.Binaries)...)
	spec.Rules.add(Rule{Access: Writable, Exempt: true}, append([]string{run.Home}, run.State...)...)
	spec.Rules.add(Rule{Access: ReadOnly, Fixed: true}, run.Shown...)
	spec.Rules.add(Rule{Access: Writable, Fixed: true}, run.Listed...)
	spec.Rules.add(Rule{Access: workspace, Fixed: true, Exempt: true}, run.Workspace)
	spec.named = append([]string{run.Workspace}, spec.given...)
	spec.Rules = m.protectToolgate(append(spec.Rules, m.hideLogins(spec.named)...))
	return spec
}
