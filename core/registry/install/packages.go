package install

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/profile"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// packageLocks holds the lock files of the servers' packages, under their digests. They are large, so they
// are kept apart from the records, which every call reads.
var packageLocks = vault.Declare[server.PackageLock]("package_locks", vault.HomeOwned, vault.FromBackup)

// maxInstallTime bounds an install that nobody waits for.
const maxInstallTime = 30 * time.Minute

// Packages installs the packages that npx and uvx would download, and locks their versions.
type Packages struct {
	store
	folder  ports.Packages
	onSwept func(kept []string, err error)
	// variables fills in what a launcher reads, such as a proxy.
	variables *Variables
}

// Ensure returns what to start for a local server. If its command names a package that has no lock yet,
// Ensure makes one and stores it with the server. That does not count as a change to the server.
//
// A build may take longer than a start is given. It goes on after ctx has ended,
// for as long as this process does, so that a later start finds it done.
func (ps *Packages) Ensure(ctx context.Context, record server.Record) (ports.Installation, error) {
	type result struct {
		installation ports.Installation
		err          error
	}
	done := make(chan result)
	go func() {
		work, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), maxInstallTime, errors.New("installing it took too long"))
		defer cancel()
		installation, err := ps.ensure(work, record)
		select {
		case done <- result{installation, err}:
		case <-ctx.Done():
			if err == nil {
				installation.Release()
			}
		}
	}()
	select {
	case r := <-done:
		return r.installation, r.err
	case <-ctx.Done():
		return ports.Installation{}, fmt.Errorf("its package is not installed yet: try again in a few minutes (%w)", context.Cause(ctx))
	}
}

func (ps *Packages) ensure(ctx context.Context, record server.Record) (ports.Installation, error) {
	if launch, ok := scan.ParseLauncherCommand(record.Command); ok && record.Command.Package.Request != launch.Digest() {
		record.Command = new(*record.Command)
		if err := ps.lockAtFirstUse(ctx, record, launch); err != nil {
			return ports.Installation{}, err
		}
	}
	if version, data := record.Command.Package.Version, profile.ForServer(record.Command).Data; isOlder(version, data.Since) {
		return ports.Installation{}, problem.New(problem.Invalid, "version %s ignores %s, so it would neither find nor save its data", version, data.Variable).With(
			problem.Advise("name "+data.Since+" or later in its command"), problem.Do("upgrade it", problem.UpgradeServer, "", record.Name+"@"+data.Since))
	}
	return ps.open(ctx, record)
}

func (ps *Packages) lockAtFirstUse(ctx context.Context, record server.Record, launch scan.LauncherCommand) error {
	unlock, err := ps.locks.Lock(ctx, "package/"+record.OwnerID().Key())
	if err != nil {
		return err
	}
	defer unlock()
	var stored server.Record
	if err := ps.vault.View(ctx, func(tx vault.Tx) error {
		stored = storedLaunch(tx, record)
		return nil
	}); err != nil {
		return err
	}
	switch {
	case stored.Command == nil: // A client gave the command, so no stored server can keep the lock.
		return ps.lockAndInstall(ctx, record, "", server.PackageLock{})
	case stored.Command.Package.Request == launch.Digest(): // Another process has locked the package meanwhile.
		record.Command.Package = stored.Command.Package
		return nil
	case ps.folder.FindProgram(record, true) != ps.folder.FindProgram(record, false):
		// Whichever project a client happens to be in must not supply a stored server's code.
		return fmt.Errorf("%s may be a program of this project or a package in the registry: add the server again in its project, or with `npx -y` for the package", launch.Package.Name)
	}
	if err := ps.lockAndInstall(ctx, record, "", server.PackageLock{}); err != nil || record.Command.Package.Request == "" {
		return err
	}
	return ps.vault.Update(ctx, func(tx vault.Tx) error {
		if stored = storedLaunch(tx, record); stored.Command == nil || stored.Command.Package.Request == launch.Digest() {
			return nil
		}
		stored.Command.Package = record.Command.Package
		return errors.Join(saveLock(tx, stored), vault.Servers.Put(tx, stored.Key(), stored))
	})
}

// storedLaunch returns the stored server of a record's ID if its command asks for the same package, and
// else the zero record.
func storedLaunch(tx vault.Tx, record server.Record) server.Record {
	stored, _, damaged := vault.Servers.Get(tx, record.OwnerID().Key())
	if damaged != nil || stored.Command == nil || stored.Owner != "" {
		return server.Record{}
	}
	was, wasLaunch := scan.ParseLauncherCommand(stored.Command)
	if is, isLaunch := scan.ParseLauncherCommand(record.Command); !wasLaunch || !isLaunch || was.Digest() != is.Digest() {
		return server.Record{}
	}
	return stored
}

// prepare settles the package of a server that is being added. If the server had the same package before,
// it keeps its version. Unless download is set, installing is left to the first start.
func (ps *Packages) prepare(ctx context.Context, record server.Record, download bool) error {
	launch, ok := scan.ParseLauncherCommand(record.Command)
	if !ok || ps.folder == nil {
		return nil
	}
	var stored server.Record
	if err := ps.vault.View(ctx, func(tx vault.Tx) error {
		stored = storedLaunch(tx, record)
		return nil
	}); err != nil {
		return err
	}
	// A wheel or a folder of wheels may have been built anew under the same version.
	onDisk := launch.Package.Name == "" || slices.ContainsFunc(launch.Options, func(o scan.Option) bool { return o.Name == "find-links" }) ||
		slices.ContainsFunc(launch.With, func(spec string) bool { return strings.HasSuffix(spec, ".whl") })
	existing := ps.folder.FindProgram(record, true) != ""
	if stored.Command != nil && stored.Command.Package.Lock != "" && stored.Command.Package.Request == launch.Digest() && !onDisk && !existing {
		if record.Command.Package = stored.Command.Package; download {
			return ps.download(ctx, record)
		}
	} else if download || existing {
		return ps.lockAndInstall(ctx, record, "", server.PackageLock{})
	}
	return nil
}

// lockAndInstall makes a new lock for a record's package, installs it, and notes it in the record's
// command.
func (ps *Packages) lockAndInstall(ctx context.Context, record server.Record, version string, earlier server.PackageLock) (err error) {
	launch, ok := scan.ParseLauncherCommand(record.Command)
	if record.Command.Package = (server.Package{}); !ok || ps.folder == nil {
		return nil
	}
	if program := ps.folder.FindProgram(record, true); program != "" {
		record.Command.Package = server.Package{Request: launch.Digest(), Program: program}
		return nil
	}
	if record.Command.Package, err = ps.folder.Resolve(ctx, ps.variables.forTrial(record), version, earlier); err != nil {
		return err
	}
	return ps.download(ctx, record)
}

// upgrade installs the new version. That will get the server's secrets, so it must come from the same
// place as the old one.
func (ps *Packages) upgrade(ctx context.Context, old, next server.Record, version string) (err error) {
	var earlier server.PackageLock
	if old.Command.Package.Lock != "" {
		if earlier, err = ps.lockOf(ctx, old); err != nil {
			return err
		}
	}
	return ps.lockAndInstall(ctx, next, version, earlier)
}

func (ps *Packages) download(ctx context.Context, record server.Record) error {
	installation, err := ps.open(ctx, ps.variables.forTrial(record))
	if err == nil {
		installation.Release()
	}
	return err
}

func (ps *Packages) open(ctx context.Context, record server.Record) (ports.Installation, error) {
	return ps.folder.Open(ctx, record, func() (server.PackageLock, error) { return ps.lockOf(ctx, record) })
}

func (ps *Packages) lockOf(ctx context.Context, record server.Record) (lock server.PackageLock, err error) {
	if unsaved := record.Command.Package.Unsaved; unsaved != nil {
		return *unsaved, nil
	}
	err = ps.vault.View(ctx, func(tx vault.Tx) (err error) {
		var found bool
		if lock, found, err = packageLocks.Get(tx, record.Command.Package.Lock); err == nil && !found {
			err = fmt.Errorf("the lock of %s is no longer stored: try again, or else remove the server and add it again", record.Command.Package.Name)
		}
		return err
	})
	return lock, err
}

// saveLock stores the lock of a record that is about to be stored. A record that
// was read before its first start keeps the lock which that start has made.
func saveLock(tx vault.Tx, record server.Record) error {
	if record.Command == nil {
		return nil
	}
	pinned := &record.Command.Package
	if pinned.Unsaved != nil {
		return packageLocks.Put(tx, pinned.Lock, *pinned.Unsaved)
	}
	if stored := storedLaunch(tx, record); pinned.Request == "" && stored.Command != nil {
		*pinned = stored.Command.Package
	}
	return nil
}

// sweep deletes the locks and the installed packages that no server uses, and reports to [Config.OnSwept].
func (ps *Packages) sweep(ctx context.Context) {
	if ps.folder == nil {
		return
	}
	if kept, err := ps.removeUnused(ctx); ps.onSwept != nil {
		ps.onSwept(kept, err)
	}
}

func (ps *Packages) removeUnused(ctx context.Context) (kept []string, err error) {
	var records []server.Record
	var unused []string
	find := func(tx vault.Tx) (err error) {
		records, err = vault.Servers.List(tx, "")
		unused = slices.DeleteFunc(packageLocks.Keys(tx, ""), func(lock string) bool {
			return slices.ContainsFunc(records, func(r server.Record) bool { return r.Command != nil && r.Command.Package.Lock == lock })
		})
		return err
	}
	if err = ps.vault.View(ctx, find); err == nil && len(unused) > 0 {
		err = ps.vault.Update(ctx, func(tx vault.Tx) error {
			err := find(tx)
			for _, lock := range unused {
				err = errors.Join(err, packageLocks.Delete(tx, lock))
			}
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	return ps.folder.RemoveUnused(records, unused)
}
