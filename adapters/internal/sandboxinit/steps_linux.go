package sandboxinit

import "syscall"

// oldRoot is where the original file tree stays reachable during set-up. Mounting the new /proc hides it.
const oldRoot = "/proc"

const noSuidNoDev = syscall.MS_NOSUID | syscall.MS_NODEV

// state is what the steps have gathered so far.
type state struct {
	cloned    map[string]int // the descriptors of CloneTree, by path
	args, env []string
	program   int    // the process that StartChild has started
	devNull   string // the current path of /dev/null
}

// do carries out one step.
func (s *state) do(step Step) (err error) {
	switch path := step.Text; step.Op {
	case StopPropagation: // Later mounts of the machine still appear inside, which automounted homes need.
		return setAttributes(path, atRecursive, mountAttr{propagation: syscall.MS_SLAVE})
	case CloneTree:
		s.cloned[path], err = cloneTree(path)
	case AttachTree:
		return attach(s.cloned[path], path)
	case BindOldRoot:
		return syscall.Mount(path, oldRoot, "", syscall.MS_BIND|syscall.MS_REC, "")
	case NewRoot:
		s.devNull = oldRoot + s.devNull
		return newRoot()
	case Pin:
		return ignore(syscall.ENOENT, pin(path))
	case ReadOnlyTree: // Propagation ends too, since a later mount would appear writable.
		return setAttributes(path, atRecursive, mountAttr{set: attrReadOnly, propagation: syscall.MS_PRIVATE})
	case MountTmpfs:
		return syscall.Mount("toolgate", path, "tmpfs", noSuidNoDev, "mode=1777")
	case ReadOnlyMount:
		return setAttributes(path, 0, mountAttr{set: attrReadOnly})
	case MaskFile:
		return bind(s.devNull, path, attrReadOnly|attrNoDevices)
	case MakeFolder:
		return ignore(syscall.EEXIST, syscall.Mkdir(path, 0o755))
	case MakeFile:
		return writeFile(path, step.Target, syscall.O_CREAT|syscall.O_EXCL)
	case BindFile:
		return bind(step.Target, path, attrReadOnly)
	case MakeLink:
		return ignore(syscall.EEXIST, syscall.Symlink(step.Target, path))
	case MountProc:
		return mountProc(path)
	case BindReadOnly:
		return ignore(syscall.ENOENT, bind(path, path, attrReadOnly))
	// Pins hold only in this mount namespace. Browsers' sandboxes use the other kinds of namespace.
	case ForbidNesting:
		return writeFile(path, "0", 0)
	case MountTerminals:
		return ignore(syscall.ENOENT, syscall.Mount("devpts", path, "devpts", syscall.MS_NOSUID|syscall.MS_NOEXEC, "newinstance,ptmxmode=0666,mode=0600"))
	case BringUp:
		return bringUp(path)
	case Chdir:
		return syscall.Chdir(path)
	case AddArg:
		s.args = append(s.args, step.Text)
	case AddEnv:
		s.env = append(s.env, step.Text)
	case DropPrivileges:
		return dropPrivileges()
	case AllowAccess:
		return ignore(syscall.ENOENT, allowAccess(path, step.Target))
	case ApplyLandlock:
		return errnoOf(syscall.RawSyscall(sysLandlockRestrictSelf, landlockDescriptor, 0, 0))
	case InstallSeccomp:
		return installSeccomp(step.Target)
	case AdoptOrphans:
		return prctl(setChildSubreaper, 1)
	case ExecProgram:
		return syscall.Exec(path, s.args, s.env)
	case StartChild:
		s.program, err = syscall.ForkExec(path, s.args, &syscall.ProcAttr{
			Env: s.env, Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{Setpgid: true},
		})
	default:
		return syscall.EINVAL
	}
	return err
}

// newRoot makes an empty tmpfs the root. The old root stays mounted at oldRoot, because Linux allows a
// new /proc to be mounted only while the old one is still there.
func newRoot() error {
	if err := syscall.Mount("toolgate", oldRoot, "tmpfs", noSuidNoDev, "mode=755"); err != nil {
		return err
	}
	if err := syscall.Mkdir(oldRoot+oldRoot, 0o755); err != nil {
		return err
	}
	if err := syscall.PivotRoot(oldRoot, oldRoot+oldRoot); err != nil {
		return err
	}
	return syscall.Chdir("/")
}

// pin keeps a file, folder or link from being renamed or removed, by making it a mount point. Linux
// refuses that for a mount point in any view of the file, so the mount is made below oldRoot, where it
// does not obstruct other renames.
func pin(path string) error {
	tree, err := cloneTree(oldRoot + path)
	if err != nil {
		return err
	}
	return attach(tree, oldRoot+path)
}

func writeFile(path, content string, flags int) error {
	file, err := syscall.Open(path, syscall.O_WRONLY|syscall.O_CLOEXEC|flags, 0o644)
	if err != nil {
		return err
	}
	defer syscall.Close(file)
	_, err = syscall.Write(file, []byte(content))
	return err
}

// mountProc tries each access-time option, since it must match that of the old /proc, and WSL uses an unusual one.
func mountProc(path string) (err error) {
	for _, times := range [...]uintptr{syscall.MS_RELATIME, syscall.MS_NOATIME, syscall.MS_STRICTATIME} {
		if err = syscall.Mount("proc", path, "proc", noSuidNoDev|syscall.MS_NOEXEC|times, ""); err == nil {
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

// ignore returns err, unless that is the harmless errno.
func ignore(harmless syscall.Errno, err error) error {
	if err == harmless { //nolint:errorlint // Package syscall does not wrap its errors.
		return nil
	}
	return err
}
