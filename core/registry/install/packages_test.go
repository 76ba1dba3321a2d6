package install_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/ports"
)

// fakePackages is a machine that has nothing installed, with a registry whose latest version rises each
// time it is asked.
type fakePackages struct {
	latest atomic.Int32
	// building, if set, runs in place of an install.
	building func(context.Context)
	released chan string
	dropped  []string
}

func withPackages(t *testing.T) (*harness, *fakePackages) {
	h, packages := newHarness(t), &fakePackages{released: make(chan string, 16)}
	h.config.Packages = packages
	h.Servers = install.New(h.config)
	return h, packages
}

func (*fakePackages) FindProgram(server.Record, bool) string { return "" }

func (p *fakePackages) Resolve(_ context.Context, record server.Record, version string, _ server.PackageLock) (server.Package, error) {
	launch, _ := scan.ParseLauncherCommand(record.Command)
	if version == "" {
		version = fmt.Sprint(p.latest.Add(1), ".0.0")
	}
	return server.Package{Request: launch.Digest(), Name: "a", Version: version, Lock: version, Unsaved: &server.PackageLock{Text: "lock of " + version}}, nil
}

func (p *fakePackages) Versions(context.Context, server.Record, server.PackageLock) ([]string, error) {
	return []string{fmt.Sprint(p.latest.Add(1), ".0.0"), "0.1.0"}, nil
}

func (p *fakePackages) Open(ctx context.Context, record server.Record, lock func() (server.PackageLock, error)) (ports.Installation, error) {
	if p.building != nil {
		p.building(ctx)
	}
	locked, err := lock()
	return ports.Installation{Command: record.Command, Code: []string{locked.Text}, Release: func() { p.released <- locked.Text }}, errors.Join(err, ctx.Err())
}

func (p *fakePackages) RemoveUnused(_ []server.Record, dropped []string) ([]string, error) {
	p.dropped = append(p.dropped, dropped...)
	return nil, nil
}

func (h *harness) addUnprobed(line string) server.Record {
	h.t.Helper()
	added, err := h.Installer.Add(h.t.Context(), server.ID{Agent: agent.Default, Name: "tool"}, server.NewCommand(strings.Fields(line)), install.AddOptions{})
	h.must(err)
	return added.Record
}

func TestTheFirstStartStoresALockAndIsNoChangeToTheServer(t *testing.T) {
	h, _ := withPackages(t)
	record := h.addUnprobed("npx -y a")
	h.now = h.now.AddDate(0, 0, 1)
	for range 2 { // This stands for two relays that read the record before either started the server.
		ready, err := h.Packages.Ensure(t.Context(), record)
		if h.must(err); ready.Code[0] != "lock of 1.0.0" {
			t.Errorf("got the %s", ready.Code[0])
		}
	}
	if stored := h.servers()[0]; stored.Command.Package.Version != "1.0.0" || !stored.Updated.Equal(record.Updated) {
		t.Errorf("stored %+v at %v", stored.Command.Package, stored.Updated)
	}
}

func TestAnInstallOutlastsTheStartThatNeededIt(t *testing.T) {
	h, packages := withPackages(t)
	ctx, giveUp := context.WithCancel(t.Context())
	record, finish := h.addUnprobed("npx -y a"), make(chan struct{})
	packages.building = func(context.Context) {
		giveUp()
		<-finish
	}
	_, err := h.Packages.Ensure(ctx, record)
	h.refuses(err, "not installed yet")
	close(finish)
	<-packages.released // The package is released after the install.
	<-packages.released // It is released again for the start that nobody waits for.
	if got := h.servers()[0].Command.Package.Version; got != "1.0.0" {
		t.Errorf("stored version %q", got)
	}
}

func TestAnImportedPackageWithoutAVersionMovesAndItsLocksGo(t *testing.T) {
	h, packages := withPackages(t)
	id := h.install(command("npx -y a@latest"))
	u, err := h.Upgrader.Find(t.Context(), nil, id, "")
	h.must(err)
	trial, err := h.Upgrader.Try(t.Context(), u)
	h.must(err)
	h.must(h.Upgrader.Apply(t.Context(), trial, "ada"))
	if c := h.servers()[0].Command; c.Package.Version != "2.0.0" || strings.Join(c.Words(), " ") != "npx -y a@latest" {
		t.Errorf("%v runs %s", c.Words(), c.Package.Version)
	}
	packages.latest.Store(0)
	if _, err := h.Upgrader.Find(t.Context(), nil, id, ""); !errors.Is(err, install.ErrUpToDate) {
		t.Errorf("with an older latest version: %v", err)
	}
	_, err = h.Remover.Remove(t.Context(), id, "ada")
	if h.must(err); fmt.Sprint(packages.dropped) != "[1.0.0 2.0.0]" {
		t.Errorf("dropped %v", packages.dropped)
	}
}

func TestAnUpgradeIsNoDowngradeUnlessTheOlderVersionIsNamed(t *testing.T) {
	for _, version := range []string{"latest", "1.0.0"} { // The catalogue has a version below 1.0.0.
		h, packages := withPackages(t)
		id := h.install(command("npx -y @playwright/mcp@" + version))
		packages.latest.Store(0)
		if u, err := h.Upgrader.Find(t.Context(), nil, id, ""); !errors.Is(err, install.ErrUpToDate) {
			t.Errorf("%s moves to %q: %v", version, u.To, err)
		}
		if u, err := h.Upgrader.Find(t.Context(), nil, id, "0.0.1"); err != nil || !u.IsDowngrade() {
			t.Errorf("%s to 0.0.1 is not called a downgrade: %v", version, err)
		}
	}
	h := newHarness(t) // It locks no package, so the command runs whatever is newest.
	if u, err := h.Upgrader.Find(t.Context(), nil, h.install(command("npx -y @playwright/mcp@latest")), ""); !errors.Is(err, install.ErrUpToDate) {
		t.Errorf("the tag moves to %q: %v", u.To, err)
	}
}

// oneEntry is a registry whose only server has this version, and runs that version of its package.
type oneEntry struct {
	ports.Registry
	server, npm string
}

func (r oneEntry) Get(context.Context, string, string) (registry.Entry, error) {
	c := command("npx -y a@" + r.npm)
	c.Origin = registry.Origin{Server: "io.example/a", ServerVersion: r.server, Kind: registry.NPM, Identifier: "a", Version: r.npm}
	return registry.Entry{Name: c.Origin.Server, Version: r.server, Candidates: []registry.Candidate{c}}, nil
}

func TestANewerEntryThatRunsAnOlderPackageIsNoUpgrade(t *testing.T) {
	h := newHarness(t)
	entry, _ := oneEntry{server: "1.0.0", npm: "3.0.0"}.Get(t.Context(), "", "")
	id := h.install(entry.Candidates[0])
	if u, err := h.Upgrader.Find(t.Context(), oneEntry{server: "2.0.0", npm: "2.9.0"}, id, ""); !errors.Is(err, install.ErrUpToDate) {
		t.Errorf("it moves to %q: %v", u.To, err)
	}
	if u, err := h.Upgrader.Find(t.Context(), oneEntry{server: "2.0.0", npm: "3.0.0"}, id, ""); err != nil || u.To != "2.0.0" {
		t.Errorf("with the same package it moves to %q: %v", u.To, err)
	}
}
