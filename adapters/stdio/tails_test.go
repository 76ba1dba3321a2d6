package stdio_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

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
	fmt.Fprintln(tails.Writer(files), "torn hunter2")
	content, _ := os.ReadFile(path)
	if plain, _ := base64.StdEncoding.DecodeString(string(content)); strings.Contains(string(content)+string(plain), "hunter2") {
		t.Errorf("the file holds %q", content)
	}
	if err := os.Truncate(path, int64(len(content)-5)); err != nil {
		t.Fatal(err)
	}
	fmt.Fprintln(tails.Writer(files), "whole")
	if text, err := tails.Read(files); text != "whole\n" || err != nil {
		t.Errorf("read %q, %v", text, err)
	}
}

func TestAQuietServerCostsNoFile(t *testing.T) {
	dir := newTails(t)
	dir.Writer(files)
	if text, err := dir.Read(files); text != "" || err != nil {
		t.Errorf("read %q, %v", text, err)
	}
	if _, err := os.Stat(dir.Dir); !os.IsNotExist(err) {
		t.Errorf("the folder was made: %v", err)
	}
}

func TestAFloodLeavesItsLastWholeLinesInBoundedFiles(t *testing.T) {
	dir := newTails(t)
	w := dir.Writer(files)
	fmt.Fprintln(w, strings.Repeat("x", 10*stdio.MaxTail))
	for i := range 3000 {
		fmt.Fprintf(w, "line %094d\n", i)
	}
	text, err := dir.Read(files)
	if err != nil || len(text) != stdio.MaxTail/100*100 || !strings.HasPrefix(text, "line ") || !strings.HasSuffix(text, "02999\n") {
		t.Errorf("read %d bytes, %v", len(text), err)
	}
	kept, _ := filepath.Glob(filepath.Join(dir.Dir, "nova", "*"))
	for _, path := range kept {
		if info, _ := os.Stat(path); len(kept) != 2 || info.Size() > 5*stdio.MaxTail {
			t.Errorf("%s, one of %d files, has %d bytes", path, len(kept), info.Size())
		}
	}
}

func TestForgettingAServerLeavesTheOthers(t *testing.T) {
	dir, other := newTails(t), server.ID{Agent: "nova", Name: "other"}
	fmt.Fprintln(dir.Writer(files), "one")
	fmt.Fprintln(dir.Writer(other), "two")
	for _, step := range []struct {
		forget server.ID
		left   string
	}{{files, "two\n"}, {server.ID{Agent: "nova"}, ""}} {
		err := dir.Remove(step.forget)
		first, _ := dir.Read(files)
		if second, _ := dir.Read(other); err != nil || first+second != step.left {
			t.Errorf("after %v: %q, %v", step.forget, first+second, err)
		}
	}
}
