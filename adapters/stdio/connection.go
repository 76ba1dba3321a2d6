package stdio

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/retry"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/ports"
)

// flushGrace is how long Close waits for a receiver or a log that has stopped reading.
const flushGrace = 250 * time.Millisecond

// Options says how to run a local server.
type Options struct {
	Command *server.Command
	// Environ is Toolgate's own environment, of which the child gets a small part.
	Environ []string
	// CAFile holds PEM certificates for the child to trust beside the public ones.
	CAFile string
	// Stderr gets what the child prints besides messages. Nil discards it.
	Stderr io.Writer
	// Log, if set, gets that too, and the child's start and exit. No call waits for it.
	Log func(server.LogEntry)
	// Scrub removes the server's secrets from each such line. Nil removes none.
	Scrub func(string) string
	// Spawn starts the program, for example in a sandbox. Nil means [Spawn].
	Spawn func(*exec.Cmd) (ports.Process, error)
}

// connection is one run of a child.
type connection struct {
	child *child
	mux   *mcp.Mux
	input *input
	log   *childLog

	closing   atomic.Bool
	asked     atomic.Bool   // is set if Close found the child running
	logged    chan struct{} // closed once stderr is read to its end
	delivered chan struct{} // closed once every call has its outcome
	exitNoted chan struct{} // closed once the log has the child's exit
	// ended waits until the child has exited and its output is read, and returns when that was.
	ended func() time.Time
}

// Start runs a server, whose requests and notifications go to receive. When the
// child exits, waiting calls fail with its exit status and last output, and
// later ones with [mcp.ErrSessionLost] as well.
func Start(o Options, receive func(jsonrpc.Message)) (ports.Connection, error) {
	cmd, err := prepare(o)
	if err != nil {
		return nil, err
	}
	if o.Spawn == nil {
		o.Spawn = Spawn
	}
	started := time.Now()
	child, err := startChild(cmd, o.Spawn)
	if err != nil {
		return nil, fmt.Errorf("cannot start %s: %w", o.Command.Program, err)
	}
	c := &connection{
		child: child, input: &input{pipe: child.stdin, broken: child.stop}, log: newChildLog(o),
		logged: make(chan struct{}), delivered: make(chan struct{}), exitNoted: make(chan struct{}),
	}
	c.ended = sync.OnceValue(func() time.Time {
		<-child.exited
		<-c.logged
		return time.Now()
	})
	c.mux = mcp.NewMux(c.write, receive)
	go c.readMessages()
	go c.readStderr()
	go c.logStartAndExit(started)
	return c, nil
}

func (c *connection) logStartAndExit(started time.Time) {
	defer close(c.exitNoted)
	c.log.keep(server.LogEntry{Time: started, Kind: server.Started, Text: "started"})
	exit := server.LogEntry{Time: c.ended(), Kind: server.Exited, Text: c.child.exitStatus}
	if c.asked.Load() {
		exit.Kind, exit.Text = server.Stopped, "was stopped, and "+exit.Text
	}
	c.log.keep(exit)
}

func (c *connection) Call(ctx context.Context, request jsonrpc.Message, reply jsonrpc.Reply) {
	c.mux.Call(ctx, request, reply.Done)
}

func (c *connection) Send(m jsonrpc.Message) {
	_ = c.input.send(m.Raw) // nobody waits for it, and a child that cannot be written to is stopped
}

func (*connection) Listen() {}

func (c *connection) Close() {
	select {
	case <-c.child.exited:
	default:
		c.asked.Store(true)
	}
	c.closing.Store(true)
	c.child.stop()
	<-c.child.gone
	select {
	case <-c.delivered:
	case <-time.After(flushGrace):
		go c.mux.Close(mcp.ErrClosed) // the receiver is blocked, so a reply may block too
	}
	retry.Wait(context.Background(), flushGrace, c.log.flushed())
	retry.Wait(context.Background(), flushGrace, c.exitNoted)
}

func (c *connection) write(m jsonrpc.Message) error {
	err := c.input.send(m.Raw)
	if err == nil || errors.Is(err, errNotReading) {
		return err
	}
	return fmt.Errorf("%w: %w", mcp.ErrSessionLost, c.exitError())
}

func (c *connection) readMessages() {
	defer close(c.delivered)
	defer c.child.stdout.Close()
	lines := newLineReader(c.child.stdout)
	for {
		frames, err := lines.Receive()
		if err != nil {
			c.mux.Close(c.exitError())
			return
		}
		for _, frame := range frames {
			c.dispatch(frame)
		}
	}
}

func (c *connection) dispatch(frame ports.Frame) {
	if frame.TooLarge != nil {
		if !c.mux.Dispatch(jsonrpc.Message{}, frame.TooLarge) {
			c.log.add([]byte("[left out: " + frame.TooLarge.Reason + "]"))
		}
		return
	}
	understood := true
	for m, err := range jsonrpc.ParseAll(frame.Text) {
		understood = c.mux.Dispatch(m, err) && understood
	}
	if !understood {
		c.log.add(c.withoutAnswer(frame.Text))
	}
}

// withoutAnswer handles a line on which a response directly follows other output, because that
// had no line end. It delivers the response and returns the other output. A response that a
// log line quotes comes after a space or punctuation, and is not delivered.
func (c *connection) withoutAnswer(line []byte) []byte {
	start := bytes.Index(line, []byte(`{"`))
	if start < 1 || strings.IndexByte(" \t:=>([\"'`", line[start-1]) >= 0 {
		return line
	}
	if m, err := jsonrpc.Parse(line[start:]); err == nil && m.Kind == jsonrpc.Response && c.mux.Dispatch(m, nil) {
		return line[:start]
	}
	return line
}

func (c *connection) readStderr() {
	defer close(c.logged)
	defer c.child.stderr.Close()
	c.log.addAll(c.child.stderr)
}

// exitError stops a child that can no longer be talked to, and returns an error that says how it ended.
func (c *connection) exitError() error {
	c.child.stop()
	c.ended()
	if c.closing.Load() {
		return mcp.ErrClosed
	}
	if tail := c.log.lastLines(); tail != "" {
		return errors.New("the server " + c.child.exitStatus + server.QuotedOutput + tail)
	}
	return fmt.Errorf("the server %s and printed no reason", c.child.exitStatus)
}

// Dial is a [ports.Dial] for embedders: it starts the record's command with no
// sandbox, and passes on what the server prints without its secrets.
func Dial(_ context.Context, record server.Record, receive func(jsonrpc.Message)) (ports.Connection, error) {
	return Start(Options{Command: record.Command, Environ: os.Environ(), Stderr: os.Stderr, Scrub: redact.OutputScrubber(record)}, receive)
}
