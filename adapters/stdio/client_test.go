package stdio

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/ports"
)

// receiveAll keeps every frame to the end, as a receiver may.
func receiveAll(t *testing.T, in io.Reader) (all []ports.Frame) {
	t.Helper()
	for c := NewClient(in, nil); ; {
		frames, err := c.Receive()
		if errors.Is(err, io.EOF) {
			return all
		}
		if err != nil || len(frames) == 0 {
			t.Fatalf("got %d frames and %v", len(frames), err)
		}
		all = append(all, frames...)
	}
}

func texts(frames []ports.Frame) (lines []string) {
	for _, f := range frames {
		lines = append(lines, string(f.Text))
	}
	return lines
}

type filler struct{}

var fillerBlock = bytes.Repeat([]byte("x"), shortLine)

func (filler) Read(p []byte) (int, error) { return copy(p, fillerBlock), nil }

// answerOfSize is a response whose id comes last.
func answerOfSize(id string, size int) io.Reader {
	start, end := `{"result":{"a":"`, `"},"jsonrpc":"2.0","id":`+id+`}`
	return io.MultiReader(strings.NewReader(start), io.LimitReader(filler{}, int64(size-len(start)-len(end))), strings.NewReader(end))
}

func TestLinesAsClientsWriteThem(t *testing.T) {
	const stream = byteOrderMark + "a\r\n\n \t\r\nb\rc\nlast"
	for _, in := range []io.Reader{
		strings.NewReader(stream), iotest.OneByteReader(strings.NewReader(stream)), iotest.DataErrReader(strings.NewReader(stream)),
	} {
		if diff := cmp.Diff([]string{"a", "b\rc", "last"}, texts(receiveAll(t, in))); diff != "" {
			t.Error(diff)
		}
	}
}

func TestReceiveReturnsWhatHasArrivedWithoutWaitingForMore(t *testing.T) {
	c := NewClient(io.MultiReader(strings.NewReader("a\nb\nhal"), strings.NewReader("f\n")), nil)
	for _, want := range [][]string{{"a", "b"}, {"half"}} {
		frames, err := c.Receive()
		if diff := cmp.Diff(want, texts(frames)); err != nil || diff != "" {
			t.Error(err, diff)
		}
	}
}

func TestLongLinesPassWholeAmongShortOnes(t *testing.T) {
	var want []string
	for i, size := range []int{shortLine - 1, 1, shortLine, shortLine + 1, growth*shortLine - 1, growth * shortLine, 2, 5 << 20, 65 << 10, 3, shortLine} {
		want = append(want, strings.Repeat(string(rune('a'+i)), size))
	}
	for _, lineEnd := range []string{"\n", "\r\n"} {
		for _, wrap := range []func(io.Reader) io.Reader{iotest.HalfReader, iotest.DataErrReader, func(r io.Reader) io.Reader { return r }} {
			if !cmp.Equal(want, texts(receiveAll(t, wrap(strings.NewReader(strings.Join(want, lineEnd)))))) {
				t.Errorf("lines that end in %q were changed", lineEnd)
			}
		}
	}
}

// writes records each Write, and relies on its callers to take turns.
type writes [][]byte

func (w *writes) Write(p []byte) (int, error) {
	*w = append(*w, bytes.Clone(p))
	return len(p), nil
}

func TestConcurrentSendsWriteWholeLines(t *testing.T) {
	var out writes
	var senders sync.WaitGroup
	c := NewClient(nil, &out)
	short, long := "short", strings.Repeat("l", shortLine)
	for range 20 {
		senders.Go(func() { _ = c.Send([]byte(short)) })
		senders.Go(func() { _ = c.Send([]byte(long)) })
	}
	senders.Wait()
	counts := map[string]int{}
	for line := range bytes.Lines(bytes.Join(out, nil)) {
		counts[string(line)]++
	}
	if counts[short+"\n"] != 20 || counts[long+"\n"] != 20 || len(out) > 20+2*20 {
		t.Errorf("%d writes made %d kinds of line", len(out), len(counts))
	}
}

func TestAClosedStdoutIsAnErrorAndNoSignal(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	r.Close()
	defer w.Close()
	cmd := roleCommand("send")
	cmd.Stdout = w
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != sendFailed {
		t.Errorf("got %v", err)
	}
}

func FuzzFramingIgnoresHowTheBytesArrive(f *testing.F) {
	f.Add("a\r\n\nb", uint16(shortLine-2))
	f.Fuzz(func(t *testing.T, text string, lead uint16) {
		text = strings.Repeat("x", int(lead)) + text
		var want []string
		for line := range strings.SplitSeq(text, "\n") {
			if line = strings.TrimPrefix(line, byteOrderMark); strings.Trim(line, " \t\r") != "" {
				want = append(want, strings.TrimSuffix(line, "\r"))
			}
		}
		if !cmp.Equal(want, texts(receiveAll(t, iotest.HalfReader(strings.NewReader(text))))) {
			t.Error("the lines differ")
		}
	})
}
