package sandboxinit

import "syscall"

// stash is where a second view of all files lies, until the new /proc covers it.
const stash = "/proc"

const inert = syscall.MS_NOSUID | syscall.MS_NODEV

type warden struct {
	taken     map[string]int
	args, env []string
	program   int
	null      string // where /dev/null is
}

func (w *warden) do(step Step) (err error) {
	switch path := step.Text; step.Op {
	case Detach: // later mounts still come in, as automounted homes need
		return setAttributes(path, atRecursive, mountAttr{propagation: syscall.MS_SLAVE})
	case Take:
		w.taken[path], err = copyTree(path)
	case Place:
		return attach(w.taken[path], path)
	case Stash:
		return syscall.Mount(path, stash, "", syscall.MS_BIND|syscall.MS_REC, "")
	case NewRoot:
		w.null = stash + w.null
		return newRoot()
	case Pin:
		return unless(syscall.ENOENT, pin(path))
	case Freeze: // a later mount would come in writable
		return setAttributes(path, atRecursive, mountAttr{set: attrReadOnly, propagation: syscall.MS_PRIVATE})
	case Cover:
		return syscall.Mount("toolgate", path, "tmpfs", inert, "mode=1777")
	case Seal:
		return setAttributes(path, 0, mountAttr{set: attrReadOnly})
	case Blank:
		return bind(w.null, path, attrReadOnly|attrNoDevices)
	case Folder:
		return unless(syscall.EEXIST, syscall.Mkdir(path, 0o755))
	case File:
		return write(path, step.Target, syscall.O_CREAT|syscall.O_EXCL)
	case Show:
		return bind(step.Target, path, attrReadOnly)
	case Link:
		return unless(syscall.EEXIST, syscall.Symlink(step.Target, path))
	case Proc:
		return mountProc(path)
	case Shield:
		return unless(syscall.ENOENT, bind(path, path, attrReadOnly))
	case NoNesting: // pins hold only in this mount namespace; browsers' sandboxes use the other kinds
		return write(path, "0", 0)
	case Terminals:
		return unless(syscall.ENOENT, syscall.Mount("devpts", path, "devpts", syscall.MS_NOSUID|syscall.MS_NOEXEC, "newinstance,ptmxmode=0666,mode=0600"))
	case Loopback:
		return bringUp(path)
	case Enter:
		return syscall.Chdir(path)
	case Arg:
		w.args = append(w.args, step.Text)
	case Env:
		w.env = append(w.env, step.Text)
	case Disarm:
		return disarm()
	case Restrict:
		return failure(syscall.RawSyscall(sysLandlockApply, rulesDescriptor, 0, 0))
	case Filter:
		return filter(step.Target)
	case Adopt:
		return prctl(setChildSubreaper, 1)
	case Become:
		return syscall.Exec(path, w.args, w.env)
	case Run:
		w.program, err = syscall.ForkExec(path, w.args, &syscall.ProcAttr{
			Env: w.env, Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{Setpgid: true},
		})
	default:
		return syscall.EINVAL
	}
	return err
}

// newRoot leaves the old root in the stash, where a new /proc may be mounted
// only while the old one is still there.
func newRoot() error {
	if err := syscall.Mount("toolgate", stash, "tmpfs", inert, "mode=755"); err != nil {
		return err
	}
	if err := syscall.Mkdir(stash+stash, 0o755); err != nil {
		return err
	}
	if err := syscall.PivotRoot(stash, stash+stash); err != nil {
		return err
	}
	return syscall.Chdir("/")
}

// pin keeps a file, folder or link from being renamed or removed. Linux refuses
// that for whatever is a mount point in any view, so the mount can be in the
// stash, where it stands in the way of no other rename.
func pin(path string) error {
	tree, err := copyTree(stash + path)
	if err != nil {
		return err
	}
	return attach(tree, stash+path)
}

func write(path, content string, flags int) error {
	file, err := syscall.Open(path, syscall.O_WRONLY|syscall.O_CLOEXEC|flags, 0o644)
	if err != nil {
		return err
	}
	defer syscall.Close(file)
	_, err = syscall.Write(file, []byte(content))
	return err
}

// mountProc has to match the old one's way of keeping access times, which on WSL is not the usual.
func mountProc(path string) (err error) {
	for _, times := range [...]uintptr{syscall.MS_RELATIME, syscall.MS_NOATIME, syscall.MS_STRICTATIME} {
		if err = syscall.Mount("proc", path, "proc", inert|syscall.MS_NOEXEC|times, ""); err == nil {
			break
		}
	}
	return err
}

func bind(source, target string, attributes uint64) error {
	if err := syscall.Mount(source, target, "", syscall.MS_BIND, ""); err != nil {
		return err
	}
	return setAttributes(target, 0, mountAttr{set: attributes})
}

func unless(harmless syscall.Errno, err error) error {
	if err == harmless { //nolint:errorlint // straight from the system
		return nil
	}
	return err
}
