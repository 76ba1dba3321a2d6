// Package sse reads server-sent events as the HTML standard defines them.
//
// Lines may end in LF, CR or CRLF and be split anywhere. Time is linear in the
// input, and memory is bounded by [Limits]. An event that the stream ends in
// the middle of is dropped, and its id with it. Unlike a browser, the reader
// does not repair bad UTF-8, and reports no event whose data is empty.
package sse

import (
	"bytes"
	"io"
	"math"
	"strconv"
	"time"
)

const (
	byteOrderMark = "\ufeff"
	// maxName is longer than the longest field name with a byte order mark before it.
	maxName = len(byteOrderMark+"retry") + 1
	// maxValue bounds the value of an id, event or retry field.
	maxValue = 8 << 10
)

// Event is one event. Its receiver may keep and change Data.
type Event struct {
	Type string // "message" unless the event names another
	Data []byte
	// TooLarge marks an event whose data went to [Limits.Overflow] instead.
	TooLarge bool
}

// Reader reads the events of one stream, over any number of connections.
type Reader struct {
	lines lineScanner
	data  eventData

	started   bool // the first line, which may have a byte order mark, has been read
	name      []byte
	inValue   bool
	skipSpace bool
	value     []byte

	eventType  string
	id, lastID string
	retry      time.Duration
	hasRetry   bool
}

// NewReader reads from source. Call [Reader.Release] when done with it.
func NewReader(source io.Reader, limits Limits) *Reader {
	return &Reader{lines: newLineScanner(source), data: eventData{Limits: limits}}
}

// Resume goes on with a new connection, keeping the last id and the retry time.
func (r *Reader) Resume(source io.Reader) {
	*r = Reader{
		lines: lineScanner{source: source, buffer: r.lines.buffer}, data: eventData{Limits: r.data.Limits},
		id: r.lastID, lastID: r.lastID, retry: r.retry, hasRetry: r.hasRetry,
	}
}

// Release returns the reader's buffer to a pool. The reader must not be used afterwards.
func (r *Reader) Release() { r.lines.release() }

// LastID is the id that the last complete event had or inherited, even if it had no data.
func (r *Reader) LastID() string { return r.lastID }

// Forget drops the last id, for when the server no longer knows it.
func (r *Reader) Forget() { r.id, r.lastID = "", "" }

// Retry is how long the server last asked a client to wait before reconnecting.
func (r *Reader) Retry() (wait time.Duration, asked bool) { return r.retry, r.hasRetry }

// Ended reports whether the source has ended, so that Next will not wait for it.
func (r *Reader) Ended() bool { return r.lines.err != nil }

// Next returns the next event, or the source's error, which is [io.EOF] at its end.
func (r *Reader) Next() (Event, error) {
	for {
		part, complete, err := r.lines.next()
		if err == nil {
			err = r.readPart(part)
		}
		switch {
		case err != nil:
			return Event{}, err
		case !complete:
		case r.inValue || len(r.fieldName()) > 0:
			if err := r.endField(); err != nil {
				return Event{}, err
			}
		default:
			if event := r.endEvent(); len(event.Data) > 0 || event.TooLarge {
				return event, nil
			}
		}
	}
}

// readPart reads the next part of a line.
func (r *Reader) readPart(part []byte) error {
	if !r.inValue {
		name, rest, found := bytes.Cut(part, []byte(":"))
		r.name = appendUpTo(r.name, name, maxName)
		if !found {
			return nil
		}
		if err := r.beginValue(); err != nil {
			return err
		}
		part = rest
	}
	if r.skipSpace && len(part) > 0 {
		part, r.skipSpace = bytes.TrimPrefix(part, []byte(" ")), false
	}
	switch string(r.fieldName()) {
	case "data":
		return r.data.add(part)
	case "id", "event", "retry":
		r.value = appendUpTo(r.value, part, maxValue+1)
	}
	return nil
}

func (r *Reader) fieldName() []byte {
	if r.started {
		return r.name
	}
	return bytes.TrimPrefix(r.name, []byte(byteOrderMark))
}

func (r *Reader) beginValue() error {
	r.inValue, r.skipSpace = true, true
	if string(r.fieldName()) == "data" {
		return r.data.beginLine()
	}
	return nil
}

func (r *Reader) endField() (err error) {
	if !r.inValue { // a line with no colon is a field with an empty value
		err = r.beginValue()
	}
	switch string(r.fieldName()) {
	case "event":
		r.eventType = string(r.value)
	case "id":
		if len(r.value) > maxValue {
			r.id = "" // resuming from the id before it would repeat events
		} else if bytes.IndexByte(r.value, 0) < 0 {
			r.id = string(r.value)
		}
	case "retry":
		if len(r.value) > 0 && len(bytes.Trim(r.value, "0123456789")) == 0 {
			ms, _ := strconv.ParseInt(string(r.value), 10, 64) // too large a number gives the largest
			r.retry, r.hasRetry = time.Duration(min(ms, math.MaxInt32))*time.Millisecond, true
		}
	}
	r.endLine()
	return err
}

func (r *Reader) endLine() {
	r.started, r.inValue, r.name, r.value = true, false, r.name[:0], r.value[:0]
}

func (r *Reader) endEvent() Event {
	event := Event{Type: "message"}
	if r.eventType != "" {
		event.Type = r.eventType
	}
	event.Data, event.TooLarge = r.data.take()
	r.lastID, r.eventType = r.id, ""
	r.endLine()
	return event
}

func appendUpTo(kept, more []byte, limit int) []byte {
	return append(kept, more[:min(len(more), limit-len(kept))]...)
}
