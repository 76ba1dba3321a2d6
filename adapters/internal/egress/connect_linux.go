package egress

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// A non-blocking connect waits only this long for its outcome, since it
	// holds up the program's event loop. It then succeeds, and a later failure
	// resets the connection. On loopback the outcome is known almost at once.
	remoteWait   = 10 * time.Millisecond
	loopbackWait = time.Second
	// fallbackTimeout is how long an address is tried if its host has others.
	fallbackTimeout = 3 * time.Second
)

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

func sockaddr(a netip.AddrPort) unix.Sockaddr {
	if a.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: a.Addr().As4(), Port: int(a.Port())}
	}
	return &unix.SockaddrInet6{Addr: a.Addr().As16(), Port: int(a.Port())}
}

// connectIP answers a connect to an IP address. DNS and the proxy's address are served by the guard itself.
func (g *Guard) connectIP(c *call) error {
	ip, port := c.address.Addr().Unmap(), c.address.Port()
	if ip.IsUnspecified() {
		ip = loopback
	}
	switch {
	case port == dnsPort:
		return g.intercept(c, func(_ context.Context, conn net.Conn) { g.serveDNS(conn, c.tcp) })
	case !c.tcp && g.OwnNetwork:
		return c.connectInNamespace(g.ctx, sockaddr(c.address))
	case !c.tcp:
		// This is not reported, because resolvers connect UDP sockets just to sort addresses.
		return unix.ENETUNREACH
	case g.proxy != nil && netip.AddrPortFrom(ip, port) == proxyAddress:
		return g.intercept(c, g.proxy.serve)
	case port == 0:
		return unix.ECONNREFUSED
	}
	refusal := unix.EACCES
	if g.OwnNetwork && ip.IsLoopback() {
		// A program that waits for its own child to listen expects this error.
		refusal = unix.ECONNREFUSED
		if err := c.connectInNamespace(g.ctx, sockaddr(c.address)); !errors.Is(err, refusal) && !errors.Is(err, unix.EADDRNOTAVAIL) {
			return err
		}
	}
	host, allowed := g.allowedHostOf(ip, int(port))
	if !allowed {
		g.Refused(net.JoinHostPort(host, strconv.Itoa(int(port))))
		return refusal
	}
	return g.forward(c, host, ip)
}

// forward connects the program to an address of an allowed host.
func (g *Guard) forward(c *call, host string, ip netip.Addr) error {
	dialed := make(chan error, 1)
	socket, err := g.newConnection(c, func(ctx context.Context, conn net.Conn) {
		remote, err := g.dial(ctx, host, c.address.Port(), ip)
		if dialed <- err; err != nil {
			reset(conn)
			return
		}
		relay(ctx, conn, conn, remote)
	})
	if err != nil {
		return err
	}
	var giveUp <-chan time.Time
	if c.nonblocking && ip.IsLoopback() {
		giveUp = time.After(loopbackWait)
	} else if c.nonblocking {
		giveUp = time.After(remoteWait)
	}
	select {
	case err = <-dialed:
	case <-giveUp:
	}
	if err != nil {
		_ = unix.Close(socket)
		return err
	}
	return c.replaceSocket(socket)
}

// dial tries the preferred addresses and then the host's others, because a
// program whose connect has already succeeded cannot try those itself.
func (g *Guard) dial(ctx context.Context, host string, port uint16, preferred ...netip.Addr) (conn net.Conn, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	try := func(ip netip.Addr, limit time.Duration) bool {
		conn, err = (&net.Dialer{Timeout: limit}).DialContext(ctx, "tcp", netip.AddrPortFrom(ip.Unmap(), port).String())
		return err == nil
	}
	if ip, notAddress := netip.ParseAddr(host); notAddress == nil {
		try(ip, timeout)
		return conn, err
	}
	tryBriefly := func(ip netip.Addr) bool { return try(ip, fallbackTimeout) }
	if slices.ContainsFunc(preferred, tryBriefly) {
		return conn, nil
	}
	all, lookupErr := g.Lookup(ctx, "ip", host)
	if lookupErr != nil || len(all) == 0 {
		return nil, errors.Join(err, lookupErr, unix.EHOSTUNREACH)
	}
	// The first address is tried last, with all the time that is left.
	if !slices.ContainsFunc(all[1:], tryBriefly) {
		try(all[0], timeout)
	}
	return conn, err
}

// intercept connects the program to a service of the guard's own.
func (g *Guard) intercept(c *call, serve func(context.Context, net.Conn)) error {
	socket, err := g.newConnection(c, serve)
	if err != nil {
		return err
	}
	return c.replaceSocket(socket)
}

// newConnection returns a socket for the program, and serves its other end in the background.
func (g *Guard) newConnection(c *call, serve func(context.Context, net.Conn)) (int, error) {
	select {
	case g.connections <- struct{}{}:
	default:
		return 0, unix.ENOBUFS
	}
	pair := packetPair
	if c.tcp {
		pair = func() (int, net.Conn, error) { return c.tcpPair(g.ctx) }
	}
	socket, conn, err := pair()
	if err != nil {
		<-g.connections
		return 0, err
	}
	g.tasks.Go(func() {
		defer func() { <-g.connections }()
		defer conn.Close()
		defer context.AfterFunc(g.ctx, func() { _ = conn.Close() })()
		serve(g.ctx, conn)
	})
	return socket, nil
}

// packetPair returns a socket pair that takes the place of a UDP socket. Unlike one, it can send only
// to its other end.
func packetPair() (int, net.Conn, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, nil, err
	}
	file := os.NewFile(uintptr(pair[1]), "")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		_ = unix.Close(pair[0])
	}
	return pair[0], conn, err
}

// tcpPair uses real TCP, because programs set TCP options and ask for addresses.
func (c *call) tcpPair(ctx context.Context) (socket int, conn net.Conn, err error) {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: loopback.AsSlice()})
	if err != nil {
		return 0, nil, err
	}
	defer listener.Close()
	_ = listener.SetDeadline(time.Now().Add(fallbackTimeout))
	socket, err = newSocket(unix.AF_INET, func(socket int) error {
		_ = unix.SetsockoptInt(socket, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1)
		if err := c.connect(ctx, socket, sockaddr(netip.MustParseAddrPort(listener.Addr().String()))); err != nil {
			return err
		}
		own, _ := unix.Getsockname(socket)
		for {
			if conn, err = listener.Accept(); err != nil {
				return err
			}
			if own, ok := own.(*unix.SockaddrInet4); ok && conn.RemoteAddr().String() == netip.AddrPortFrom(netip.AddrFrom4(own.Addr), uint16(own.Port)).String() {
				return nil
			}
			_ = conn.Close() // Another process connected to the listener first.
		}
	})
	if errors.Is(err, unix.EINPROGRESS) {
		err = unix.ETIMEDOUT
	}
	return socket, conn, err
}

// relay copies in both directions until both have ended, and closes remote.
// The program's data is read from input, which may have buffered some of it.
func relay(ctx context.Context, program net.Conn, input io.Reader, remote net.Conn) {
	defer remote.Close()
	defer context.AfterFunc(ctx, func() { _ = remote.Close() })()
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		copyOneWay(remote, input)
	}()
	copyOneWay(program, remote)
	<-sent
}

// copyOneWay copies one direction of a connection. A clean end is passed on as a half-close, and an
// error as a reset.
func copyOneWay(to net.Conn, from io.Reader) {
	// The wrappers keep io.Copy from using splice, whose pipe would take two more descriptors.
	_, err := io.Copy(struct{ io.Writer }{to}, struct{ io.Reader }{from})
	if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "write" {
		return // The other direction still delivers what has arrived, and then ends too.
	}
	if half, ok := to.(interface{ CloseWrite() error }); ok && err == nil {
		_ = half.CloseWrite()
	} else {
		reset(to)
	}
}

func reset(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = conn.Close()
}
