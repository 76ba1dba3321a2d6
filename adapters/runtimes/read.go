package runtimes

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/core/store/configtext"
)

// ReadWithin returns a text file below a folder that an agent may write, as
// UTF-8, or nothing if it is missing. It follows no link out of the folder and
// waits on no pipe.
func ReadWithin(dir, name string) ([]byte, error) {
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

// readOwn is for a file of the user's, which may well be a link. A local server
// can plant one, so it must not lead to what is hidden from that server.
func (h Host) readOwn(name string) ([]byte, error) {
	file, err := files.OpenShared(name, os.O_RDONLY)
	if err == nil && h.isSecret(file) {
		return nil, errors.Join(errors.New("it leads to Toolgate's own files, so remove that link and find out what made it"), file.Close())
	}
	return readAll(file, err)
}

func (h Host) isSecret(file *os.File) bool {
	opened, err := os.Readlink(fmt.Sprint("/proc/self/fd/", file.Fd())) // which no later change of a link affects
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

// ownSettings reads the user's JSON or TOML. A missing file is an empty one.
func (s *setup) ownSettings(elem ...string) (rawjson.Object, error) {
	file := filepath.Join(elem...)
	content, err := s.host.readOwn(file)
	if err == nil {
		content, err = files.DecodeText(content)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", file, err)
	}
	settings, err := parseSettings(file, content)
	s.noteSecrets(settings.Value())
	return settings, err
}

func (s *setup) workspaceSettings(name string) (rawjson.Object, error) {
	text, err := ReadWithin(s.Agent.Workspace, name)
	if err != nil {
		return nil, err
	}
	return parseSettings(filepath.Join(s.Agent.Workspace, name), text)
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
		document, err = rawjson.Parse(document) // the program might take the other of two equal keys
	}
	if err != nil {
		return nil, fmt.Errorf("mend %s: %w", file, err)
	}
	return document.Object(), nil
}

// writeWithin replaces a file of the workspace whole, and nothing outside it.
func (s *setup) writeWithin(name string, content []byte) error {
	root, err := os.OpenRoot(s.Agent.Workspace)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.MkdirAll(filepath.Dir(name), files.DirMode); err != nil {
		return err
	}
	draft := name + "." + rand.Text()
	defer func() { _ = root.Remove(draft) }() // it is gone if all went well
	if err := root.WriteFile(draft, content, files.FileMode); err != nil {
		return err
	}
	return root.Rename(draft, name)
}
