// Package localdisk keeps backups in files that only their owner can read, and
// tells who can access a file on this machine, and whether a folder can be written.
// It does not read Windows's access lists.
package localdisk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/ports"
)

// Disk is a [ports.Disk].
type Disk struct{}

// Stat implements [ports.Disk].
func (Disk) Stat(path string) (ports.FileState, error) {
	info, err := os.Stat(path)
	if err != nil {
		return ports.FileState{}, err
	}
	return stateOf(info), nil
}

// Same implements [ports.Disk].
func (Disk) Same(a, b string) bool {
	first, _ := os.Stat(a) // a missing file is the same as no other
	second, _ := os.Stat(b)
	return a == b || os.SameFile(first, second)
}

// CheckWritable returns why a folder could take no more data, or why one of the files could not be
// written. It leaves them as they are, and passes over those that are missing.
func CheckWritable(dir string, paths ...string) error {
	for _, path := range paths {
		if file, err := files.OpenShared(path, os.O_RDWR); err == nil {
			_ = file.Close() // nothing was written
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	// Only a write tells. The count of free blocks leaves out quotas, and what is kept for root.
	err := writeScratch(dir)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		failure.Op, failure.Path = "write in", dir
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// fillBlock writes more than a file system keeps inside a file's entry, and closes the file.
func fillBlock(file *os.File) error {
	_, err := file.Write(make([]byte, 4096))
	return errors.Join(err, file.Close())
}

func writeNamedScratch(dir string) error {
	file, err := os.CreateTemp(dir, ".writable-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	return fillBlock(file)
}

// Abs returns an absolute path. It expands a leading "~", which no shell has done
// in "--folder=~/notes" or for a value in a client's config.
func Abs(path string) (string, error) {
	if rest, tilde := strings.CutPrefix(path, "~"); tilde && (rest == "" || os.IsPathSeparator(rest[0])) {
		userHome, err := os.UserHomeDir()
		return filepath.Join(userHome, rest), err
	}
	return filepath.Abs(path)
}
