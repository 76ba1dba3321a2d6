package runtimes

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/BurntSushi/toml"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/core/store/configtext"
)

// ReadFileWithin reads a text file below a folder that an agent may write to, and returns it as UTF-8.
// A missing file is empty. It follows no link out of the folder, and does not block on a pipe.
func ReadFileWithin(dir, name string) ([]byte, error) {
	content, err := readWithin(dir, name)
	if err != nil {
		return nil, fmt.Errorf("read %s, which must be a plain file inside %s: %w", name, dir, err)
	}
	return files.DecodeText(content)
}

func readWithin(dir, name string) ([]byte, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return readAll(nil, err)
	}
	defer root.Close()
	return readAll(root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0))
}

// readUserFile reads one of the user's files, which may be a link. Since a local server could have
// planted that link, it must not lead to a file that is hidden from servers.
func (h Host) readUserFile(name string) ([]byte, error) {
	file, err := files.OpenShared(name, os.O_RDONLY)
	if err == nil && h.isSecret(file) {
		return nil, errors.Join(errors.New("it leads to Toolgate's own files, so remove that link and find out what made it"), file.Close())
	}
	return readAll(file, err)
}

func (h Host) isSecret(file *os.File) bool {
	opened, err := os.Readlink(fmt.Sprint("/proc/self/fd/", file.Fd())) // Changing a link later does not affect this path.
	if err != nil {
		opened, err = files.Resolve(file.Name())
	}
	return err != nil || slices.ContainsFunc(h.Secrets(), func(secret string) bool {
		secret, err := files.Resolve(secret)
		return err == nil && sandbox.Contains(filepath.ToSlash(secret), filepath.ToSlash(opened))
	})
}

func readAll(file *os.File, err error) ([]byte, error) {
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	switch info, err := file.Stat(); {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a plain file")
	case info.Size() > manifest.MaxSize:
		return nil, fmt.Errorf("it is larger than %d MiB", manifest.MaxSize>>20)
	}
	return io.ReadAll(io.LimitReader(file, manifest.MaxSize))
}

// userSettings reads one of the user's JSON or TOML files. A missing file is empty.
func (inv *invocation) userSettings(elem ...string) (rawjson.Object, error) {
	file := filepath.Join(elem...)
	content, err := inv.host.readUserFile(file)
	if err == nil {
		content, err = files.DecodeText(content)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", file, err)
	}
	settings, err := parseSettings(file, content)
	inv.collectSecrets(settings.Value())
	return settings, err
}

func (inv *invocation) workspaceSettings(name string) (rawjson.Object, error) {
	text, err := ReadFileWithin(inv.Agent.Workspace, name)
	if err != nil {
		return nil, err
	}
	return parseSettings(filepath.Join(inv.Agent.Workspace, name), text)
}

func parseSettings(file string, text []byte) (rawjson.Object, error) {
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, nil
	}
	parse := configtext.JSON
	if filepath.Ext(file) == ".toml" {
		parse = configtext.TOML
	}
	document, err := parse(text)
	if err == nil {
		document, err = rawjson.Parse(document) // This refuses duplicate keys, which the program might read differently.
	}
	if err != nil {
		return nil, fmt.Errorf("correct %s: %w", file, err)
	}
	return document.Object(), nil
}

// writeToWorkspace replaces a file in the workspace atomically. It follows no link out of the
// workspace.
func (inv *invocation) writeToWorkspace(name string, content []byte) error {
	root, err := os.OpenRoot(inv.Agent.Workspace)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.MkdirAll(filepath.Dir(name), files.DirMode); err != nil {
		return err
	}
	temporary := name + "." + rand.Text()
	defer func() { _ = root.Remove(temporary) }() // After the rename there is nothing to remove.
	if err := root.WriteFile(temporary, content, files.FileMode); err != nil {
		return err
	}
	return root.Rename(temporary, name)
}

func encodeTOML(settings rawjson.Object) ([]byte, error) {
	var document map[string]any
	decoder := json.NewDecoder(bytes.NewReader(settings.Value()))
	decoder.UseNumber() // Integers then stay integers in TOML.
	if err := decoder.Decode(&document); err != nil {
		return nil, err
	}
	return toml.Marshal(document)
}

func writeTOML(file string, settings rawjson.Object) error {
	text, err := encodeTOML(settings)
	if err != nil {
		return err
	}
	return writeFile(file, text)
}

func writeFile(file string, content []byte) error {
	return errors.Join(os.MkdirAll(filepath.Dir(file), files.DirMode), os.WriteFile(file, content, files.FileMode))
}

func keepOnly(o rawjson.Object, names ...string) (kept rawjson.Object) {
	for _, name := range names {
		kept = kept.With(name, o.Get(name))
	}
	return kept
}

// setPath sets the value at a dotted path, and keeps all other members.
func setPath(o rawjson.Object, path string, value rawjson.Value) rawjson.Object {
	name, rest, nested := strings.Cut(path, ".")
	if nested {
		value = setPath(o.Get(name).Object(), rest, value).Value()
	}
	return o.With(name, value)
}

func namesIn(v rawjson.Value) (names []string) {
	for _, m := range v.Object() {
		names = append(names, m.Name())
	}
	return names
}
