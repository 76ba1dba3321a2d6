package sse_test

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"regexp"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/mcp/sse"
)

var roomy = sse.Limits{Max: 64 << 20}

// transcript is each event as "type|id|data", and then the last id.
func transcript(source io.Reader) (lines []string) {
	r := sse.NewReader(source, roomy)
	defer r.Release()
	for {
		event, err := r.Next()
		if err != nil {
			return append(lines, r.LastID())
		}
		lines = append(lines, event.Type+"|"+r.LastID()+"|"+string(event.Data))
	}
}

var framings = map[string][]string{
	"data: a\n\n":                                     {"message||a", ""},
	"id: 1\r\ndata:\r\n\r\ndata: a\r\n\r\n":           {"message|1|a", "1"},
	"data: a\rdata: b\r\rdata: c\r\n\n":               {"message||a\nb", "message||c", ""},
	"data: a\n\rdata: b\n\n":                          {"message||a", "message||b", ""},
	"\ufeffdata:a\n\n\ufeffdata:b\n\n":                {"message||a", ""},
	"\ufeff\ndata:a\n\n":                              {"message||a", ""},
	": note\ndata:  a: b \n:\ndata\ndata:c\n\n":       {"message|| a: b \n\nc", ""},
	"event: endpoint\ndata: /m\n\ndata: a\n\n":        {"endpoint||/m", "message||a", ""},
	"event: lost\n\ndata: a\n\n":                      {"message||a", ""},
	"Data: x\ndata : x\ndatadatadata: x\ndata: a\n\n": {"message||a", ""},
	"id: 1\n\nid: 2\x00\ndata: a\n\nid\n\n":           {"message|1|a", ""},
	"id: 1\n\nid: 2\ndata: cut\n":                     {"1"},
}

func TestFramingAtEverySplit(t *testing.T) {
	for text, want := range framings {
		for at := range len(text) + 1 {
			got := transcript(iotest.DataErrReader(io.MultiReader(strings.NewReader(text[:at]), strings.NewReader(text[at:]))))
			if diff := gocmp.Diff(want, got); diff != "" {
				t.Fatalf("%q split at %d:\n%s", text, at, diff)
			}
		}
	}
}

func TestAnEventEndedByCRDoesNotWaitForMore(t *testing.T) {
	r := sse.NewReader(io.MultiReader(strings.NewReader("data: a\r\r"), iotest.ErrReader(io.ErrNoProgress)), roomy)
	if event, err := r.Next(); string(event.Data) != "a" || r.Ended() {
		t.Errorf("got %q, %v, ended = %v", event.Data, err, r.Ended())
	}
}

func TestRetryAndIDOutliveAConnection(t *testing.T) {
	for value, want := range map[string]time.Duration{
		"0": 0, "1500": 1500 * time.Millisecond, "99999999999999999999999": (1<<31 - 1) * time.Millisecond,
		"": 7 * time.Millisecond, "-1": 7 * time.Millisecond, "1.5": 7 * time.Millisecond,
	} {
		r := sse.NewReader(strings.NewReader("retry: 7\nid: a\n\nretry: "+value+"\nid: b\ndata: cut"), roomy)
		if _, err := r.Next(); !errors.Is(err, io.EOF) {
			t.Fatal(err)
		}
		r.Resume(strings.NewReader("\ufeffdata: x\n\n"))
		event, _ := r.Next()
		if wait, asked := r.Retry(); wait != want || !asked || r.LastID() != "a" || string(event.Data) != "x" {
			t.Errorf("retry %q: waits %v after id %q and data %q", value, wait, r.LastID(), event.Data)
		}
	}
}

func TestAnIDTooLongToKeepLeavesNone(t *testing.T) {
	for size, want := range map[int]int{8 << 10: 8 << 10, 8<<10 + 1: 0} {
		if got := transcript(strings.NewReader("id: a\n\nid: " + strings.Repeat("x", size) + "\n\n")); len(got[0]) != want {
			t.Errorf("an id of %d bytes left one of %d", size, len(got[0]))
		}
	}
}

func TestDataAtTheLimitPassesAndMoreOverflowsAlone(t *testing.T) {
	data := strings.Repeat("0123456789", 500_000)
	var overflow []byte
	var reserved int
	r := sse.NewReader(strings.NewReader("data: "+data+"\n\ndata: "+data+"\ndata\n\ndata: small\n\n"), sse.Limits{
		Max: len(data), Large: len("small"),
		Overflow: func(part []byte) { overflow = append(overflow, part...) },
		Reserve:  func() error { reserved++; return nil },
	})
	for i, want := range []string{data, "", "small"} {
		if event, err := r.Next(); err != nil || string(event.Data) != want || event.TooLarge != (want == "") {
			t.Fatalf("event %d: %d bytes, too large = %v, %v", i, len(event.Data), event.TooLarge, err)
		}
	}
	if string(overflow) != data+"\n" || reserved != 2 {
		t.Errorf("%d bytes overflowed, %d reservations", len(overflow), reserved)
	}
}

var lineEnd = regexp.MustCompile("\r\n|\r|\n")

// plainTranscript follows the standard step by step, on a whole text.
func plainTranscript(text string) (events []string) {
	var data, kind, id, lastID string
	lines := lineEnd.Split(strings.TrimPrefix(text, "\ufeff"), -1)
	for _, line := range lines[:max(len(lines)-1, 0)] {
		name, value, _ := strings.Cut(line, ":")
		switch value = strings.TrimPrefix(value, " "); {
		case line == "":
			if len(data) > 1 {
				events = append(events, cmp.Or(kind, "message")+"|"+id+"|"+data[:len(data)-1])
			}
			data, kind, lastID = "", "", id
		case name == "data":
			data += value + "\n"
		case name == "event":
			kind = value
		case name == "id" && !strings.Contains(value, "\x00"):
			id = value
		}
	}
	return append(events, lastID)
}

func FuzzReaderAgreesWithTheStandard(f *testing.F) {
	for text := range framings {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = text[:min(len(text), 8<<10)]
		for _, source := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			if diff := gocmp.Diff(plainTranscript(text), transcript(source)); diff != "" {
				t.Fatalf("%q:\n%s", text, diff)
			}
		}
	})
}

func BenchmarkReader(b *testing.B) {
	for name, text := range map[string]string{
		"one 10 MiB line":    "data: " + strings.Repeat("x", 10<<20) + "\n\n",
		"10 MiB of CR lines": strings.Repeat("data: xxx\r", 1<<20) + "\r",
	} {
		b.Run(name, func(b *testing.B) {
			stream := []byte(text)
			b.SetBytes(int64(len(stream)))
			for b.Loop() {
				r := sse.NewReader(bytes.NewReader(stream), roomy)
				if _, err := r.Next(); err != nil {
					b.Fatal(err)
				}
				r.Release()
			}
		})
	}
}
