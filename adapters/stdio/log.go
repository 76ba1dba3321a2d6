package stdio

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/toolgate/toolgate/core/server"
)

const (
	// maxLogLine bounds a logged line. A longer one is left out whole, since a
	// cut could leave half a secret that Scrub would not know.
	maxLogLine = 64 << 10
	// maxBacklog bounds what waits for a slow Stderr. Lines beyond it are counted.
	maxBacklog = 1 << 20
	// maxQuotedOutput bounds the output that an error quotes.
	maxQuotedOutput = 2 << 10
	// minSecretLine keeps a short line of a multi-line secret, such as "}", from being masked everywhere.
	minSecretLine = 8

	// writeSpacing lets the lines of a child that prints all the time share their writes.
	writeSpacing = 10 * time.Millisecond

	longLineNote = "[left out: a line over 64 KiB]"
)

var colours = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("\x1b\\[[0-9;]*m") })

// childLog passes on what a child prints, without secrets or control characters. It never blocks.
type childLog struct {
	out         io.Writer
	keep        func(server.LogEntry)
	scrub       func(string) string
	secretLines []string // the lines of multi-line secrets, such as PEM keys

	mu      sync.Mutex
	tail    []byte
	backlog []byte
	since   time.Time // when the backlog got its first line
	dropped int
	idle    chan struct{} // closed while nothing is being written
}

func newChildLog(o Options) *childLog {
	l := &childLog{out: cmp.Or(o.Stderr, io.Discard), keep: o.Log, scrub: o.Scrub, idle: make(chan struct{})}
	close(l.idle)
	if l.scrub == nil {
		l.scrub = func(line string) string { return line }
	}
	if l.keep == nil {
		l.keep = func(server.LogEntry) {}
	}
	values := slices.Clone(o.Command.Args)
	for _, v := range o.Command.Env {
		values = append(values, v.Value)
	}
	for _, value := range values {
		l.learnSecretLines(value.Reveal())
	}
	return l
}

// learnSecretLines remembers the lines of a multi-line secret, since scrub recognises only the whole value.
func (l *childLog) learnSecretLines(value string) {
	if !strings.Contains(value, "\n") {
		return
	}
	scrubbed := l.scrub(value)
	for line := range strings.Lines(value) {
		if line = strings.TrimSpace(line); len(line) >= minSecretLine && !strings.Contains(scrubbed, line) && l.scrub(line) == line {
			l.secretLines = append(l.secretLines, line)
		}
	}
}

// addAll logs a stream to its end.
func (l *childLog) addAll(stream io.Reader) {
	lines := bufio.NewReaderSize(stream, maxLogLine+len("\r\n"))
	for skipping := false; ; {
		line, more, err := lines.ReadLine()
		if err != nil {
			return
		}
		if !skipping {
			l.add(line)
		}
		skipping = more
	}
}

func (l *childLog) add(raw []byte) {
	line := longLineNote
	if len(raw) <= maxLogLine {
		line = l.clean(string(raw))
	}
	line += "\n"

	l.mu.Lock()
	defer l.mu.Unlock()
	l.tail = append(l.tail, line...)
	l.tail = l.tail[max(0, len(l.tail)-maxQuotedOutput):]
	if l.backlog == nil {
		l.since = time.Now()
	}
	if l.dropped > 0 || len(l.backlog)+len(line) > maxBacklog {
		l.dropped++
	} else {
		l.backlog = append(l.backlog, line...)
	}
	select {
	case <-l.idle:
		l.idle = make(chan struct{})
		go l.flush()
	default:
	}
}

func (l *childLog) clean(line string) string {
	if strings.Contains(line, "\x1b") {
		line = colours().ReplaceAllString(line, "") // first, since they may split a secret
	}
	line = l.scrub(line)
	for _, part := range l.secretLines {
		line = strings.ReplaceAll(line, part, "[secret]")
	}
	if server.IsHeaderValue(line) {
		return line // It is printable ASCII, as nearly every line is.
	}
	var out strings.Builder
	for _, r := range line {
		if r == '\t' || unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

func (l *childLog) flush() {
	surviveBrokenPipes()
	for text, since := l.takeBacklog(); text != nil; text, since = l.takeBacklog() {
		l.keep(server.LogEntry{Time: since, Kind: server.Output, Text: string(text)})
		_, _ = l.out.Write(text) // there is nowhere else to report it
		if len(text) < MaxTail/2 {
			time.Sleep(writeSpacing)
		}
	}
}

// takeBacklog returns nil, and ends the flush, once nothing waits.
func (l *childLog) takeBacklog() ([]byte, time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	text := l.backlog
	if l.dropped > 0 {
		text = fmt.Appendf(text, "[left out: %d lines that came faster than the log was read]\n", l.dropped)
	}
	l.backlog, l.dropped = nil, 0
	if text == nil {
		close(l.idle)
	}
	return text, l.since
}

// flushed is closed once all that was added so far is written.
func (l *childLog) flushed() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.idle
}

func (l *childLog) lastLines() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.TrimSpace(strings.ToValidUTF8(string(l.tail), ""))
}
