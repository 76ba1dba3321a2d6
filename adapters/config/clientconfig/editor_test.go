package clientconfig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/fixtures/fakes/memory"
	"github.com/toolgate/toolgate/fixtures/peers/child"
	"github.com/toolgate/toolgate/fixtures/stored"
	"github.com/toolgate/toolgate/ports"
)

var _ ports.ClientConfig = (*Editor)(nil)

func TestMain(m *testing.M) {
	child.Main(m, child.Roles{"put": func(args []string) (err error) {
		e := New(args[0], memory.NewVault(), commandline.Relays{})
		for i := range 10 {
			err = errors.Join(err, e.Put(context.Background(), args[1], fmt.Sprint(args[2], "-", i), entry("a", e.home)))
			fmt.Println(i)
		}
		return err
	}})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func list(texts []string) string { return oneLine(rawjson.Encode(texts)) }

func entry(agent, home string) ports.ClientEntry {
	return ports.ClientEntry{Command: "/bin/toolgate", Args: []string{"bridge", "--agent", agent, "--server", "s", "--home", home}}
}

// workspaceFile is a file and its editor. In its texts ARGS stands for our arguments.
type workspaceFile struct {
	*Editor
	t    *testing.T
	path string
}

func saved(t *testing.T, text string) workspaceFile {
	w := workspaceFile{New(t.TempDir(), memory.NewVault(), commandline.Relays{}), t, filepath.Join(t.TempDir(), ".mcp.json")}
	must(t, os.WriteFile(w.path, []byte(strings.ReplaceAll(text, "ARGS", w.args())), 0o644))
	return w
}

func (w workspaceFile) args() string { return list(entry("a", w.home).Args) }
func (w workspaceFile) add() error   { return w.Put(w.t.Context(), w.path, "s", entry("a", w.home)) }
func (w workspaceFile) drop() error  { return w.Delete(w.t.Context(), w.path, "s", "a") }
func (w workspaceFile) check() error { return w.Check(w.t.Context(), w.path, "s", entry("a", w.home)) }

func (w workspaceFile) text() string {
	content, err := os.ReadFile(w.path)
	must(w.t, err)
	return strings.ReplaceAll(string(content), w.args(), "ARGS")
}

func (w workspaceFile) want(text string) {
	w.t.Helper()
	if diff := cmp.Diff(text, w.text()); diff != "" {
		w.t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestWhatCannotBeEditedIsLeftAlone(t *testing.T) {
	ours := func(args ports.ClientEntry) string {
		return `{"mcpServers": {"s": {"command": "x", "args": ` + list(args.Args) + `}}}`
	}
	for reason, text := range map[string]string{
		"line 3: it is not valid JSON":         "{\n\"mcpServers\": {\n\"x\": {\"env\": \"hunter2",
		"line 2: it is not valid JSON":         "{\n\"token\": hunter2}",
		"the file is not a JSON object":        "[]",
		"mcpServers is not a JSON object":      `{"mcpServers": ["hunter2"]}`,
		"the file has the same name twice":     `{"mcpServers": {}, "mcpServers": {}}`,
		"mcpServers has the same name twice":   `{"mcpServers": {"s": {}, "\u0073": {}}}`,
		"larger than 1 MiB":                    "{}" + strings.Repeat(" ", maxFileSize-1),
		"levels deep":                          strings.Repeat("[", maxFileSize),
		"line 1 was not written by Toolgate":   `{"mcpServers": {"s": {"command": "npx", "args": ["hunter2"]}}}`,
		"line 2 was not written by Toolgate":   "{\"mcpServers\":\n{\"s\": null}}",
		`belongs to the Toolgate home "/else"`: ours(entry("a", "/else")),
	} {
		w := saved(t, text)
		for _, err := range []error{w.check(), w.add(), w.drop()} {
			if err == nil || !strings.Contains(err.Error(), reason) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("got %v, want %q", err, reason)
			}
		}
		w.want(text)
	}
}

func TestAnotherAgentsEntryIsLeftAlone(t *testing.T) {
	w := saved(t, "")
	must(t, w.Put(t.Context(), w.path, "s", entry("b", w.home)))
	before := w.text()
	for _, err := range []error{w.check(), w.add(), w.drop()} {
		if !errors.Is(err, ports.ErrForeignEntry) || !strings.Contains(err.Error(), `agent "b"`) {
			t.Errorf("got %v", err)
		}
	}
	w.want(before)
}

func TestAMergedEntryStandsForEachOfItsAgentsServers(t *testing.T) {
	for entry, wantOwn := range map[string]bool{
		`"args": ["bridge", "--agent", "a"]`:                    false,
		`"args": ["bridge", "--agent", "a"], "disabled": true`:  true,
		`"args": ["bridge", "--agent", "b"]`:                    true,
		`"args": ["bridge", "--agent", "a", "--home", "/else"]`: true,
	} {
		w := saved(t, `{"mcpServers": {"all": {"command": "toolgate", `+entry+`}}}`)
		if must(t, w.add()); strings.Contains(w.text(), "ARGS") != wantOwn {
			t.Errorf("got %s", w.text())
		}
	}
}

func TestOnlyPutMakesAFileAndNothingBesideIt(t *testing.T) {
	w, dir := saved(t, ""), t.TempDir()
	w.path = filepath.Join(dir, "new", ".mcp.json")
	must(t, errors.Join(w.check(), w.drop()))
	if entries, _ := os.ReadDir(dir); len(entries) != 0 {
		t.Errorf("made %v", entries)
	}
	must(t, errors.Join(w.add(), w.drop()))
	entries, _ := os.ReadDir(filepath.Dir(w.path))
	if info, err := os.Stat(w.path); err != nil || info.Mode() != 0o600 || len(entries) != 1 {
		t.Errorf("got %v, %v among %v", info, err, entries)
	}
}

func TestLinksToTheFileAndTheHomeAreFollowed(t *testing.T) {
	w, dir := saved(t, ""), t.TempDir()
	file, home := filepath.Join(dir, "file"), filepath.Join(dir, "home")
	must(t, errors.Join(os.Symlink(w.path, file), os.Symlink(w.home, home)))
	must(t, New(home, w.vault, commandline.Relays{}).Put(t.Context(), file, "s", entry("a", home)))
	if !strings.Contains(w.text(), home) {
		t.Errorf("the link's target has %s", w.text())
	}
	must(t, w.drop())
}

func TestALinkIntoTheHomeIsNotFollowed(t *testing.T) {
	w := saved(t, "")
	link, settings := filepath.Join(t.TempDir(), ".mcp.json"), filepath.Join(w.home, "config.toml")
	must(t, os.Symlink(settings, link))
	err := New(w.home, w.vault, commandline.Relays{}).Put(t.Context(), link, "s", entry("a", w.home))
	if _, missing := os.Stat(settings); err == nil || missing == nil {
		t.Errorf("the home's own file was written: %v", err)
	}
}

func TestBackupsAreSealedAndComeBack(t *testing.T) {
	const original = "\ufeff{\"token\": \"hunter2\"}"
	w, store := saved(t, original), memory.NewStore()
	w.vault = vault.New(store, &memory.Keys{})
	store.Fail(errors.New("broken"))
	if w.add() == nil {
		t.Error("edited without a backup")
	}
	w.want(original)
	store.Fail(nil)

	for range maxBackups {
		must(t, errors.Join(w.add(), w.drop()))
	}
	previous := w.text()
	must(t, errors.Join(w.add(), w.add()))
	written, err := w.WriteBackups(t.Context(), w.path, t.TempDir())
	must(t, err)
	var kept []string
	for _, path := range written {
		content, err := os.ReadFile(path)
		must(t, err)
		kept = append(kept, string(content))
	}
	if len(kept) != maxBackups || kept[0] != original || kept[maxBackups-1] != previous {
		t.Errorf("got %q", kept)
	}
	must(t, store.View(t.Context(), func(tx ports.Tx) error {
		for key, value := range tx.Scan(string(backups), "") {
			if stored := key + string(value); strings.Contains(stored, "content") || strings.Contains(stored, ".mcp") {
				t.Errorf("stored in the clear: %q", stored)
			}
		}
		return nil
	}))
}

func TestRacingAndKilledProcessesLoseNoEntry(t *testing.T) {
	w := saved(t, "")
	var writers []*child.Process
	for i := range 6 {
		writers = append(writers, child.Start(t, "put", w.home, w.path, fmt.Sprint(i)))
	}
	writers[0].Line()
	acknowledged := 1 + len(writers[0].Kill())
	for _, writer := range writers[1:] {
		acknowledged += len(writer.Wait())
	}
	must(t, w.check())
	if got := strings.Count(w.text(), "ARGS"); got != acknowledged && got != acknowledged+1 {
		t.Errorf("%d entries of %d", got, acknowledged)
	}
}

func TestTheFirstVersionsRecordsOpen(t *testing.T) {
	stored.Opens(t, backups)
	stored.Opens(t, journals)
}
