package files

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantOnly(t *testing.T, path, want string) {
	t.Helper()
	got, err := os.ReadFile(path)
	must(t, err)
	info, _ := os.Stat(path)
	entries, _ := os.ReadDir(filepath.Dir(path))
	if string(got) != want || info.Mode() != FileMode || len(entries) != 1 {
		t.Errorf("got %q at %v among %v", got, info.Mode(), entries)
	}
}

func TestCreateKeepsWhatReplaceReplaces(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "file")
	must(t, Create(path, []byte("first")))
	if err := Create(path, []byte("second")); !errors.Is(err, fs.ErrExist) {
		t.Errorf("got %v", err)
	}
	wantOnly(t, path, "first")
	must(t, os.Chmod(path, 0o644))
	must(t, Replace(path, []byte("third")))
	wantOnly(t, path, "third")
}

func TestReplaceWritesThroughALinkEvenToAMissingFile(t *testing.T) {
	dir := t.TempDir()
	link := filepath.Join(dir, "link")
	must(t, os.Symlink("next", link))
	must(t, os.Symlink(filepath.Join(dir, "real", "file"), filepath.Join(dir, "next")))
	for _, content := range []string{"made", "replaced"} {
		must(t, Replace(link, []byte(content)))
		wantOnly(t, filepath.Join(dir, "real", "file"), content)
	}
}

func TestALoopOfLinksIsAnError(t *testing.T) {
	for _, target := range []string{"link", "missing/../link", "link/below"} {
		link := filepath.Join(t.TempDir(), "link")
		must(t, os.Symlink(target, link))
		if Replace(link, nil) == nil {
			t.Errorf("wrote through a link to %s", target)
		}
	}
}

func TestAbandonedWaitsDoNotPileUp(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	holder, err := OpenShared(path, os.O_RDWR|os.O_CREATE)
	must(t, err)
	defer holder.Close()
	_, err = TryLock(holder)
	must(t, err)
	before := runtime.NumGoroutine()
	for range 50 {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		if _, err := Lock(ctx, path); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("got %v", err)
		}
		cancel()
	}
	if more := runtime.NumGoroutine() - before; more > 10 {
		t.Errorf("%d goroutines are left", more)
	}
	Unlock(holder)
	unlock, err := Lock(t.Context(), path)
	must(t, err)
	if held, _ := TryLock(holder); held {
		t.Error("two holders")
	}
	unlock()
	unlock()
}

func TestWatcherSeesEveryKindOfChange(t *testing.T) {
	path, longAgo := filepath.Join(t.TempDir(), "file"), time.Now().Add(-time.Hour)
	w := Watch(path)
	for _, step := range []struct {
		name    string
		do      func() error
		changes bool
	}{
		{"still missing", func() error { return nil }, false},
		{"made", func() error { return errors.Join(Create(path, []byte("a")), os.Chtimes(path, longAgo, longAgo)) }, true},
		{"left alone", func() error { return nil }, false},
		{"replaced by its like", func() error { return errors.Join(Replace(path, []byte("b")), os.Chtimes(path, longAgo, longAgo)) }, true},
		{"made unreadable", func() error { return os.Chmod(path, 0o200) }, true},
		{"written", func() error { return os.WriteFile(path, []byte("c"), 0) }, true},
		{"written at once again", func() error { return os.WriteFile(path, []byte("d"), 0) }, true},
		{"removed", func() error { return os.Remove(path) }, true},
	} {
		before, _ := w.Revision()
		must(t, step.do())
		if after, err := w.Revision(); (after != before) != step.changes || err != nil {
			t.Errorf("%s: revision %d became %d, %v", step.name, before, after, err)
		}
	}
}
