package localdisk

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/store/backup"
)

// WriteBackup replaces the file only once the backup is complete and on disk. It replaces nothing
// but an earlier backup or an empty file.
func WriteBackup(path string, write func(io.Writer) error) error {
	path, err := files.Resolve(path)
	if err == nil {
		err = replaceable(path)
	}
	if err != nil {
		return err
	}
	return files.ReplaceStream(path, write)
}

func replaceable(path string) error {
	file, err := OpenBackup(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	start, err := io.ReadAll(io.LimitReader(file, int64(len(backup.Magic))))
	if err == nil && len(start) > 0 && string(start) != backup.Magic {
		err = fmt.Errorf("%s exists and is not a backup: choose another name", path)
	}
	return err
}

// OpenBackup refuses a pipe or a device, since a backup is read more than once.
func OpenBackup(path string) (*os.File, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file: name a backup's file", path)
	}
	return os.Open(path)
}

// SaveReplaced writes a backup into dir, under a name of its own that it returns.
func SaveReplaced(dir string, write func(io.Writer) error) (string, error) {
	if err := os.MkdirAll(dir, files.DirMode); err != nil {
		return "", err
	}
	path := filepath.Join(dir, "replaced-"+time.Now().UTC().Format("20060102-150405.000000")+".backup")
	return path, errors.Join(WriteBackup(path, write), files.SyncDir(filepath.Dir(dir)))
}
