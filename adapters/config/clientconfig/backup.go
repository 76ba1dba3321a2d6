package clientconfig

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/store/vault"
)

// maxBackups is how many versions of each file are kept: the first one and the latest ones.
const maxBackups = 5

var backups = vault.Declare[[]backup]("client_config_backups", vault.HomeOwned, vault.KeepUnlessLost)

// backup is what a file held before an edit, byte for byte. It may hold secrets.
type backup struct {
	Time    time.Time `json:"time"`
	Content []byte    `json:"content"`
}

// WriteBackups writes into a folder what a file held before Toolgate first edited
// it and before its latest edits. It returns the files' paths, oldest first.
func (e *Editor) WriteBackups(ctx context.Context, path, dir string) (written []string, err error) {
	if path, err = files.Resolve(path); err != nil {
		return nil, err
	}
	var kept []backup
	err = e.vault.View(ctx, func(tx vault.Tx) (err error) {
		kept, _, err = backups.Get(tx, backupKey(path))
		return err
	})
	for i, b := range kept {
		file := filepath.Join(dir, fmt.Sprintf("%d-%s%s", i+1, b.Time.UTC().Format("20060102T150405Z"), filepath.Base(path)))
		if err := files.Replace(file, b.Content); err != nil {
			return written, err
		}
		written = append(written, file)
	}
	return written, err
}

func (e *Editor) saveBackup(ctx context.Context, path string, content []byte) error {
	if len(content) == 0 {
		return nil
	}
	return e.vault.Update(ctx, func(tx vault.Tx) error {
		kept, _, err := backups.Get(tx, backupKey(path))
		if err != nil {
			return err
		}
		if len(kept) >= maxBackups {
			kept = slices.Delete(kept, 1, 2)
		}
		return backups.Put(tx, backupKey(path), append(kept, backup{Time: time.Now(), Content: content}))
	})
}

// backupKey hides the path, since keys are stored in the clear.
func backupKey(path string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(path))) }
