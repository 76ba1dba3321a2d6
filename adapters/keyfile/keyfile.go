// Package keyfile keeps the master key in a file, as 64 hexadecimal digits.
//
// The file is made once, atomically and for its owner only, and is never
// replaced: a new key would make everything stored unreadable. Space around the
// digits and a byte order mark are ignored. No error quotes the content.
package keyfile

import (
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/toolgate/toolgate/adapters/internal/files"
)

const (
	keySize     = 32
	maxFileSize = 4 << 10
)

// File is a [ports.Keys].
type File struct{ path string }

// New does not touch the file.
func New(path string) File { return File{path: path} }

// Load implements [ports.Keys].
func (f File) Load() ([]byte, error) {
	content, err := f.read()
	if err != nil {
		return nil, fmt.Errorf("read the key file: %w", err)
	}
	if text, err := files.Text(content); err == nil && len(content) <= maxFileSize {
		if key, err := hex.AppendDecode(nil, bytes.TrimSpace(text)); err == nil && len(key) == keySize {
			return key, nil
		}
	}
	return nil, fmt.Errorf("the key file %s does not hold a key, which is %d hexadecimal digits: restore it from a backup, or remove it if nothing is stored yet", f.path, 2*keySize)
}

func (f File) read() ([]byte, error) {
	file, err := os.Open(f.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxFileSize+1))
}

// Create implements [ports.Keys].
func (f File) Create() ([]byte, error) {
	if key, err := f.Load(); !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	key := make([]byte, keySize)
	rand.Read(key)
	if err := files.Create(f.path, fmt.Appendf(nil, "%x\n", key)); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("make the key file %s: %w", f.path, err)
	}
	return f.Load()
}
