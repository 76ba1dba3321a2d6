package stdio

import (
	"errors"
	"io"
	"os"
	"time"
)

// widePipe is the most that a pipe holds under Linux's default limit.
const widePipe = 1 << 20

// output is our end of the child's stdout or stderr. It ends with the last byte
// that the child wrote, even if a grandchild still holds the other end.
type output struct {
	*os.File
	drained int
}

// childExited makes reads stop waiting. Windows has no such deadline and needs
// none, since every holder of the pipe ends with the job.
func (o *output) childExited() { _ = o.SetReadDeadline(time.Unix(0, 1)) }

func (o *output) Read(p []byte) (int, error) {
	n, err := o.File.Read(p)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return n, err
	}
	if o.drained >= widePipe { // the rest is a grandchild's, which may never pause
		return 0, io.EOF
	}
	if n = readWaiting(o.File, p); n <= 0 {
		return 0, io.EOF
	}
	o.drained += n
	return n, nil
}
