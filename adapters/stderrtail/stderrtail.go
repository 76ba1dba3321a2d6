// Package stderrtail keeps the last of what each local server printed, so that
// the gateway can show what a proxy in another process saw.
//
// A server has at most two files, of about [Keep] bytes each. They are not
// sealed, so only scrubbed text may be written. Nothing is synced or locked:
// processes that rotate at the same moment can lose lines.
package stderrtail

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/toolgate/toolgate/core/server"
)

// Keep is how much of a server's output is shown, in bytes.
const Keep = 32 << 10

const earlier = ".1"

// Dir is the folder that holds the tails. It is made on first use.
type Dir string

func (d Dir) path(id server.ID) string { return filepath.Join(string(d), id.Agent, id.Name+".log") }

// Writer takes whole lines. It touches nothing before its first write, and never
// fails: a full disk must not cost a client its own copy of the output.
func (d Dir) Writer(id server.ID) io.Writer { return writer(d.path(id)) }

type writer string

func (w writer) Write(lines []byte) (int, error) {
	path := string(w)
	if info, err := os.Stat(path); err != nil {
		_ = os.MkdirAll(filepath.Dir(path), 0o700)
	} else if info.Size() >= Keep && os.Rename(path, path+earlier) != nil {
		return len(lines), nil
	}
	if file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err == nil {
		_, _ = file.Write(last(lines))
		_ = file.Close()
	}
	return len(lines), nil
}

// last returns the whole lines within the last Keep bytes, or else the end of the last line.
func last(text []byte) []byte {
	if len(text) <= Keep {
		return text
	}
	if _, whole, _ := bytes.Cut(text[len(text)-Keep-1:], []byte("\n")); len(whole) > 0 {
		return whole
	}
	return text[len(text)-Keep:]
}

// Read returns a server's last output, or nothing if it has been quiet.
func (d Dir) Read(id server.ID) (string, error) {
	var text []byte
	for _, suffix := range []string{earlier, ""} {
		part, err := os.ReadFile(d.path(id) + suffix)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		text = append(text, part...)
	}
	return strings.ToValidUTF8(string(last(text)), ""), nil
}

// Forget drops a server's output, or that of a whole agent if id.Name is empty.
func (d Dir) Forget(id server.ID) error {
	if id.Name == "" {
		return os.RemoveAll(filepath.Join(string(d), id.Agent))
	}
	return errors.Join(os.RemoveAll(d.path(id)), os.RemoveAll(d.path(id)+earlier))
}
