package stdio

import (
	"io"
	"sync"
)

// lineWriter writes whole lines for any number of goroutines.
type lineWriter struct {
	out io.Writer

	mu     sync.Mutex
	buffer []byte
	err    error // sticks, since a later line would continue a torn one
}

// Send implements [ports.Client].
func (w *lineWriter) Send(text []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.err != nil:
	case len(text) < shortLine:
		w.buffer = append(append(w.buffer[:0], text...), '\n')
		_, w.err = w.out.Write(w.buffer)
	default:
		widenPipe(w.out)
		if _, w.err = w.out.Write(text); w.err == nil {
			_, w.err = io.WriteString(w.out, "\n")
		}
	}
	return w.err
}
