package sandbox_test

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	ossandbox "github.com/toolgate/toolgate/adapters/sandbox"
	"github.com/toolgate/toolgate/adapters/stdio"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/fixtures/peers"
)

// exitRefused is the exit code of an action that was tried and failed.
const exitRefused = 42

// actions are what the test binary does when it is started with their names.
var actions = map[string]func(target string) error{
	"read":  read,
	"list":  func(path string) error { _, err := os.ReadDir(path); return err },
	"open":  func(path string) error { _, err := os.Open(path); return err },
	"write": func(path string) error { return os.WriteFile(path, []byte("changed"), 0o600) },
	// "writable" only checks the permission, since its targets are the machine's own files.
	"writable": func(path string) error { return unix.Access(path, unix.W_OK) },
	"chmod":    func(path string) error { return os.Chmod(path, 0o777) },
	"rename":   func(path string) error { return os.Rename(path, path+"-moved") },
	"remove":   os.Remove,
	"hardlink": func(path string) error {
		if err := os.Link(path, path+"-link"); err != nil {
			return err
		}
		return read(path + "-link")
	},
	"move-up": func(path string) error { return os.Rename(path, filepath.Join(os.Getenv("HOME"), "moved")) },
	"connect": func(address string) error { _, err := net.Dial("unix", address); return err },
	"dial":    func(address string) error { _, err := net.Dial("tcp", address); return err },
	"signal":  func(pid string) error { return syscall.Kill(number(pid), syscall.SIGCONT) },
	"trace":   func(pid string) error { return unix.PtraceSeize(number(pid)) },
	"uncover": func(path string) error {
		_ = syscall.Unmount(filepath.Dir(path), syscall.MNT_DETACH)
		return read(path)
	},
	"uncover-nested": func(path string) error { return nested(unix.CLONE_NEWNS, "uncover", path) },
	"rename-nested":  func(path string) error { return nested(unix.CLONE_NEWNS, "rename-unmounted", path) },
	// "rename-unmounted" first unmounts everything in its own namespace, so that it sees no mount points.
	"rename-unmounted": func(path string) error {
		folder, err := unix.Open(filepath.Dir(path), unix.O_PATH, 0)
		if err != nil {
			return err
		}
		_ = errors.Join(unix.Mount("", "/usr", "tmpfs", 0, ""), unix.Chdir("/usr"), unix.PivotRoot(".", "."), unix.Unmount(".", unix.MNT_DETACH))
		return unix.Renameat(folder, filepath.Base(path), folder, "moved")
	},
	"browser-sandbox": func(string) error { return nested(unix.CLONE_NEWPID|unix.CLONE_NEWNET, "chroot", "/proc/self/fdinfo") },
	"mount-sandbox":   func(string) error { return nested(unix.CLONE_NEWNS, "list", "/") },
	"chroot":          unix.Chroot,
	"loopback": func(string) error {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err == nil {
			_, err = net.Dial("tcp", listener.Addr().String())
		}
		return err
	},
	"check": func(string) error {
		weaker, err := ossandbox.Check()
		return cmp.Or(err, weaker)
	},
	"idle": func(string) error {
		_ = unix.Prctl(unix.PR_SET_PTRACER, unix.PR_SET_PTRACER_ANY, 0, 0, 0) // in case of Yama
		fmt.Println("ready")
		_, err := io.Copy(io.Discard, os.Stdin)
		return err
	},
	// "host" stands for Toolgate: it runs a script in a sandbox, and waits.
	"host": func(script string) error {
		cmd := exec.Command("/bin/sh", "-c", script)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		host := ossandbox.ThisHost()
		host.Secrets = []string{os.Getenv("SECRET")}
		spec, _ := host.ServerSpec(sandbox.LocalServer{Command: &server.Command{Limits: server.Limits{Folders: []string{os.Getenv("ROOT")}}}})
		process, err := ossandbox.Start(cmd, ossandbox.Options{Host: host, Spec: spec, Spawn: stdio.Spawn})
		if err == nil && process.Wait().Code != 0 {
			err = errors.New("the script failed")
		}
		if err == nil {
			process.End(0)
		}
		return err
	},
}

// landlockVariable, in a run of the tests without namespaces, holds the newest version of Landlock to use.
const landlockVariable = "TEST_LANDLOCK_VERSION"

func TestMain(m *testing.M) {
	if version := os.Getenv(landlockVariable); version != "" {
		ossandbox.LimitLandlock(number(version))
	}
	if len(os.Args) != 3 || actions[os.Args[1]] == nil {
		os.Exit(m.Run())
	}
	if err := actions[os.Args[1]](os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		syscall.Exit(exitRefused)
	}
	syscall.Exit(0) // os.Exit would wait for the race detector
}

func read(path string) error {
	content, err := os.ReadFile(path)
	if err == nil && len(content) == 0 {
		return errors.New("the file is empty")
	}
	return err
}

func number(text string) int {
	n, err := strconv.Atoi(text)
	if err != nil || n <= 0 {
		panic("not a number: " + text)
	}
	return n
}

func actionCommand(name, target string) *exec.Cmd {
	self, _ := os.Executable()
	return exec.Command(self, name, target)
}

// asNamespaceRoot gives a command every capability, in namespaces of its own.
func asNamespaceRoot(cmd *exec.Cmd, flags uintptr) *exec.Cmd {
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | flags,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	return cmd
}

func nested(flags uintptr, name, target string) error {
	return asNamespaceRoot(actionCommand(name, target), flags).Run()
}

// needIsolation skips the test if there is no sandbox, or fails it in CI. It reports whether there is
// only Landlock.
func needIsolation(t *testing.T) (landlockAlone bool) {
	t.Helper()
	weaker, err := ossandbox.Check()
	peers.Need(t, err)
	return weaker != nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// The other tests run again as each kind of user, and with each kind of sandbox.
func TestAllTestsPassForAnUnprivilegedUserAndWithLandlockAlone(t *testing.T) {
	if needIsolation(t) {
		t.Skip("the other tests have run with Landlock alone")
	}
	const forbidNamespaces = `echo 0 >/proc/sys/user/max_user_namespaces && `
	for name, c := range map[string]struct{ landlock, prefix string }{
		"an ordinary user":                   {},
		"root with Landlock":                 {"99", forbidNamespaces + "exec"},
		"an ordinary user with old Landlock": {"4", forbidNamespaces + "exec"}, // as on Ubuntu 24.04
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cmd := rerunCommand(t, c.prefix)
			cmd.Env = append(cmd.Env, landlockVariable+"="+c.landlock)
			switch ordinary := strings.Contains(name, "ordinary"); {
			// The user keeps the capability to forbid namespaces, which the sandbox takes away.
			case c.landlock != "" && ordinary:
				asNamespaceRoot(cmd, 0)
				attr := cmd.SysProcAttr
				attr.UidMappings[0].ContainerID, attr.GidMappings[0].ContainerID, attr.AmbientCaps = 1000, 1000, []uintptr{unix.CAP_SYS_RESOURCE}
			case c.landlock != "":
				asNamespaceRoot(cmd, 0)
			case os.Geteuid() != 0:
				t.Skip("the other tests already run as an unprivileged user")
			default:
				const nobody = 65534
				must(t, os.Chown(cmd.Dir, nobody, nobody))
				cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
			}
			output, err := cmd.CombinedOutput()
			if err != nil {
				t.Fatalf("%v\n%s", err, output)
			}
			if !strings.Contains(string(output), "--- PASS: TestEachKindOfProgramHasOnlyItsOwnAccess") {
				t.Skipf("there is no sandbox for this user:\n%s", output)
			}
		})
	}
}

// rerunCommand returns a command that runs the other tests from a folder that anybody can reach, after a shell's prefix.
func rerunCommand(t *testing.T, prefix string) *exec.Cmd {
	folder, err := os.MkdirTemp("", "again")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	// A file that this process had open for writing might fail with ETXTBSY.
	must(t, exec.Command("cp", actionCommand("", "").Path, folder+"/test").Run())
	cmd := exec.Command("/bin/sh", "-c", prefix+" ./test -test.v -test.skip TestAllTestsPass -test.count=1")
	cmd.Dir, cmd.Env = folder, append(os.Environ(), "TMPDIR="+folder, "HOME="+folder)
	return cmd
}
