package homes

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/profile"
	"github.com/toolgate/toolgate/core/store/secret"
)

// maxDataFile bounds a data file that is copied for each call.
const maxDataFile = 256 << 20

// DataFile is the file in which a server keeps its data, if its profile names one. The server always
// works on a file in its private home. If its command names a file elsewhere, that one is the
// original, and the server works on a copy.
type DataFile struct {
	profile profile.Profile
	private tree
	// named is the original as the command names it, or "".
	named string
	// inPackage lists where the server keeps the file below its package's folder if it is given no
	// absolute path. The name that its newest version uses comes first.
	inPackage []string
	locate    func() (original tree, err error)
	lock      string
}

// DataFile prepares a server's home and returns its data file, or nil if it has none.
func (h Homes) DataFile(record server.Record) (*DataFile, error) {
	f := h.dataFile(record)
	if f == nil {
		return nil, nil
	}
	if _, err := h.Prepare(record); err != nil {
		return nil, err
	}
	if f.named != "" {
		original, err := f.locate()
		if err != nil {
			return nil, err
		}
		f.lock = original.path()
	}
	return f, nil
}

// dataFile returns a server's data file, or nil. It does not look at the disk.
func (h Homes) dataFile(record server.Record) *DataFile {
	command := record.Command
	known := profile.ForServer(command)
	data := known.Data
	if data.Variable == "" {
		return nil
	}
	value := command.Getenv(data.Variable)
	if command.Author == server.Publisher && !slices.ContainsFunc(command.Typed, func(typed secret.Text) bool { return typed.Reveal() == value }) {
		value = ""
	}
	value = h.expand(value)
	base := filepath.Base(data.File)
	numbered := fmt.Sprintf("%.4x-%s", sha256.Sum256([]byte(value)), base)
	f := &DataFile{profile: known, private: tree{h.Path(record), filepath.Join(dataFolder, base)}}
	switch {
	case value == "" || value == f.private.path():
		f.inPackage = append([]string{data.File}, data.OlderFiles...)
	case filepath.IsAbs(value):
		f.named, f.private.name = filepath.Clean(value), filepath.Join(dataFolder, copiesFolder, numbered)
		f.locate = func() (tree, error) { return h.original(record, f) }
	default:
		f.inPackage, f.private.name = []string{filepath.Join(filepath.Dir(data.File), value)}, filepath.Join(dataFolder, numbered)
	}
	f.lock = f.private.path()
	return f
}

// original returns the file that a command names. Toolgate writes it from outside
// the sandbox, so a link that an agent or a server has put there must not redirect it.
func (h Homes) original(record server.Record, f *DataFile) (tree, error) {
	target, err := files.Resolve(f.named)
	if err != nil {
		return tree{}, fmt.Errorf("find the file that %s names: %w", f.profile.Data.Variable, err)
	}
	for _, workspace := range h.workspaces(record, f) {
		resolved, _ := files.Resolve(workspace) // A workspace that cannot be found holds no file.
		if _, holdsHome := below(resolved, h.resolvedDir()); holdsHome {
			continue
		}
		if name, inside := below(resolved, target); inside {
			return tree{resolved, name}, f.checkTarget(target)
		}
		if _, inside := below(workspace, f.named); inside {
			return tree{}, fmt.Errorf("%s leads out of the workspace, to %s: if that is meant, set %s to that path", f.named, target, f.profile.Data.Variable)
		}
	}
	if _, inside := below(h.resolvedDir(), target); inside {
		return tree{}, fmt.Errorf("%s names %s, which is in Toolgate's home: name a file in the agent's workspace or elsewhere", f.profile.Data.Variable, target)
	}
	return tree{filepath.Dir(target), filepath.Base(target)}, f.checkTarget(target)
}

// workspaces returns the workspaces in which a server's data file may be.
func (h Homes) workspaces(record server.Record, f *DataFile) []string {
	found := []string{h.Workspace(record.OwnerID().Agent)}
	// A server that was handed over to another agent may still use the file that the first version of
	// Toolgate chose in its first owner's workspace. An agent can ask for a publisher's command with any
	// value, so such a command gets that file only if it has used it before.
	folder := filepath.Dir(f.named)
	if filepath.Dir(folder) == filepath.Join(h.Dir, "workspaces") && filepath.Base(f.named) == ".toolgate-"+record.Name+".jsonl" &&
		(record.Command.Author != server.Publisher || exists(f.targetFile()) || h.oldCache(record).exists()) {
		found = append(found, folder)
	}
	return slices.DeleteFunc(found, func(dir string) bool { return dir == "" })
}

func (h Homes) resolvedDir() string {
	dir, _ := files.Resolve(h.Dir) // If that fails, Dir is used as it is.
	return cmp.Or(dir, h.Dir)
}

// targetFile returns the file, beside the home, that records which path the named file resolved to
// when it was first used.
func (f *DataFile) targetFile() string {
	return f.private.dir + "." + filepath.Base(f.private.name) + ".target"
}

// checkTarget refuses a link whose target has changed since the file was first used.
func (f *DataFile) checkTarget(target string) error {
	note, write := f.targetFile(), files.Create
	if target == f.named {
		write = files.Replace
	}
	if first, _ := os.ReadFile(note); string(first) == target {
		return nil
	}
	if err := write(note, []byte(target)); !errors.Is(err, fs.ErrExist) {
		return err
	}
	first, err := os.ReadFile(note)
	if err == nil && string(first) != target {
		err = fmt.Errorf("%s now leads to %s instead of %s: if that is meant, set %s to the new path", f.named, target, first, f.profile.Data.Variable)
	}
	return err
}

// Command returns a copy of the server's command that points it to the file in its home.
func (f *DataFile) Command(command server.Command) *server.Command {
	command.Env = slices.DeleteFunc(slices.Clone(command.Env), func(v server.Variable) bool { return v.Name == f.profile.Data.Variable })
	command.Env = append(command.Env, server.Variable{Name: f.profile.Data.Variable, Value: secret.New(f.private.path())})
	return &command
}

// Lock implements [ports.DataFile].
func (f *DataFile) Lock() string { return "data file " + f.lock }

// Begin implements [ports.DataFile]. The original always wins over the copy, so
// a change that was never committed is dropped here.
func (f *DataFile) Begin() (commit func() error, err error) {
	if err := f.private.withRoot(func(root *os.Root) error { return makeFolder(root, filepath.Dir(f.private.name)) }); err != nil {
		return nil, err
	}
	if f.named == "" {
		return func() error { return nil }, nil
	}
	original, err := f.locate()
	if err != nil {
		return nil, err
	}
	before, err := original.read(maxDataFile)
	if err != nil {
		return nil, err
	}
	switch copied, unreadable := f.private.read(maxDataFile); {
	case unreadable == nil && bytes.Equal(copied, before):
	case before == nil:
		err = f.private.withRoot(func(root *os.Root) error { return root.Remove(f.private.name) })
	default:
		err = f.private.write(bytes.NewReader(before))
	}
	return func() error { return f.commit(original, before) }, err
}

func (f *DataFile) commit(original tree, before []byte) error {
	after, err := f.private.read(maxDataFile)
	if err != nil || after == nil || bytes.Equal(after, before) {
		return err
	}
	if now, err := original.read(maxDataFile); err != nil {
		return err
	} else if !bytes.Equal(now, before) {
		return fmt.Errorf("another program changed %s meanwhile: make the call again", f.named)
	}
	if err := original.write(bytes.NewReader(after)); err != nil {
		return fmt.Errorf("write %s: %w", f.named, err)
	}
	return nil
}

// expand replaces a leading "~", which no shell has done for a value in a client's config.
func (h Homes) expand(path string) string {
	if rest, found := strings.CutPrefix(path, "~/"); found && h.UserHome != "" {
		return filepath.Join(h.UserHome, rest)
	}
	return path
}
