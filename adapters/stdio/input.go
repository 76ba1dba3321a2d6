package stdio

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"
)

const (
	// maxInputBacklog is how many bytes may wait for a child that is not reading.
	maxInputBacklog = 16 << 20
	// backlogPatience is how long a further message waits for room.
	backlogPatience = 10 * time.Second
)

var errNotReading = errors.New("the message was not sent, because the server has stopped reading its input")

// input is our end of the child's stdin. What the pipe has no room for is written
// in the background: a sender that waited for a busy child could not see its own
// client cancel or leave.
type input struct {
	pipe   io.Writer
	broken func()

	mu      sync.Mutex
	buffer  []byte
	backlog [][]byte
	size    int           // of the backlog, with the part that is being written
	drained chan struct{} // closed when the backlog has been written; nil without one
	err     error
}

// send writes a line or queues it. After an error none of it can have run.
func (in *input) send(text []byte) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	for in.size >= maxInputBacklog && in.err == nil {
		drained := in.drained
		in.mu.Unlock()
		room := within(backlogPatience, drained)
		if in.mu.Lock(); !room && in.size >= maxInputBacklog {
			return errNotReading
		}
	}
	if in.err != nil {
		return in.err
	}
	rest := [][]byte{text, []byte("\n")}
	if file, ok := in.pipe.(*os.File); ok && in.drained == nil && len(text) < shortLine {
		in.buffer = append(append(in.buffer[:0], text...), '\n')
		n, err := writeRoom(file, in.buffer)
		if err != nil {
			in.fail(err)
		}
		if err != nil || n == len(in.buffer) {
			return err
		}
		rest[0] = text[n:]
	}
	in.backlog, in.size = append(in.backlog, rest...), in.size+len(rest[0])+len(rest[1])
	if in.drained == nil {
		in.drained = make(chan struct{})
		go in.drain()
	}
	return nil
}

func (in *input) drain() {
	widenPipe(in.pipe)
	in.mu.Lock()
	defer in.mu.Unlock()
	for len(in.backlog) > 0 && in.err == nil {
		part := in.backlog[0]
		in.backlog[0], in.backlog = nil, in.backlog[1:]
		in.mu.Unlock()
		_, err := in.pipe.Write(part)
		in.mu.Lock()
		if in.size -= len(part); err != nil {
			in.fail(err)
		}
	}
	close(in.drained)
	in.backlog, in.size, in.drained = nil, 0, nil
}

func (in *input) fail(err error) {
	in.err = err
	in.broken()
}
