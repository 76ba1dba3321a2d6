package auditlog

import (
	"strconv"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/audit"
)

// catchUp makes the locked file, now of this size, fit to append to.
func (l *Log) catchUp(size int64) error {
	if size != l.size {
		if err := l.resume(size); err != nil {
			l.size = unknownSize
			return err
		}
	}
	if l.suspect {
		if err := l.settle(); err != nil {
			return err
		}
		l.suspect = false
	}
	return nil
}

// resume finds the chain's end after somebody else has touched the log, and
// records what is amiss there before new records bury it.
func (l *Log) resume(size int64) error {
	text, err := l.readMarker()
	if err != nil {
		return err
	}
	marked, markerIntact := l.chain.checkMarker(text)
	end, err := l.findEnd(size, marked)
	if err != nil {
		return err
	}
	// Going on from the furthest record known keeps a cut visible for good.
	for _, known := range []link{end.last, marked} {
		if known.seq >= l.tail.seq {
			l.tail = known
		}
	}
	l.size = size

	var (
		newline []byte
		notes   []audit.Record
	)
	if end.unterminated {
		newline = []byte("\n")
	}
	if end.crashed {
		notes = append(notes, audit.Record{Event: audit.LogRecovered, Detail: strconv.FormatUint(marked.seq, 10)})
	}
	if !markerIntact && (size > 0 || l.tail.seq > 0) {
		notes = append(notes, audit.Record{Event: audit.LogMarkerLost})
	}
	if newline != nil || notes != nil {
		if err := l.write(newline, notes...); err != nil {
			return err
		}
	}
	if markerIntact {
		return nil
	}
	return files.Replace(l.markerPath(), l.chain.marker(link{}))
}

// ending is how the log ends.
type ending struct {
	last         link // the last authentic record
	crashed      bool
	unterminated bool
}

// findEnd reads back to the last authentic record. On a process's first look it
// goes on to the marked one, since a power cut may have left holes in between.
func (l *Log) findEnd(size int64, marked link) (end ending, err error) {
	var lastByte [1]byte
	if size > 0 {
		if _, err := l.file.ReadAt(lastByte[:], size-1); err != nil {
			return end, err
		}
		end.unterminated = lastByte[0] != '\n'
	}
	visit := func(line []byte, _ int64) bool {
		self, _, authentic := l.chain.check(line)
		if !authentic {
			end.crashed = end.crashed || holed(line) || end.last.seq == 0 && torn(line)
			return true
		}
		if end.last.seq == 0 {
			end.last = self
		}
		return l.tail.seq == 0 && self.seq > marked.seq && !is(line, audit.LogRecovered)
	}
	if err := (segment{file: l.file, size: size}).backward(visit); err != nil || end.last.seq > 0 {
		return end, err
	}
	older, err := rotated(l.path)
	if err != nil || len(older) == 0 {
		return end, err
	}
	err = older[len(older)-1].backward(visit)
	return end, err
}
