package homes

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/server"
)

// sharedSettings matches the files in a user's home that other programs run or obey. They are never
// exported, even for a server that is named after such a program.
var sharedSettings = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)^(\.(bash.*|z(sh.*|profile|login|logout)|profile|[kc]shrc|x(profile|initrc|session.*)|pam_environment|` +
		`git(config|-credentials)?|(env|dir)(rc)?|vscode|(npm|yarn|vim|net|pypi|curl|wget|input)rc|tmux\.conf|emacs.*|vim|ssh|gnupg|aws|kube|docker|claude.*|codex|cursor|gemini|mcp\.json|toolgate|node_modules)|` +
		`bin|node_modules|\.local/(bin|lib)|\.local/share/(applications|systemd|dbus-1)|\.config/(autostart|systemd|environment\.d|fish|git|nvim|pip|uv)|Library/LaunchAgents)$`)
})

// Export implements [ports.ServerHomes].
func (h Homes) Export(record server.Record, dryRun bool) (notes []string) {
	if record.Command == nil {
		for _, dir := range h.DataPaths(record) {
			notes = append(notes, fmt.Sprintf("its data is in %s, and cannot be put back since the server has been removed: copy what you need from there", dir))
		}
		return notes
	}
	dir, done, err := h.homeToExport(record, dryRun)
	if err != nil {
		return []string{fmt.Sprintf("its data cannot be put back (%v): copy what you need from %s", err, h.Path(record))}
	}
	defer done()
	f, s := h.dataFile(record), syncer{home: h.Path(record), synced: readSynced(dir), dryRun: dryRun}
	if dir != "" && hasData(dir) {
		notes = append(notes, "its data is in "+s.home+", where it also stays")
	}
	switch {
	case f != nil && f.named != "":
		notes = append(notes, "its data file is "+f.named+", where it will find it")
	case f != nil && (tree{dir, f.private.name}).hasFiles():
		notes = append(notes, s.exportDataFile(f, tree{dir, f.private.name}, h.ownInstallFile(record.Command, f)))
	}
	for _, item := range savedItems(dir) {
		notes = append(notes, s.exportItem(item, h.userPath(item.name), programOf(record.Command).names()))
	}
	if earlier := filepath.Join(dataFolder, oldDataFolder); (tree{dir, earlier}).hasFiles() {
		notes = append(notes, "what it once wrote beside its code is not put back: if it misses something, copy that from "+filepath.Join(s.home, earlier))
	}
	return notes
}

// homeToExport locks and returns a server's home, or returns "" if it has none. A server that has not
// run since the first version of Toolgate gets its home now, or a temporary one for a dry run.
func (h Homes) homeToExport(record server.Record, dryRun bool) (dir string, done func(), err error) {
	dir = h.Path(record)
	switch made := exists(dir); {
	case !made && !h.oldCache(record).exists():
		return "", func() {}, nil
	case !made && dryRun:
		if dir, err = os.MkdirTemp("", "toolgate-home-"); err != nil {
			return "", nil, err
		}
		done = func() { _ = os.RemoveAll(dir) } // The system removes whatever is left.
		if _, err = h.migrate(record, dir); err != nil {
			done()
		}
		return dir, done, err
	case dryRun:
		return dir, func() {}, nil
	}
	if _, err := h.Prepare(record); err != nil {
		return "", nil, err
	}
	done, err = lock(dir)
	return dir, done, err
}

// syncer copies data between a server's home and the places that it uses without Toolgate.
type syncer struct {
	home string
	// synced holds, by its name in the home, the digest that each outside copy had
	// when it was last copied or seen. That tells which side has changed since.
	synced map[string]string
	dryRun bool
}

func readSynced(dir string) map[string]string {
	var synced map[string]string
	if text, err := os.ReadFile(dir + ".synced"); err == nil && dir != "" {
		_ = json.Unmarshal(text, &synced) // If it is unreadable, both sides count as changed, and both are kept.
	}
	if synced == nil {
		return map[string]string{}
	}
	return synced
}

func writeSynced(dir string, synced map[string]string) error {
	text, err := json.Marshal(synced)
	if err != nil {
		return err
	}
	return files.Replace(dir+".synced", text)
}

func (s syncer) recordSynced(inside tree, v version) error {
	if s.dryRun || s.synced[inside.name] == v.digest {
		return nil
	}
	s.synced[inside.name] = v.digest
	return writeSynced(s.home, s.synced)
}

func versions(inside, outside tree) (in, out version, err error) {
	if in, err = inside.version(); err == nil {
		out, err = outside.version()
	}
	return in, out, err
}

func (s syncer) exportDataFile(f *DataFile, inside, outside tree) (note string) {
	if outside == (tree{}) {
		return fmt.Sprintf("cannot put back %s, since the server's package was not found outside Toolgate: copy it to a folder of yours, and set %s to the copy in the client's entry",
			f.private.path(), f.profile.Data.Variable)
	}
	return s.export(inside, outside, true)
}

// exportItem exports an item only if it is named after the server. Under any other name, it might be a
// file that another program obeys.
func (s syncer) exportItem(inside, outside tree, names [][]string) (note string) {
	source := filepath.Join(s.home, inside.name)
	switch {
	case outside == (tree{}), movedName().MatchString(inside.name):
		return "not put back: " + source
	case !isNamedAfter(filepath.Base(inside.name), names), sharedSettings().MatchString(filepath.ToSlash(inside.name)):
		return fmt.Sprintf("not put back, since other programs might use it too: check %s, and copy it to %s if you want it", source, outside.path())
	}
	return s.export(inside, outside, false)
}

// export copies data out of the home. It replaces an existing file only if replace is set, or if that
// file is unchanged since it was last synced.
func (s syncer) export(inside, outside tree, replace bool) (note string) {
	source, last := filepath.Join(s.home, inside.name), s.synced[inside.name]
	in, out, err := versions(inside, outside)
	kept := outside.freeName(".before-undo")
	switch {
	case err != nil:
	case in.digest == out.digest:
		note, err = outside.path()+" is up to date", s.recordSynced(inside, in)
	case out.digest != "" && in.digest == last:
		note = outside.path() + " is newer, and stays as it is"
	case out.digest != "" && out.digest != last && !replace:
		note = fmt.Sprintf("cannot put back %s, since %s is in the way: compare the two, and copy what you need", source, outside.path())
	default:
		if note = "put back " + outside.path(); out.digest != "" {
			note += ", and keep what was there as " + kept.path()
		}
		if s.dryRun {
			break
		}
		if err = os.MkdirAll(outside.dir, files.DirMode); err == nil {
			err = outside.replaceWith(inside, kept)
		}
		if err == nil {
			err = s.recordSynced(inside, in)
		}
	}
	if err != nil {
		return fmt.Sprintf("cannot put back %s (%v): copy it to %s yourself", source, err, outside.path())
	}
	return note
}

// Move implements [ports.ServerHomes]. What a trial has left in the new place is set aside.
func (h Homes) Move(from, to server.Record) error {
	old, next := h.Path(from), h.Path(to)
	if old == next || !exists(old) || !hasData(old) {
		return nil
	}
	unlock, err := lock(next)
	if err != nil {
		return err
	}
	defer unlock()
	if exists(next) {
		if err := os.Rename(next, tree{filepath.Dir(next), filepath.Base(next)}.freeName(movedSuffix).path()); err != nil {
			return err
		}
	}
	if err := writeSynced(next, readSynced(old)); err != nil {
		return err
	}
	return os.Rename(old, next)
}

// Import implements [ports.ServerHomes].
func (h Homes) Import(ctx context.Context, record server.Record) (notes []string, err error) {
	dir, err := h.Prepare(record)
	if err != nil {
		return nil, err
	}
	outside := map[string]tree{}
	if f := h.dataFile(record); f != nil && f.named == "" {
		unlock, err := h.Locks.Lock(ctx, f.Lock())
		if err != nil {
			return nil, err
		}
		defer unlock()
		outside[f.private.name] = h.ownInstallFile(record.Command, f)
	}
	unlock, err := lock(dir)
	if err != nil {
		return nil, err
	}
	defer unlock()
	s := syncer{home: dir, synced: readSynced(dir)}
	for name := range s.synced {
		if _, isDataFile := below(dataFolder, name); !isDataFile && !isLinked(dir, name) {
			outside[name] = h.userPath(name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(outside)) {
		note, err := s.importData(tree{dir, name}, outside[name])
		if err != nil {
			return notes, fmt.Errorf("copy %s into the server's home: %w", outside[name].path(), err)
		} else if note != "" {
			notes = append(notes, note)
		}
	}
	return notes, nil
}

func (s syncer) importData(inside, outside tree) (note string, err error) {
	if !outside.hasFiles() {
		return "", nil
	}
	last := s.synced[inside.name]
	in, out, err := versions(inside, outside)
	switch {
	case err != nil, out.digest == last && in.digest != "":
		return "", err
	case out.digest == in.digest:
	case in.digest != last && in.modified.After(out.modified):
		note = fmt.Sprintf("it now uses %s, which is newer; what it saved without Toolgate stays in %s", inside.path(), outside.path())
	default:
		kept := inside.freeName(movedSuffix)
		if note = "it now uses a copy of " + outside.path(); in.digest != "" {
			note += "; what it had in Toolgate is kept as " + kept.path()
		}
		if err = inside.withRoot(func(root *os.Root) error { return makeFolder(root, filepath.Dir(inside.name)) }); err == nil {
			err = inside.replaceWith(outside, kept)
		}
	}
	if err != nil {
		return "", err
	}
	return note, s.recordSynced(inside, out)
}
