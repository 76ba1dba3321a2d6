package warden

import (
	"syscall"
	"unsafe"
)

// What package syscall lacks. golang.org/x/sys has it, but is ready too late.
const (
	sysOpenTree       = 428
	sysMoveMount      = 429
	sysCloseRange     = 436
	sysMountSetattr   = 442
	sysLandlockCreate = 444
	sysLandlockApply  = 446

	atWorkingDir = ^uintptr(99)
	atNoFollow   = 0x100
	atRecursive  = 0x8000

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

// closeAbstractSockets does nothing before Linux 6.12, or where Landlock is off.
func closeAbstractSockets() error {
	const askVersion, firstWithScopes = 1, 6
	if version, _, errno := syscall.RawSyscall(sysLandlockCreate, 0, 0, askVersion); errno != 0 || version < firstWithScopes {
		return nil //nolint:nilerr // see above
	}
	attr := struct{ _, _, scoped uint64 }{scoped: 1}
	rules, _, errno := syscall.RawSyscall(sysLandlockCreate, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return errno
	}
	return failure(syscall.RawSyscall(sysLandlockApply, rules, 0, 0))
}

// disarm leaves this thread nothing that a program could inherit and misuse.
// The other threads keep their privileges, so nobody may look into the process.
func disarm() error {
	const noNewPrivileges, capabilitiesV3, closeOnExec = 38, 0x20080522, 4
	prctl := func(option, value uintptr) error {
		return failure(syscall.RawSyscall6(syscall.SYS_PRCTL, option, value, 0, 0, 0, 0))
	}
	var keep uint32
	if syscall.Geteuid() == 0 {
		keep = rootKeeps
	}
	for capability := range uintptr(64) {
		if uint64(keep)>>capability&1 == 0 {
			if err := unless(syscall.EINVAL, prctl(syscall.PR_CAPBSET_DROP, capability)); err != nil {
				return err
			}
		}
	}
	header := [2]uint32{capabilitiesV3}
	sets := [2]struct{ effective, permitted, _ uint32 }{{effective: keep, permitted: keep}}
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
