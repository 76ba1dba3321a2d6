// Package stdio keeps the last of what each local server printed, so that
// the gateway can show what a proxy in another process saw.
//
// A server has at most two files of bounded size. Each line of them is one write,
// in base64 and sealed under the server's name: a server can
// print what no scrubbing knows. Nothing is synced or locked, so a crash, or
// processes that rotate at the same moment, can lose lines.
package stdio

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/ports"
)

// MaxTail is the most of a server's output that is shown, in bytes.
const MaxTail = 32 << 10

const (
	// rotateAt leaves room for what sealing adds to lines of a usual length.
	rotateAt = 3 * MaxTail
	earlier  = ".1"
)

// Tails is a [ports.StderrLogs]. It needs neither its folder nor its key until a server prints.
type Tails struct {
	Dir    string
	Sealer func() (ports.Sealer, error)
}

func (t Tails) path(id server.ID) string { return filepath.Join(t.Dir, id.Agent, id.Name+".log") }

// Writer takes whole lines. It never fails: a full disk must not cost a client
// its own copy of the output.
func (t Tails) Writer(id server.ID) io.Writer {
	return writer{t.path(id), []byte(id.Key()), sync.OnceValues(t.Sealer)}
}

type writer struct {
	path   string
	name   []byte
	sealer func() (ports.Sealer, error)
}

func (w writer) Write(lines []byte) (int, error) {
	_ = w.append(lines)
	return len(lines), nil
}

func (w writer) append(lines []byte) error {
	sealer, err := w.sealer()
	if err != nil {
		return err
	}
	if info, missing := os.Stat(w.path); missing != nil {
		err = os.MkdirAll(filepath.Dir(w.path), 0o700)
	} else if info.Size() >= rotateAt {
		err = os.Rename(w.path, w.path+earlier)
	}
	if err != nil {
		return err
	}
	file, err := os.OpenFile(w.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	// The break comes first, so that a torn line spoils no other.
	_, err = file.Write(base64.StdEncoding.AppendEncode([]byte("\n"), sealer.Seal(last(lines), w.name)))
	return errors.Join(err, file.Close())
}

// last returns the whole lines within the last Keep bytes, or else the end of the last line.
func last(text []byte) []byte {
	if len(text) <= MaxTail {
		return text
	}
	if _, whole, _ := bytes.Cut(text[len(text)-MaxTail-1:], []byte("\n")); len(whole) > 0 {
		return whole
	}
	return text[len(text)-MaxTail:]
}

// Read returns a server's last output, without the lines that do not open.
func (t Tails) Read(id server.ID) (string, error) {
	sealer, err := t.Sealer()
	if err != nil {
		return "", err
	}
	var text []byte
	for _, suffix := range []string{earlier, ""} {
		content, err := os.ReadFile(t.path(id) + suffix)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		for line := range bytes.FieldsSeq(content) {
			sealed, _ := base64.StdEncoding.AppendDecode(nil, line) // a damaged one does not open
			if plain, err := sealer.Open(sealed, []byte(id.Key())); err == nil {
				text = append(text, plain...)
			}
		}
	}
	return strings.ToValidUTF8(string(last(text)), ""), nil
}

// Remove drops a server's output, or that of a whole agent if id.Name is empty.
func (t Tails) Remove(id server.ID) error {
	if id.Name == "" {
		return os.RemoveAll(filepath.Join(t.Dir, id.Agent))
	}
	return errors.Join(os.RemoveAll(t.path(id)), os.RemoveAll(t.path(id)+earlier))
}
