package stdio

import (
	"bytes"
	"io"
	"runtime"
	"sync"

	"github.com/toolgate/toolgate/adapters/internal/heap"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/ports"
)

const (
	// shortLine is the size up to which a line goes through a reused buffer.
	shortLine = 64 << 10
	// growth is the factor by which a long line's buffer grows. It is large because each step
	// copies, while pages that are never touched cost nothing.
	growth = 4

	byteOrderMark = "\xef\xbb\xbf"
	// maxLine leaves room around the largest message.
	maxLine = len(byteOrderMark) + jsonrpc.MaxSize + len("\r\n")
)

// lineReader splits a stream into frames. All the short lines in its buffer are copied out at
// once. A long line is read directly into memory of its own.
type lineReader struct {
	in       io.Reader
	buffer   []byte // read, but not yet returned
	frames   []ports.Frame
	lastLong int // the size of the last long line, since the next is often similar
	err      error
}

func newLineReader(in io.Reader) *lineReader {
	return &lineReader{in: in, buffer: make([]byte, 0, shortLine)}
}

// Receive implements [ports.Client].
func (r *lineReader) Receive() ([]ports.Frame, error) {
	clear(r.frames)
	r.frames = r.frames[:0]
	for len(r.frames) == 0 {
		switch {
		case r.err != nil && len(r.buffer) == 0:
			return nil, r.err
		case len(r.buffer) == cap(r.buffer):
			r.readLong()
			r.cut(0)
		default:
			searched := len(r.buffer)
			r.buffer = r.fill(r.buffer)
			r.cut(searched)
		}
	}
	return r.frames, nil
}

// fill appends the result of one read to b. It reads at most shortLine bytes, so that what
// follows a long line fits into r.buffer.
func (r *lineReader) fill(b []byte) []byte {
	if r.err != nil {
		return b
	}
	var n int
	n, r.err = r.in.Read(b[len(b):min(cap(b), len(b)+shortLine)])
	return b[:len(b)+n]
}

// cut moves the buffer's complete lines to frames. The first searched bytes are known to hold no line end.
func (r *lineReader) cut(searched int) {
	end := len(r.buffer)
	if r.err == nil {
		last := bytes.LastIndexByte(r.buffer[searched:], '\n')
		if last < 0 {
			return
		}
		end = searched + last + 1
	}
	for line := range bytes.Lines(bytes.Clone(r.buffer[:end])) {
		r.add(line)
	}
	r.buffer = append(r.buffer[:0], r.buffer[end:]...)
}

func (r *lineReader) add(line []byte) {
	line = bytes.TrimPrefix(line, []byte(byteOrderMark))
	line = bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
	switch {
	case len(line) > jsonrpc.MaxSize:
		var sniffer jsonrpc.Sniffer
		sniffer.Feed(line)
		r.frames = append(r.frames, ports.Frame{TooLarge: sniffer.TooLarge()})
	case len(bytes.TrimLeft(line, " \t\r")) > 0:
		r.frames = append(r.frames, ports.Frame{Text: line[:len(line):len(line)]})
	}
}

// readLong finishes the line that fills the buffer, and leaves what follows it there.
func (r *lineReader) readLong() {
	widenPipe(r.in)
	line := r.buffer
	r.buffer = r.buffer[:0]
	filled := func() {}
	defer func() { filled() }()
	for ended := false; !ended && r.err == nil; {
		if len(line) == maxLine {
			r.skip(line)
			return
		}
		if len(line) == cap(line) {
			larger := make([]byte, 0, r.nextSize(len(line)))
			filled()
			filled = heap.PreferHugePages(larger)
			line = append(larger, line...)
		}
		searched := len(line)
		line = r.fill(line)
		var last, rest []byte
		last, rest, ended = bytes.Cut(line[searched:], []byte("\n"))
		line, r.buffer = line[:searched+len(last)], append(r.buffer, rest...)
	}
	r.lastLong = len(line)
	if len(line) < cap(line)/growth {
		line = bytes.Clone(line) // otherwise keeping the line would keep a much larger buffer alive
	}
	r.add(line)
}

func (r *lineReader) nextSize(size int) int {
	size = max(size*growth, r.lastLong+shortLine)
	if size >= jsonrpc.MaxSize {
		return maxLine
	}
	return size
}

// skip discards the rest of a line that is too large, but finds out which request it belongs to.
func (r *lineReader) skip(start []byte) {
	var sniffer jsonrpc.Sniffer
	sniffer.Feed(bytes.TrimPrefix(start, []byte(byteOrderMark)))
	for ended := false; !ended && r.err == nil; {
		var part, rest []byte
		part, rest, ended = bytes.Cut(r.fill(r.buffer), []byte("\n"))
		sniffer.Feed(part)
		r.buffer = append(r.buffer, rest...)
	}
	r.frames = append(r.frames, ports.Frame{TooLarge: sniffer.TooLarge()})
}

// lineWriter writes whole lines for any number of goroutines.
type lineWriter struct {
	out io.Writer

	mu     sync.Mutex
	buffer []byte // short lines that are about to be written
	err    error  // it is permanent, since a later line would continue a half-written one
}

// Send implements [ports.Client].
func (w *lineWriter) Send(text []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(text) < shortLine {
		w.buffer = append(append(w.buffer, text...), '\n')
		w.mu.Unlock()
		runtime.Gosched() // lets other senders add their lines, so that they share one write
		w.mu.Lock()
		return w.flush()
	}
	if w.flush() == nil {
		widenPipe(w.out)
		_, w.err = w.out.Write(text)
		w.buffer = append(w.buffer, '\n')
	}
	return w.flush()
}

func (w *lineWriter) flush() error {
	if w.err == nil && len(w.buffer) > 0 {
		_, w.err = w.out.Write(w.buffer)
	}
	w.buffer = w.buffer[:0]
	return w.err
}
