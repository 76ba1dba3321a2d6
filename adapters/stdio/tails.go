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
	rotateAt      = 3 * MaxTail
	rotatedSuffix = ".1"
)

// Tails is a [ports.StderrLogs]. It stores the end of each local server's output, so that the
// gateway can show what a proxy in another process saw. It needs neither its folder nor its
// key until a server prints something.
//
// A server has at most two files of bounded size. Each line of a file is one write, sealed
// under the server's name and in base64, because a server can print secrets that scrubbing
// does not recognise. Nothing is synced or locked, so lines can be lost in a crash, or when
// two processes rotate a file at the same moment.
type Tails struct {
	Dir    string
	Sealer func() (ports.Sealer, error)
}

func (t Tails) path(id server.ID) string { return filepath.Join(t.Dir, id.Agent, id.Name+".log") }

// Writer returns a writer for whole lines of a server's output. It never fails, so that a full
// disk does not also stop the output from reaching the client.
func (t Tails) Writer(id server.ID) io.Writer {
	return tailWriter{t.path(id), []byte(id.Key()), sync.OnceValues(t.Sealer)}
}

type tailWriter struct {
	path   string
	name   []byte
	sealer func() (ports.Sealer, error)
}

func (w tailWriter) Write(lines []byte) (int, error) {
	_ = w.append(lines)
	return len(lines), nil
}

func (w tailWriter) append(lines []byte) error {
	sealer, err := w.sealer()
	if err != nil {
		return err
	}
	if info, missing := os.Stat(w.path); missing != nil {
		err = os.MkdirAll(filepath.Dir(w.path), 0o700)
	} else if info.Size() >= rotateAt {
		err = os.Rename(w.path, w.path+rotatedSuffix)
	}
	if err != nil {
		return err
	}
	file, err := os.OpenFile(w.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	// The line break comes first, so that a half-written line does not damage the next.
	_, err = file.Write(base64.StdEncoding.AppendEncode([]byte("\n"), sealer.Seal(tailOf(lines), w.name)))
	return errors.Join(err, file.Close())
}

// tailOf returns the whole lines within the last [MaxTail] bytes, or else the end of the last line.
func tailOf(text []byte) []byte {
	if len(text) <= MaxTail {
		return text
	}
	if _, whole, _ := bytes.Cut(text[len(text)-MaxTail-1:], []byte("\n")); len(whole) > 0 {
		return whole
	}
	return text[len(text)-MaxTail:]
}

// Read returns a server's last output. Lines that cannot be unsealed are left out.
func (t Tails) Read(id server.ID) (string, error) {
	sealer, err := t.Sealer()
	if err != nil {
		return "", err
	}
	var text []byte
	for _, suffix := range []string{rotatedSuffix, ""} {
		content, err := os.ReadFile(t.path(id) + suffix)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		for line := range bytes.FieldsSeq(content) {
			sealed, _ := base64.StdEncoding.AppendDecode(nil, line) // a damaged line fails to unseal below
			if plain, err := sealer.Open(sealed, []byte(id.Key())); err == nil {
				text = append(text, plain...)
			}
		}
	}
	return strings.ToValidUTF8(string(tailOf(text)), ""), nil
}

// Remove drops a server's output, or that of a whole agent if id.Name is empty.
func (t Tails) Remove(id server.ID) error {
	if id.Name == "" {
		return os.RemoveAll(filepath.Join(t.Dir, id.Agent))
	}
	return errors.Join(os.RemoveAll(t.path(id)), os.RemoveAll(t.path(id)+rotatedSuffix))
}
