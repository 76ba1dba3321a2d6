package localdisk_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/toolgate/toolgate/adapters/store/localdisk"
	"github.com/toolgate/toolgate/core/store/backup"
)

func TestOnlyACompleteBackupReplacesAFileAndOnlyABackupOrAnEmptyOne(t *testing.T) {
	const earlier, next = backup.Magic + "earlier", backup.Magic + "next"
	for name, c := range map[string]struct {
		present, want string
		failure       error
	}{
		"an empty file":     {"", next, nil},
		"an earlier backup": {earlier, next, nil},
		"another file":      {"notes", "notes", nil},
		"a failed backup":   {earlier, earlier, errors.New("the store failed")},
	} {
		path := filepath.Join(t.TempDir(), "home.backup")
		if err := os.WriteFile(path, []byte(c.present), 0o600); err != nil {
			t.Fatal(err)
		}
		err := localdisk.WriteBackup(path, func(w io.Writer) error {
			_, err := io.WriteString(w, next)
			return errors.Join(err, c.failure)
		})
		got, _ := os.ReadFile(path)
		entries, _ := os.ReadDir(filepath.Dir(path))
		if string(got) != c.want || (err == nil) != (c.want == next) || len(entries) != 1 {
			t.Errorf("%s: the file holds %q after %v, in a folder of %d files", name, got, err, len(entries))
		}
	}
}
