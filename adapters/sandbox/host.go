package sandbox

import (
	"os"
	"os/exec"
	"path/filepath"

	"github.com/toolgate/toolgate/core/server/sandbox"
)

// ThisHost describes the machine, the user and the running binary. The caller adds the Secrets.
func ThisHost() sandbox.Host {
	running, _ := os.Executable()
	host := sandbox.Host{
		Files: os.DirFS("/"), Changed: changeTime, Getenv: os.Getenv, Root: os.Geteuid() == 0,
		Binaries: []string{running, FindProgram(os.Args[0])}, Trusted: []string{FindProgram("toolgate")},
	}
	if home, err := os.UserHomeDir(); err == nil {
		host.UserHome = filepath.Clean(home)
	}
	return host
}

// FindProgram returns a program's absolute path, or "" if there is none.
func FindProgram(name string) string {
	found, err := exec.LookPath(name)
	if err == nil {
		found, _ = filepath.Abs(found)
	}
	return found
}

// CommandFiles returns a command's program and the files among its arguments, such as an interpreter's script.
func CommandFiles(words []string) (files []string) {
	if len(words) == 0 {
		return nil
	}
	for _, word := range words[1:] {
		word, _ = filepath.Abs(word)
		if info, err := os.Stat(word); err == nil && info.Mode().IsRegular() {
			files = append(files, word)
		}
	}
	return append(files, FindProgram(words[0]))
}
