package homes_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/server"
)

// export exports a server's data, and checks that a dry run gives the same notes and changes nothing.
func (f *fixture) export(record server.Record) []string {
	f.t.Helper()
	before := f.contents(f.UserHome)
	planned := f.Export(record, true)
	if diff := cmp.Diff(before, f.contents(f.UserHome)); diff != "" {
		f.t.Error("the dry run changed files:", diff)
	}
	notes := f.Export(record, false)
	if diff := cmp.Diff(planned, notes); diff != "" {
		f.t.Error("the dry run said otherwise:", diff)
	}
	return notes
}

func (f *fixture) importData(record server.Record) []string {
	f.t.Helper()
	notes, err := f.Import(f.t.Context(), record)
	f.must(err)
	return notes
}

// memoryInUsersNpx returns Memory's record and the folder of its script in the user's npx folder.
func (f *fixture) memoryInUsersNpx(pairs ...string) (record server.Record, dist string) {
	dist = filepath.Join(npxFolder(f.user(".npm"), memory), memoryDist)
	f.write(dist, pairs...)
	return localServer("npx -y " + memory), dist
}

func TestTheMemoryServersFileIsExportedAndImported(t *testing.T) {
	f := newFixture(t)
	record, dist := f.memoryInUsersNpx("memory.jsonl", "one")
	u := f.open(record)
	f.must(u.save("two"))
	if notes := f.importData(record); notes != nil || u.read() != "two" {
		t.Errorf("an unchanged file was taken in again: %v", notes)
	}
	f.wantNotes(f.export(record), f.Path(record), "put back "+dist+"/memory.jsonl", "memory.jsonl.before-undo")
	f.wantFiles(dist, "memory.jsonl", "two", "memory.jsonl.before-undo", "one")
	f.wantNotes(f.export(record), "is up to date")

	f.write(dist, "memory.jsonl", "three")
	f.wantNotes(f.export(record), "is newer")
	f.wantNotes(f.importData(record), "a copy of "+dist, "memory.jsonl.toolgate-moved")
	f.wantFiles(f.Path(record), memoryFile, "three", memoryFile+".toolgate-moved", "two")
}

func TestWhenBothCopiesChangedTheNewerIsUsedAndBothAreKept(t *testing.T) {
	f := newFixture(t)
	record, dist := f.memoryInUsersNpx("memory.jsonl", "one")
	u := f.open(record)
	f.write(dist, "memory.jsonl", "ungated")
	f.must(u.save("gated"))
	f.wantNotes(f.importData(record), "stays in "+dist)
	f.wantFiles(f.Path(record), memoryFile, "gated")

	f.write(dist, "memory.jsonl", "ungated again")
	f.wantNotes(f.importData(record), "is kept as")
	f.wantFiles(f.Path(record), memoryFile, "ungated again", memoryFile+".toolgate-moved", "gated")
}

func TestExportFromTheOldCacheUsesTheFileNameInTheServersScript(t *testing.T) {
	f := newFixture(t)
	record, dist := f.memoryInUsersNpx("index.js", "'memory.json'")
	f.write(f.usedCache(memory), memoryDist+"memory.json", "graph")
	f.export(record)
	f.wantFiles(dist, "index.js", "'memory.json'", "memory.json", "graph")
}

func TestExportSaysWhatItCannotPutBack(t *testing.T) {
	f, record := newFixture(t), localServer("npx -y "+memory)
	f.must(f.open(record).save("graph"))
	f.wantNotes(f.export(record), "cannot put back "+filepath.Join(f.Path(record), memoryFile), "set MEMORY_FILE_PATH")
	f.wantNotes(f.export(server.Record{ID: record.ID}), f.Path(record), "has been removed")
	f.wantNotes(f.export(memoryAt(f.user("graph.jsonl"))), "its data file is "+f.user("graph.jsonl"))
}

func TestOtherFilesAreExportedUnlessSomethingIsInTheWay(t *testing.T) {
	f, record := newFixture(t), localServer("acme")
	dir := f.prepare(record)
	f.env["XDG_DATA_HOME"] = f.user("data")
	f.write(f.UserHome, ".config/acme-mcp/db", "the user's")
	f.write(dir, ".acme/a/b", "one", ".config/acme/c", "two", ".local/share/acme/d", "three", ".config/acme-mcp/db-wal", "the server's",
		".cache/e", "", ".bash_profile", "", ".config/autostart/f", "", ".Rprofile", "", "CLAUDE.md", "", ".git/config", "")
	f.must(f.Link(dir, []string{f.user(".kube"), f.user(".acme/given")}))
	f.must(os.Symlink("/etc/passwd", filepath.Join(dir, ".acme/link")))
	f.wantNotes(f.export(record), f.user(".config/acme-mcp")+" is in the way", "check "+dir+"/.bash_profile")
	f.must(os.RemoveAll(f.Dir))
	f.wantFiles(f.UserHome, ".acme/a/b", "one", ".config/acme/c", "two", "data/acme/d", "three", ".config/acme-mcp/db", "the user's")
}

func TestOtherFilesAreExportedAndImported(t *testing.T) {
	f, record := newFixture(t), localServer("acme")
	dir := f.prepare(record)
	f.write(dir, ".acme/db", "one")
	f.export(record)
	f.write(f.UserHome, ".acme/db", "two")
	f.wantNotes(f.importData(record), "a copy of "+f.user(".acme"))
	f.wantFiles(dir, ".acme/db", "two", ".acme.toolgate-moved/db", "one")

	f.write(dir, ".acme/db", "three")
	f.export(record)
	f.must(os.RemoveAll(f.Dir))
	f.wantFiles(f.UserHome, ".acme/db", "three", ".acme.before-undo/db", "two")
}

func TestATooLargeTreeIsNotExported(t *testing.T) {
	f, record := newFixture(t), localServer("acme")
	dir := f.prepare(record)
	f.write(dir, ".acme/"+strings.Repeat("deep/", 70)+"a", "", "acme.db", "")
	f.must(os.Truncate(filepath.Join(dir, "acme.db"), 1<<30+1))
	f.wantNotes(f.Export(record, false), "cannot put back "+dir+"/.acme (it has more than", "cannot put back "+dir+"/acme.db (it has more than")
}

func TestAnExportedFileKeepsTheModeOfTheOneThatItReplaces(t *testing.T) {
	f := newFixture(t)
	record, dist := f.memoryInUsersNpx("memory.jsonl", "one")
	path := filepath.Join(dist, "memory.jsonl")
	f.must(os.Chmod(path, 0o644))
	before, err := os.Stat(path)
	f.must(err)
	f.must(f.open(record).save("two"))
	f.export(record)
	if after, err := os.Stat(path); err != nil || after.Mode() != before.Mode() {
		t.Errorf("got %v, %v", after, err)
	}
}

func TestAHomeFollowsItsScriptToAnotherFolder(t *testing.T) {
	f := newFixture(t)
	from, to := localServer("node /shop/mcp.js"), localServer("node /store/mcp.js")
	f.write(f.Path(from), "notes", "kept")
	f.write(f.Path(to), "notes", "of a trial")
	f.must(f.Move(from, to))
	f.must(f.Move(from, to))
	f.wantFiles(f.Path(to), "notes", "kept")
}
