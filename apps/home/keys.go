package home

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/toolgate/toolgate/adapters/store/keyfile"
)

// keyedFiles are those beside the store that only a key can have made.
var keyedFiles = []string{"security_audit*.jsonl", "security_audit.jsonl.head", "backups/*.backup", "toolgate.db.damaged-*"}

// homeKeys makes no key for a home that has had one, even if its store is gone too.
type homeKeys struct {
	keyfile.File
	dir string
}

func (k homeKeys) Create() ([][]byte, error) {
	witness := k.witness()
	if witness == "" {
		return k.File.Create()
	}
	keys, err := k.Load()
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("this home's key is missing, and %s needs it; restore the key file from a backup, "+
			"or move the home away to start afresh: %w", witness, err)
	}
	return keys, err
}

// witness names a file which shows that there was a key, if there is one.
func (k homeKeys) witness() string {
	home := os.DirFS(k.dir)
	for _, pattern := range keyedFiles {
		names, _ := fs.Glob(home, pattern) // fails only for a bad pattern
		for _, name := range names {
			if info, err := fs.Stat(home, name); err == nil && info.Size() > 0 {
				return name
			}
		}
	}
	return ""
}
