package launch

import (
	"io"
	"strings"
	"sync"

	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/store/secret"
)

// maxOutput is how many bytes of a run's output are kept.
const maxOutput = 64 << 10

// Output is the end of what a runtime printed on both its streams.
type Output struct {
	Text      string `json:"output"`
	Truncated bool   `json:"truncated"`
}

// tail holds twice what is kept, so that a secret across the cut is still found.
type tail struct {
	mu   sync.Mutex
	text []byte
}

type tailWriter struct {
	*tail
	also io.Writer
}

// beside returns a writer to both the tail and also, which may be nil.
func (t *tail) beside(also io.Writer) io.Writer { return tailWriter{t, also} }

// Write never fails: a run goes on when nobody is watching.
func (w tailWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.text = append(w.text, p...); len(w.text) > 4*maxOutput {
		w.text = append(w.text[:0], w.text[len(w.text)-2*maxOutput:]...)
	}
	if w.also != nil {
		_, _ = w.also.Write(p)
	}
	return len(p), nil
}

func (t *tail) kept(secrets []secret.Text) Output {
	t.mu.Lock()
	defer t.mu.Unlock()
	text := redact.Scrub(string(t.text), secrets)
	return Output{
		Text:      strings.ToValidUTF8(text[max(0, len(text)-maxOutput):], "\uFFFD"),
		Truncated: max(len(text), len(t.text)) > maxOutput,
	}
}
