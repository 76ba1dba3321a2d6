package egress_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// actions are what the test binary does as the sandboxed program, when it is started with their names.
var actions = map[string]func(target string) error{
	"get": func(url string) error {
		net.DefaultResolver.PreferGo = true
		response, err := http.Get(url)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		_, err = io.Copy(os.Stdout, response.Body)
		return err
	},
	"unix": func(path string) error {
		conn, err := net.Dial("unix", path)
		if err == nil {
			_, err = io.Copy(os.Stdout, conn)
		}
		return err
	},
	"fill": func(address string) error {
		for count := 0; ; count++ {
			if _, err := connected(address); errors.Is(err, unix.ENOBUFS) {
				fmt.Println(count, err)
				return nil
			} else if err != nil {
				return err
			}
		}
	},
	"other-protocols": tryOtherProtocols,
	"reuse":           tryReconnect,
	"race":            raceAddress,
}

func inet(address string) *unix.SockaddrInet4 {
	a := netip.MustParseAddrPort(address)
	return &unix.SockaddrInet4{Addr: a.Addr().As4(), Port: int(a.Port())}
}

func connected(address string) (int, error) {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
	if err != nil {
		return 0, err
	}
	return socket, unix.Connect(socket, inet(address))
}

func rawConnect(socket int, address *[unix.SizeofSockaddrUnix]byte) unix.Errno {
	_, _, errno := unix.Syscall(unix.SYS_CONNECT, uintptr(socket), uintptr(unsafe.Pointer(address)), uintptr(len(address)))
	return errno
}

// tryOtherProtocols tries each way to reach the address without a TCP connect, and fails unless each
// gives the expected error.
func tryOtherProtocols(address string) (failures error) {
	expect := func(what string, err error, want ...error) {
		for _, want := range want {
			if errors.Is(err, want) {
				return
			}
		}
		failures = errors.Join(failures, fmt.Errorf("%s: got %v, want %v", what, fmt.Sprint(err), want))
	}
	for what, args := range map[string][3]int{
		"raw":    {unix.AF_INET, unix.SOCK_RAW, unix.IPPROTO_UDP},
		"ping":   {unix.AF_INET, unix.SOCK_DGRAM, unix.IPPROTO_ICMP},
		"packet": {unix.AF_PACKET, unix.SOCK_RAW, 0},
		"MPTCP":  {unix.AF_INET6, unix.SOCK_STREAM, unix.IPPROTO_MPTCP},
		"SCTP":   {unix.AF_INET, unix.SOCK_SEQPACKET, 0},
		"vsock":  {unix.AF_VSOCK, unix.SOCK_STREAM, 0},
	} {
		_, err := unix.Socket(args[0], args[1], args[2])
		expect(what, err, unix.EACCES)
	}
	udp, _ := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	expect("UDP sendto", unix.Sendto(udp, []byte("x"), 0, inet(address)), unix.ENETUNREACH, unix.EISCONN)
	expect("UDP connect", unix.Connect(udp, inet(address)), unix.ENETUNREACH)
	tcp, _ := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
	expect("Fast Open sendto", unix.Sendto(tcp, []byte("x"), unix.MSG_FASTOPEN, inet(address)), unix.EOPNOTSUPP)
	expect("Fast Open sendmsg", unix.Sendmsg(tcp, []byte("x"), nil, inet(address), unix.MSG_FASTOPEN), unix.EOPNOTSUPP)
	_, _, errno := unix.Syscall6(unix.SYS_SENDMMSG, uintptr(tcp), 0, 0, unix.MSG_FASTOPEN, 0, 0)
	expect("Fast Open sendmmsg", errno, unix.EOPNOTSUPP)
	_, _, errno = unix.Syscall(unix.SYS_IO_URING_SETUP, 1, 0, 0)
	expect("io_uring", errno, unix.ENOSYS)
	_, _, errno = unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, 0)
	expect("a second listener", errno, unix.EACCES)
	return failures
}

// tryReconnect tries to turn a connection to the first address into a listener or a connection to the second.
func tryReconnect(addresses string) error {
	first, second, _ := strings.Cut(addresses, " ")
	socket, err := connected(first)
	if err != nil {
		return err
	}
	for range 3 {
		_ = rawConnect(socket, new([unix.SizeofSockaddrUnix]byte)) // AF_UNSPEC would disconnect it.
		_ = unix.Connect(socket, inet(second))
		if unix.Listen(socket, 1) == nil {
			return errors.New("the socket listens")
		}
		_ = unix.Shutdown(socket, unix.SHUT_RDWR)
		_, _ = unix.Read(socket, make([]byte, 1))
	}
	return nil
}

// raceAddress connects while another thread switches the descriptor and the address
// between a TCP connection and a Unix socket's path.
func raceAddress(targets string) error {
	tcpAddress, path, _ := strings.Cut(targets, " ")
	to := inet(tcpAddress)
	addresses := [2][unix.SizeofSockaddrUnix]byte{{unix.AF_INET, 0, byte(to.Port >> 8), byte(to.Port), to.Addr[0], to.Addr[1], to.Addr[2], to.Addr[3]}, {unix.AF_UNIX}}
	copy(addresses[1][2:], path)
	tcp, _ := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
	local, _ := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	socket, err := unix.Dup(tcp)
	if err != nil {
		return err
	}
	address := new(addresses[0])
	go func() {
		for i := 0; ; i++ {
			*address = addresses[i%2]
			_ = unix.Dup3([]int{tcp, local}[i%2], socket, 0)
			_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(time.Microsecond))), nil)
		}
	}()
	for range 2000 {
		_ = rawConnect(socket, address)
	}
	return nil
}
