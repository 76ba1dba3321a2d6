package sandbox

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/profile"
)

// maxBesideDatabase bounds the other files that are hidden one by one in a database's folder.
const maxBesideDatabase = 200

// LocalServer is a local server in the place where it is started.
type LocalServer struct {
	Command *server.Command
	// Stored is when the server was first stored, if it was. A link that is newer is not trusted.
	Stored time.Time
	// Projects are the folders that its client works in. There are none at a gateway.
	Projects []string
	// Here is where its client would have started it, if anywhere.
	Here string
	// Workspace is its agent's, which may be given though it lies in Toolgate's home.
	Workspace string
	// Home is its private home folder.
	Home string
}

// Reach is what a local server is given, besides the system's folders and its own program.
type Reach struct {
	// Container is set for a server that is left to its container's isolation.
	Container  bool `json:"container,omitzero"`
	Unconfined bool `json:"unconfined,omitzero"`
	// Folders may be written and ReadFolders only read. Either may hold files too.
	Folders     []string `json:"folders,omitempty"`
	ReadFolders []string `json:"read_folders,omitempty"`
	// Links say where those of them lead that are reached through a link.
	Links []Link `json:"links,omitempty"`
	// Sources are the projects that hold its scripts, which it may read.
	Sources []string `json:"sources,omitempty"`
	// Databases and DataFile may be written, and nothing else that is in their folders.
	Databases []string `json:"databases,omitempty"`
	DataFile  string   `json:"data_file,omitzero"`
	// Project is set if it gets the project that its client starts it in.
	Project  bool       `json:"project"`
	Home     string     `json:"home,omitzero"`
	Network  Network    `json:"network"`
	Withheld []Withheld `json:"withheld,omitempty"`
	// Missing are paths in its limits that do not exist.
	Missing []string `json:"missing,omitempty"`
	// Likely are paths in the user's home that it probably needs, and was not given.
	Likely []string `json:"likely,omitempty"`
}

// Withheld is a path that a server's command or profile asks for, and that the user has not agreed to.
type Withheld struct {
	Path   string `json:"path"`
	Write  bool   `json:"write"`
	Reason Reason `json:"reason"`
}

// Limits returns what gives the path.
func (w Withheld) Limits() server.Limits {
	if w.Write {
		return server.Limits{Folders: []string{w.Path}}
	}
	return server.Limits{ReadFolders: []string{w.Path}}
}

func (w Withheld) String() string { return w.Path + ", which " + string(w.Reason) }

// Files says in one line which files the server may use.
func (r Reach) Files() string {
	switch {
	case r.Container:
		return "what its container is given"
	case r.Unconfined:
		return "all of yours, since it is unconfined"
	}
	spell := func(names []string) (spelled []string) {
		for _, name := range names {
			if at := slices.IndexFunc(r.Links, func(link Link) bool { return link.Path == name }); at >= 0 {
				name += " (which is " + r.Links[at].Target + ")"
			}
			spelled = append(spelled, name)
		}
		return spelled
	}
	written, read := spell(r.Folders), append(spell(r.ReadFolders), r.Sources...)
	for _, name := range r.Databases {
		written = append(written, name+" with new files beside it")
	}
	if r.DataFile != "" {
		written = append(written, r.DataFile)
	}
	if r.Project {
		written = append(written, "the project that its client starts it in")
	}
	text := "reads and writes only a home folder of its own"
	if len(written) > 0 {
		text = "reads and writes " + strings.Join(written, ", ") + " and a home folder of its own"
	}
	if len(read) > 0 {
		text += "; reads " + strings.Join(read, ", ")
	}
	return text
}

// Suggest notes those of the paths that a confined server has not been given as likely needs.
func (r *Reach) Suggest(paths []string) {
	for _, name := range paths {
		asked := slices.ContainsFunc(r.Withheld, func(w Withheld) bool { return Contains(w.Path, name) || Contains(name, w.Path) })
		if !r.Container && !r.Unconfined && !asked && !slices.ContainsFunc(slices.Concat(r.Folders, r.ReadFolders), func(given string) bool { return Contains(name, given) }) {
			r.Likely = append(r.Likely, name)
		}
	}
}

// Reach returns what a server would be given if it were started now.
func (h Host) Reach(local LocalServer) Reach { return h.look().grants(local).Reach }

// InContainer reports whether a server is left to its container's isolation.
// Its engine needs its socket or, without a daemon, privileges that a sandbox takes.
func InContainer(command *server.Command) (bool, error) {
	engine := among(strings.TrimSuffix(path.Base(command.Program), ".exe"), "docker docker-compose podman podman-compose nerdctl")
	if engine && !command.Limits.IsZero() && !command.Limits.Unconfined {
		return true, errors.New("a container is not held by Toolgate's limits on network and folders: use its engine's own, such as --network none and --volume")
	}
	return engine, nil
}

// grants collects what one server is given. The user's own limits come first, and nothing later widens them.
type grants struct {
	machine
	LocalServer
	Reach
	needs    []profile.Needs
	projects []string // those that it gets
	code     []string // the scripts and programs among its arguments
	env      []string // what its profiles set
}

func (m machine) grants(local LocalServer) *grants {
	command, limits, known := local.Command, local.Command.Limits, profile.ForServer(local.Command)
	g := &grants{machine: m, LocalServer: local, needs: []profile.Needs{profile.ForToolchain(command).Needs, known.Needs}}
	g.Here = cmp.Or(command.Dir, local.Here)
	g.Container, _ = InContainer(command)
	if g.Unconfined = limits.Unconfined; g.Container || g.Unconfined {
		return g
	}
	settings := settingsOf(command, known.Data.Variable)
	if g.Reach.Home = local.Home; known.Data.Variable != "" && len(settings) < len(settingsOf(command, "")) {
		g.DataFile = m.asPath(command.Getenv(known.Data.Variable), "")
	}
	g.Network = networkOf(limits, known.Needs.Hosts, settings)
	if g.Project = command.Author != server.Publisher || known.Needs.Project; limits.Project != nil {
		g.Project = *limits.Project
	}
	for _, name := range limits.ReadFolders {
		g.give(name, false, true)
	}
	for _, name := range limits.Folders {
		g.give(name, true, true)
	}
	g.giveProjects()
	for _, s := range settings {
		for _, name := range m.pathsNamed(s, g.Here) {
			g.giveNamed(name, s)
		}
	}
	for _, needs := range g.needs {
		g.giveNeeded(needs)
	}
	g.withholdOwnLinks()
	g.describe()
	g.Withheld = slices.DeleteFunc(g.Withheld, func(w Withheld) bool { return w.Reason == NewLink && g.covers(w.Path) })
	return g
}

// give adds a path that exists, or withholds it. The user has agreed to one that stands in the limits.
func (g *grants) give(name string, write, agreed bool) (given bool) {
	r, err := g.walk(name)
	if err != nil && agreed {
		g.Missing = append(g.Missing, name)
	}
	if err != nil || !agreed && g.isSecret(r.end) && !Contains(g.Workspace, name) {
		return false
	}
	reason := g.needsAgreement(name)
	switch {
	case slices.ContainsFunc(r.links, g.distrusts):
		name, reason = r.end, cmp.Or(reason, NewLink)
	case (reason == Logins || reason == WholeHome) && name != r.end && !g.namesHomeOrLogins(name):
		name = r.end // whoever named a link did not thereby agree to where it leads
	case agreed:
		reason = ""
	}
	switch asked := (Withheld{name, write, reason}); {
	case reason != "" && g.agreedTo(r.end):
		return true
	case reason != "":
		if !slices.ContainsFunc(g.Withheld, func(w Withheld) bool { return Contains(w.Path, name) && w.Reason == reason }) {
			g.Withheld = append(g.Withheld, asked)
		}
		return false
	case !agreed && (g.covers(r.end) && len(r.links) == 0 || slices.Contains(slices.Concat(g.Folders, g.ReadFolders), name)):
	case write && (agreed || !g.isAmong(g.ReadFolders, r.end)):
		g.Folders = append(g.Folders, name)
	default:
		g.ReadFolders = append(g.ReadFolders, name)
	}
	return true
}

// distrusts reports whether a link may have been made in order to get a server more than it was given.
func (g *grants) distrusts(link Link) bool {
	folder := path.Dir(link.Path)
	if g.Command.Dir == "" && slices.ContainsFunc(g.Projects, func(p string) bool { return Contains(g.resolve(p), folder) && g.mayBeProject(p) }) {
		return !g.Stored.IsZero() // the command was not written for this checkout
	}
	return !g.Stored.IsZero() && g.Changed(link.Path).After(g.Stored) && folder != g.resolve(g.UserHome) && !g.isShared(folder)
}

// withholdOwnLinks takes back each path that leaves the given folders by a link
// in one that the server may write, whenever that link was made.
func (g *grants) withholdOwnLinks() {
	all := slices.Concat(g.Folders, g.ReadFolders, g.projects)
	written := slices.Concat(g.Folders, g.projects)
	viaOwnLink := func(name string) bool {
		r, _ := g.walk(name)
		return slices.ContainsFunc(r.links, func(link Link) bool {
			folder := path.Dir(link.Path)
			return g.isAmong(written, folder) && !strings.HasPrefix(link.Path, g.resolve(g.UserHome)+"/.") && !g.inSystem(folder)
		})
	}
	direct := slices.DeleteFunc(all, viaOwnLink)
	leaves := func(write bool) func(string) bool {
		return func(name string) bool {
			if !viaOwnLink(name) {
				return false
			}
			if end := g.resolve(name); !g.isAmong(direct, end) {
				g.Withheld = append(g.Withheld, Withheld{end, write, NewLink})
			}
			return true
		}
	}
	g.Folders, g.ReadFolders = slices.DeleteFunc(g.Folders, leaves(true)), slices.DeleteFunc(g.ReadFolders, leaves(false))
}

// describe notes what a person could not tell from the paths alone.
func (g *grants) describe() {
	for _, name := range slices.Concat(g.Folders, g.ReadFolders) {
		if r, _ := g.walk(name); slices.ContainsFunc(r.links, func(link Link) bool { return !g.isShared(path.Dir(link.Path)) }) {
			g.Links = append(g.Links, Link{name, r.end})
		}
	}
	for _, script := range g.code {
		end := g.resolve(script)
		if project := g.projectOf(end); project != "" && !strings.Contains(end, "/node_modules/") && !g.covers(project) && !slices.Contains(g.Sources, project) {
			g.Sources = append(g.Sources, project)
		}
	}
}

func (g *grants) isAmong(given []string, end string) bool {
	return slices.ContainsFunc(given, func(name string) bool { return Contains(g.resolve(name), end) })
}

// covers reports whether a path that is free of links lies in something that is given already.
func (g *grants) covers(end string) bool {
	given := slices.Concat(g.Folders, g.ReadFolders, g.projects)
	if home := g.resolve(g.UserHome); strings.HasPrefix(end, home+"/.") { // giving the home folder does not open these
		given = slices.DeleteFunc(given, func(name string) bool { return Contains(g.resolve(name), home) })
	}
	return g.isAmong(given, end)
}

// agreedTo reports whether the user has named this very path, or the place of logins that it lies in.
func (g *grants) agreedTo(end string) bool {
	return slices.ContainsFunc(slices.Concat(g.Folders, g.ReadFolders), func(name string) bool {
		return g.resolve(name) == end || Contains(g.resolve(name), end) && g.needsAgreement(name) == Logins
	})
}

func (g *grants) giveProjects() {
	if !g.Project {
		return
	}
	for _, folder := range append([]string{g.Command.Dir}, g.Projects...) {
		r, _ := g.walk(folder)
		end := g.resolve(folder)
		switch {
		case !g.mayBeProject(folder), g.isSecret(end) && !Contains(g.resolve(g.Workspace), end), g.covers(end):
		case folder == g.Command.Dir:
			g.give(folder, true, false)
		case slices.ContainsFunc(r.links, func(link Link) bool { return g.distrusts(link) && !Contains(path.Dir(link.Path), end) }):
			// The server may have made the link while the folder around it was its project.
			if asked := (Withheld{end, true, NewLink}); !slices.Contains(g.Withheld, asked) {
				g.Withheld = append(g.Withheld, asked)
			}
		default:
			g.projects = append(g.projects, folder)
		}
	}
}

func (g *grants) giveNamed(name string, s setting) {
	mode, exists := g.mode(name)
	end := g.resolve(name)
	switch {
	case isDatabase(name) && (!exists || !mode.IsDir()):
		g.giveDatabase(name)
	case !exists, Contains("/proc", name), among(name, devices+" /dev/stdin /dev/stdout /dev/stderr"):
	case mode.IsRegular() && g.needsAgreement(name) == "" && (isScript(name) || g.isProgram(name)):
		if r, _ := g.walk(name); !slices.ContainsFunc(r.links, g.distrusts) {
			g.code = append(g.code, name)
		}
	case g.inSystem(end) && g.lstat(end).mode&0o004 != 0:
	default:
		g.give(name, !g.inSystem(end) && !among(s.variable, readVariables) && !namesCertificates(s.variable), false)
	}
}

// giveDatabase gives a database with the right to make files beside it, as its journal needs.
func (g *grants) giveDatabase(name string) {
	r, err := g.walk(name)
	folder := path.Dir(r.end)
	if errors.Is(err, fs.ErrNotExist) {
		r, err = g.walk(path.Dir(name))
		folder = r.end
	}
	if err != nil {
		return
	}
	switch entries, _ := g.list(folder); {
	case g.covers(folder), g.inSystem(folder), g.isSecret(folder), slices.ContainsFunc(r.links, g.distrusts), g.needsAgreement(name) != "":
		g.give(name, !g.inSystem(folder), false)
	case g.mayBeProject(folder) && len(entries) <= maxBesideDatabase:
		g.Databases = append(g.Databases, name)
	default:
		g.give(name, true, false)
		g.Withheld = append(g.Withheld, Withheld{folder, true, BesideAFile})
	}
}

func (g *grants) giveNeeded(needs profile.Needs) {
	for _, name := range g.expand(needs.Folders) {
		g.give(name, true, false)
	}
	for _, name := range g.expand(needs.ReadFolders) {
		g.give(name, false, false)
	}
	for _, variable := range slices.Sorted(maps.Keys(needs.Paths)) {
		places := g.expand(needs.Paths[variable])
		if at := slices.IndexFunc(places, g.exists); at >= 0 && g.Command.Getenv(variable) == "" && g.give(places[at], false, false) {
			g.env = append(g.env, variable+"="+places[at])
		}
	}
	if needs.Git {
		g.giveGitSettings()
	}
	if needs.Display && g.Getenv("DISPLAY") != "" {
		g.give(displayPlace, false, false)
	}
}

// expand fills in a profile's paths. A variable may hold a list, and one that is not set names nothing.
func (g *grants) expand(patterns []string) (paths []string) {
	for _, pattern := range patterns {
		variable, isVariable := strings.CutPrefix(pattern, "$")
		if !isVariable {
			paths = append(paths, g.expandHome(pattern))
			continue
		}
		variable, rest, _ := strings.Cut(variable, "/")
		for folder := range strings.SplitSeq(g.Getenv(variable), ":") {
			if path.IsAbs(folder) {
				paths = append(paths, path.Join(folder, rest))
			}
		}
	}
	return paths
}
