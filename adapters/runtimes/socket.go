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

	"github.com/toolgate/toolgate/ports"
)

// A connection opens with one line each way: the server's name, and then
// nothing or the reason for a refusal. All that follows is MCP.
const (
	maxGreeting     = 4 << 10
	greetingTimeout = time.Minute
	acceptPause     = 50 * time.Millisecond
	// maxAddress is the longest path of a socket that every system takes.
	maxAddress = 103
)

// SocketVariable tells a runtime's entries where their run's socket is.
const SocketVariable = "TOOLGATE_RUN_SOCKET"

const outsideRun = "this entry works only inside the `toolgate run` that it was written for"

func (f *folder) Serve(ctx context.Context, limit int, admit func(string) (func(ports.Client), error)) {
	defer context.AfterFunc(ctx, func() { _ = f.listener.Close() })()
	var connections sync.WaitGroup
	defer connections.Wait()
	slots := make(chan struct{}, limit)
	for {
		conn, err := f.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // out of descriptors, for now
			time.Sleep(acceptPause)
			continue
		}
		select {
		case slots <- struct{}{}:
			connections.Go(func() {
				defer conn.Close()
				defer func() { <-slots }()
				defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
				f.greet(conn, admit)
			})
		default:
			fmt.Fprintf(conn, "this run already has %d connections open\n", limit)
			_ = conn.Close()
		}
	}
}

func (f *folder) greet(conn net.Conn, admit func(string) (func(ports.Client), error)) {
	in := bufio.NewReaderSize(conn, maxGreeting)
	_ = conn.SetDeadline(time.Now().Add(greetingTimeout))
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

// ConnectToRun joins in and out to one server of the run whose socket that is, until
// the launcher hangs up or ctx ends. A read from in may be left waiting.
func ConnectToRun(ctx context.Context, socket, server string, in io.Reader, out io.Writer) error {
	if socket == "" {
		return errors.New(outsideRun + ", and " + SocketVariable + " names none")
	}
	var conn *net.UnixConn
	err := byShortName(socket, func(address *net.UnixAddr) (err error) {
		conn, err = net.DialUnix("unix", nil, address)
		return err
	})
	if err != nil {
		return fmt.Errorf("%s, and that run has ended or is out of reach: %w", outsideRun, err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	fmt.Fprintln(conn, server) // if this fails, the answer says why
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

// byShortName gets round the limit on a socket's path, where Linux has a way.
func byShortName(path string, use func(*net.UnixAddr) error) error {
	if len(path) > maxAddress {
		if runtime.GOOS != "linux" {
			return fmt.Errorf("the path %s is too long for a socket: choose a --home that is %d bytes shorter", path, len(path)-maxAddress)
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
