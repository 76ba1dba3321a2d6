//go:build unix

package stdio

import (
	"bytes"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// blockingPair is a stream as a client in another language hands it over.
func blockingPair(t *testing.T) (ours, theirs *os.File) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		t.Fatal(err)
	}
	ours, theirs = os.NewFile(uintptr(fds[0]), "ours"), os.NewFile(uintptr(fds[1]), "theirs")
	t.Cleanup(func() { closeAll(ours, theirs) })
	return ours, theirs
}

func TestStdinIsLeftAsItWasFound(t *testing.T) {
	ours, theirs := blockingPair(t)
	cmd := roleCommand("repeat")
	cmd.Stdin = theirs
	_, _ = io.WriteString(ours, "{}\n")
	output, err := cmd.Output()
	flags, _ := unix.FcntlInt(theirs.Fd(), unix.F_GETFL, 0)
	if err != nil || string(output) != "{}\n" || flags&unix.O_NONBLOCK != 0 {
		t.Errorf("got %q, %v, flags %#x", output, err, flags)
	}
}

func TestOneSocketMayBeBothStdinAndStdout(t *testing.T) {
	ours, theirs := blockingPair(t)
	cmd := roleCommand("repeat")
	cmd.Stdin, cmd.Stdout = theirs, theirs
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	_ = theirs.Close()
	line := []byte(strings.Repeat("x", 2<<20) + "\n") // more than the socket holds
	_, _ = ours.Write(line)
	if got, _ := io.ReadAll(ours); cmd.Wait() != nil || !bytes.Equal(got, line) {
		t.Errorf("%d of %d bytes came back", len(got), len(line))
	}
}
