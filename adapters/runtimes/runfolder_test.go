package runtimes_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/toolgate/toolgate/adapters/runtimes"
	"github.com/toolgate/toolgate/ports"
)

// echo is a client that gets back whatever it writes.
type echo struct {
	ports.Client
	run func()
}

func create(t *testing.T) (runtimes.RunFolders, ports.RunFolder) {
	t.Helper()
	dir, err := os.MkdirTemp("", "") // t.TempDir is too long for a socket on macOS
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	folders := runtimes.RunFolders{Dir: dir, NewClient: func(in io.Reader, out io.Writer) ports.Client {
		return echo{run: func() { _, _ = io.Copy(out, in) }}
	}}
	folder, err := folders.Create(t.Context(), "live")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = folder.Remove() })
	return folders, folder
}

func TestConnectionsAreBoundedAndEndWithTheRun(t *testing.T) {
	const limit = 3
	_, folder := create(t)
	socket, admitted := folder.Paths().Socket, make(chan struct{}, limit)
	ctx, end := context.WithCancel(t.Context())
	var all sync.WaitGroup
	defer all.Wait()
	defer end()
	all.Go(func() {
		folder.Serve(ctx, limit, func(server string) (func(ports.Client), error) {
			if server != "known" {
				return nil, errors.New("no " + server)
			}
			return func(c ports.Client) {
				admitted <- struct{}{}
				if e, ok := c.(echo); ok {
					e.run()
				}
			}, nil
		})
	})
	connect := func(server string) string {
		var out strings.Builder
		err := runtimes.ConnectToRun(t.Context(), socket, server, strings.NewReader("said"), &out)
		return fmt.Sprint(out.String(), " ", err)
	}
	if known, other := connect("known"), connect("other"); known != "said <nil>" || other != " no other" {
		t.Fatalf("got %q and %q", known, other)
	}
	<-admitted

	silent, w := io.Pipe()
	defer w.Close()
	for range limit {
		all.Go(func() { _ = runtimes.ConnectToRun(t.Context(), socket, "known", silent, io.Discard) })
		<-admitted
	}
	if got := connect("known"); !strings.Contains(got, "already has 3 connections") {
		t.Errorf("past the limit: %s", got)
	}
	end()
	all.Wait()
	if got := connect("known"); !strings.Contains(got, "that run has ended") {
		t.Errorf("after the run: %s", got)
	}
}

func TestOnlyTheFoldersOfDeadRunsAreRemoved(t *testing.T) {
	folders, _ := create(t)
	sealed := filepath.Join(folders.Dir, "dead", "state", "sealed")
	err := errors.Join(
		os.MkdirAll(filepath.Join(sealed, "inner"), 0o700), os.Chmod(sealed, 0),
		os.WriteFile(filepath.Join(folders.Dir, "dead", "lock"), nil, 0o600), os.Mkdir(filepath.Join(folders.Dir, "half-made"), 0o700),
	)
	live, sweepErr := folders.RemoveAbandoned(t.Context())
	left, _ := filepath.Glob(filepath.Join(folders.Dir, "[^.]*"))
	if err := errors.Join(err, sweepErr); err != nil || !slices.Equal(live, []string{"live"}) || len(left) != 1 {
		t.Errorf("live are %q and left are %q: %v", live, left, err)
	}
}
