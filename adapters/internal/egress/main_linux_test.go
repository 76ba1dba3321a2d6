package egress_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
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
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/toolgate/toolgate/adapters/internal/egress"
	"github.com/toolgate/toolgate/fixtures/peers"
)

// The tests run in a network namespace that has nothing but loopback, so that
// even a broken guard lets nothing out. These addresses exist only in there.
const (
	allowedIP = "198.51.100.1"
	otherIP   = "198.51.100.2"
	listedIP  = "198.51.100.3"
	hostsFile = "127.0.0.1 localhost\n# " + otherIP + " allowed.test\n" + listedIP + "\tfirst.test Listed.test # a comment\r\n"
)

var (
	self, _    = os.Executable()
	dnsRecords = map[string][]string{
		"allowed.test": {allowedIP},
		"other.test":   {otherIP},
		"proxy.test":   {otherIP},
		"dual.test":    {"2001:db8::1", allowedIP},
	}
)

func TestMain(m *testing.M) {
	role := os.Getenv("EGRESS_TEST")
	switch {
	case len(os.Args) > 1 && os.Args[1] == "init":
		exit(installFilterAndExec(os.Args[2] == "true", os.Args[3:]))
	case len(os.Args) == 3 && actions[os.Args[1]] != nil:
		exit(actions[os.Args[1]](os.Args[2]))
	case role == "":
		exit(rerunIsolated())
	case role == "isolated":
		if err := setUpNetwork("nameserver 127.0.0.53\n", allowedIP, otherIP, listedIP); err != nil {
			exit(skipOutsideCI(err))
		}
	}
	os.Exit(m.Run())
}

func exit(err error) {
	if err != nil {
		fmt.Println(err)
		syscall.Exit(1)
	}
	syscall.Exit(0) // os.Exit would wait for the race detector.
}

func inNamespaces(cmd *exec.Cmd, user bool) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS}
	if user {
		cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
}

func rerunIsolated() error {
	cmd := exec.Command(self, os.Args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "EGRESS_TEST=isolated"), os.Stdout, os.Stderr
	inNamespaces(cmd, os.Geteuid() != 0)
	if err := cmd.Start(); err != nil {
		return skipOutsideCI(err)
	}
	return cmd.Wait()
}

func skipOutsideCI(err error) error {
	if os.Getenv("CI") == "true" {
		return err
	}
	fmt.Println("skipped, because there are no namespaces:", err)
	return nil
}

// setUpNetwork prepares new network and mount namespaces.
func setUpNetwork(resolvConf string, addresses ...string) error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	request, _ := unix.NewIfreq("lo")
	request.SetUint16(unix.IFF_UP)
	err = errors.Join(err, unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request))
	for i, address := range addresses {
		request, _ = unix.NewIfreq("lo:" + strconv.Itoa(i))
		err = errors.Join(err, request.SetInet4Addr(netip.MustParseAddr(address).AsSlice()), unix.IoctlIfreq(socket, unix.SIOCSIFADDR, request))
	}
	if err := errors.Join(err, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "")); err != nil {
		return err
	}
	// The files lie in a tmpfs, so that they need no cleaning up.
	if err := unix.Mount("", "/dev/shm", "tmpfs", 0, ""); err != nil {
		return err
	}
	for name, content := range map[string]string{"resolv.conf": resolvConf, "hosts": hostsFile} {
		err = errors.Join(err, os.WriteFile("/dev/shm/"+name, []byte(content), 0o644), unix.Mount("/dev/shm/"+name, "/etc/"+name, "", unix.MS_BIND, ""))
	}
	return err
}

// installFilterAndExec installs the filter from standard input, sends the listener over descriptor 3 and becomes the program.
func installFilterAndExec(ownNetwork bool, args []string) error {
	runtime.LockOSThread()
	filter, err := io.ReadAll(os.Stdin)
	if ownNetwork {
		err = errors.Join(err, setUpNetwork(egress.ResolvConf))
	}
	if err := errors.Join(err, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)); err != nil {
		return err
	}
	program := unix.SockFprog{Len: uint16(len(filter) / 8), Filter: (*unix.SockFilter)(unsafe.Pointer(&filter[0]))}
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return errno
	}
	if err := errors.Join(unix.Sendmsg(3, []byte{0}, unix.UnixRights(int(listener)), nil, 0), unix.Close(3)); err != nil {
		return err
	}
	return unix.Exec(args[0], args, os.Environ())
}

// A sandbox starts each program under a new guard, and records what the guard refused and looked up.
type sandbox struct {
	*testing.T
	egress.Options
	guard *egress.Guard

	mu               sync.Mutex
	refused, queried []string
}

// inBothNetworkModes runs a test with and without a network namespace. Each rule allows a "host" or a "host:port".
func inBothNetworkModes(t *testing.T, rules []string, test func(*sandbox)) {
	for name, own := range map[string]bool{"own network": true, "shared network": false} {
		t.Run(name, func(t *testing.T) {
			s := &sandbox{T: t}
			s.Options = egress.Options{OwnNetwork: own, Refused: func(target string) { s.record(&s.refused, target) }, Lookup: s.lookup}
			s.Allows = func(host string, port int) bool {
				return slices.ContainsFunc(rules, func(rule string) bool {
					name, only, limited := strings.Cut(rule, ":")
					return name == host && (!limited || port == 0 || only == strconv.Itoa(port))
				})
			}
			test(s)
		})
	}
}

func (s *sandbox) record(list *[]string, item string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Contains(*list, item) {
		*list = append(*list, item)
	}
}

func (s *sandbox) lookup(_ context.Context, _, host string) (ips []netip.Addr, err error) {
	s.record(&s.queried, host)
	for _, ip := range dnsRecords[host] {
		ips = append(ips, netip.MustParseAddr(ip))
	}
	if ips == nil {
		err = &net.DNSError{Name: host, IsNotFound: true}
	}
	return ips, err
}

// run returns a program's output once its guard has closed.
func (s *sandbox) run(args ...string) (string, error) {
	s.Helper()
	// The system's programs come first, since an ordinary user can run those.
	path := peers.Installed(s.T, filepath.Join("/usr/bin", args[0]), args[0])
	guard, err := egress.New(s.Options)
	must(s.T, err)
	defer guard.Close()
	s.mu.Lock()
	s.guard, s.refused = guard, nil
	s.mu.Unlock()
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	must(s.T, err)
	defer unix.Close(pair[0])
	ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
	defer cancel()
	var output bytes.Buffer
	cmd := exec.CommandContext(ctx, self, append([]string{"init", strconv.FormatBool(s.OwnNetwork), path}, args[1:]...)...)
	cmd.Env = slices.Concat([]string{"PATH=/usr/bin:/bin", "HOME=" + s.TempDir()}, s.Environ, guard.Env())
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(guard.Filter()), &output, &output
	cmd.ExtraFiles, cmd.WaitDelay = []*os.File{os.NewFile(uintptr(pair[1]), "")}, 10*time.Second
	if s.OwnNetwork {
		inNamespaces(cmd, true)
	}
	must(s.T, errors.Join(cmd.Start(), cmd.ExtraFiles[0].Close()))
	control := make([]byte, unix.CmsgSpace(4))
	_, size, _, _, _ := unix.Recvmsg(pair[0], make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
	messages, _ := unix.ParseSocketControlMessage(control[:size])
	if len(messages) != 1 {
		s.Fatal("the child sent no listener:", cmd.Wait(), output.String())
	}
	listeners, err := unix.ParseUnixRights(&messages[0])
	must(s.T, err)
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	guard.Serve(os.NewFile(uintptr(listeners[0]), "listener"))
	err = <-ended
	return output.String(), err
}

func (s *sandbox) wantOutput(want string, args ...string) {
	s.Helper()
	if output, err := s.run(args...); err != nil || !strings.Contains(output, want) {
		s.Errorf("%q: want %q, got %v, with %q refused:\n%s", args, want, err, s.refused, output)
	}
}

func (s *sandbox) wantRefused(target string, args ...string) {
	s.Helper()
	if output, err := s.run(args...); err == nil || !slices.Equal(s.refused, []string{target}) {
		s.Errorf("%q: want %q refused, got %q and %v:\n%s", args, target, s.refused, err, output)
	}
}

// serve starts an HTTP server on every address, and returns its port.
func serve(t *testing.T, handler http.HandlerFunc) string {
	listener, err := net.Listen("tcp", ":0")
	must(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	server.Start()
	t.Cleanup(server.Close)
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	return port
}

func sayHello(w http.ResponseWriter, r *http.Request) {
	_, _ = fmt.Fprint(w, "hello from ", r.Context().Value(http.LocalAddrContextKey))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAllTestsPassForAnUnprivilegedUser(t *testing.T) {
	const nobody = 65534
	folder, err := os.MkdirTemp("", "nobody")
	must(t, err)
	defer os.RemoveAll(folder)
	if os.Geteuid() != 0 || os.Chown(folder, nobody, nobody) != nil {
		t.Skip("the other tests already run as an unprivileged user")
	}
	binary, err := os.ReadFile(self)
	must(t, errors.Join(err, os.WriteFile(folder+"/test", binary, 0o755)))
	cmd := exec.Command(folder+"/test", "-test.skip=Chromium")
	cmd.Dir, cmd.Env = folder, append(os.Environ(), "TMPDIR="+folder, "HOME="+folder, "EGRESS_TEST=ordinary")
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}
