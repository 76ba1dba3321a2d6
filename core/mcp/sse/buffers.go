package sse

import (
	"bytes"
	"io"
	"sync"
)

const bufferSize = 32 << 10

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// lineScanner splits a stream at its line ends, without ever holding a whole line.
type lineScanner struct {
	source io.Reader
	err    error
	buffer *[bufferSize]byte

	at, end int
	// lf and cr are the positions of the next LF and CR, or end if there is none. They are
	// remembered so that a stream which uses only one is not searched for the other on every line.
	lf, cr  int
	afterCR bool
}

func newLineScanner(source io.Reader) lineScanner {
	buffer, _ := buffers.Get().(*[bufferSize]byte)
	return lineScanner{source: source, buffer: buffer}
}

func (l *lineScanner) release() {
	buffers.Put(l.buffer)
	*l = lineScanner{err: io.ErrClosedPipe}
}

// next returns more of the current line, and whether that completes it. The bytes are valid
// until the next call. A CR completes the line at once, since an LF may never follow.
func (l *lineScanner) next() (part []byte, complete bool, err error) {
	for l.at == l.end {
		if l.err != nil {
			return nil, false, l.err
		}
		l.at, l.lf, l.cr = 0, -1, -1
		l.end, l.err = l.source.Read(l.buffer[:])
	}
	if l.afterCR && l.buffer[l.at] == '\n' {
		l.at++
	}
	l.lf, l.cr = l.find('\n', l.lf), l.find('\r', l.cr)
	stop := min(l.lf, l.cr)
	part, complete = l.buffer[l.at:stop], stop < l.end
	l.at, l.afterCR = min(stop+1, l.end), complete && stop == l.cr
	return part, complete, nil
}

func (l *lineScanner) find(c byte, known int) int {
	if known >= l.at {
		return known
	}
	if i := bytes.IndexByte(l.buffer[l.at:l.end], c); i >= 0 {
		return l.at + i
	}
	return l.end
}

// Limits bound the memory that an event's data takes.
type Limits struct {
	// Max is the size of the largest data that is kept.
	Max int
	// Overflow, if set, receives all the data of a larger event, part by part.
	Overflow func(part []byte)
	// Reserve, if set, is called once for an event whose data is about to pass
	// Large bytes. It may block, and its error ends the reading.
	Reserve func() error
	Large   int
}

// eventData collects one event's data in pieces that are joined once, so that a large event is
// not copied again each time it outgrows its buffer.
type eventData struct {
	Limits
	begun  bool
	size   int
	pieces [][]byte
	last   []byte
}

func (d *eventData) beginLine() error {
	if d.begun {
		return d.add([]byte("\n"))
	}
	d.begun = true
	return nil
}

func (d *eventData) add(part []byte) error {
	if len(part) > d.Max-d.size {
		d.overflow(part)
		return nil
	}
	if d.Reserve != nil && d.size <= d.Large && d.size+len(part) > d.Large {
		if err := d.Reserve(); err != nil {
			return err
		}
	}
	if len(d.last) >= bufferSize/2 && len(part) > 0 {
		d.pieces, d.last = append(d.pieces, d.last), nil
	}
	d.size, d.last = d.size+len(part), append(d.last, part...)
	return nil
}

func (d *eventData) overflow(part []byte) {
	if d.Overflow != nil {
		for _, piece := range d.pieces {
			d.Overflow(piece)
		}
		d.Overflow(d.last)
		d.Overflow(part)
	}
	d.size, d.pieces, d.last = d.Max+1, nil, nil
}

func (d *eventData) take() (text []byte, tooLarge bool) {
	text, tooLarge = d.last, d.size > d.Max
	if d.pieces != nil {
		text = bytes.Join(append(d.pieces, d.last), nil)
	}
	*d = eventData{Limits: d.Limits}
	return text, tooLarge
}
