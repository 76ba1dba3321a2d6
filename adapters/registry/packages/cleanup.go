package packages

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/server"
)

// gracePeriod is how long an unused installation is kept, since its server may be
// about to be stored while a person reads a preview.
const gracePeriod = time.Hour

// RemoveUnused implements [ports.Packages].
func (f *Folder) RemoveUnused(records []server.Record, dropped []string) (kept []string, err error) {
	work, _ := filepath.Glob(filepath.Join(f.Dir, ".work", "*")) // A process that was killed leaves its folder behind.
	for _, dir := range work {
		if isOld(dir) {
			err = errors.Join(err, os.RemoveAll(dir))
		}
	}
	entries, _ := os.ReadDir(f.Dir) // The folder is missing until something is installed.
	for _, entry := range entries {
		if !entry.IsDir() || strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		folder, failure := f.removeIfUnused(entry.Name(), records, dropped)
		if err = errors.Join(err, failure); folder != "" {
			kept = append(kept, folder)
		}
	}
	return kept, err
}

func (f *Folder) removeIfUnused(name string, records []server.Record, dropped []string) (kept string, err error) {
	var r receipt
	file := filepath.Join(f.Dir, name+".json")
	if readJSON(file, &r) == nil {
		used := slices.ContainsFunc(records, func(record server.Record) bool {
			return record.Command != nil && record.Command.Package.Lock == r.Lock && (r.Server == "" || r.Server == record.Key())
		})
		if used || !slices.Contains(dropped, r.Lock) && !isOld(file) {
			return "", nil
		}
	}
	inUse, err := f.useLock(name)
	if err != nil {
		return "", err
	}
	defer inUse.Close()
	if free, err := inUse.TryLock(); !free {
		long := time.Now().Add(-gracePeriod)
		_ = os.Chtimes(file, long, long) // The next clean-up then skips the grace period.
		return "", err
	}
	if r.Lock == "" && exists(file) { // The installation has just been finished.
		return "", nil
	}
	return f.remove(name)
}

func isOld(path string) bool {
	info, err := os.Stat(path)
	return err == nil && time.Since(info.ModTime()) >= gracePeriod
}

// remove deletes an installation, finished or not. It keeps the files that have
// changed since they were installed, and returns the folder that it moved them to.
func (f *Folder) remove(name string) (kept string, err error) {
	dir := filepath.Join(f.Dir, name)
	if err := os.Remove(dir + ".json"); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	var installed map[string]string
	if err := readJSON(dir+".files", &installed); errors.Is(err, fs.ErrNotExist) { // The installation was never finished, so no server has run there.
		return "", os.RemoveAll(dir)
	}
	for file, stamp := range fileStamps(dir) {
		if installed[file] == stamp || filepath.Base(filepath.Dir(file)) == "__pycache__" {
			err = errors.Join(err, os.Remove(filepath.Join(dir, file)))
		}
	}
	if removeEmpty(dir); err == nil && exists(dir) {
		kept = filepath.Join(f.Dir, ".kept", name+time.Now().UTC().Format("-20060102T150405.000"))
		err = errors.Join(os.MkdirAll(filepath.Dir(kept), files.DirMode), os.Rename(dir, kept))
	}
	if err != nil {
		return "", err
	}
	return kept, os.Remove(dir + ".files")
}

func removeEmpty(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			removeEmpty(filepath.Join(dir, entry.Name()))
		}
	}
	_ = os.Remove(dir) // This fails if anything is left.
}

// fileStamps returns the stamp of each file below dir. A file that it cannot read
// is left out, and so is never deleted.
func fileStamps(dir string) map[string]string {
	stamps := map[string]string{}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			stamps[path[len(dir):]] = stamp(path)
		}
		return nil
	})
	return stamps
}

// stamp changes when a file is written or replaced.
func stamp(path string) string {
	info, err := os.Lstat(path)
	if err != nil {
		return "missing"
	}
	return fmt.Sprint(info.Size(), info.ModTime().UnixNano())
}
