package registrycache

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"hash/maphash"
	"io"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"

	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/ports"
)

// The index is a header line and then one frame for each page of a sync:
//
//	length, CRC-32 of the rest    four bytes each
//	checkpoint as JSON \n
//	quoted name \t key \t listing as JSON \n    for each listing; a deleted one has only its name
//
// A later row replaces an earlier one. Reading stops at the first frame that is
// not whole, so a reader needs no lock, a writer no fsync, and after a crash or
// damage the sync simply resumes from the last checkpoint before it.
const (
	frameHead = 8
	maxFrame  = 64 << 20
)

// index says where the rows are in the intact part of the file. It holds none of their text.
type index struct {
	checkpoint registry.Checkpoint
	// rows has the current row of each name that is not deleted, by the name's hash.
	rows map[uint64]row
	seed maphash.Seed
	// written counts the rows in the file, and size is the length of its intact part.
	written int
	size    int64
	// terms, if any, score each row as it passes.
	terms registry.SearchTerms
}

type row struct {
	offset        int64
	length, score int32
}

func (c *Cache) indexPath() string { return filepath.Join(c.dir, "index") }

func (c *Cache) load(file io.Reader, terms registry.SearchTerms) *index {
	x := &index{rows: map[uint64]row{}, seed: maphash.MakeSeed(), terms: terms}
	in, frame := bufio.NewReader(file), make([]byte, len(c.header))
	if _, err := io.ReadFull(in, frame); err != nil || string(frame) != c.header {
		return x
	}
	for x.size = int64(len(c.header)); ; {
		head, err := in.Peek(frameHead)
		if err != nil || binary.BigEndian.Uint32(head) > maxFrame {
			return x
		}
		length := frameHead + int(binary.BigEndian.Uint32(head))
		frame = slices.Grow(frame[:0], length)[:length]
		if _, err := io.ReadFull(in, frame); err != nil || !x.apply(frame) {
			return x
		}
	}
}

// apply adds the frame that follows the intact part. It reports false if the frame is damaged.
func (x *index) apply(frame []byte) bool {
	first, rows, _ := bytes.Cut(frame[frameHead:], []byte("\n"))
	var checkpoint registry.Checkpoint
	if crc32.ChecksumIEEE(frame[frameHead:]) != binary.BigEndian.Uint32(frame[4:]) || json.Unmarshal(first, &checkpoint) != nil {
		return false
	}
	x.checkpoint, x.size = checkpoint, x.size+int64(len(frame)-len(rows))
	for line := range bytes.Lines(rows) {
		name, key, listing := splitRow(line)
		if hash := maphash.Bytes(x.seed, name); listing == nil {
			delete(x.rows, hash)
		} else {
			x.rows[hash] = row{x.size, int32(len(line)), int32(x.terms.Score(key))}
		}
		x.written, x.size = x.written+1, x.size+int64(len(line))
	}
	return true
}

func (x *index) state() ports.IndexState {
	return ports.IndexState{Checkpoint: x.checkpoint, Servers: len(x.rows)}
}

func (x *index) has(name string) bool {
	_, found := x.rows[maphash.String(x.seed, strconv.Quote(name))]
	return found
}

func (r row) read(file io.ReaderAt) ([]byte, error) {
	line := make([]byte, r.length)
	_, err := file.ReadAt(line, r.offset)
	return line, err
}

func splitRow(line []byte) (name, key, listing []byte) {
	name, rest, _ := bytes.Cut(line, []byte("\t"))
	key, listing, _ = bytes.Cut(rest, []byte("\t"))
	return name, key, listing
}

func appendRow(rows []byte, listing registry.Listing) ([]byte, error) {
	rows = append(strconv.AppendQuote(rows, listing.Name), '\t')
	if listing.Deleted() {
		return append(rows, '\n'), nil
	}
	text, err := json.Marshal(listing, lenient)
	rows = append(append(rows, listing.SearchKey()...), '\t')
	return append(append(rows, text...), '\n'), err
}

func newFrame(checkpoint registry.Checkpoint, rows []byte) ([]byte, error) {
	first, err := json.Marshal(checkpoint, lenient)
	frame := slices.Concat(make([]byte, frameHead), first, []byte("\n"), rows)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-frameHead))
	binary.BigEndian.PutUint32(frame[4:], crc32.ChecksumIEEE(frame[frameHead:]))
	return frame, err
}
