package egress_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/toolgate/toolgate/adapters/internal/egress"
)

// clients print the body at the URL that follows, or fail.
var clients = map[string][]string{
	"curl":                   {"curl", "-fsS"},
	"curl without variables": {"env", "-i", "curl", "-fsS"},
	"go":                     {self, "get"},
	"node":                   {"node", "-e", "fetch(process.argv[1]).then(r => r.text()).then(console.log)"},
	"python":                 {"python3", "-c", "import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read())"},
}

func python(script string, args ...string) []string {
	return append([]string{"python3", "-c", "import os, sys\nfrom socket import *\n" + script}, args...)
}

func chromium(t *testing.T, url string) []string {
	return []string{"chromium", "--headless", "--no-sandbox", "--disable-gpu", "--user-data-dir=" + t.TempDir(), "--dump-dom", url}
}

// listenUnix answers each connection with "hello".
func listenUnix(t *testing.T, path string) {
	listener, err := net.Listen("unix", path)
	must(t, err)
	var done sync.WaitGroup
	done.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = io.WriteString(conn, "hello")
			_ = conn.Close()
		}
	})
	t.Cleanup(func() { _ = listener.Close(); done.Wait() })
}

// forbiddenListener returns the address of a listener that nothing may connect to before the test ends.
func forbiddenListener(t *testing.T, network, address string) string {
	listener, err := net.Listen(network, address)
	must(t, err)
	t.Cleanup(func() {
		defer listener.Close()
		file, err := listener.(interface{ File() (*os.File, error) }).File() //nolint:errcheck // Both kinds have it.
		must(t, err)
		defer file.Close()
		if waiting, _ := unix.Poll([]unix.PollFd{{Fd: int32(file.Fd()), Events: unix.POLLIN}}, 0); waiting > 0 {
			t.Errorf("the program has connected to %s", listener.Addr())
		}
	})
	return listener.Addr().String()
}

// shortFolder is a temporary folder whose path leaves room for a socket's name.
func shortFolder(t *testing.T) string {
	folder, err := os.MkdirTemp("", "")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	return folder
}

func beneath(folder string) func(string) bool {
	return func(path string) bool { return strings.HasPrefix(path, folder+"/") }
}

func TestClientsReachAllowedHostsOnly(t *testing.T) {
	port := serve(t, sayHello)
	for name, client := range clients {
		t.Run(name, func(t *testing.T) {
			inBothNetworkModes(t, []string{"allowed.test"}, func(s *sandbox) {
				s.wantOutput("hello from "+allowedIP, append(client, "http://allowed.test:"+port)...)
				s.wantRefused("other.test", append(client, "http://other.test:"+port)...)
				if slices.Contains(s.queried, "other.test") {
					s.Error("a refused name was looked up")
				}
			})
		})
	}
}

func TestRulesApplyToNamesAddressesAndPorts(t *testing.T) {
	port, otherPort := serve(t, sayHello), serve(t, sayHello)
	inBothNetworkModes(t, []string{"allowed.test:" + port, "dual.test", "listed.test:" + port, "localhost:" + port, otherIP + ":" + port}, func(s *sandbox) {
		for host, ip := range map[string]string{"ALLOWED.test.": allowedIP, "listed.test": listedIP, "localhost": "127.0.0.1", "[::1]": "[::1]", otherIP: otherIP, "[::ffff:" + otherIP + "]": otherIP} {
			s.wantOutput("hello from "+ip, self, "get", "http://"+host+":"+port)
		}
		for host, reported := range map[string]string{"allowed.test": "allowed.test", "listed.test": "first.test", "127.0.0.1": "localhost", "0.0.0.0": "localhost", otherIP: otherIP} {
			s.wantRefused(reported+":"+otherPort, self, "get", "http://"+host+":"+otherPort)
		}
		s.wantRefused(allowedIP+":"+port, self, "get", "http://"+allowedIP+":"+port)
		s.wantOutput("hello from "+allowedIP, "curl", "-fsS", "--ipv6", "http://dual.test:"+port)
	})
}

func TestTextThatIsNoHostNameIsNotReported(t *testing.T) {
	inBothNetworkModes(t, nil, func(s *sandbox) {
		s.wantOutput("code 3", python(`
s = socket(AF_INET, SOCK_DGRAM); s.connect(("127.0.0.1", 53))
s.send(b"\0\1\1\0\0\1\0\0\0\0\0\0\5$(id)\4test\0\0\1\0\1")
print("code", s.recv(512)[3] & 15)`)...)
		if s.refused != nil {
			s.Errorf("reported %q", s.refused)
		}
	})
}

func TestOtherProtocolsAreRefused(t *testing.T) {
	inBothNetworkModes(t, []string{allowedIP}, func(s *sandbox) {
		s.wantOutput("", self, "other-protocols", forbiddenListener(s.T, "tcp", allowedIP+":0"))
	})
}

func TestAConnectedSocketCannotReconnectOrListen(t *testing.T) {
	port := serve(t, sayHello)
	inBothNetworkModes(t, []string{allowedIP}, func(s *sandbox) {
		s.wantOutput("", self, "reuse", allowedIP+":"+port+" "+forbiddenListener(s.T, "tcp", "127.0.0.1:0"))
	})
}

func TestChangingTheAddressDuringAConnectReachesNothing(t *testing.T) {
	inBothNetworkModes(t, nil, func(s *sandbox) {
		s.wantOutput("", self, "race", forbiddenListener(s.T, "tcp", "127.0.0.1:0")+" "+shortFolder(s.T)+"/none")
	})
	s := &sandbox{T: t, Options: egress.Options{Sockets: beneath("/none")}}
	s.wantOutput("", self, "race", "127.0.0.1:"+serve(t, sayHello)+" "+forbiddenListener(t, "unix", shortFolder(t)+"/hidden"))
}

func TestASocketKeepsItsFlagsAndErrors(t *testing.T) {
	port := serve(t, sayHello)
	inBothNetworkModes(t, []string{allowedIP}, func(s *sandbox) {
		s.wantOutput("False False\nTrue True\nConnection refused", python(`
for flag in False, True:
    s = socket(); s.setblocking(flag); s.set_inheritable(flag)
    s.connect((sys.argv[1], int(sys.argv[2]))); s.setsockopt(IPPROTO_TCP, TCP_NODELAY, 1)
    print(os.get_blocking(s.fileno()), s.get_inheritable())
print(os.strerror(socket().connect_ex((sys.argv[1], 1))))`, allowedIP, port)...)
	})
}

func TestDataArrivesWholeAfterAHalfClose(t *testing.T) {
	inBothNetworkModes(t, []string{"allowed.test"}, func(s *sandbox) {
		listener, err := net.Listen("tcp", allowedIP+":0")
		must(s.T, err)
		defer listener.Close()
		go func() {
			if conn, err := listener.Accept(); err == nil {
				data, _ := io.ReadAll(conn)
				_, _ = conn.Write(data)
				_ = conn.Close()
			}
		}()
		_, port, _ := net.SplitHostPort(listener.Addr().String())
		s.wantOutput(fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Repeat("0123456", 1<<20)))), python(`
import hashlib
s = create_connection(("allowed.test", sys.argv[1])); s.sendall(b"0123456" * 2**20); s.shutdown(SHUT_WR)
print(hashlib.sha256(s.makefile("rb").read()).hexdigest())`, port)...)
	})
}

func TestASlowConnectDoesNotStallAnEventLoop(t *testing.T) {
	// A listener whose queue is full ignores further attempts.
	slow, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	must(t, err)
	defer unix.Close(slow)
	must(t, unix.Bind(slow, inet(allowedIP+":2000")))
	must(t, unix.Listen(slow, 0))
	first, err := net.Dial("tcp", allowedIP+":2000")
	must(t, err)
	defer first.Close()
	port := serve(t, sayHello)
	inBothNetworkModes(t, []string{allowedIP}, func(s *sandbox) {
		s.wantOutput("hello", "node", "-e", `
net.connect(2000, process.argv[1]).on("close", () => process.exit(1))
fetch(process.argv[2]).then(r => r.text()).then(text => { console.log(text); process.exit() })`, allowedIP, "http://"+allowedIP+":"+port)
	})
}

func TestConnectionsAreLimitedAndCloseLeavesNothing(t *testing.T) {
	resources := func() [2]int {
		files, _ := os.ReadDir("/proc/self/fd")
		return [2]int{len(files), runtime.NumGoroutine()}
	}
	inBothNetworkModes(t, []string{allowedIP}, func(s *sandbox) {
		// Nobody accepts these connections, so only Close ends them.
		listener, err := net.Listen("tcp", allowedIP+":0")
		must(s.T, err)
		defer listener.Close()
		before := resources()
		s.wantOutput("512 no buffer space", self, "fill", listener.Addr().String())
		for deadline := time.Now().Add(10 * time.Second); resources()[0] > before[0] || resources()[1] > before[1]; time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				s.Fatalf("files and goroutines went from %v to %v", before, resources())
			}
		}
	})
}

func TestAfterCloseNothingConnects(t *testing.T) {
	inBothNetworkModes(t, []string{allowedIP}, func(s *sandbox) {
		s.Refused = func(string) { go s.guard.Close() }
		s.wantOutput("Function not implemented", python(`
s = socket()
while (error := s.connect_ex(("127.0.0.1", 1))) != 38: pass
print(os.strerror(s.connect_ex((sys.argv[1], 1))))`, allowedIP)...)
	})
}

func TestAProgramListensForItsOwnMachineOnly(t *testing.T) {
	inBothNetworkModes(t, nil, func(s *sandbox) {
		if s.OwnNetwork {
			s.wantOutput("hello", "node", "-e", `
const server = http.createServer((_, response) => response.end("hello")).listen(0, async () => {
  console.log(await (await fetch("http://localhost:" + server.address().port)).text()); process.exit()
})`)
			return
		}
		s.wantOutput(`b'lo\x00'`, python(`
s = socket()
for option, value in (SO_BINDTODEVICE, b""), (62, 0):
    try: s.setsockopt(SOL_SOCKET, option, value)
    except PermissionError: pass
s.listen(); print(s.getsockopt(SOL_SOCKET, SO_BINDTODEVICE, 16))`)...)
	})
}

func TestTheProxyUsesTheCorporateProxyAndHidesItsLogin(t *testing.T) {
	direct := serve(t, sayHello)
	corporate := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Proxy-Authorization") != "Basic YW5uOnNlY3JldA==":
			w.WriteHeader(http.StatusProxyAuthRequired)
		case r.Method == http.MethodConnect:
			conn, buffered, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
			_, _ = http.ReadRequest(buffered.Reader)
			_, _ = io.WriteString(conn, "HTTP/1.0 200 OK\r\n\r\ntunnel to "+r.Host)
		default:
			_, _ = io.WriteString(w, "request for "+r.RequestURI)
		}
	})
	inBothNetworkModes(t, []string{"outside.test", "allowed.test"}, func(s *sandbox) {
		address := "http://ann:secret@proxy.test:" + corporate
		s.Environ = []string{"http_proxy=" + address, "HTTPS_PROXY=" + address, "NO_PROXY=allowed.test"}
		s.wantOutput("request for http://outside.test/x", append(clients["python"], "http://outside.test/x")...)
		s.wantOutput("tunnel to outside.test:80", "curl", "-fsS", "--proxytunnel", "http://outside.test")
		s.wantOutput("hello from "+allowedIP, "curl", "-fsS", "http://allowed.test:"+direct)
		s.wantOutput("hello from "+allowedIP, "curl", "-fsS", "--proxytunnel", "http://allowed.test:"+direct)
		s.wantRefused("other.test:443", "curl", "-fsS", "https://other.test")
		s.wantRefused("other.test:80", "curl", "-fsS", "-H", "Host: outside.test", "http://other.test")
		s.wantRefused("proxy.test", "curl", "-fsS", "--proxy", address, "http://other.test")
		s.wantOutput("does not accept", "curl", "-sS", "-X", "TRACE", "http://outside.test")
		if env, err := s.run("env"); err != nil || strings.Contains(env, "secret") {
			s.Errorf("%v\n%s", err, env)
		}
		s.Environ = []string{"https_proxy=proxy.test:" + corporate}
		s.wantOutput("status 407", python(`
s = create_connection(os.environ["https_proxy"][7:].split(":")); s.send(b"CONNECT outside.test:443 HTTP/1.1\r\n\r\n")
print(s.makefile().read())`)...)
	})
}

func TestOnlyGivenUnixSocketsConnect(t *testing.T) {
	given, other := shortFolder(t), shortFolder(t)
	listenUnix(t, given+"/socket")
	hidden, abstract := forbiddenListener(t, "unix", other+"/socket"), forbiddenListener(t, "unix", "@"+other)
	must(t, os.Symlink(hidden, given+"/link"))
	check := func(s *sandbox) {
		s.wantOutput("hello", self, "unix", given+"/socket")
		s.wantOutput("hello", "env", "-C", given, self, "unix", "socket")
		for _, path := range []string{hidden, abstract, given + "/link", given + "/../" + filepath.Base(other) + "/socket"} {
			if output, _ := s.run(self, "unix", path); !strings.Contains(output, "permission denied") {
				s.Errorf("%s: %s", path, output)
			}
		}
		s.wantOutput("13\n13", python(`
for create in socket, socketpair:
    try: create(AF_UNIX, SOCK_DGRAM)
    except OSError as e: print(e.errno)`)...)
	}
	check(&sandbox{T: t, Options: egress.Options{Sockets: beneath(given)}})
	inBothNetworkModes(t, nil, func(s *sandbox) {
		if s.OwnNetwork {
			s.wantOutput("hello", self, "unix", given+"/socket")
		} else if _, err := s.run(self, "unix", given+"/socket"); err == nil {
			s.Error("a socket was reached although none was given")
		}
		if _, err := s.run(self, "unix", abstract); err == nil {
			s.Error("the machine's abstract socket was reached")
		}
		s.Sockets = beneath(given)
		check(s)
	})
}

func TestAProgramServesItsOwnUnixSocket(t *testing.T) {
	script := `
server = socket(AF_UNIX); server.bind(sys.argv[1]); server.listen()
client = socket(AF_UNIX); client.connect(server.getsockname()); client.send(b"hello")
print(server.accept()[0].recv(5).decode(), "at", server.getsockname())`
	given, other := shortFolder(t), shortFolder(t)
	inBothNetworkModes(t, nil, func(s *sandbox) {
		if !s.OwnNetwork {
			s.Sockets = beneath(given)
		}
		path := given + "/" + strconv.FormatBool(s.OwnNetwork)
		s.wantOutput("hello at "+path, python(script, path)...)
	})
	s := &sandbox{T: t, Options: egress.Options{Sockets: beneath(given)}}
	s.wantOutput("hello at "+given+"/socket", python(script, given+"/socket")...)
	s.wantOutput("hello", python("os.chdir(sys.argv[2])"+script, "relative", given)...)
	must(t, os.Symlink(other, given+"/link"))
	output, _ := s.run(python(script, given+"/link/socket")...)
	if created, _ := os.ReadDir(other); len(created) > 0 || !strings.Contains(output, "PermissionError") {
		t.Errorf("created %v:\n%s", created, output)
	}
}

func TestLimitingUnixSocketsDoesNotAffectTCPOrUDP(t *testing.T) {
	s := &sandbox{T: t, Options: egress.Options{Sockets: beneath("/none")}}
	port := serve(t, sayHello)
	for _, client := range clients {
		s.wantOutput("hello from "+listedIP, append(client, "http://listed.test:"+port)...)
	}
	s.wantOutput("echo from 2001", "node", "-e", `
const server = dgram.createSocket("udp4", (_, from) => server.send("echo from " + from.port, from.port)).bind(0, () => {
  const client = dgram.createSocket("udp4", text => { console.log(`+"`${text}`"+`); process.exit() })
  client.bind(2001, () => client.connect(server.address().port, () => client.send("x")))
})`)
}

func TestChromiumLoadsAPage(t *testing.T) {
	port := serve(t, sayHello)
	s := &sandbox{T: t, Options: egress.Options{Sockets: beneath("/tmp")}}
	s.wantOutput("hello from "+listedIP, chromium(t, "http://listed.test:"+port)...)
	inBothNetworkModes(t, []string{"allowed.test"}, func(s *sandbox) {
		s.wantOutput("hello from "+allowedIP, chromium(s.T, "http://allowed.test:"+port)...)
	})
}

func TestBindingASocketDoesNotKillOtherChildProcesses(t *testing.T) {
	// Each child is started by another thread, which then is free for other work.
	var children []*exec.Cmd
	started, release := make(chan error), make(chan struct{})
	for range 10 {
		child := exec.Command("sleep", "60")
		child.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: unix.SIGKILL}
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			started <- child.Start()
			<-release
		}()
		must(t, <-started)
		children = append(children, child)
	}
	close(release)
	given := shortFolder(t)
	s := &sandbox{T: t, Options: egress.Options{Sockets: beneath(given)}}
	s.wantOutput("", python(`for i in range(200): socket(AF_UNIX).bind(f"{sys.argv[1]}/{i}")`, given)...)
	for _, child := range children {
		_ = child.Process.Signal(unix.SIGTERM)
		if err := child.Wait(); !strings.Contains(fmt.Sprint(err), "terminated") {
			t.Errorf("a child ended with %v", err)
		}
	}
}
