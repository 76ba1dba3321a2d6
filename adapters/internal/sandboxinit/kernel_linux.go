package sandboxinit

import (
	"runtime"
	"syscall"
	"unsafe"
)

// What package syscall lacks. golang.org/x/sys has it, but is ready too late.
const (
	sysOpenTree      = 428
	sysMoveMount     = 429
	sysCloseRange    = 436
	sysMountSetattr  = 442
	sysLandlockApply = 446

	atWorkingDir = ^uintptr(99)
	atNoFollow   = 0x100
	atRecursive  = 0x8000

	setChildSubreaper = 36

	attrReadOnly  = 1
	attrNoDevices = 4
)

// rootKeeps are the capabilities that let root go on using everybody's files
// and its own children: CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID,
// SETUID, and SETFCAP for a nested user namespace. None gets past a mount.
const rootKeeps uint32 = 1<<0 | 1<<1 | 1<<3 | 1<<4 | 1<<5 | 1<<6 | 1<<7 | 1<<31

type mountAttr struct{ set, _, propagation, _ uint64 }

func failure(_, _ uintptr, errno syscall.Errno) error {
	if errno != 0 {
		return errno
	}
	return nil
}

func text(s string) unsafe.Pointer { return unsafe.Pointer(unsafe.StringData(s + "\x00")) }

func setAttributes(path string, flags uintptr, attr mountAttr) error {
	return failure(syscall.RawSyscall6(sysMountSetattr, atWorkingDir, uintptr(text(path)), flags, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0))
}

// copyTree takes a link itself, not what it leads to.
func copyTree(path string) (int, error) {
	const clone = 1
	tree, _, errno := syscall.RawSyscall(sysOpenTree, atWorkingDir, uintptr(text(path)), clone|syscall.O_CLOEXEC|atRecursive|atNoFollow)
	return int(tree), failure(0, 0, errno)
}

func attach(tree int, path string) error {
	const fromDescriptor = 4
	defer syscall.Close(tree)
	return failure(syscall.RawSyscall6(sysMoveMount, uintptr(tree), uintptr(text("")), atWorkingDir, uintptr(text(path)), fromDescriptor, 0))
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
	return failure(syscall.RawSyscall(syscall.SYS_IOCTL, uintptr(socket), syscall.SIOCSIFFLAGS, uintptr(unsafe.Pointer(&request))))
}

// filter installs a seccomp program, and hands its listener to Toolgate.
func filter(program string) error {
	const setFilter, newListener, instructionSize = 1, 8, 8
	const waitKillable = 32 // so that a signal does not make a call start over while it is being answered
	header := syscall.SockFprog{Len: uint16(len(program) / instructionSize), Filter: (*syscall.SockFilter)(unsafe.Pointer(&[]byte(program)[0]))}
	listener, _, errno := syscall.RawSyscall(sysSeccomp(), setFilter, newListener|waitKillable, uintptr(unsafe.Pointer(&header)))
	if errno == syscall.EINVAL { // before Linux 5.19
		listener, _, errno = syscall.RawSyscall(sysSeccomp(), setFilter, newListener, uintptr(unsafe.Pointer(&header)))
	}
	if errno != 0 {
		return errno
	}
	defer syscall.Close(int(listener))
	return syscall.Sendmsg(lineDescriptor, make([]byte, reportSize), syscall.UnixRights(int(listener)), nil, 0)
}

// sysSeccomp is among the few numbers that differ between amd64 and the newer architectures.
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
		_, _, _ = syscall.Syscall6(syscall.SYS_PPOLL, uintptr(unsafe.Pointer(&request)), 1, 0, 0, 0, 0) // a signal ends it early
	}
}

func prctl(option, value uintptr) error {
	return failure(syscall.RawSyscall6(syscall.SYS_PRCTL, option, value, 0, 0, 0, 0))
}

// disarm leaves this thread nothing that a program could inherit and misuse.
// The other threads keep their privileges, so nobody may look into the process.
func disarm() error {
	const noNewPrivileges, capabilitiesV3, closeOnExec = 38, 0x20080522, 4
	header := [2]uint32{capabilitiesV3}
	var sets [2]struct{ effective, permitted, _ uint32 }
	if err := failure(syscall.RawSyscall(syscall.SYS_CAPGET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&sets)), 0)); err != nil {
		return err
	}
	var keep uint32
	if syscall.Geteuid() == 0 {
		keep = rootKeeps & sets[0].permitted
	}
	for capability := range uintptr(64) {
		if uint64(keep)>>capability&1 == 0 {
			// Outside a namespace this may be forbidden, and then "no new privileges" does the same.
			if err := unless(syscall.EPERM, unless(syscall.EINVAL, prctl(syscall.PR_CAPBSET_DROP, capability))); err != nil {
				return err
			}
		}
	}
	sets = [2]struct{ effective, permitted, _ uint32 }{{effective: keep, permitted: keep}}
	for _, err := range [...]error{
		failure(syscall.RawSyscall(syscall.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&sets)), 0)),
		prctl(noNewPrivileges, 1),
		prctl(syscall.PR_SET_DUMPABLE, 0),
		failure(syscall.RawSyscall(sysCloseRange, 3, uintptr(^uint32(0)), closeOnExec)), // also what Toolgate itself inherited
	} {
		if err != nil {
			return err
		}
	}
	return nil
}
