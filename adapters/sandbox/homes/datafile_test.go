package homes_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/adapters/sandbox/homes"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

// fakeServer does to a data file what a server would.
type fakeServer struct {
	f    *fixture
	file *homes.DataFile
	path string
}

func memoryAt(path string) server.Record {
	return localServer("MEMORY_FILE_PATH=" + path + " npx -y " + memory)
}

func (f *fixture) open(record server.Record) fakeServer {
	f.t.Helper()
	file, err := f.DataFile(record)
	f.must(err)
	path := file.Command(*record.Command).Getenv("MEMORY_FILE_PATH")
	if !strings.HasPrefix(path, f.Path(record)+"/") {
		f.t.Fatalf("the server is pointed to %s, outside its home", path)
	}
	return fakeServer{f, file, path}
}

func (u fakeServer) call(work func()) error {
	commit, err := u.file.Begin()
	if err != nil {
		return err
	}
	work()
	return commit()
}

func (u fakeServer) read() (content string) {
	u.f.t.Helper()
	u.f.must(u.call(func() {
		text, _ := os.ReadFile(u.path)
		content = string(text)
	}))
	return content
}

func (u fakeServer) save(content string) error {
	return u.call(func() { u.f.write(u.path, "", content) })
}

func (f *fixture) wantError(err error, part string) {
	f.t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		f.t.Errorf("got %v, want an error with %q", err, part)
	}
}

func TestANamedFileAndItsCopyStayInSync(t *testing.T) {
	for _, name := range []string{"graph.jsonl", "link.jsonl", ".toolgate/workspaces/default/.toolgate-notes.jsonl"} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.must(os.Symlink("graph.jsonl", f.user("link.jsonl")))
			target := f.user(strings.Replace(name, "link", "graph", 1))
			u := f.open(memoryAt(f.user(name)))
			if _, err := os.Stat(target); u.read() != "" || err == nil {
				t.Error("reading made or found a file")
			}
			f.must(u.save("one"))
			f.wantFiles(target, ".", "one")

			f.write(target, "", "two")
			f.must(os.Chmod(target, 0o640))
			if got := u.read(); got != "two" {
				t.Errorf("after an edit, the server reads %q", got)
			}
			f.must(u.save("three"))
			f.wantFiles(target, ".", "three")
			if info, err := os.Stat(target); err != nil || info.Mode() != 0o640 {
				t.Errorf("the mode changed: %v, %v", info, err)
			}
			if f.must(os.Remove(target)); u.read() != "" {
				t.Error("a deleted file came back")
			}
		})
	}
}

func TestEveryNameOfAFileHasOneLock(t *testing.T) {
	f := newFixture(t)
	f.must(os.Symlink("graph.jsonl", f.user("link.jsonl")))
	other := memoryAt(f.user("link.jsonl"))
	other.Agent = "other"
	if a, b := f.open(memoryAt("~/graph.jsonl")).file.Lock(), f.open(other).file.Lock(); a != b {
		t.Errorf("the locks are %q and %q", a, b)
	}
}

func TestAChangeThatCannotBeSavedFailsAndIsDropped(t *testing.T) {
	f := newFixture(t)
	u := f.open(memoryAt(f.user("missing/graph.jsonl")))
	f.wantError(u.save("one"), "missing/graph.jsonl")
	if got := u.read(); got != "" {
		t.Errorf("the server reads %q", got)
	}
	f.wantError(u.call(func() {
		f.write(u.path, "", "ours")
		f.write(f.user("missing"), "graph.jsonl", "theirs")
	}), "another program changed")
	f.wantFiles(f.user("missing"), "graph.jsonl", "theirs")
}

func TestOnlyTheUserNamesAFileForAPublishersCommand(t *testing.T) {
	f := newFixture(t)
	f.write(f.UserHome, "graph.jsonl", "the user's")
	record := memoryAt(f.user("graph.jsonl"))
	record.Command.Author = server.Publisher
	if got := f.open(record).read(); got != "" {
		t.Errorf("the publisher's value gave it %q", got)
	}
	record.Command.Typed = []secret.Text{secret.New(f.user("graph.jsonl"))}
	if got := f.open(record).read(); got != "the user's" {
		t.Errorf("the typed value gave it %q", got)
	}
}

func TestNoDataFileIsInToolgatesHome(t *testing.T) {
	f := newFixture(t)
	f.must(os.Symlink(filepath.Join(f.Dir, "keyfile"), f.user("link")))
	for _, name := range []string{".toolgate/keyfile", "link", ".toolgate/workspaces/other/graph.jsonl", ".toolgate/workspaces/default/../../keyfile"} {
		_, err := f.DataFile(memoryAt(f.UserHome + "/" + name))
		f.wantError(err, "in Toolgate's home")
	}
}

func TestAPlantedLinkCannotRedirectTheDataFile(t *testing.T) {
	f := newFixture(t)
	f.write(f.UserHome, "canary", "secret")
	inWorkspace := filepath.Join(f.Workspace("default"), "graph.jsonl")
	f.must(os.Symlink(f.user("canary"), inWorkspace))
	_, err := f.DataFile(memoryAt(inWorkspace))
	f.wantError(err, "leads out of the workspace")

	u := f.open(memoryAt(f.user("graph.jsonl")))
	f.wantError(u.call(func() { f.must(os.Symlink(f.user("canary"), u.path)) }), "not a plain file")
	f.must(u.save("graph"))
	f.must(os.Remove(f.user("graph.jsonl")))
	f.must(os.Symlink("canary", f.user("graph.jsonl")))
	f.wantError(u.save("overwritten"), "now leads to")
	f.wantFiles(f.user("canary"), ".", "secret")
}

func TestANamedFileHas256MiBAtMost(t *testing.T) {
	f := newFixture(t)
	u := f.open(memoryAt(f.user("graph.jsonl")))
	f.write(f.UserHome, "graph.jsonl", "")
	f.must(os.Truncate(f.user("graph.jsonl"), 256<<20+1))
	f.wantError(u.save("graph"), "larger than 256 MiB")
}

func TestAServerThatWasHandedOverKeepsTheCataloguesFile(t *testing.T) {
	f := newFixture(t)
	f.write(f.Workspace("first"), ".toolgate-notes.jsonl", "graph")
	file := filepath.Join(f.Workspace("first"), ".toolgate-notes.jsonl")
	record := memoryAt(file)
	record.Command.Author, record.Command.Typed = server.Publisher, []secret.Text{secret.New(file)}
	_, err := f.DataFile(record)
	f.wantError(err, "in Toolgate's home")
	// It is first shared by its owner, and then handed over.
	for _, record.Owner = range []string{"first", ""} {
		if got := f.open(record).read(); got != "graph" {
			t.Errorf("the server reads %q", got)
		}
	}
}
