package stderrtail_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/adapters/stderrtail"
	"github.com/toolgate/toolgate/core/server"
)

var files = server.ID{Agent: "nova", Name: "files"}

func TestAQuietServerCostsNoFile(t *testing.T) {
	dir := stderrtail.Dir(filepath.Join(t.TempDir(), "stderr"))
	dir.Writer(files)
	if text, err := dir.Read(files); text != "" || err != nil {
		t.Errorf("read %q, %v", text, err)
	}
	if _, err := os.Stat(string(dir)); !os.IsNotExist(err) {
		t.Errorf("the folder was made: %v", err)
	}
}

func TestAFloodLeavesItsLastWholeLinesInBoundedFiles(t *testing.T) {
	dir := stderrtail.Dir(t.TempDir())
	w := dir.Writer(files)
	fmt.Fprintln(w, strings.Repeat("x", 10*stderrtail.Keep))
	for i := range 3000 {
		fmt.Fprintf(w, "line %094d\n", i)
	}
	text, err := dir.Read(files)
	if err != nil || len(text) != stderrtail.Keep/100*100 || !strings.HasPrefix(text, "line ") || !strings.HasSuffix(text, "02999\n") {
		t.Errorf("read %d bytes, %v", len(text), err)
	}
	kept, _ := filepath.Glob(filepath.Join(string(dir), "nova", "*"))
	for _, path := range kept {
		if info, _ := os.Stat(path); len(kept) != 2 || info.Size() > 2*stderrtail.Keep {
			t.Errorf("%s, one of %d files, has %d bytes", path, len(kept), info.Size())
		}
	}
}

func TestForgettingAServerLeavesTheOthers(t *testing.T) {
	dir, other := stderrtail.Dir(t.TempDir()), server.ID{Agent: "nova", Name: "other"}
	fmt.Fprintln(dir.Writer(files), "one")
	fmt.Fprintln(dir.Writer(other), "two")
	for _, step := range []struct {
		forget server.ID
		left   string
	}{{files, "two\n"}, {server.ID{Agent: "nova"}, ""}} {
		err := dir.Forget(step.forget)
		first, _ := dir.Read(files)
		if second, _ := dir.Read(other); err != nil || first+second != step.left {
			t.Errorf("after %v: %q, %v", step.forget, first+second, err)
		}
	}
}
