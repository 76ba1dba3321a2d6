package stdio

import (
	"io"
	"runtime"
	"sync"
)

// lineWriter writes whole lines for any number of goroutines.
type lineWriter struct {
	out io.Writer

	mu     sync.Mutex
	buffer []byte // short lines whose senders are about to flush
	err    error  // sticks, since a later line would continue a torn one
}

// Send implements [ports.Client].
func (w *lineWriter) Send(text []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(text) < shortLine {
		w.buffer = append(append(w.buffer, text...), '\n')
		w.mu.Unlock()
		runtime.Gosched() // answers that are ready by now share one write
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
