package sse

import (
	"bytes"
	"io"
	"sync"
)

const bufferSize = 32 << 10

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// lines cuts a stream at its line ends, without ever holding a whole line.
type lines struct {
	source io.Reader
	err    error
	buffer *[bufferSize]byte

	at, end int
	// lf and cr are where the next of each is, or end. Remembering them keeps a
	// stream that uses only one from being searched for the other on every line.
	lf, cr  int
	afterCR bool
}

func newLines(source io.Reader) lines {
	buffer, _ := buffers.Get().(*[bufferSize]byte)
	return lines{source: source, buffer: buffer}
}

func (l *lines) release() {
	buffers.Put(l.buffer)
	*l = lines{err: io.ErrClosedPipe}
}

// next returns more of the current line, valid until the next call, and
// whether that completes it. A CR completes it at once: an LF may never come.
func (l *lines) next() (part []byte, complete bool, err error) {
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

func (l *lines) find(c byte, known int) int {
	if known >= l.at {
		return known
	}
	if i := bytes.IndexByte(l.buffer[l.at:l.end], c); i >= 0 {
		return l.at + i
	}
	return l.end
}
