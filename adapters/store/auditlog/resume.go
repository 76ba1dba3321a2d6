package auditlog

import (
	"strconv"

	"github.com/toolgate/toolgate/adapters/internal/chain"
	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/store/audit"
)

// catchUp prepares the locked file, which now has this size, for appending.
func (l *Log) catchUp(size int64) error {
	if l.size == unknownSize {
		if err := l.followImport(); err != nil {
			return err
		}
	}
	if size != l.size {
		if err := l.resume(size); err != nil {
			l.size = unknownSize
			return err
		}
	}
	if l.syncFailed {
		if err := l.syncNow(); err != nil {
			return err
		}
		l.syncFailed = false
	}
	return nil
}

// resume finds the chain's end after another process has changed the log. It records anything that
// is wrong there before new records follow it.
func (l *Log) resume(size int64) error {
	text, err := l.readMarker()
	if err != nil {
		return err
	}
	marked, markerIntact := l.chain.CheckMarker(text)
	end, err := l.findEnd(size, marked)
	if err != nil {
		return err
	}
	// Continuing from the highest record known leaves a permanent gap where records were cut off.
	for _, known := range []chain.Link{end.last, marked} {
		if known.Seq >= l.tail.Seq {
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
		notes = append(notes, audit.Record{Event: audit.LogRecovered, Detail: strconv.FormatUint(marked.Seq, 10)})
	}
	if !markerIntact && (size > 0 || l.tail.Seq > 0) {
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
	return files.Replace(l.markerPath(), l.chain.Marker(chain.Link{}))
}

// logEnd describes the last lines of the log.
type logEnd struct {
	last         chain.Link // the last authentic record
	crashed      bool
	unterminated bool
}

// findEnd reads back to the last authentic record. The first time, a process continues back to the
// marked record, because a power cut may have left zeros in between.
func (l *Log) findEnd(size int64, marked chain.Link) (end logEnd, err error) {
	var lastByte [1]byte
	if size > 0 {
		if _, err := l.file.ReadAt(lastByte[:], size-1); err != nil {
			return end, err
		}
		end.unterminated = lastByte[0] != '\n'
	}
	visit := func(line []byte, _ int64) bool {
		self, authentic := l.chain.Authentic(line)
		if !authentic {
			end.crashed = end.crashed || chain.HasZeros(line) || end.last.Seq == 0 && chain.Torn(line)
			return true
		}
		if end.last.Seq == 0 {
			end.last = self
		}
		return l.tail.Seq == 0 && self.Seq > marked.Seq && !chain.HasEvent(line, audit.LogRecovered)
	}
	if err := (segment{file: l.file, size: size}).backward(visit); err != nil || end.last.Seq > 0 {
		return end, err
	}
	older, err := rotated(l.path)
	if err != nil || len(older) == 0 {
		return end, err
	}
	err = older[len(older)-1].backward(visit)
	return end, err
}
