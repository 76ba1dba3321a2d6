package boltstore

import (
	"fmt"
	"io/fs"
	"os"

	"github.com/toolgate/toolgate/adapters/internal/files"
)

// Checking the pages takes as long as the file is large, so a process does it
// once, and again only if something other than a commit has changed the file.
// Each commit says so by leaving the file's size and time in a side file.

func (s *Store) markPath() string { return s.path + ".mark" }

func markOf(info fs.FileInfo) string {
	return fmt.Sprintf("%020d %020d\n", info.Size(), info.ModTime().UnixNano())
}

// check looks for the damage that could harm this kind of access. The caller holds the store's lock.
func (s *Store) check(file *os.File, mode access) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if s.checked.Load() > int32(mode) {
		if mark, _ := os.ReadFile(s.markPath()); string(mark) == markOf(info) {
			return nil
		}
	}
	s.checked.Store(0)
	if err := checkFile(file, info, mode); err != nil {
		return err
	}
	s.checked.Store(int32(mode) + 1)
	return nil
}

// vouch may fail: the next transaction then checks the pages.
func (s *Store) vouch(file *os.File) {
	info, err := file.Stat()
	if err != nil {
		return
	}
	// Not truncated, which some file systems answer with a flush. Marks are of one length.
	if mark, err := os.OpenFile(s.markPath(), os.O_WRONLY|os.O_CREATE, files.FileMode); err == nil {
		_, _ = mark.WriteString(markOf(info))
		_ = mark.Close()
	}
}
