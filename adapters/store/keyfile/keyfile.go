// Package keyfile keeps the master keys in a file, each a line of 64
// hexadecimal digits, the newest last. It also has the cipher for all that
// Toolgate seals, AES-256-GCM: see [NewSealer].
//
// The file is made once, atomically and for its owner only. A key is never
// taken out of it: what that key sealed would be lost. Space around the digits,
// comments after "#" and a byte order mark are ignored. No error quotes the content.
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
	maxFileSize = 64 << 10
)

// File is a [ports.Keys].
type File struct{ path string }

// New does not touch the file.
func New(path string) File { return File{path: path} }

// NewKey returns a line for a key file, without its ending.
func NewKey() string {
	key := make([]byte, keySize)
	rand.Read(key)
	return hex.EncodeToString(key)
}

// Load implements [ports.Keys].
func (f File) Load() ([][]byte, error) {
	content, err := f.read()
	if err != nil {
		return nil, err
	}
	text, err := files.DecodeText(content)
	var keys [][]byte
	for number, line := range bytes.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		line, _, _ = bytes.Cut(line, []byte("#"))
		if line = bytes.TrimSpace(line); len(line) == 0 {
			continue
		}
		key, err := hex.AppendDecode(nil, line)
		if err != nil || len(key) != keySize {
			return nil, f.malformed(number > 0)
		}
		keys = append(keys, key)
	}
	if err != nil || len(keys) == 0 {
		return nil, f.malformed(false)
	}
	return keys, nil
}

func (f File) malformed(inPart bool) error {
	if inPart {
		return fmt.Errorf("the key file %s has a line that is not a key, which is %d hexadecimal digits: correct it, or put # before it", f.path, 2*keySize)
	}
	return fmt.Errorf("the key file %s does not hold a key, which is %d hexadecimal digits: restore it from a backup, or remove it if nothing is stored yet", f.path, 2*keySize)
}

func (f File) read() ([]byte, error) {
	file, err := os.Open(f.path)
	if err != nil {
		return nil, fmt.Errorf("read the key file: %w", err)
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("read the key file: %w", err)
	case len(content) > maxFileSize:
		return nil, fmt.Errorf("the key file %s is larger than the limit of %d KiB", f.path, maxFileSize>>10)
	}
	return content, nil
}

// Create implements [ports.Keys].
func (f File) Create() ([][]byte, error) {
	if keys, err := f.Load(); !errors.Is(err, fs.ErrNotExist) {
		return keys, err
	}
	if err := files.Create(f.path, []byte(NewKey()+"\n")); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("make the key file %s: %w", f.path, err)
	}
	return f.Load()
}

// Add appends a new key, durably and with a single write. It does not replace the file, because a
// new file would have another owner and mode, and would not be hidden from the sandboxed programs
// that are already running.
func (f File) Add() error {
	content, err := f.read()
	if err != nil {
		return err
	}
	line := NewKey() + "\n"
	if !bytes.HasSuffix(content, []byte("\n")) {
		line = "\n" + line
	}
	switch info, err := os.Stat(f.path); {
	case err != nil:
		return err
	case info.Mode()&0o200 == 0: // root could write to it regardless
		return fmt.Errorf("the key file %s is read-only", f.path)
	case bytes.IndexByte(content, 0) >= 0:
		return fmt.Errorf("the key file %s is saved as UTF-16, which is read but not written", f.path)
	case len(content)+len(line) > maxFileSize:
		return fmt.Errorf("the key file %s is full: move former keys out of it", f.path)
	}
	file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	if _, err = file.WriteString(line); err != nil {
		_ = file.Truncate(int64(len(content))) // half a line would make the whole file unreadable
	}
	return errors.Join(err, file.Sync(), file.Close())
}
