package sandbox

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/profile"
)

// grants collects what one server is given. The user's own limits come first, and nothing later widens them.
type grants struct {
	hostView
	LocalServer
	Reach
	needs    []profile.Needs
	projects []string // those that it gets
	// gitFolders are those of the projects that are the Git folder of a work tree elsewhere.
	gitFolders []string
	hasClient  bool     // false in a run and at a gateway
	code       []string // the scripts and programs among its arguments
	env        []string // what its profiles set
}

func (m hostView) grants(local LocalServer) *grants {
	command, limits, known := local.Command, local.Command.Limits, profile.ForServer(local.Command)
	g := &grants{hostView: m, LocalServer: local, needs: []profile.Needs{profile.ForToolchain(command).Needs, known.Needs}}
	g.Here, g.hasClient = cmp.Or(command.Dir, local.Here), local.Here != ""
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
	g.addLinksAndSources()
	g.Withheld = slices.DeleteFunc(g.Withheld, func(w Withheld) bool { return w.Reason == NewLink && g.isGiven(w.Path) })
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
	case slices.ContainsFunc(r.links, g.isUntrustedLink):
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
	case !agreed && (g.isGiven(r.end) && len(r.links) == 0 || slices.Contains(slices.Concat(g.Folders, g.ReadFolders), name)):
	case write && (agreed || !g.containsResolved(g.ReadFolders, r.end)):
		g.Folders = append(g.Folders, name)
	default:
		g.ReadFolders = append(g.ReadFolders, name)
	}
	return true
}

// isUntrustedLink reports whether a link may have been made in order to get a server more than it was given.
func (g *grants) isUntrustedLink(link Link) bool {
	folder := path.Dir(link.Path)
	if g.Command.Dir == "" && slices.ContainsFunc(g.Projects, func(p string) bool { return Contains(g.resolve(p), folder) && g.mayBeProject(p) }) {
		return !g.Stored.IsZero() // the command was not written for this checkout
	}
	return !g.Stored.IsZero() && g.Changed(link.Path).After(g.Stored) && folder != g.resolve(g.UserHome) && !g.isShared(folder)
}

// withholdOwnLinks withholds each path that leaves the given folders through a link
// in a folder that the server may write, however old that link is.
func (g *grants) withholdOwnLinks() {
	all := slices.Concat(g.Folders, g.ReadFolders, g.projects)
	written := slices.Concat(g.Folders, g.projects)
	viaOwnLink := func(name string) bool {
		r, _ := g.walk(name)
		return slices.ContainsFunc(r.links, func(link Link) bool {
			folder := path.Dir(link.Path)
			return g.containsResolved(written, folder) && !strings.HasPrefix(link.Path, g.resolve(g.UserHome)+"/.") && !g.inSystem(folder)
		})
	}
	direct := slices.DeleteFunc(all, viaOwnLink)
	leaves := func(write bool) func(string) bool {
		return func(name string) bool {
			if !viaOwnLink(name) {
				return false
			}
			if end := g.resolve(name); !g.containsResolved(direct, end) {
				g.Withheld = append(g.Withheld, Withheld{end, write, NewLink})
			}
			return true
		}
	}
	g.Folders, g.ReadFolders = slices.DeleteFunc(g.Folders, leaves(true)), slices.DeleteFunc(g.ReadFolders, leaves(false))
}

// addLinksAndSources notes what a person could not tell from the paths alone.
func (g *grants) addLinksAndSources() {
	for _, name := range slices.Concat(g.Folders, g.ReadFolders) {
		if r, _ := g.walk(name); slices.ContainsFunc(r.links, func(link Link) bool { return !g.isShared(path.Dir(link.Path)) }) {
			g.Links = append(g.Links, Link{name, r.end})
		}
	}
	for _, script := range g.code {
		end := g.resolve(script)
		if project := g.projectOf(end); project != "" && !strings.Contains(end, "/node_modules/") && !g.isGiven(project) && !slices.Contains(g.Sources, project) {
			g.Sources = append(g.Sources, project)
		}
	}
}

func (g *grants) containsResolved(given []string, end string) bool {
	return slices.ContainsFunc(given, func(name string) bool { return Contains(g.resolve(name), end) })
}

// isGiven reports whether a path that is free of links lies in something that is given already.
func (g *grants) isGiven(end string) bool {
	given := slices.Concat(g.Folders, g.ReadFolders, g.projects)
	if home := g.resolve(g.UserHome); strings.HasPrefix(end, home+"/.") { // giving the home folder does not open these
		given = slices.DeleteFunc(given, func(name string) bool { return Contains(g.resolve(name), home) })
	}
	return g.containsResolved(given, end)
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
		end := g.resolve(folder)
		viaLink := func(entered string) bool { return g.leadsByUntrustedLink(entered, end) }
		switch {
		case !g.mayBeProject(folder), g.isSecret(end) && !Contains(g.resolve(g.Workspace), end), g.isGiven(end):
		case folder == g.Command.Dir && !g.Command.FollowsClient:
			g.give(folder, true, false)
		case slices.ContainsFunc(slices.Concat([]string{folder}, g.Projects, g.Entered), viaLink):
			if asked := (Withheld{end, true, NewLink}); !slices.Contains(g.Withheld, asked) {
				g.Withheld = append(g.Withheld, asked)
			}
		default:
			g.projects = append(g.projects, folder)
		}
	}
	g.giveRepositories()
}

// leadsByUntrustedLink reports whether a path leads to a project, into it or above it by a link from
// elsewhere. The server may have made that link while the folder around it was its project.
func (g *grants) leadsByUntrustedLink(entered, project string) bool {
	r, err := g.walk(entered)
	return err == nil && slices.ContainsFunc(r.links, func(link Link) bool {
		leads := Contains(r.end, project) || Contains(project, r.end) && !Contains(project, link.Path)
		return leads && !Contains(path.Dir(link.Path), project) && g.isUntrustedLink(link)
	})
}

func (g *grants) giveNamed(name string, s setting) {
	mode, exists := g.mode(name)
	end := g.resolve(name)
	switch {
	case isDatabase(name) && (!exists || !mode.IsDir()):
		g.giveDatabase(name)
	case !exists, Contains("/proc", name), inList(name, devices+" /dev/stdin /dev/stdout /dev/stderr"):
	case mode.IsRegular() && g.needsAgreement(name) == "" && (isScript(name) || g.isProgram(name)):
		if r, _ := g.walk(name); !slices.ContainsFunc(r.links, g.isUntrustedLink) {
			g.code = append(g.code, name)
		}
	case g.inSystem(end) && g.lstat(end).mode&0o004 != 0:
	default:
		g.give(name, !g.inSystem(end) && !inList(s.variable, readVariables) && !namesCertificates(s.variable), false)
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
	case g.isGiven(folder), g.inSystem(folder), g.isSecret(folder), slices.ContainsFunc(r.links, g.isUntrustedLink), g.needsAgreement(name) != "":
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
		g.give(displayFolder, false, false)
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
