//go:build unix

package homes_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestNamedPipesBlockNoOperation(t *testing.T) {
	f := newFixture(t)
	pipe := func(path string) {
		f.must(os.MkdirAll(filepath.Dir(path), 0o700))
		f.must(syscall.Mkfifo(path, 0o600))
	}
	record := memoryAt(f.user("graph.jsonl"))
	pipe(filepath.Join(f.usedCache(memory), "node_modules"))
	u, dir := f.open(record), f.Path(record)
	for _, name := range []string{".config", ".toolgate-data", "folder/pipe"} {
		pipe(filepath.Join(dir, name))
	}
	f.must(f.Link(dir, []string{f.user(".config/gh")}))
	f.wantError(u.call(func() { pipe(u.path) }), "not a plain file")
	f.must(u.save("graph"))
	if notes, likely := f.export(record), f.LikelyPaths(record); len(notes) != 1 || likely != nil {
		t.Errorf("pipes count as data: %q, %q", notes, likely)
	}
}
