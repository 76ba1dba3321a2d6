package clientconfig

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/toolgate/toolgate/adapters/internal/files"
)

// Binary returns an absolute path of this program that an entry can rely on.
// That is the one it was started by, since a package manager's link outlasts an
// upgrade. A program that `go run` built will be deleted, so it is copied to the home.
func Binary(home string) (string, error) {
	running, err := os.Executable()
	if err != nil {
		return "", err
	}
	if strings.Contains(running, string(filepath.Separator)+"go-build") {
		return keepCopy(running, filepath.Join(home, "bin", filepath.Base(running)))
	}
	if started, err := exec.LookPath(os.Args[0]); err == nil && sameFile(started, running) {
		return filepath.Abs(started)
	}
	return running, nil
}

func keepCopy(from, to string) (string, error) {
	program, err := os.ReadFile(from)
	if err == nil {
		err = files.Replace(to, program)
	}
	if err == nil {
		err = os.Chmod(to, files.DirMode)
	}
	return to, err
}

func sameFile(a, b string) bool {
	first, err := os.Stat(a)
	second, otherErr := os.Stat(b)
	return err == nil && otherErr == nil && os.SameFile(first, second)
}
