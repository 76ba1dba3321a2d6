// Package packages installs the npm and Python packages of local servers, with
// the user's own npm and uv, so that a server starts without its launcher.
//
// Downloading runs as the user, with the user's settings and login, in a folder
// where no project's settings apply, and runs none of a package's code. Install
// scripts and builds run afterwards, confined and without the login.
//
// The folder holds:
//
//	NAME/        an installation, made in place because builds record their path
//	NAME.json    its receipt, written last: without one, the installation does not count
//	NAME.files   the size and time of each file that was installed
//	.locks/      files that installing and running processes lock
//	.settings/   what is known of each Node, and the registries for confined programs
//	.work/       folders in which versions are resolved
//	.kept/       files that servers wrote into installations that have been deleted
package packages

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/gofrs/flock"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

// Spawn starts a program.
type Spawn = func(*exec.Cmd) (ports.Process, error)

// Folder keeps installed packages. It implements [ports.Packages].
type Folder struct {
	Dir      string
	UserHome string
	// Environ is the user's environment, and Inherited what any child may have of it.
	Environ, Inherited []string
	// Trust, if set, makes an environment trust Toolgate's private CA too.
	Trust func(env []string) ([]string, error)
	// Find returns the path of a command's program.
	Find  func(*server.Command) (string, error)
	Spawn Spawn
	// Confined starts a package's own code, with the network, the server's private home and these folders.
	Confined func(ctx context.Context, record server.Record, writable, readable []string) Spawn
	// Progress gets a line before each step that may take long.
	Progress func(record server.Record, line string)
}

// errLauncherOnly means that a package cannot be locked without running its code.
var errLauncherOnly = errors.New("it needs a Git repository, an address or a folder, which cannot be locked")

// packageManager runs npm or uv for one server.
type packageManager interface {
	// resolve locks the package, working in an empty folder. Its result lacks Request and Lock.
	resolve(ctx context.Context, dir, version string) (server.Package, error)
	versions(ctx context.Context, dir string) ([]string, error)
	// runtime names what a build depends on, apart from its lock.
	runtime(ctx context.Context) (string, error)
	install(ctx context.Context, dir string, lock server.PackageLock) (receipt, error)
	// intact reports whether an installation can still be started.
	intact(dir string, r receipt) bool
	start(ctx context.Context, dir string, r receipt) (ports.Installation, error)
	ownRegistry() bool
}

// receipt describes a finished installation. It is stored where the package cannot change it.
type receipt struct {
	Lock string `json:"lock"`
	// Server is the key of the server that it was built for, or empty if servers share it.
	Server string `json:"server,omitzero"`
	// Programs has the file of each of an npm package's programs, and Default names the package's own.
	Programs map[string]string `json:"programs,omitempty"`
	Default  string            `json:"default,omitzero"`
	// Python is the interpreter of a virtual environment, and Readable its folders.
	Python   string   `json:"python,omitzero"`
	Readable []string `json:"readable,omitempty"`
}

// launchedServer is a server that npx or uvx would start.
type launchedServer struct {
	*Folder
	record server.Record
	launch scan.LauncherCommand
}

func (f *Folder) parseServer(record server.Record) (launchedServer, bool) {
	launch, ok := scan.ParseLauncherCommand(record.Command)
	return launchedServer{f, record, launch}, ok
}

func (j launchedServer) packageManager() packageManager {
	if j.launch.Package.Kind == registry.PyPI {
		return uv{j}
	}
	return npm{j}
}

// Resolve implements [ports.Packages].
func (f *Folder) Resolve(ctx context.Context, record server.Record, version string, earlier server.PackageLock) (found server.Package, err error) {
	j, ok := f.parseServer(record)
	if !ok {
		return found, nil
	}
	if tool, err := j.tool(); tool == "" {
		return found, err
	}
	if err := j.checkRegistry(earlier); err != nil {
		return found, err
	}
	err = f.inWorkFolder(func(dir string) (err error) {
		found, err = j.packageManager().resolve(ctx, dir, version)
		return err
	})
	switch {
	case errors.Is(err, errLauncherOnly):
		f.Progress(record, fmt.Sprintf("%s starts this server each time, since %v", filepath.Base(j.launch.Launcher), err))
		return server.Package{Request: j.launch.Digest()}, nil
	case err != nil:
		return server.Package{}, fmt.Errorf("cannot install %s: %w", cmp.Or(j.launch.Package.Name, "the package"), err)
	}
	found.Unsaved.OwnRegistry = j.packageManager().ownRegistry()
	found.Request, found.Lock = j.launch.Digest(), digest(found.Unsaved.Text, found.Unsaved.Python, fmt.Sprint(found.Unsaved.OwnRegistry))
	return found, nil
}

// Versions implements [ports.Packages].
func (f *Folder) Versions(ctx context.Context, record server.Record, locked server.PackageLock) (versions []string, err error) {
	j, _ := f.parseServer(record)
	if err := j.checkRegistry(locked); err != nil {
		return nil, err
	}
	err = f.inWorkFolder(func(dir string) (err error) {
		versions, err = j.packageManager().versions(ctx, dir)
		return err
	})
	return versions, err
}

// checkRegistry fails if a package came from the user's own registry and none is set now.
// A process that lacks the terminal's variables would otherwise ask the public registry.
func (j launchedServer) checkRegistry(locked server.PackageLock) error {
	if locked.OwnRegistry && !j.packageManager().ownRegistry() {
		return errors.New("it came from a registry of your own, and none is set here: name that in ~/.npmrc or uv.toml, or else remove the server and add it again")
	}
	return nil
}

func (f *Folder) inWorkFolder(work func(dir string) error) error {
	parent := filepath.Join(f.Dir, ".work")
	if err := os.MkdirAll(parent, files.DirMode); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(parent, "")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	return work(dir)
}

// Open implements [ports.Packages].
func (f *Folder) Open(ctx context.Context, record server.Record, lock func() (server.PackageLock, error)) (ports.Installation, error) {
	j, ok := f.parseServer(record)
	pinned := record.Command.Package
	switch {
	case !ok || pinned.Request != j.launch.Digest() || pinned.Lock+pinned.Program == "":
		return j.startAsTyped()
	case pinned.Program != "":
		return npm{j}.startExisting(ctx)
	}
	installation, err := j.open(ctx, lock)
	if err != nil {
		return installation, fmt.Errorf("%s %s: %w", pinned.Name, pinned.Version, err)
	}
	return installation, nil
}

func (j launchedServer) open(ctx context.Context, lock func() (server.PackageLock, error)) (installation ports.Installation, err error) {
	name, owner, err := j.installationName(ctx)
	if err != nil {
		return installation, err
	}
	inUse, err := j.useLock(name)
	if err == nil {
		err = inUse.RLock() // This waits only while this same installation is being deleted.
	}
	if err != nil {
		return installation, err
	}
	r, ok := j.readReceipt(name)
	if !ok {
		r, err = j.install(ctx, name, owner, lock)
	}
	if err == nil {
		installation, err = j.packageManager().start(ctx, filepath.Join(j.Dir, name), r)
	}
	if installation.Release = func() { _ = inUse.Close() }; err != nil {
		installation.Release()
	}
	return installation, err
}

var notInName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`[^a-z0-9.]+`)
})

// installationName returns the installation's folder name, and the server that owns it if it is not shared.
// A package that builds is installed for each server, since its scripts may use that server's private home.
// An unconfined server has its own installation too, since it could change another server's code.
func (j launchedServer) installationName(ctx context.Context) (name, owner string, err error) {
	pinned := j.record.Command.Package
	var runtime string
	if pinned.Builds {
		owner = j.record.Key()
		runtime, err = j.packageManager().runtime(ctx)
	} else if j.record.Command.Limits.Unconfined {
		owner = j.record.Key()
	}
	title := pinned.Name[strings.LastIndexByte(pinned.Name, '/')+1:] + "-" + pinned.Version
	title = strings.Trim(notInName().ReplaceAllString(strings.ToLower(title), "-"), ".-")
	return fmt.Sprintf("%.48s-%.16s", title, digest(pinned.Lock, owner, runtime)), owner, err
}

func (f *Folder) useLock(name string) (*flock.Flock, error) {
	dir := filepath.Join(f.Dir, ".locks")
	return flock.New(filepath.Join(dir, name+".use"), flock.SetPermissions(files.FileMode)), os.MkdirAll(dir, files.DirMode)
}

func (j launchedServer) readReceipt(name string) (r receipt, ok bool) {
	dir := filepath.Join(j.Dir, name)
	ok = readJSON(dir+".json", &r) == nil
	return r, ok && j.packageManager().intact(dir, r)
}

func (j launchedServer) install(ctx context.Context, name, owner string, lock func() (server.PackageLock, error)) (receipt, error) {
	unlock, err := files.Lock(ctx, filepath.Join(j.Dir, ".locks", name+".install"))
	if err != nil {
		return receipt{}, err
	}
	defer unlock()
	if r, ok := j.readReceipt(name); ok {
		return r, nil
	}
	locked, err := lock()
	if err == nil {
		err = j.checkRegistry(locked)
	}
	if err != nil {
		return receipt{}, err
	}
	kept, err := j.remove(name)
	if err != nil {
		return receipt{}, err
	}
	if kept != "" {
		j.Progress(j.record, "the files that it wrote into its damaged installation are now in "+kept)
	}
	pinned, dir := j.record.Command.Package, filepath.Join(j.Dir, name)
	j.Progress(j.record, fmt.Sprintf("installing %s %s", pinned.Name, pinned.Version))
	if err := os.Mkdir(dir, files.DirMode); err != nil {
		return receipt{}, err
	}
	r, err := j.packageManager().install(ctx, dir, locked)
	if r.Lock, r.Server = pinned.Lock, owner; err == nil {
		err = writeJSON(dir+".files", fileStamps(dir))
	}
	if err == nil {
		err = writeJSON(dir+".json", r)
	}
	if err != nil {
		return r, errors.Join(err, os.RemoveAll(dir))
	}
	return r, nil
}

// command returns the server's command with another program, and with folders put first on its PATH.
func (j launchedServer) command(program string, args []string, path ...string) *server.Command {
	command := *j.record.Command
	direct := server.NewCommand(slices.Concat([]string{program}, args, j.launch.Args))
	command.Program, command.Args, command.Env = direct.Program, direct.Args, nil
	command.Fallback = slices.Concat(path, command.Fallback)
	for _, v := range j.record.Command.Env {
		switch name := strings.ToUpper(v.Name); {
		case name == "PATH":
			v.Value = secret.New(strings.Join(append(slices.Clone(path), v.Value.Reveal()), string(os.PathListSeparator)))
		case !strings.HasPrefix(name, "NPM_CONFIG_") && !strings.HasPrefix(name, "UV_"):
		case isLogin(name):
			continue
		default:
			v.Value = secret.New(server.WithoutLogin(v.Value.Reveal()))
		}
		command.Env = append(command.Env, v)
	}
	return &command
}

// localPath returns the absolute path of a spec or an option's value that names a file, and any other as it is.
func (j launchedServer) localPath(text string) string {
	path := strings.TrimPrefix(text, "file:")
	if !filepath.IsAbs(path) {
		path = filepath.Join(j.record.Command.Dir, path)
	}
	if path, err := filepath.Abs(path); err == nil && !strings.Contains(text, "://") && exists(path) {
		return path
	}
	return text
}

func digest(parts ...string) string {
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// within reports whether a path leads, through any links, to something inside dir.
func within(dir, path string) bool {
	dir, dirErr := filepath.EvalSymlinks(dir)
	path, err := filepath.EvalSymlinks(path)
	return dirErr == nil && err == nil && strings.HasPrefix(path, dir+string(filepath.Separator))
}

func readJSON[T any](path string, into *T) error {
	text, err := os.ReadFile(path)
	if err == nil {
		text, err = files.DecodeText(text)
	}
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}

func writeJSON[T any](path string, value T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return files.Replace(path, text)
}
