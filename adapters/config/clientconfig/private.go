package clientconfig

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"slices"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// originVariable is in the env of a private entry that stands for a committed one. It says which one, and
// what the user has decided about it. It lies in the entry, so that one write changes both, and so that
// only such an entry's relay looks at a project's file.
const originVariable = "TOOLGATE_PROJECT_ENTRY"

// origin is the value of [originVariable]. See [manifest.Committed] for the digests.
type origin struct{ file, name, accepted, declined string }

func parseOrigin(text string) (o origin, ok bool) {
	query, err := url.ParseQuery(text)
	o = origin{query.Get("file"), query.Get("name"), query.Get("accepted"), query.Get("declined")}
	return o, err == nil && filepath.IsAbs(o.file) && o.accepted != ""
}

// String escapes the file and the name, so that the client expands nothing in them.
func (o origin) String() string {
	query := url.Values{"file": {o.file}, "name": {o.name}, "accepted": {o.accepted}}
	if o.declined != "" {
		query.Set("declined", o.declined)
	}
	return query.Encode()
}

// privateScope is a user's config whose entries for a project outrank those of the project's own file,
// as in Claude Code. Besides its own entries, it offers one for each committed entry that the user has approved.
type privateScope struct {
	*File
	// only is set if the user has named a committed file. All else than its project is then left alone.
	only *projectFile
}

// Place implements [ports.ClientFile].
func (p privateScope) Place() ports.ClientPlace {
	place := p.File.Place()
	if p.only != nil {
		place.Project = repositoryOf(p.only.project)
	}
	return place
}

// privatePath returns the path of keys of a repository's private entry.
func privatePath(repository, name string) []string {
	return []string{"projects", filepath.ToSlash(repository), serversKey, name}
}

// covers reports whether the entry at a path of keys is among those that the user has asked about.
func (p privateScope) covers(path []string) bool {
	return p.only == nil || slices.Equal(path, privatePath(p.Place().Project, path[len(path)-1]))
}

// projectFile returns one of the client's project files.
func (f *File) projectFile(path string) projectFile {
	file := *f
	file.path, file.project = path, filepath.Dir(path)
	return projectFile{File: &file}
}

// Servers implements [ports.ClientFile].
func (p privateScope) Servers(ctx context.Context, options manifest.Options) ([]manifest.Server, error) {
	servers, err := p.File.Servers(ctx, options)
	if err != nil {
		return nil, err
	}
	own, err := p.ownConfig()
	if err != nil {
		return nil, err
	}
	servers = slices.DeleteFunc(servers, func(s manifest.Server) bool { return !p.covers(s.Path) })
	if err := p.markChanges(ctx, own, servers, options); err != nil {
		return nil, err
	}
	for _, file := range p.projectFiles(own) {
		offered, err := file.offers(ctx, own, options)
		if err != nil && p.only != nil { // In the present project, the file itself reports this. Another project's may be in any state.
			return nil, err
		}
		servers = append(servers, offered...)
	}
	manifest.AssignIDs(servers)
	return servers, nil
}

// projectFiles returns the file at the top of the present project and of each that the client knows of.
func (p privateScope) projectFiles(own ownConfig) (found []projectFile) {
	if p.only != nil {
		return []projectFile{*p.only}
	}
	folders := slices.Collect(maps.Keys(own.projects))
	if p.system.Dir != "" {
		folders = append(folders, repositoryOf(p.system.Dir))
	}
	slices.Sort(folders)
	for _, dir := range slices.Compact(folders) {
		if file := p.projectFile(filepath.Join(dir, p.client.projectFiles[0])); filepath.IsAbs(dir) && exists(file.path) && repositoryOf(dir) == dir {
			found = append(found, file)
		}
	}
	return found
}

// committedEntries is a project's file as its authors wrote it.
type committedEntries struct {
	projectFile
	own      ownConfig
	entries  rawjson.Value
	approved approvals
	// rewritten has the entries as they are now, if an earlier set-up has rewritten the file.
	rewritten rawjson.Value
}

// readCommitted reads the file. If an earlier set-up has rewritten it, the result is as an undo would leave it.
func (p projectFile) readCommitted(ctx context.Context, own ownConfig) (c committedEntries, err error) {
	c = committedEntries{projectFile: p, own: own}
	writes, err := p.journal(ctx)
	if err != nil {
		return c, err
	}
	content, err := read(p.path, maxFileSize)
	if err == nil {
		c.entries, err = entriesIn(content)
	}
	if now := c.entries; err == nil && len(writes) > 0 && now != nil {
		if content, _, err = p.undoWrites(content, writes); err == nil {
			c.entries, err = entriesIn(content)
		}
		if !same(c.entries, now) { // The user may have put it back with git.
			c.rewritten = now
		}
	}
	if err != nil {
		return c, fmt.Errorf("read %s: %w", p.path, err)
	}
	c.approved, err = p.approvals(own)
	return c, err
}

// entriesIn returns the map of servers in a project's file. It refuses a name that is there twice.
func entriesIn(content []byte) (rawjson.Value, error) {
	text, err := files.DecodeText(content)
	if err != nil {
		return nil, err
	}
	d, err := parse(text)
	if err != nil {
		return nil, err
	}
	document, err := jsonFormat{}.toJSON(d.text)
	return document.Get(serversKey), err
}

func (f *File) journal(ctx context.Context) (writes []journalEntry, err error) {
	err = f.editor.vault.View(ctx, func(tx vault.Tx) (err error) {
		writes, _, err = journals.Get(tx, backupKey(realPath(f.path)))
		return err
	})
	return writes, err
}

// offers returns the private entries that are to be made for a committed file. For a file
// that the user has named, it also returns those that cannot be, each with its obstacle.
func (p projectFile) offers(ctx context.Context, own ownConfig, options manifest.Options) ([]manifest.Server, error) {
	c, err := p.readCommitted(ctx, own)
	if err != nil {
		return nil, err
	}
	private := own.projects[repositoryOf(p.project)].Get(serversKey)
	servers, err := c.servers(slices.DeleteFunc(c.entries.Object(), func(m rawjson.Member) bool {
		return private.Get(m.Name()) != nil || !p.named && !c.approved.has(m.Name())
	}), options)
	servers = slices.DeleteFunc(servers, func(s manifest.Server) bool { return s.Relay != nil })
	if err != nil || len(servers) == 0 || !isCommitted(ctx, p.path) {
		return nil, err
	}
	for i, s := range servers {
		switch name := s.Path[len(s.Path)-1]; {
		case s.Obstacle.Reason == manifest.Disabled:
		case !c.approved.has(name):
			servers[i].Obstacle = p.unapprovedObstacle(true)
		case c.rewritten.Get(name) != nil:
			servers[i] = c.alreadyGated(s, options)
		}
	}
	return servers, nil
}

// alreadyGated returns the entry that an earlier set-up wrote in place of a committed one, if there
// is one. The private entry is then made of that, so that the server stays the same, with its rules and data.
func (c committedEntries) alreadyGated(original manifest.Server, options manifest.Options) manifest.Server {
	name := original.Path[len(original.Path)-1]
	written, _ := c.servers(rawjson.Object{}.With(name, c.rewritten.Get(name)), options) // One entry is within the limits.
	if len(written) != 1 || written[0].Relay == nil {
		return original
	}
	original.Committed.Entry = written[0].Committed.Entry
	written[0].Committed = original.Committed
	return written[0]
}

// servers reads some of the entries as if they stood in the private scope, where there is none of them yet.
func (c committedEntries) servers(entries rawjson.Object, options manifest.Options) ([]manifest.Server, error) {
	repository := repositoryOf(c.project)
	off := slices.Concat(c.approved.rejected, stringsOf(c.own.projects[repository].Get("disabledMcpServers")))
	project := rawjson.Object{}.With(serversKey, entries.Value()).With("disabledMcpServers", rawjson.Encode(off))
	options.Local = c.system.localFile(c.own.path, "")
	options.InUse, options.Syntax, options.ParseRelay = true, c.client.syntax, c.editor.commandLine.Parse
	options.Withheld = c.client.withheld
	servers, err := manifest.Parse(replaced(nil, []string{"projects", c.project}, project.Value()), options)
	if errors.Is(err, manifest.ErrNoServers) {
		return nil, nil
	}
	for i := range servers {
		s, name := &servers[i], servers[i].Path[len(servers[i].Path)-1]
		digest := digestOf(entries.Get(name))
		s.Committed = &manifest.Committed{File: c.path, Rewritten: c.rewritten != nil, Entry: s.Entry, Shown: s.Shown(), Digest: digest, Accepted: digest}
		s.Path, s.Project, s.Entry = privatePath(repository, name), repository, secret.Text{}
	}
	return servers, err
}

// digestOf is the same for entries that differ only in layout, in the order of keys, or in defaults that are written out.
func digestOf(entry rawjson.Value) string {
	members := slices.DeleteFunc(entry.Canonical().Object(), func(m rawjson.Member) bool {
		return slices.Contains([]string{"{}", "[]", "null"}, string(m.Value)) || m.Is("type") && m.Value.Is("stdio")
	})
	return fmt.Sprintf("%.16x", sha256.Sum256(members.Value()))
}

// compare says what has become of the committed entry that a private one stands for.
func (c committedEntries) compare(o origin) *manifest.Committed {
	state := &manifest.Committed{File: o.file, Accepted: o.accepted, Declined: o.declined, Rewritten: c.rewritten != nil}
	switch entry := c.entries.Get(o.name); {
	case entry == nil:
		state.Change, state.Digest = manifest.EntryRemoved, string(manifest.EntryRemoved)
	case !c.approved.has(o.name):
		state.Change, state.Digest = manifest.EntryRejected, string(manifest.EntryRejected)
	default:
		if state.Digest = digestOf(entry); state.Digest != o.accepted {
			state.Change = manifest.EntryChanged
		}
	}
	return state
}

// markChanges compares each private entry that stands for a committed one with that. It
// finds no change in a project that is gone, or whose files cannot be read, as during a merge.
func (p privateScope) markChanges(ctx context.Context, own ownConfig, servers []manifest.Server, options manifest.Options) error {
	read := map[string]*committedEntries{}
	for i := range servers {
		s := &servers[i]
		text, _ := rawjson.Value(s.Entry.Reveal()).Get("env", originVariable).Text()
		o, ok := parseOrigin(text)
		if !ok || s.Relay == nil || !exists(cmp.Or(s.Project, o.file)) {
			continue
		}
		c, done := read[o.file]
		if !done {
			if entries, err := p.projectFile(o.file).readCommitted(ctx, own); err == nil {
				c = &entries
			}
			read[o.file] = c
		}
		if c == nil {
			continue
		}
		if s.Committed = c.compare(o); s.Committed.Change == "" {
			continue
		}
		s.Committed.Server = s.Relay.Server
		var err error
		if s.Committed.Before, err = p.acceptedAs(ctx, s.Path); err != nil {
			return err
		}
		if next, _ := c.servers(rawjson.Object{}.With(o.name, c.entries.Get(o.name)), options); s.Committed.Change == manifest.EntryChanged && len(next) == 1 {
			next[0].Path, next[0].Entry = s.Path, s.Entry
			s.Committed.Next, s.Committed.Shown = &next[0], next[0].Committed.Shown
		}
	}
	return nil
}

// acceptedAs returns how the committed entry was shown when the private entry at a path was made of it.
func (p privateScope) acceptedAs(ctx context.Context, path []string) (shown string, err error) {
	writes, err := p.journal(ctx)
	for _, w := range writes {
		for _, s := range w.Swaps {
			if slices.Equal(s.Path, path) {
				shown = cmp.Or(s.Shown, shown)
			}
		}
	}
	return shown, err
}

// StandsForProjectEntry reports whether a client has started this relay for a private entry that stands for a committed one.
func StandsForProjectEntry(getenv func(string) string) bool { return getenv(originVariable) != "" }

// ChangedProjectEntry is for such a relay. It returns the committed entry's change, if the user has yet to decide about one.
func (m *Machine) ChangedProjectEntry(ctx context.Context) *manifest.Committed {
	o, ok := parseOrigin(m.system.Getenv(originVariable))
	if !ok || !exists(filepath.Dir(o.file)) {
		return nil
	}
	client := clients[slices.IndexFunc(clients, func(c Client) bool { return c.privateScope })]
	file := m.file(client, o.file, filepath.Dir(o.file))
	own, err := file.ownConfig()
	if err != nil {
		return nil
	}
	c, err := projectFile{File: file}.readCommitted(ctx, own)
	if state := c.compare(o); err == nil && state.Undecided() {
		return state
	}
	return nil
}

// swapFor returns what becomes of the entry at a path. One that is made of a committed entry starts out as that.
func (f *File) swapFor(path []string, old rawjson.Value, entry ports.EntryChange) changedEntry {
	c, swap := entry.Committed, changedEntry{Path: path, Before: old}
	if c == nil || entry.Drop {
		swap.After = f.changedValue(old, entry)
		return swap
	}
	if !c.Entry.IsZero() {
		old, swap.Shown = rawjson.Value(c.Entry.Reveal()), c.Shown
	}
	o := origin{c.File, path[len(path)-1], c.Accepted, c.Declined}
	swap.After = replaced(f.changedValue(old, entry), []string{"env", originVariable}, rawjson.String(o.String()))
	return swap
}

// placed gives each new entry its path if the user has named a project's file, so that no other project gains it.
func (p privateScope) placed(entries []ports.EntryChange) []ports.EntryChange {
	entries = slices.Clone(entries)
	for i, entry := range entries {
		if entry.Path == nil && p.only != nil {
			entries[i].Path = privatePath(p.Place().Project, entry.Name)
		}
	}
	return entries
}

// rewrittenFiles returns the committed files that writing the entries puts back.
func rewrittenFiles(entries []ports.EntryChange) (paths []string) {
	for _, entry := range entries {
		if c := entry.Committed; c != nil && c.Rewritten && !slices.Contains(paths, c.File) {
			paths = append(paths, c.File)
		}
	}
	return paths
}

// WouldChange implements [ports.ClientFile].
func (p privateScope) WouldChange(ctx context.Context, entries []ports.EntryChange) (bool, error) {
	changes, err := p.File.WouldChange(ctx, p.placed(entries))
	return changes || rewrittenFiles(entries) != nil, err
}

// Write implements [ports.ClientFile]. A committed file is put back last, so that its servers are gated at any moment.
func (p privateScope) Write(ctx context.Context, entries []ports.EntryChange) error {
	if err := p.File.Write(ctx, p.placed(entries)); err != nil {
		return err
	}
	for _, path := range rewrittenFiles(entries) {
		if _, err := p.projectFile(path).Undo(ctx, false); err != nil {
			return err
		}
	}
	return nil
}

// History implements [ports.ClientFile].
func (p privateScope) History(ctx context.Context) (ports.SetupHistory, error) {
	if p.only == nil {
		return p.File.History(ctx)
	}
	history, err := p.only.History(ctx)
	writes, journalErr := p.journal(ctx)
	mine, _ := splitWrites(writes, p.covers)
	own, ownErr := p.File.History(ctx)
	return ports.SetupHistory{Written: history.Written || len(mine) > 0, Taken: history.Taken, Gated: own.Gated}, cmp.Or(err, journalErr, ownErr)
}

// Undo implements [ports.ClientFile]. For a named file, it takes back only that project's
// private entries, and what an earlier set-up wrote into the file itself.
func (p privateScope) Undo(ctx context.Context, dryRun bool) (ports.UndoResult, error) {
	if p.only == nil {
		return p.File.Undo(ctx, dryRun)
	}
	inFile, fileErr := p.only.Undo(ctx, dryRun)
	if fileErr != nil && !errors.Is(fileErr, errNoBackup) {
		return inFile, fileErr
	}
	undone, err := p.undo(ctx, dryRun, p.covers)
	if fileErr == nil && errors.Is(err, errNoBackup) {
		return inFile, nil
	}
	undone.Restored, undone.Removed = append(undone.Restored, inFile.Restored...), append(undone.Removed, inFile.Removed...)
	undone.Kept = append(undone.Kept, inFile.Kept...)
	return undone, err
}

// splitWrites divides a journal into the changes to the entries that are covered, and the rest. If there
// are both, a copy of the whole file fits neither, so only their entries can be restored.
func splitWrites(writes []journalEntry, covers func(path []string) bool) (covered, rest []journalEntry) {
	for _, w := range writes {
		in, out := w, w
		in.Swaps = slices.DeleteFunc(slices.Clone(w.Swaps), func(s changedEntry) bool { return !covers(s.Path) })
		out.Swaps = slices.DeleteFunc(slices.Clone(w.Swaps), func(s changedEntry) bool { return covers(s.Path) })
		if len(in.Swaps) > 0 {
			in.Before, in.Sum = nil, nil
			covered = append(covered, in)
		}
		if len(out.Swaps) > 0 {
			out.Before, out.Sum = nil, nil
			rest = append(rest, out)
		}
	}
	if rest == nil {
		return writes, nil
	}
	return covered, rest
}
