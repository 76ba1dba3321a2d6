package sandbox_test

import (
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

	"github.com/toolgate/toolgate/adapters/sandbox"
	"github.com/toolgate/toolgate/core/confine"
)

// refused is the exit code of a deed that was tried and failed.
const refused = 42

// deeds are what the test binary does when it is started with their names.
var deeds = map[string]func(target string) error{
	"read":  read,
	"list":  func(path string) error { _, err := os.ReadDir(path); return err },
	"open":  func(path string) error { _, err := os.Open(path); return err },
	"write": func(path string) error { return os.WriteFile(path, []byte("changed"), 0o600) },
	// "writable" only asks, for files that are the machine's.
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
	// "rename-unmounted" sheds all mounts of its own namespace, after which nothing is a mount point to it.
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
	"check": func(string) error { return sandbox.Check() },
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
		profile := confine.Host{Secrets: []string{os.Getenv("SECRET")}, Getenv: os.Getenv}.Server(confine.Local{Command: plain})
		process, err := sandbox.Start(cmd, profile, nil)
		if err == nil && process.Wait().Code != 0 {
			err = errors.New("the script failed")
		}
		return err
	},
}

func TestMain(m *testing.M) {
	if len(os.Args) != 3 || deeds[os.Args[1]] == nil {
		os.Exit(m.Run())
	}
	if err := deeds[os.Args[1]](os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		syscall.Exit(refused)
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
		panic("not a process id: " + text)
	}
	return n
}

func deed(name, target string) *exec.Cmd {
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
	return asNamespaceRoot(deed(name, target), flags).Run()
}

func needIsolation(t *testing.T) {
	t.Helper()
	if _, err := sandbox.Check(); err != nil && os.Getenv("CI") == "true" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip(err)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAllOfItHoldsForAnUnprivilegedUser(t *testing.T) {
	const nobody = 65534
	if needIsolation(t); os.Geteuid() != 0 {
		t.Skip("the other tests have run as one")
	}
	folder, err := os.MkdirTemp("", "nobody")
	must(t, err)
	defer os.RemoveAll(folder)
	binary, err := os.ReadFile("/proc/self/exe")
	must(t, errors.Join(err, os.Chown(folder, nobody, nobody), os.WriteFile(folder+"/test", binary, 0o755)))
	cmd := exec.Command(folder+"/test", "-test.v")
	cmd.Dir, cmd.Env = folder, append(os.Environ(), "TMPDIR="+folder, "HOME="+folder)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	if !strings.Contains(string(output), "--- PASS: TestWhatEachProfileAllows") {
		t.Skipf("only root can have namespaces here:\n%s", output)
	}
}
