//go:build unix

package packages

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/adapters/stdio"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

// fakeMachine has a Node and an npm that install one script. The scripts in fixtures/e2e/scripts use the real ones.
type fakeMachine struct {
	*Folder
	t        *testing.T
	bin      string
	installs int
}

func newMachine(t *testing.T) *fakeMachine {
	m := &fakeMachine{t: t, bin: t.TempDir()}
	environ := []string{"PATH=" + m.bin + ":/usr/bin:/bin"}
	m.Folder = &Folder{
		Dir: t.TempDir(), UserHome: t.TempDir(), Environ: environ, Inherited: environ, Spawn: stdio.Spawn, Progress: func(server.Record, string) {},
		Confined: func(context.Context, server.Record, []string, []string) Spawn { return stdio.Spawn },
		Find: func(command *server.Command) (string, error) {
			found, err := stdio.FindProgram(command, environ)
			return found.Path, err
		},
	}
	installNode(t, m.bin, "115")
	return m
}

func installNode(t *testing.T, bin, abi string) {
	write(t, filepath.Join(bin, "node"), `#!/bin/sh`+"\n"+`echo '{"path":"'$0'","abi":"`+abi+`"}'`)
	write(t, filepath.Join(bin, "npx"), "")
	write(t, filepath.Join(bin, "npm"), "#!/bin/sh\nmkdir -p node_modules/a && echo '#!/usr/bin/env -S node --no-warnings' >node_modules/a/a.js")
}

func recordOf(name, lock string, builds bool) server.Record {
	command := server.NewCommand([]string{"npx", "-y", "a", "argument"})
	launch, _ := scan.ParseLauncherCommand(&command)
	command.Package = server.Package{Request: launch.Digest(), Name: "a", Version: "1.0.0", Lock: lock, Builds: builds}
	return server.Record{ID: server.ID{Agent: "default", Name: name}, Command: &command}
}

func (m *fakeMachine) open(record server.Record) ports.Installation {
	m.t.Helper()
	installation, err := m.Open(m.t.Context(), record, func() (server.PackageLock, error) {
		m.installs++
		return server.PackageLock{Text: `{"packages":{"node_modules/a":{"bin":{"a":"a.js"}}}}`}, nil
	})
	if err != nil {
		m.t.Fatal(err)
	}
	m.t.Cleanup(installation.Release)
	return installation
}

func (m *fakeMachine) sweep(records []server.Record, dropped ...string) {
	m.t.Helper()
	if kept, err := m.RemoveUnused(records, dropped); err != nil || kept != nil {
		m.t.Fatal(kept, err)
	}
}

func TestAServerStartsOnTheTerminalsNodeWithoutItsLaunchersLogin(t *testing.T) {
	m, record, nvm := newMachine(t), recordOf("a", "lock", false), t.TempDir()
	installNode(t, nvm, "127")
	record.Command.Fallback = []string{nvm}
	record.Command.Env = []server.Variable{{Name: "npm_config_//a.test/:_authToken", Value: secret.New("login")}, {Name: "API_KEY", Value: secret.New("key")}}
	got := m.open(record)
	want := nvm + "/node --no-warnings " + got.Code[0] + "/node_modules/a/a.js argument"
	if line := strings.Join(got.Command.Words(), " "); line != want || len(got.Command.Env) != 1 || got.Command.Getenv("API_KEY") != "key" {
		t.Errorf("got %s with %v, want %s with API_KEY alone", line, got.Command.Env, want)
	}
}

func TestOnlyAPackageThatBuildsIsInstalledForEachServerAndNode(t *testing.T) {
	for builds, want := range map[bool]int{false: 1, true: 3} {
		m := newMachine(t)
		for _, name := range []string{"a", "a", "b"} {
			m.open(recordOf(name, "lock", builds))
		}
		installNode(t, m.bin, "1270")
		if m.open(recordOf("a", "lock", builds)); m.installs != want {
			t.Errorf("with builds %v: %d installs, want %d", builds, m.installs, want)
		}
	}
}

func TestAnUnconfinedServerSharesItsCodeWithNobody(t *testing.T) {
	m, unconfined := newMachine(t), recordOf("b", "lock", false)
	unconfined.Command.Limits.Unconfined = true
	if shared := m.open(recordOf("a", "lock", false)).Code[0]; m.open(unconfined).Code[0] == shared {
		t.Errorf("it can write to %s", shared)
	}
}

func TestAnInstallationThatWasCutShortOrDeletedIsMadeAgain(t *testing.T) {
	m, record := newMachine(t), recordOf("a", "lock", false)
	dir := m.open(record).Code[0]
	for i, path := range []string{dir + ".json", dir, dir + "/node_modules/a/a.js"} {
		if err := os.RemoveAll(path); err != nil {
			t.Fatal(err)
		}
		if m.open(record); m.installs != i+2 || !exists(dir+"/node_modules/a/a.js") {
			t.Fatalf("without %s it was not installed again", path)
		}
	}
}

func TestRemoveUnusedSparesWhatIsUsedRunningOrBeingAdded(t *testing.T) {
	m, used := newMachine(t), recordOf("a", "used", false)
	dirs := map[string]string{}
	for _, lock := range []string{"used", "dropped", "new", "abandoned"} {
		installation := m.open(recordOf("a", lock, false))
		installation.Release()
		dirs[lock] = installation.Code[0]
	}
	running := m.open(recordOf("a", "running", false))
	dirs["running"] = running.Code[0]
	for _, lock := range []string{"used", "abandoned"} {
		if long := time.Now().Add(-gracePeriod); os.Chtimes(dirs[lock]+".json", long, long) != nil {
			t.Fatal("the receipt is missing")
		}
	}
	m.sweep([]server.Record{used}, "dropped", "running")
	for lock, dir := range dirs {
		if want := lock != "dropped" && lock != "abandoned"; exists(dir) != want || exists(dir+".json") != want || exists(dir+".files") != want {
			t.Errorf("%s: exists is %v", lock, !want)
		}
	}
	running.Release()
	if m.sweep([]server.Record{used}); exists(dirs["running"]) {
		t.Error("it stays after its process has ended")
	}
}

func TestRemoveUnusedKeepsWhatAServerWroteOrChanged(t *testing.T) {
	m := newMachine(t)
	installation := m.open(recordOf("a", "lock", false))
	installation.Release()
	write(t, installation.Code[0]+"/node_modules/a/a.js", "changed")
	write(t, installation.Code[0]+"/data/notes", "written")
	kept, err := m.RemoveUnused(nil, []string{"lock"})
	if err != nil || len(kept) != 1 || len(fileStamps(kept[0])) != 2 || readText(kept[0]+"/data/notes") != "written" || readText(kept[0]+"/node_modules/a/a.js") != "changed" {
		t.Errorf("got %v, %v", kept, err)
	}
}
