package stdio

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/retry"
)

const (
	// maxInputBacklog is how many bytes may wait for a child that is not reading.
	maxInputBacklog = 16 << 20
	// backlogTimeout is how long a further message waits for room in the backlog.
	backlogTimeout = 10 * time.Second
)

var errNotReading = errors.New("the message was not sent, because the server has stopped reading its input")

// input is our end of the child's stdin. What does not fit into the pipe is written in the
// background, because a sender that waited for a busy child could not notice its own client
// cancelling or leaving.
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

// send writes a line or queues it. After an error, the child cannot have received the whole line.
func (in *input) send(text []byte) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	for in.size >= maxInputBacklog && in.err == nil {
		drained := in.drained
		in.mu.Unlock()
		retry.Wait(context.Background(), backlogTimeout, drained)
		if in.mu.Lock(); in.drained == drained && in.size >= maxInputBacklog {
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

// widePipe is the most that a pipe holds under Linux's default limit.
const widePipe = 1 << 20

// output is our end of the child's stdout or stderr. It ends with the last byte
// that the child wrote, even if a grandchild still holds the other end.
type output struct {
	*os.File
	drained int
}

// childExited makes reads stop waiting for more data. Windows has no read deadline for pipes
// and needs none, since every process that holds the pipe ends with the job object.
func (o *output) childExited() { _ = o.SetReadDeadline(time.Unix(0, 1)) }

func (o *output) Read(p []byte) (int, error) {
	n, err := o.File.Read(p)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return n, err
	}
	if o.drained >= widePipe { // the rest comes from a grandchild, which may never stop writing
		return 0, io.EOF
	}
	if n = readWaiting(o.File, p); n <= 0 {
		return 0, io.EOF
	}
	o.drained += n
	return n, nil
}
