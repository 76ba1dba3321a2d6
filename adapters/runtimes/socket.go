package runtimes

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/retry"
	"github.com/toolgate/toolgate/ports"
)

// A connection starts with a handshake of one line in each direction. The entry sends the server's
// name, and the launcher answers with an empty line or the reason for a refusal. MCP follows.
const (
	maxHandshake     = 4 << 10
	handshakeTimeout = time.Minute
	acceptRetryDelay = 50 * time.Millisecond
	// maxAddress is the longest path of a socket that every system takes.
	maxAddress = 103
)

// SocketVariable tells a runtime's entries where their run's socket is.
const SocketVariable = "TOOLGATE_RUN_SOCKET"

const outsideRun = "this entry works only inside the `toolgate run` that it was written for"

func (f *runFolder) Serve(ctx context.Context, limit int, admit func(string) (func(ports.Client), error)) {
	defer context.AfterFunc(ctx, func() { _ = f.listener.Close() })()
	var connections sync.WaitGroup
	defer connections.Wait()
	slots := make(chan struct{}, limit)
	for {
		conn, err := f.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // The process is probably out of file descriptors for the moment.
			retry.Sleep(ctx, acceptRetryDelay)
			continue
		}
		select {
		case slots <- struct{}{}:
			connections.Go(func() {
				defer conn.Close()
				defer func() { <-slots }()
				defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
				f.serveConnection(conn, admit)
			})
		default:
			fmt.Fprintf(conn, "this run already has %d connections open\n", limit)
			_ = conn.Close()
		}
	}
}

func (f *runFolder) serveConnection(conn net.Conn, admit func(string) (func(ports.Client), error)) {
	in := bufio.NewReaderSize(conn, maxHandshake)
	_ = conn.SetDeadline(time.Now().Add(handshakeTimeout))
	name, err := in.ReadSlice('\n')
	if err != nil {
		return
	}
	serve, err := admit(string(name[:len(name)-1]))
	if err != nil {
		fmt.Fprintln(conn, strings.ReplaceAll(err.Error(), "\n", " "))
		return
	}
	fmt.Fprintln(conn)
	_ = conn.SetDeadline(time.Time{})
	serve(f.NewClient(in, conn))
}

// ConnectToRun connects in and out to one server of the run that listens on the socket, until the
// launcher hangs up or ctx ends. A read from in may still be blocked when it returns.
func ConnectToRun(ctx context.Context, socket, server string, in io.Reader, out io.Writer) error {
	if socket == "" {
		return errors.New(outsideRun + ", and " + SocketVariable + " names none")
	}
	var conn *net.UnixConn
	err := withSocketAddress(socket, func(address *net.UnixAddr) (err error) {
		conn, err = net.DialUnix("unix", nil, address)
		return err
	})
	if err != nil {
		return fmt.Errorf("%s, and that run has ended or is out of reach: %w", outsideRun, err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	fmt.Fprintln(conn, server) // If this write fails, the read below reports why.
	answers := bufio.NewReader(conn)
	if refusal, err := answers.ReadString('\n'); err != nil {
		return errors.New(outsideRun + ", and that run has ended")
	} else if refusal != "\n" {
		return errors.New(strings.TrimSpace(refusal))
	}
	go func() {
		_, _ = io.Copy(conn, in)
		_ = conn.CloseWrite()
	}()
	if _, err = io.Copy(out, answers); ctx.Err() == nil {
		return err
	}
	return nil
}

// withSocketAddress calls use with the address of a socket. On Linux, a path that is too long for an
// address is reached through /proc/self/fd.
func withSocketAddress(path string, use func(*net.UnixAddr) error) error {
	if len(path) > maxAddress {
		if runtime.GOOS != "linux" {
			return problem.New(problem.Invalid, "the path %s is %d bytes too long for a socket", path, len(path)-maxAddress).With(
				problem.Advise("choose a home with a shorter path").Set("home", ""))
		}
		dir, err := os.Open(filepath.Dir(path))
		if err != nil {
			return err
		}
		defer dir.Close()
		path = fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path))
	}
	return use(&net.UnixAddr{Net: "unix", Name: path})
}
