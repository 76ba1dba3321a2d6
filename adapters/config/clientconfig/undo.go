package clientconfig

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// journals hold the writes of set-up to each file, oldest first.
var journals = vault.Declare[[]journalEntry]("client_setup_backups", vault.HomeOwned, vault.KeepUnlessLost)

// journalEntry describes one write to a file. It is stored before the write is
// made, so after a crash it may describe one that never happened.
type journalEntry struct {
	// Client and Path name the file. They are empty in the writes of a version that added an
	// entry for each of the agent's servers, also for those that it had taken from other clients.
	Client string `json:"client,omitzero"`
	Path   string `json:"path,omitzero"`
	// Before is the file, unless it was Missing. Sum is the SHA-256 of what replaced it.
	Before  []byte         `json:"before,omitempty"`
	Missing bool           `json:"missing,omitzero"`
	Sum     []byte         `json:"sum,omitempty"`
	Swaps   []changedEntry `json:"swaps"`
	// Mode and Mark are the permissions and the byte order mark that the file had.
	Mode fs.FileMode `json:"mode,omitzero"`
	Mark []byte      `json:"mark,omitempty"`
	// Folders are those that the write made, the innermost first.
	Folders []string `json:"folders,omitempty"`
}

// changedEntry holds one entry as JSON, before and after a write. Before is empty
// for an entry that was added, and After for one that was dropped.
type changedEntry struct {
	Path   []string `json:"path"`
	Before []byte   `json:"before,omitempty"`
	After  []byte   `json:"after"`
	// Shown is set for an entry that was made of a committed one, and shows that with its secrets masked.
	Shown string `json:"shown,omitzero"`
}

func (w journalEntry) produced(content []byte) bool {
	sum := sha256.Sum256(content)
	return bytes.Equal(w.Sum, sum[:])
}

func (f *File) record(ctx context.Context, path string, before, after []byte, swaps []changedEntry) error {
	sum := sha256.Sum256(after)
	write := journalEntry{
		Client: f.client.Name, Path: f.path, Before: before, Missing: before == nil, Sum: sum[:], Swaps: swaps,
		Mark: files.ByteOrderMark(before), Folders: files.Missing(filepath.Dir(path)),
	}
	if info, err := os.Stat(path); err == nil {
		write.Mode = info.Mode().Perm()
	}
	err := f.editor.vault.Update(ctx, func(tx vault.Tx) error {
		writes, _, err := journals.Get(tx, backupKey(path))
		if err != nil {
			return err
		}
		if last := len(writes) - 1; last >= 0 && writes[last].Sum != nil && bytes.Equal(writes[last].Before, before) {
			writes = writes[:last] // That write never happened.
		}
		if last := len(writes) - 1; last >= 0 && !writes[last].produced(before) {
			for i := range writes { // The file has been edited since, so only their entries can be restored.
				writes[i].Before, writes[i].Sum = nil, nil
			}
		}
		return journals.Put(tx, backupKey(path), append(writes, write))
	})
	if err != nil {
		return fmt.Errorf("keep a backup: %w", err)
	}
	return nil
}

var errNoBackup = errors.New("this home holds no backup of it, so there is nothing to undo")

// Undo implements [ports.ClientFile].
func (f *File) Undo(ctx context.Context, dryRun bool) (ports.UndoResult, error) {
	return f.undo(ctx, dryRun, func([]string) bool { return true })
}

// undo takes back the changes to the entries that are covered. It deletes their backup only after the file has been restored.
func (f *File) undo(ctx context.Context, dryRun bool, covers func(path []string) bool) (undone ports.UndoResult, err error) {
	var key string
	var rest []journalEntry
	var first journalEntry
	// Secrets come back, so the file must not be more open than it was with them.
	save := func(path string, content []byte) error {
		return files.ReplaceUsers(path, content, cmp.Or(first.Mode, fs.ModePerm))
	}
	err = f.editor.rewrite(ctx, f.path, manifest.MaxSize, save, func(path string, content []byte) ([]byte, error) {
		var writes []journalEntry
		key = backupKey(path)
		err := f.editor.vault.View(ctx, func(tx vault.Tx) (err error) {
			writes, _, err = journals.Get(tx, key)
			return err
		})
		if writes, rest = splitWrites(writes, covers); err == nil && len(writes) == 0 {
			err = errNoBackup
		}
		if err != nil {
			return nil, err
		}
		gone, mark := content == nil, files.ByteOrderMark(content)
		if content, undone, err = f.undoWrites(content, writes); err != nil || dryRun {
			return nil, err
		}
		switch first = writes[0]; {
		case first.Missing && (undone.Exact || f.holdsNothing(content)):
			return nil, first.removeMade(path, gone)
		case undone.Exact || content == nil || files.ByteOrderMark(content) != nil:
			return content, nil
		case mark == nil:
			mark = first.Mark
		}
		return files.EncodeText(content, mark)
	})
	if err != nil || dryRun {
		return undone, withPath(f.path, err)
	}
	return undone, f.editor.vault.Update(ctx, func(tx vault.Tx) error {
		if rest != nil {
			return journals.Put(tx, key, rest)
		}
		return journals.Delete(tx, key)
	})
}

// holdsNothing reports whether a config has no comment, and no setting but an empty map of servers.
func (f *File) holdsNothing(content []byte) bool {
	d, err := f.startEdit(content, nil)
	if err != nil {
		return false
	}
	comments, _ := d.layout(d.text)
	return len(comments) == 0 && len(withoutEmpty(d.says).Object()) == 0
}

// removeMade removes the file that a write made, unless it is gone, and its folders as far as they are empty.
func (w journalEntry) removeMade(path string, gone bool) error {
	if !gone {
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	for _, folder := range w.Folders {
		_ = os.Remove(folder) // This fails for one that the client has used since.
	}
	return nil
}

func (f *File) undoWrites(content []byte, writes []journalEntry) ([]byte, ports.UndoResult, error) {
	undone := ports.UndoResult{Exact: true}
	for _, w := range slices.Backward(writes) {
		if w.produced(content) {
			content = append([]byte{}, w.Before...)
			for _, s := range w.Swaps {
				s.report(&undone)
			}
			continue
		}
		var paths [][]string
		for _, s := range w.Swaps {
			paths = append(paths, s.Path)
		}
		d, err := f.startEdit(content, paths)
		if err != nil {
			return nil, undone, err
		}
		for _, s := range w.Swaps {
			s.revert(d, &undone)
		}
		text, err := d.verified()
		if err != nil {
			return nil, undone, err
		}
		if unchanged, _ := files.DecodeText(content); !bytes.Equal(text, unchanged) {
			content = text
		}
		undone.Exact = false
	}
	return content, listedOnce(undone, writes), nil
}

// listedOnce names each entry once, although several writes have changed it. It leaves out one that was added and then dropped.
func listedOnce(undone ports.UndoResult, writes []journalEntry) ports.UndoResult {
	dropped, listed := map[string]bool{}, map[string]bool{}
	for _, w := range writes {
		for _, s := range w.Swaps {
			dropped[s.name()] = len(s.After) == 0
		}
	}
	once := func(names []string, leaveOut map[string]bool) (rest []string) {
		for _, name := range names {
			if !listed[name] && !leaveOut[name] {
				rest = append(rest, name)
			}
			listed[name] = true
		}
		return rest
	}
	undone.Restored = once(undone.Restored, nil)
	undone.Removed = once(undone.Removed, dropped)
	undone.Kept = once(undone.Kept, nil)
	return undone
}

func (s changedEntry) name() string { return ports.EntryLabel(s.Path) }

func (s changedEntry) report(undone *ports.UndoResult) {
	switch before := rawjson.Value(s.Before); {
	case len(s.After) == 0: // A dropped entry is reported for the write that added it, if there is one.
	case s.Shown != "" && len(before) > 0: // So is an accepted change of a committed entry.
	case s.Shown == "" && len(before) == 0:
		undone.Removed = append(undone.Removed, s.name())
	case !sameArguments(before, s.After): // Without its private entry, a committed one is in use again.
		undone.Restored = append(undone.Restored, s.name())
	}
}

// revert puts back the keys that the swap changed, unless the user has changed them since.
func (s changedEntry) revert(d *textEdit, undone *ports.UndoResult) {
	now, before, after := d.get(s.Path), rawjson.Value(s.Before), rawjson.Value(s.After)
	switch {
	case same(now, before):
		return
	case now == nil && len(after) == 0:
		d.put(s.Path, before)
		return
	case len(after) == 0, !sameArguments(now, after):
		undone.Kept = append(undone.Kept, s.name())
		return
	}
	s.report(undone)
	if len(before) == 0 {
		d.put(s.Path, nil)
		return
	}
	// The command goes with its arguments, even if an upgrade has moved it or Cline has nested it.
	for _, key := range []string{"command", "cmd", "args", "transport"} {
		after = replaced(after, []string{key}, now.Get(key))
	}
	if now.Get("transport").IsObject() {
		after = replaced(after, []string{"type"}, nil)
	}
	d.put(s.Path, reverted(now, before, after))
}

// reverted takes the change from before to after back out of now. It is a
// three-way merge in which now wins a conflict.
func reverted(now, before, after rawjson.Value) rawjson.Value {
	switch {
	case same(now, after):
		return before
	case same(before, after) || !now.IsObject():
		return now
	}
	merged := now
	for _, m := range slices.Concat(before.Object(), after.Object()) {
		key := m.Name()
		merged = replaced(merged, []string{key}, reverted(now.Get(key), before.Get(key), after.Get(key)))
	}
	return merged
}
