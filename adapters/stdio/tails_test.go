package stdio_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/adapters/stdio"
	"github.com/toolgate/toolgate/adapters/store/keyfile"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/ports"
)

var files = server.ID{Agent: "nova", Name: "files"}

func newTails(t *testing.T) stdio.Tails {
	return stdio.Tails{Dir: filepath.Join(t.TempDir(), "stderr"), Sealer: func() (ports.Sealer, error) { return keyfile.NewSealer([32]byte{}), nil }}
}

func TestTheFileIsSealedAndATornLineSpoilsNoOther(t *testing.T) {
	tails := newTails(t)
	path := filepath.Join(tails.Dir, "nova", "files.log")
	output(tails, files, "torn hunter2")
	content, _ := os.ReadFile(path)
	if plain, _ := base64.StdEncoding.DecodeString(string(content)); strings.Contains(string(content)+string(plain), "hunter2") {
		t.Errorf("the file holds %q", content)
	}
	if err := os.Truncate(path, int64(len(content)-5)); err != nil {
		t.Fatal(err)
	}
	output(tails, files, "whole")
	if text, err := readText(tails, files); text != "whole\n" || err != nil {
		t.Errorf("read %q, %v", text, err)
	}
}

func TestAQuietServerCostsNoFile(t *testing.T) {
	dir := newTails(t)
	dir.Appender(files)
	if text, err := readText(dir, files); text != "" || err != nil {
		t.Errorf("read %q, %v", text, err)
	}
	if _, err := os.Stat(dir.Dir); !os.IsNotExist(err) {
		t.Errorf("the folder was made: %v", err)
	}
}

func TestAFloodLeavesTheStartAndItsLastWholeLinesInBoundedFiles(t *testing.T) {
	dir := newTails(t)
	dir.Appender(files)(server.LogEntry{Time: time.Now(), Kind: server.Started, Text: "started\n"})
	output(dir, files, strings.Repeat("x", 10*stdio.MaxTail))
	for i := range 3000 {
		output(dir, files, fmt.Sprintf("line %094d", i))
	}
	text, err := readText(dir, files)
	if err != nil || len(text) < stdio.MaxTail || !strings.HasPrefix(text, "started\nline ") || !strings.HasSuffix(text, "02999\n") {
		t.Errorf("read %d bytes, %v", len(text), err)
	}
	kept, _ := filepath.Glob(filepath.Join(dir.Dir, "nova", "*"))
	for _, path := range kept {
		if info, _ := os.Stat(path); len(kept) != 3 || info.Size() > 5*stdio.MaxTail {
			t.Errorf("%s, one of %d files, has %d bytes", path, len(kept), info.Size())
		}
	}
}

func TestForgettingAServerLeavesTheOthers(t *testing.T) {
	dir, other := newTails(t), server.ID{Agent: "nova", Name: "other"}
	output(dir, files, "one")
	output(dir, other, "two")
	for _, step := range []struct {
		forget server.ID
		left   string
	}{{files, "two\n"}, {server.ID{Agent: "nova"}, ""}} {
		err := dir.Remove(step.forget)
		first, _ := readText(dir, files)
		if second, _ := readText(dir, other); err != nil || first+second != step.left {
			t.Errorf("after %v: %q, %v", step.forget, first+second, err)
		}
	}
}

func output(tails stdio.Tails, id server.ID, line string) {
	tails.Appender(id)(server.LogEntry{Time: time.Now(), Kind: server.Output, Text: line + "\n"})
}

func readText(tails stdio.Tails, id server.ID) (text string, err error) {
	log, err := tails.Read(id, "")
	for _, entry := range log.Entries {
		text += entry.Text
	}
	return text, err
}

func TestAReaderThatFollowsGetsEachEntryOnceThroughRotations(t *testing.T) {
	tails := newTails(t)
	var log server.Log
	for i := range 200 {
		line := fmt.Sprintf("%02000d", i)
		output(tails, files, line)
		var err error
		if log, err = tails.Read(files, log.Cursor); err != nil || len(log.Entries) != 1 || log.Entries[0].Text != line+"\n" || log.Entries[0].Process != os.Getpid() {
			t.Fatalf("after line %d: %d entries, %v", i, len(log.Entries), err)
		}
	}
	if log, err := tails.Read(files, log.Cursor); err != nil || len(log.Entries) > 0 {
		t.Errorf("with nothing new: %d entries, %v", len(log.Entries), err)
	}
}

func TestOutputThatWasKeptWithoutTimesComesFirst(t *testing.T) {
	tails := newTails(t)
	tails.Appender(files)(server.LogEntry{Time: time.Now(), Kind: server.Started, Text: "started"})
	sealer, _ := tails.Sealer()
	old := "\n" + base64.StdEncoding.EncodeToString(sealer.Seal([]byte("old\n"), []byte(files.Key())))
	if err := os.WriteFile(filepath.Join(tails.Dir, "nova", "files.log"), []byte(old), 0o600); err != nil {
		t.Fatal(err)
	}
	if text, err := readText(tails, files); text != "old\nstarted" || err != nil {
		t.Errorf("read %q, %v", text, err)
	}
}
