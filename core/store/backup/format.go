package backup

import (
	"bufio"
	"bytes"
	"context"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"strconv"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// A backup begins with a line in the clear:
//
//	toolgate backup FORMAT KEY-ID SALT
//
// The rest is the entries, as one sealed stream. Its key is derived from the
// master key and that whole line, so it is a new one for each backup.
const (
	// Magic is how every backup begins.
	Magic = "toolgate backup "

	format        = 1
	maxHeaderSize = 128
)

var (
	errNoBackup = errors.New("it is not a Toolgate backup")
	errDamaged  = problem.New(problem.Invalid, "%w", ports.ErrNotAuthentic).With(problem.Advise("use another copy"))
)

type header struct {
	line  []byte
	keyID string
}

func readHeader(file io.ReaderAt) (header, error) {
	start, err := io.ReadAll(io.NewSectionReader(file, 0, maxHeaderSize))
	if err != nil {
		return header{}, err
	}
	line, _, whole := bytes.Cut(start, []byte("\n"))
	rest, ours := bytes.CutPrefix(line, []byte(Magic))
	fields := bytes.Fields(rest)
	if !ours || len(fields) == 0 {
		return header{}, errNoBackup
	}
	switch version, _ := strconv.Atoi(string(fields[0])); {
	case version > format:
		return header{}, fmt.Errorf("it has format %d and this version of Toolgate reads format %d: upgrade Toolgate", version, format)
	case version != format || !whole || len(fields) != 3 || len(fields[1]) != vault.KeyIDSize:
		return header{}, errDamaged
	}
	return header{start[:len(line)+1], string(fields[1])}, nil
}

// sealer returns the sealer for the one backup that begins with this header.
func (h header) sealer(newSealer ports.NewSealer, secret []byte) (ports.Sealer, error) {
	key, err := hkdf.Key(sha256.New, secret, h.line, "toolgate backup", sha256.Size)
	if err != nil {
		return nil, err
	}
	return newSealer([32]byte(key)), nil
}

// beginFile writes a header, and returns the writer for the entries. Without its Close the backup is cut short.
func beginFile(to io.Writer, newSealer ports.NewSealer, secret []byte) (io.WriteCloser, error) {
	h := header{line: fmt.Appendf(nil, "%s%d %s %s\n", Magic, format, vault.KeyID(secret), rand.Text())}
	sealer, err := h.sealer(newSealer, secret)
	if err != nil {
		return nil, err
	}
	_, err = to.Write(h.line)
	return sealer.SealStream(to), err
}

// kind says what an entry's three parts are. Entries come in the order of their kinds.
type kind byte

const (
	metadataEntry kind = iota + 1 // the time, and the ID and Root of the store's identity
	recordEntry                   // a table, a key and the opened value
	documentEntry                 // an agent, a skill or nothing, and the text
	markerEntry                   // two empty parts and the audit log's marker
	auditEntry                    // two empty parts and a line of the audit log
)

// An entry is written as its kind and its three parts, each after its length as a varint.
type entry struct {
	kind        kind
	group, name string
	content     []byte
}

func (e entry) document() agent.Document { return agent.Document{Agent: e.group, Skill: e.name} }

func (e entry) writeTo(w io.Writer) error {
	encoded := []byte{byte(e.kind)}
	for _, part := range [][]byte{[]byte(e.group), []byte(e.name), e.content} {
		encoded = append(binary.AppendUvarint(encoded, uint64(len(part))), part...)
	}
	_, err := w.Write(encoded)
	return err
}

func readEntry(r *bufio.Reader) (entry, error) {
	first, err := r.ReadByte()
	if err != nil {
		return entry{}, err
	}
	var parts [3]bytes.Buffer // they grow as bytes arrive, so a false length cannot exhaust memory
	for i := range parts {
		size, err := binary.ReadUvarint(r)
		if err == nil {
			parts[i].Grow(int(min(size, 64<<10)) + bytes.MinRead)
			_, err = io.CopyN(&parts[i], r, int64(min(size, math.MaxInt64)))
		}
		if errors.Is(err, io.EOF) {
			return entry{}, errDamaged
		} else if err != nil {
			return entry{}, err
		}
	}
	return entry{kind(first), parts[0].String(), parts[1].String(), parts[2].Bytes()}, nil
}

// archive is a backup with its key.
type archive struct {
	file   io.ReaderAt
	header header
	sealer ports.Sealer
}

// entries reads the backup from its start, and yields the entries of the kinds from first to last.
func (a archive) entries(ctx context.Context, first, last kind) iter.Seq2[entry, error] {
	return func(yield func(entry, error) bool) {
		var err error
		start := int64(len(a.header.line))
		r := bufio.NewReader(a.sealer.OpenStream(io.NewSectionReader(a.file, start, math.MaxInt64-start)))
		for reached := metadataEntry; err == nil; err = ctx.Err() {
			var e entry
			if e, err = readEntry(r); err == nil && (e.kind < reached || e.kind > auditEntry) {
				err = errDamaged
			}
			if err != nil {
				break
			}
			if reached = e.kind; e.kind > last || e.kind >= first && !yield(e, nil) {
				return
			}
		}
		if errors.Is(err, ports.ErrNotAuthentic) {
			err = errDamaged
		}
		if !errors.Is(err, io.EOF) {
			yield(entry{}, err)
		}
	}
}
