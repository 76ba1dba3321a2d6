package stdio

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/ports"
)

// MaxTail is the most of a server's output that one entry holds, in bytes.
const MaxTail = 32 << 10

const (
	rotatedSuffix = ".1"
	// headerMark starts the line that gives an entry's time, process and kind. Output has no control characters,
	// so an entry without it is one of an earlier version.
	headerMark = "\x1e"
	// markLength is how much of the end of a sealed entry, which is random, identifies it in a cursor.
	markLength = 16

	cutNote = "[left out: earlier lines that came at the same moment]\n"
)

// A logFile is one of the two files of a server, which is renamed when it has grown to a size.
type logFile struct {
	suffix   string
	rotateAt int64
}

// Starts and exits have a file of their own, so that no amount of output pushes them out.
var outputFile, eventFile = logFile{".log", 3 * MaxTail}, logFile{".events", MaxTail}

// Tails is a [ports.StderrLogs]. It stores the end of each server's log, so that any process
// can show what another saw. It needs neither its folder nor its key until there is an entry.
//
// A server has at most four files of bounded size. Each line of a file is one entry, sealed
// under the server's name and in base64, because a server can print secrets that scrubbing
// does not recognise. Nothing is synced or locked, so entries can be lost in a crash, or when
// two processes rotate a file at the same moment.
type Tails struct {
	Dir    string
	Sealer func() (ports.Sealer, error)
}

func (t Tails) path(id server.ID, file logFile) string {
	return filepath.Join(t.Dir, id.Agent, id.Name+file.suffix)
}

// Appender returns a function that adds an entry to a server's log, as this process's. It
// reports no error, so that a full disk does not also stop the server.
func (t Tails) Appender(id server.ID) func(server.LogEntry) {
	sealer := sync.OnceValues(t.Sealer)
	return func(entry server.LogEntry) {
		file := eventFile
		if entry.Kind == server.Output {
			file = outputFile
		}
		if sealer, err := sealer(); err == nil {
			plain := fmt.Appendf(nil, "%s%d %d %s\n%s", headerMark, entry.Time.UnixNano(), os.Getpid(), entry.Kind, tailOf(entry.Text))
			_ = appendLine(t.path(id, file), file.rotateAt, sealer.Seal(plain, []byte(id.Key())))
		}
	}
}

func appendLine(path string, rotateAt int64, sealed []byte) (err error) {
	if info, missing := os.Stat(path); missing != nil {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	} else if info.Size() >= rotateAt {
		err = os.Rename(path, path+rotatedSuffix)
	}
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	// The line break comes first, so that a half-written line does not damage the next.
	_, err = file.Write(base64.StdEncoding.AppendEncode([]byte("\n"), sealed))
	return errors.Join(err, file.Close())
}

// tailOf returns the whole lines within the last [MaxTail] bytes, or else the end of the last line.
func tailOf(text string) string {
	if len(text) <= MaxTail {
		return text
	}
	if _, whole, _ := strings.Cut(text[len(text)-MaxTail-1:], "\n"); whole != "" {
		return cutNote + whole
	}
	return cutNote + text[len(text)-MaxTail:]
}

// Read implements [ports.StderrLogs]. Entries that cannot be unsealed are left out.
func (t Tails) Read(id server.ID, cursor string) (log server.Log, err error) {
	sealer := sync.OnceValues(t.Sealer)
	var marks [2]string
	marks[0], marks[1], _ = strings.Cut(cursor, " ")
	for i, file := range []logFile{eventFile, outputFile} {
		lines, err := readLines(t.path(id, file))
		if err != nil {
			return log, err
		}
		seen := slices.IndexFunc(lines, func(line string) bool { return len(marks[i]) == markLength && strings.HasSuffix(line, marks[i]) })
		for _, line := range lines[seen+1:] {
			sealer, err := sealer()
			if err != nil {
				return log, err
			}
			sealed, _ := base64.StdEncoding.DecodeString(line) // A damaged line fails to unseal below.
			if plain, err := sealer.Open(sealed, []byte(id.Key())); err == nil {
				log.Entries, marks[i] = append(log.Entries, parseEntry(string(plain))), line[len(line)-markLength:]
			}
		}
	}
	slices.SortStableFunc(log.Entries, func(a, b server.LogEntry) int { return a.Time.Compare(b.Time) })
	log.Cursor = marks[0] + " " + marks[1]
	return log, nil
}

// readLines returns the lines of a file's rotated part, and then its own. It reads them in
// the other order, so that a rotation in between loses nothing.
func readLines(path string) ([]string, error) {
	var parts [2][]byte
	for i, name := range []string{path, path + rotatedSuffix} {
		var err error
		if parts[i], err = os.ReadFile(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	if bytes.HasPrefix(parts[1], parts[0]) {
		parts[0] = nil
	}
	return strings.Fields(string(parts[1]) + string(parts[0])), nil
}

func parseEntry(plain string) server.LogEntry {
	entry := server.LogEntry{Kind: server.Output}
	if rest, found := strings.CutPrefix(plain, headerMark); found {
		var header string
		var nanoseconds int64
		header, plain, _ = strings.Cut(rest, "\n")
		_, _ = fmt.Sscan(header, &nanoseconds, &entry.Process, &entry.Kind) // The seal shows that it is as it was written.
		entry.Time = time.Unix(0, nanoseconds)
	}
	entry.Text = strings.ToValidUTF8(plain, "")
	return entry
}

// Remove drops a server's log, or those of a whole agent if id.Name is empty.
func (t Tails) Remove(id server.ID) (err error) {
	if id.Name == "" {
		return os.RemoveAll(filepath.Join(t.Dir, id.Agent))
	}
	for _, file := range []logFile{outputFile, eventFile} {
		err = errors.Join(err, os.RemoveAll(t.path(id, file)), os.RemoveAll(t.path(id, file)+rotatedSuffix))
	}
	return err
}
