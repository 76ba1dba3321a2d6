package backup

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"iter"
	"math"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/ports"
)

// kind says what an entry is. They come in this order.
type kind byte

const (
	aboutEntry    kind = iota + 1 // the time, and the id and root of the store's origin
	recordEntry                   // a table, a key and the opened value
	documentEntry                 // an agent, a skill or nothing, and the text
	markerEntry                   // nothing, nothing and the audit log's marker
	auditEntry                    // nothing, nothing and a line of the audit log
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
	var parts [3]bytes.Buffer // which grow as bytes arrive, whatever a length claims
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

// entries reads the backup anew, and yields those of the kinds from first to last.
func (a archive) entries(ctx context.Context, first, last kind) iter.Seq2[entry, error] {
	return func(yield func(entry, error) bool) {
		var err error
		start := int64(len(a.header.line))
		r := bufio.NewReader(a.sealer.OpenStream(io.NewSectionReader(a.file, start, math.MaxInt64-start)))
		for reached := aboutEntry; err == nil; err = ctx.Err() {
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
