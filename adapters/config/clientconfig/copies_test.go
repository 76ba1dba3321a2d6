package clientconfig

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

func TestCopiesOfASecretAreFoundOnlyInTheKnownPlaces(t *testing.T) {
	const key, escaped = `pa"ss/w&rd-12345`, `pa\"ss\/w&rd-12345`
	home := t.TempDir()
	for name, content := range map[string]string{
		".claude.json": "{}", ".claude.json.backup": key, ".claude/backups/.claude.json.backup.17": escaped, ".claude/backups/.claude.json.backup.18": "{}",
		".cursor/mcp.json": key, ".cursor/mcp.json~": `pa\"ss/w\u0026rd-12345`, ".cursor/mcp copy.json": key, ".cursor/notes.txt": key,
		".config/Cursor/User/History/a1/entries.json": `{"resource":"file:///home/ada/.cursor/mcp.json"}`, ".config/Cursor/User/History/a1/Xy.json": key,
		".config/Code/User/History/b2/entries.json": `{"resource":"file:///home/ada/.env"}`, ".config/Code/User/History/b2/Zz": key,
	} {
		path := filepath.Join(home, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	machine := &Machine{system: System{OS: "linux", Home: home, Getenv: func(string) string { return "" }}}
	configs := []ports.ClientPlace{{Client: "claude-code", Path: filepath.Join(home, ".claude.json")}, {Client: "cursor", Path: filepath.Join(home, ".cursor/mcp.json")}}
	var got []string
	for _, found := range machine.Copies(t.Context(), configs, []secret.Text{secret.New("in none of them"), secret.New(key)}) {
		if !cmp.Equal(found.Secrets, []int{1}) || found.InUse != (found.Path == found.Of.Path) {
			t.Errorf("got %+v", found)
		}
		got = append(got, found.Of.Client+" "+filepath.ToSlash(strings.TrimPrefix(found.Path, home)))
	}
	want := []string{
		"cursor /.cursor/mcp.json", "claude-code /.claude.json.backup", "claude-code /.claude/backups/.claude.json.backup.17",
		"cursor /.cursor/mcp copy.json", "cursor /.cursor/mcp.json~", "cursor /.config/Cursor/User/History/a1/Xy.json",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestASecretIsFoundInTheFileFromWhichAClientTakesVariables(t *testing.T) {
	home := t.TempDir()
	machine := &Machine{system: System{OS: "linux", Home: home, Getenv: func(string) string { return "" }}}
	for client, name := range map[string]string{"goose": ".config/goose/secrets.yaml", "continue": ".continue/.env"} {
		path := filepath.Join(home, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, []byte("KEY: secret-12345"), 0o600))
		configs := []ports.ClientPlace{{Client: client, Path: filepath.Join(filepath.Dir(path), "config.yaml")}}
		if found := machine.Copies(t.Context(), configs, []secret.Text{secret.New("secret-12345")}); len(found) != 1 || found[0].Path != path || !found[0].OfValues {
			t.Errorf("%s: got %+v", client, found)
		}
	}
}
