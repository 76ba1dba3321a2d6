//go:build linux || darwin

package sandbox

import (
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/toolgate/toolgate/core/server/sandbox"
)

const (
	// tempPattern is short, since programs make sockets in their temporary folder.
	tempPattern = "toolgate-tmp-*"
	// tempGrace is how long a new temporary folder is safe from removal without being locked.
	tempGrace = time.Minute
)

// prepare gives the program a temporary folder, and resolves its spec into a layout.
func (p *Process) prepare(cmd *exec.Cmd, o Options) (err error) {
	var temp string
	if !o.Spec.Unconfined {
		if temp, err = p.makeTemp(); err != nil {
			return setUpFailed(err)
		}
	}
	program := sandbox.Program{Path: cmd.Path, Args: cmd.Args, Env: cmd.Environ(), Dir: cmd.Dir}
	if p.Layout, err = o.Host.Layout(o.Spec, program, temp); err == nil && o.Prepare != nil {
		err = o.Prepare(p.Layout)
	}
	if err != nil {
		return setUpFailed(err)
	}
	return nil
}

// makeTemp makes a real folder, so that a client can read a file whose path the
// program gives it. The folder is locked for as long as it is in use.
func (p *Process) makeTemp() (string, error) {
	temp, err := os.MkdirTemp("", tempPattern)
	if err != nil {
		return "", err
	}
	folder, _ := lockFolder(temp) // If locking fails, the folder is still safe for tempGrace.
	removed := make(chan struct{})
	go func() {
		defer close(removed)
		removeStaleTemp(filepath.Dir(temp))
	}()
	p.cleanups = append(p.cleanups, func() {
		_ = os.RemoveAll(temp)
		_ = folder.Close()
		<-removed
	})
	return filepath.Abs(temp)
}

func lockFolder(name string) (folder *os.File, locked bool) {
	folder, err := os.OpenFile(name, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	return folder, err == nil && unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil
}

// removeStaleTemp removes the temporary folders that killed processes of this user have left.
func removeStaleTemp(parent string) {
	names, _ := filepath.Glob(filepath.Join(parent, tempPattern))
	for _, name := range names {
		var info unix.Stat_t
		if unix.Lstat(name, &info) != nil || int(info.Uid) != os.Geteuid() || time.Since(time.Unix(info.Ctim.Unix())) < tempGrace {
			continue
		}
		folder, locked := lockFolder(name)
		if locked {
			_ = os.RemoveAll(name)
		}
		_ = folder.Close()
	}
}

// changeTime returns the time of a file's last change of status, which no program can set.
func changeTime(name string) time.Time {
	var info unix.Stat_t
	if unix.Lstat(name, &info) != nil {
		return time.Now()
	}
	return time.Unix(info.Ctim.Unix())
}
