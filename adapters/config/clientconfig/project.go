package clientconfig

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/ports"
)

// projectFile is a project's config. It is edited only if git neither tracks it nor would add it. Since a
// repository may have brought it along, its entries are offered only if the user has approved them in
// the client, or has named the file.
type projectFile struct {
	*File
	named bool
}

// asFound returns a config with the rules that hold for it if the user has not named it.
func asFound(f *File) ports.ClientFile {
	switch {
	case f.project != "":
		return projectFile{File: f}
	case f.client.privateScope:
		return privateScope{File: f}
	}
	return f
}

// asNamed returns a config with the rules that hold for it if the user has named it.
func (m *Machine) asNamed(f *File) ports.ClientFile {
	if f.project == "" {
		return asFound(f)
	}
	file := projectFile{f, true}
	if f.client.privateScope && slices.Contains(f.client.projectFiles, filepath.Base(f.path)) && isCommitted(context.Background(), f.path) {
		return privateScope{m.file(f.client, f.client.Path(m.system), ""), &file}
	}
	return file
}

// otherProjectFiles returns more files that a client with a private scope reads: those in the folders above
// the present project, and those of its other projects that can be edited. [privateScope] has the committed ones.
func (m *Machine) otherProjectFiles(client Client) (found []*File) {
	if !client.privateScope {
		return nil
	}
	ctx := context.Background()
	file := func(dir string) *File { return m.file(client, filepath.Join(dir, client.projectFiles[0]), dir) }
	for dir := m.system.Dir; dir != "" && filepath.Dir(dir) != dir; dir = filepath.Dir(dir) {
		if f := file(dir); exists(f.path) {
			found = append(found, f)
		}
	}
	own, _ := m.file(client, client.Path(m.system), "").ownConfig() // Reading its servers reports why it cannot be read.
	for _, dir := range slices.Sorted(maps.Keys(own.projects)) {
		if f := file(dir); filepath.IsAbs(dir) && exists(f.path) && !isCommitted(ctx, f.path) {
			found = append(found, f)
		}
	}
	return found
}

// isPresent reports whether the client reads the file when it starts in the present folder.
func (p projectFile) isPresent() bool { return p.system.Dir != "" && isWithin(p.system.Dir, p.project) }

// approvals returns what the user has approved for the file's own folder, or else for the present one below it.
func (p projectFile) approvals(own ownConfig) (a approvals, err error) {
	if p.client.approvals == nil {
		return a, nil
	}
	if a, err = p.client.approvals(p.system, own, p.project); err != nil || !p.isPresent() || !p.client.privateScope || p.isAtTop() && checkoutOf(p.project) != "" {
		return a, err
	}
	here, err := p.client.approvals(p.system, own, p.system.Dir)
	return approvals{a.all || here.all, append(a.named, here.named...), append(a.rejected, here.rejected...)}, err
}

// isAtTop reports whether the file's folder is the one that a private scope is for.
func (p projectFile) isAtTop() bool { return repositoryOf(p.project) == realPath(p.project) }

// Servers implements [ports.ClientFile]. It leaves out the entries for which the private scope has one or offers one.
func (p projectFile) Servers(ctx context.Context, options manifest.Options) ([]manifest.Server, error) {
	file := *p.File
	if sameFolder(p.project, p.system.Home) { // Its servers run in whichever project the client does.
		file.project = ""
	}
	servers, err := file.Servers(ctx, options)
	if err != nil || len(servers) == 0 {
		return nil, err
	}
	var own ownConfig
	if p.client.approvals != nil {
		own, _ = p.ownConfig() // One that cannot be read approves nothing, and is reported by itself.
	}
	approved, err := p.approvals(own)
	if err != nil {
		return nil, err
	}
	committed, rewritten := isCommitted(ctx, p.path), false
	if committed && slices.ContainsFunc(servers, func(s manifest.Server) bool { return s.Relay != nil }) {
		history, err := p.History(ctx)
		if rewritten = history.Written; err != nil {
			return nil, err
		}
	}
	record := own.projects[repositoryOf(p.project)]
	outranked := func(name string) bool { return p.client.privateScope && record.Get(serversKey, name) != nil }
	var offered []manifest.Server
	if p.client.privateScope { // If the file at the top cannot be read, it offers nothing.
		offered, _ = p.projectFile(filepath.Join(repositoryOf(p.project), p.client.projectFiles[0])).offers(ctx, own, options)
	}
	var listed []manifest.Server
	for _, s := range servers {
		name := s.Path[len(s.Path)-1]
		switch trusted := approved.has(name) || p.named && !committed; {
		case outranked(name) && !rewritten, s.Relay == nil && !trusted && !p.named && !p.isPresent(),
			s.Relay == nil && slices.ContainsFunc(offered, func(o manifest.Server) bool { return o.Path[len(o.Path)-1] == name }):
			continue
		case s.Obstacle.Reason == manifest.Disabled, s.Obstacle.Reason == registry.NothingToRun:
		case slices.Contains(approved.rejected, name), slices.Contains(stringsOf(record.Get("disabledMcpServers")), name):
			s.Obstacle = registry.Obstacle{Reason: manifest.Disabled, Detail: "it is switched off in " + p.client.Title}
		case s.Relay != nil:
		case committed && trusted && p.client.privateScope && p.isAtTop(): // The private scope could not read it.
			s.Obstacle = registry.Obstacle{Reason: manifest.InCommittedFile, Detail: "its file cannot be used as it is; " + p.setupCommand() + " says why"}
		case committed && (trusted || !p.client.privateScope):
			s.Obstacle = p.committedObstacle(s)
		case !trusted:
			s.Obstacle = p.unapprovedObstacle(committed)
		}
		if committed {
			s.Committed = &manifest.Committed{File: p.path, InFile: true, Rewritten: rewritten}
		}
		listed = append(listed, s)
	}
	return listed, nil
}

func (p projectFile) setupCommand() string {
	return "`" + plaintext.ShellQuote("toolgate", "setup", p.client.Name, "--file", p.path) + "`"
}

func (p projectFile) unapprovedObstacle(committed bool) registry.Obstacle {
	detail := "you have not approved it in " + p.client.Title + "; approve it there, and run set-up again"
	switch {
	case p.client.approvals == nil:
		detail = "Toolgate cannot see whether you have approved it in " + p.client.Title + "; if you trust the file, run " + p.setupCommand()
	case !committed:
		detail += ", or if you trust the file, run " + p.setupCommand()
	}
	return registry.Obstacle{Reason: manifest.NotApproved, Detail: detail}
}

func (p projectFile) committedObstacle(s manifest.Server) registry.Obstacle {
	detail := "git tracks or would add its file, and " + p.client.Title
	switch {
	case p.client.privateScope:
		detail += "'s private scope holds for the whole repository; to have the server in all of it, run " + p.setupCommand()
	case s.Remote != nil:
		detail += " has no private scope; " + p.waysOut("toolgate bridge --agent default --server "+s.Name+" URL")
	default:
		detail += " has no private scope; " + p.waysOut("toolgate proxy --server "+s.Name+" -- COMMAND")
	}
	return registry.Obstacle{Reason: manifest.InCommittedFile, Detail: detail}
}

func (p projectFile) waysOut(portable string) string {
	return "commit an entry that starts `" + portable + "`, or have git ignore the file and run " + p.setupCommand()
}

// WouldChange implements [ports.ClientFile].
func (p projectFile) WouldChange(ctx context.Context, entries []ports.EntryChange) (bool, error) {
	entries, err := p.allowed(ctx, entries)
	if err != nil || len(entries) == 0 {
		return false, err
	}
	return p.File.WouldChange(ctx, entries)
}

// Write implements [ports.ClientFile].
func (p projectFile) Write(ctx context.Context, entries []ports.EntryChange) error {
	entries, err := p.allowed(ctx, entries)
	if err != nil || len(entries) == 0 {
		return err
	}
	return p.File.Write(ctx, entries)
}

// allowed returns the changes that may be made. An entry of a committed file that starts Toolgate already stays as it is.
func (p projectFile) allowed(ctx context.Context, entries []ports.EntryChange) ([]ports.EntryChange, error) {
	entries = slices.DeleteFunc(slices.Clone(entries), func(e ports.EntryChange) bool { return e.Committed != nil })
	if len(entries) > 0 && isCommitted(ctx, p.path) {
		return nil, problem.New(problem.Invalid, "git tracks or would add %s, so it is not edited", p.path).With(
			problem.Advise(fmt.Sprintf("set %s up without naming the file", p.client.Title)), problem.Advise("have git ignore the file"))
	}
	return entries, nil
}
