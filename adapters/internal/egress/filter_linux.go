package egress

import (
	"encoding/binary"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	allow   = unix.SECCOMP_RET_ALLOW
	notify  = unix.SECCOMP_RET_USER_NOTIF
	succeed = unix.SECCOMP_RET_ERRNO // The call does nothing and returns 0.
	deny    = unix.SECCOMP_RET_ERRNO | uint32(unix.EACCES)
	missing = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)

	unsupported = unix.SECCOMP_RET_ERRNO | uint32(unix.EOPNOTSUPP)

	// socketTypeMask separates a socket's type from SOCK_NONBLOCK and SOCK_CLOEXEC.
	socketTypeMask = 0xf
)

var auditArch = map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}[runtime.GOARCH]

// A condition holds if the masked low half of an argument equals the value.
type condition struct{ argument, mask, value uint32 }

func equal(argument, value uint32) condition  { return condition{argument, ^uint32(0), value} }
func hasFlag(argument, flag uint32) condition { return condition{argument, flag, flag} }
func ofType(socketType uint32) condition      { return condition{1, socketTypeMask, socketType} }

// A filter is a list of rules, of which the first that matches decides.
type filter []unix.SockFilter

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

// add appends a rule that takes the action for a system call if all the conditions hold.
func (f *filter) add(call, action uint32, conditions ...condition) {
	skipUnless := func(value uint32, rest filter) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ, K: value, Jf: uint8(len(rest))}
	}
	rule := filter{{Code: unix.BPF_RET, K: action}}
	for _, c := range conditions {
		rule = slices.Insert(rule, 0, load(16+8*c.argument), unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND, K: c.mask}, skipUnless(c.value, rule))
	}
	*f = append(append(*f, load(0), skipUnless(call, rule)), rule...)
}

// Filter returns the seccomp program, as sock_filter structs in native byte
// order. The thread that installs it must not call socket, bind or connect
// before Serve has the listener. It should ask for
// SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV where the kernel has that, so that
// signals do not interrupt the calls that the guard is answering.
func (g *Guard) Filter() []byte {
	const firstX32Call = 0x40000000
	limitsConnections, otherArchitecture := g.Allows != nil || g.Sockets != nil, uint32(allow)
	if limitsConnections {
		otherArchitecture = missing
	}
	f := filter{
		load(4),
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: auditArch, Jf: 2},
		load(0),
		{Code: unix.BPF_JMP | unix.BPF_JGE, K: firstX32Call, Jf: 1},
		{Code: unix.BPF_RET, K: otherArchitecture},
	}
	if g.Hooks != nil {
		f.stopWrites(g.fileCalls)
	}
	if limitsConnections {
		f.stopConnections(g.Options)
	}
	program, _ := binary.Append(nil, binary.NativeEndian, append(f, unix.SockFilter{Code: unix.BPF_RET, K: allow}))
	return program
}

// stopConnections adds the rules that bring the program's connections to the guard.
func (f *filter) stopConnections(o Options) {
	f.add(unix.SYS_CONNECT, notify)
	f.add(unix.SYS_IO_URING_SETUP, missing)
	// A program with a listener of its own could let its calls continue after the guard has closed.
	f.add(unix.SYS_SECCOMP, deny, hasFlag(1, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER))

	local := equal(0, unix.AF_UNIX)
	if o.Allows == nil {
		f.add(unix.SYS_SOCKET, notify, local, ofType(unix.SOCK_STREAM))
		f.add(unix.SYS_BIND, notify)
	}
	if !o.OwnNetwork || o.Sockets != nil {
		// A datagram socket can send to any path without a call to connect.
		f.add(unix.SYS_SOCKET, allow, local, ofType(unix.SOCK_STREAM))
		f.add(unix.SYS_SOCKET, deny, local)
		f.add(unix.SYS_SOCKETPAIR, allow, local, ofType(unix.SOCK_STREAM))
		f.add(unix.SYS_SOCKETPAIR, allow, local, ofType(unix.SOCK_SEQPACKET))
		f.add(unix.SYS_SOCKETPAIR, deny, local)
	}
	if o.Allows != nil {
		f.limitNetwork(o.OwnNetwork)
	}
}

// limitNetwork adds the rules that leave a connect on a TCP or UDP socket as the only way to the network.
func (f *filter) limitNetwork(ownNetwork bool) {
	create := uint32(allow)
	if !ownNetwork {
		create = notify
		f.add(unix.SYS_SETSOCKOPT, deny, equal(1, unix.SOL_SOCKET), equal(2, unix.SO_BINDTODEVICE))
		f.add(unix.SYS_SETSOCKOPT, deny, equal(1, unix.SOL_SOCKET), equal(2, unix.SO_BINDTOIFINDEX))
		// The resolver of glibc gives up if it cannot set these on the placeholder for a UDP socket.
		f.add(unix.SYS_SETSOCKOPT, succeed, equal(1, unix.SOL_IP), equal(2, unix.IP_RECVERR))
		f.add(unix.SYS_SETSOCKOPT, succeed, equal(1, unix.SOL_IPV6), equal(2, unix.IPV6_RECVERR))
	}
	for _, family := range []condition{equal(0, unix.AF_INET), equal(0, unix.AF_INET6)} {
		f.add(unix.SYS_SOCKET, create, family, ofType(unix.SOCK_STREAM), equal(2, 0))
		f.add(unix.SYS_SOCKET, create, family, ofType(unix.SOCK_STREAM), equal(2, unix.IPPROTO_TCP))
		f.add(unix.SYS_SOCKET, create, family, ofType(unix.SOCK_DGRAM), equal(2, 0))
		f.add(unix.SYS_SOCKET, create, family, ofType(unix.SOCK_DGRAM), equal(2, unix.IPPROTO_UDP))
	}
	f.add(unix.SYS_SOCKET, allow, equal(0, unix.AF_NETLINK), equal(2, unix.NETLINK_ROUTE))
	for _, call := range []uint32{unix.SYS_SOCKET, unix.SYS_SOCKETPAIR} {
		f.add(call, allow, equal(0, unix.AF_UNIX))
		f.add(call, deny)
	}
	// TCP Fast Open connects without a call to connect. This is the error of a kernel that has it turned off.
	f.add(unix.SYS_SENDTO, unsupported, hasFlag(3, unix.MSG_FASTOPEN))
	f.add(unix.SYS_SENDMSG, unsupported, hasFlag(2, unix.MSG_FASTOPEN))
	f.add(unix.SYS_SENDMMSG, unsupported, hasFlag(3, unix.MSG_FASTOPEN))
}
