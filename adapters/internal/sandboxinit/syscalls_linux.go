package sandboxinit

import (
	"runtime"
	"syscall"
	"unsafe"
)

// Package syscall lacks these constants. Importing golang.org/x/sys for them would delay this
// package's init function.
const (
	sysOpenTree             = 428
	sysMoveMount            = 429
	sysCloseRange           = 436
	sysMountSetattr         = 442
	sysLandlockAddRule      = 445
	sysLandlockRestrictSelf = 446

	atWorkingDir = ^uintptr(99)
	atNoFollow   = 0x100
	atRecursive  = 0x8000

	setChildSubreaper = 36

	attrReadOnly  = 1
	attrNoDevices = 4
)

// rootCapabilities are the capabilities that root keeps, so that it can still use everybody's files
// and signal its own children: CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID, SETUID, and SETFCAP
// for a nested user namespace. None of them can undo a mount.
const rootCapabilities uint32 = 1<<0 | 1<<1 | 1<<3 | 1<<4 | 1<<5 | 1<<6 | 1<<7 | 1<<31

type mountAttr struct{ set, _, propagation, _ uint64 }

func errnoOf(_, _ uintptr, errno syscall.Errno) error {
	if errno != 0 {
		return errno
	}
	return nil
}

func cString(s string) unsafe.Pointer { return unsafe.Pointer(unsafe.StringData(s + "\x00")) }

func setAttributes(path string, flags uintptr, attr mountAttr) error {
	return errnoOf(syscall.RawSyscall6(sysMountSetattr, atWorkingDir, uintptr(cString(path)), flags, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0))
}

// cloneTree returns a detached copy of the mounts at a path. It does not follow a symbolic link.
func cloneTree(path string) (int, error) {
	const clone = 1
	tree, _, errno := syscall.RawSyscall(sysOpenTree, atWorkingDir, uintptr(cString(path)), clone|syscall.O_CLOEXEC|atRecursive|atNoFollow)
	return int(tree), errnoOf(0, 0, errno)
}

func attach(tree int, path string) error {
	const fromDescriptor = 4
	defer syscall.Close(tree)
	return errnoOf(syscall.RawSyscall6(sysMoveMount, uintptr(tree), uintptr(cString("")), atWorkingDir, uintptr(cString(path)), fromDescriptor, 0))
}

func bringUp(name string) error {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_DGRAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(socket)
	request := struct {
		name  [syscall.IFNAMSIZ]byte
		flags uint16
		_     [22]byte
	}{flags: syscall.IFF_UP}
	copy(request.name[:], name)
	return errnoOf(syscall.RawSyscall(syscall.SYS_IOCTL, uintptr(socket), syscall.SIOCSIFFLAGS, uintptr(unsafe.Pointer(&request))))
}

// allowAccess adds a rule to the Landlock ruleset. That cannot be done earlier for what is mounted in the sandbox.
func allowAccess(path, rights string) error {
	const pathOnly, pathBeneath = 0x200000, 1
	file, err := syscall.Open(path, pathOnly|syscall.O_NOFOLLOW|syscall.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(file)
	rule := appendNumber([]byte(rights), file)
	return errnoOf(syscall.RawSyscall6(sysLandlockAddRule, landlockDescriptor, pathBeneath, uintptr(unsafe.Pointer(&rule[0])), 0, 0, 0))
}

// installSeccomp installs a seccomp program, and hands its listener to Toolgate.
func installSeccomp(program string) error {
	const setFilter, newListener, instructionSize = 1, 8, 8
	const waitKillable = 32 // It keeps a signal from restarting a call that is being answered.
	header := syscall.SockFprog{Len: uint16(len(program) / instructionSize), Filter: (*syscall.SockFilter)(unsafe.Pointer(&[]byte(program)[0]))}
	listener, _, errno := syscall.RawSyscall(sysSeccomp(), setFilter, newListener|waitKillable, uintptr(unsafe.Pointer(&header)))
	if errno == syscall.EINVAL { // Linux before 5.19 lacks waitKillable.
		listener, _, errno = syscall.RawSyscall(sysSeccomp(), setFilter, newListener, uintptr(unsafe.Pointer(&header)))
	}
	if errno != 0 {
		return errno
	}
	defer syscall.Close(int(listener))
	return syscall.Sendmsg(controlDescriptor, make([]byte, reportSize), syscall.UnixRights(int(listener)), nil, 0)
}

// sysSeccomp returns the number of the seccomp call, which differs between amd64 and the newer architectures.
func sysSeccomp() uintptr {
	if runtime.GOARCH == "amd64" {
		return 317
	}
	return 277
}

// waitForClose returns once the other end of a socket is closed, and reads nothing.
func waitForClose(socket int32) {
	request := struct {
		socket         int32
		wanted, result int16
	}{socket: socket, wanted: syscall.EPOLLRDHUP}
	for request.result == 0 {
		// A signal makes the call return early.
		_, _, _ = syscall.Syscall6(syscall.SYS_PPOLL, uintptr(unsafe.Pointer(&request)), 1, 0, 0, 0, 0)
	}
}

func prctl(option, value uintptr) error {
	return errnoOf(syscall.RawSyscall6(syscall.SYS_PRCTL, option, value, 0, 0, 0, 0))
}

// dropPrivileges removes from this thread every privilege and descriptor that the program must not
// inherit. The other threads keep their privileges, so it also forbids tracing the process.
func dropPrivileges() error {
	const noNewPrivileges, capabilitiesV3, closeOnExec = 38, 0x20080522, 4
	header := [2]uint32{capabilitiesV3}
	var sets [2]struct{ effective, permitted, _ uint32 }
	if err := errnoOf(syscall.RawSyscall(syscall.SYS_CAPGET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&sets)), 0)); err != nil {
		return err
	}
	var keep uint32
	if syscall.Geteuid() == 0 {
		keep = rootCapabilities & sets[0].permitted
	}
	for capability := range uintptr(64) {
		if uint64(keep)>>capability&1 == 0 {
			// Outside a namespace this may be forbidden, and then "no new privileges" does the same.
			if err := ignore(syscall.EPERM, ignore(syscall.EINVAL, prctl(syscall.PR_CAPBSET_DROP, capability))); err != nil {
				return err
			}
		}
	}
	sets = [2]struct{ effective, permitted, _ uint32 }{{effective: keep, permitted: keep}}
	for _, err := range [...]error{
		errnoOf(syscall.RawSyscall(syscall.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&sets)), 0)),
		prctl(noNewPrivileges, 1),
		prctl(syscall.PR_SET_DUMPABLE, 0),
		// This includes the descriptors that Toolgate itself inherited.
		errnoOf(syscall.RawSyscall(sysCloseRange, 3, uintptr(^uint32(0)), closeOnExec)),
	} {
		if err != nil {
			return err
		}
	}
	return nil
}
