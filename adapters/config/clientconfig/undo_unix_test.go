//go:build unix

package clientconfig

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/toolgate/toolgate/adapters/internal/files"
)

const oneServer = `{"mcpServers": {"é": {"command": "x", "args": []}}}`

func statOf(t *testing.T, path string) (mode fs.FileMode, user, group uint32) {
	t.Helper()
	info, err := os.Stat(path)
	must(t, err)
	stat, _ := info.Sys().(*syscall.Stat_t)
	return info.Mode().Perm(), stat.Uid, stat.Gid
}

func TestAConfigKeepsItsModeAndIsNoMoreOpenOnceItsSecretsAreBack(t *testing.T) {
	for _, c := range []struct{ before, meanwhile, after fs.FileMode }{
		{0o644, 0o644, 0o644}, {0o664, 0o664, 0o664}, {0o400, 0o400, 0o400}, {0o600, 0o644, 0o600}, {0o644, 0o600, 0o600},
	} {
		config := configOf(t, "cursor", oneServer)
		must(t, os.Chmod(config.path, c.before))
		config.takeOver()
		if mode, _, _ := statOf(t, config.path); mode != c.before {
			t.Errorf("set-up changed %o to %o", c.before, mode)
		}
		must(t, os.Chmod(config.path, c.meanwhile))
		config.undo()
		if mode, _, _ := statOf(t, config.path); mode != c.after {
			t.Errorf("%o: got %o", c, mode)
		}
	}
}

// movedTo returns a config that does not exist yet.
func movedTo(t *testing.T, top, name string) clientFile {
	c := configOf(t, "cursor", "")
	c.path = filepath.Join(top, name)
	c.file.path = c.path
	return c
}

func TestRootLeavesAUsersFilesTheirs(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give a file away")
	}
	top := t.TempDir()
	old, made := configOf(t, "cursor", oneServer), movedTo(t, top, "a/b/mcp.json")
	must(t, os.Chown(old.path, 1234, 5678))
	must(t, os.Chown(top, 1234, 5678))
	made.takeOver("new")
	for _, step := range []func(){func() { old.takeOver() }, func() { old.undo() }} {
		step()
		for _, path := range []string{old.path, made.path, filepath.Join(top, "a/b"), filepath.Join(top, "a")} {
			if _, user, group := statOf(t, path); user != 1234 || group != 5678 {
				t.Errorf("%s belongs to %d:%d", path, user, group)
			}
		}
	}
}

func TestUndoRemovesWhatSetUpMadeUnlessItIsInUse(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(c clientFile)
		left      string
	}{
		"nothing":           {func(clientFile) {}, ""},
		"it was saved anew": {func(c clientFile) { c.userEdits("{", "{\n") }, ""},
		"it was deleted":    {func(c clientFile) { must(t, os.Remove(c.path)) }, ""},
		"a new setting":     {func(c clientFile) { c.userEdits("{", `{"theme": 1,`) }, "a/b/mcp.json"},
		"a new comment":     {func(c clientFile) { c.userEdits("{", "{ // mine") }, "a/b/mcp.json"},
		"another file":      {func(c clientFile) { must(t, os.WriteFile(c.path+".x", nil, 0o600)) }, "a/b/mcp.json.x"},
	} {
		top := t.TempDir()
		config := movedTo(t, top, "a/b/mcp.json")
		config.takeOver("new")
		c.meanwhile(config)
		config.undo()
		last := ""
		must(t, fs.WalkDir(os.DirFS(top), ".", func(path string, _ fs.DirEntry, err error) error {
			if path != "." {
				last += " " + path
			}
			return err
		}))
		if want := map[bool]string{true: " a a/b " + c.left}[c.left != ""]; last != want {
			t.Errorf("after %s, these are left: %s", name, last)
		}
	}
}

func TestALinkedConfigStaysLinked(t *testing.T) {
	target := configOf(t, "cursor", oneServer)
	must(t, os.Chmod(target.path, 0o644))
	c := movedTo(t, t.TempDir(), "mcp.json")
	must(t, os.Symlink(target.path, c.path))
	c.takeOver()
	target.means(`{"mcpServers": {"é": {"command": "tg", "args": ["proxy", "` + c.entries()[0].Name + `"]}}}`)
	c.undo()
	target.want(oneServer)
	if link, err := os.Readlink(c.path); err != nil || link != target.path {
		t.Errorf("the link leads to %q: %v", link, err)
	}
	if mode, _, _ := statOf(t, target.path); mode != 0o644 {
		t.Errorf("the mode is %o", mode)
	}
}

func TestUndoBringsTheEncodingBackAlsoAfterOtherChanges(t *testing.T) {
	for _, mark := range []string{"\xef\xbb\xbf", "\xff\xfe", "\xfe\xff"} {
		for _, later := range []string{"", "// later\n"} {
			before, err := files.EncodeText([]byte(oneServer), []byte(mark))
			must(t, err)
			c := configOf(t, "cursor", string(before))
			c.takeOver()
			c.userEdits("", later)
			c.undo()
			if text, _ := files.DecodeText([]byte(c.text())); string(text) != later+oneServer || c.text()[:len(mark)] != mark {
				t.Errorf("%q, then %q: got %q", mark, later, c.text())
			}
		}
	}
}
