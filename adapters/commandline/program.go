package commandline

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/toolgate/toolgate/adapters/internal/files"
)

// Program implements [ports.CommandLine]. It returns the path that this program was started by, since a package
// manager's link outlasts an upgrade. A program that `go run` built will be deleted, so it is copied to the home.
func (r Relays) Program() (string, error) {
	if r.Locate != nil {
		return r.Locate()
	}
	running, err := os.Executable()
	if err != nil {
		return "", err
	}
	if builtByGoRun(running) {
		return copyPath(r.Home, running), keepCopy(running, copyPath(r.Home, running))
	}
	if started, err := exec.LookPath(os.Args[0]); err == nil && sameFile(started, running) {
		return filepath.Abs(started)
	}
	return running, nil
}

// UpgradeCopy replaces the copy that [Relays.Program] made, if there is one and this
// program is newer. Its entries would otherwise stay at the old version for ever.
func UpgradeCopy(home string) error {
	running, err := os.Executable()
	if err != nil {
		return err
	}
	if _, err := os.Stat(copyPath(home, running)); err != nil {
		return nil //nolint:nilerr // there is no copy
	}
	if newer(running, copyPath(home, running)) {
		return keepCopy(running, copyPath(home, running))
	}
	return nil
}

func copyPath(home, running string) string {
	return filepath.Join(home, "bin", filepath.Base(running))
}

// builtByGoRun reports whether a program lies in Go's temporary folder or in its
// build cache, wherever GOCACHE puts that.
func builtByGoRun(path string) bool {
	const digestLength = 64
	digest, cached := strings.CutSuffix(filepath.Base(filepath.Dir(path)), "-d")
	return cached && len(digest) == digestLength || strings.Contains(path, string(filepath.Separator)+"go-build")
}

// keepCopy copies the program along with its modification time, which [newer] compares.
func keepCopy(from, to string) error {
	info, statErr := os.Stat(from)
	program, err := os.ReadFile(from)
	if err := errors.Join(statErr, err); err != nil {
		return err
	}
	if err := files.ReplaceProgram(to, program); err != nil {
		return err
	}
	return os.Chtimes(to, info.ModTime(), info.ModTime())
}

func newer(a, b string) bool {
	first, err := os.Stat(a)
	second, otherErr := os.Stat(b)
	return err == nil && otherErr == nil && first.ModTime().After(second.ModTime())
}

func sameFile(a, b string) bool {
	first, err := os.Stat(a)
	second, otherErr := os.Stat(b)
	return err == nil && otherErr == nil && os.SameFile(first, second)
}
