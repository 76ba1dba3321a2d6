package extrahttp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

const maxOutput = 1 << 20

// Command is a shell command that prints headers. Nothing that it prints, on
// either stream, is logged or quoted.
type Command struct {
	line    string
	url     secret.Text
	timeout time.Duration

	running sync.Mutex
	headers atomic.Pointer[[]server.Header]
	failure error // This is the error of the latest run.
}

// RunCommand runs line for the first time, for the server at url.
func RunCommand(ctx context.Context, line string, url secret.Text, timeout time.Duration) (*Command, error) {
	c := &Command{line: line, url: url, timeout: timeout}
	headers, err := c.run(ctx)
	c.headers.Store(&headers)
	return c, err
}

// Headers returns the headers that the command last printed. The pointer stays the same until it runs again.
func (c *Command) Headers() *[]server.Header { return c.headers.Load() }

// refresh runs the command again, unless it has already run since it printed the refused headers.
// Requests that are refused together therefore share one run.
func (c *Command) refresh(ctx context.Context, refused *[]server.Header) error {
	c.running.Lock()
	defer c.running.Unlock()
	if c.headers.Load() != refused {
		return c.failure
	}
	headers, err := c.run(ctx)
	if ctx.Err() != nil {
		return context.Cause(ctx) // The failure is not recorded, so that the next request runs the command.
	}
	if c.failure = err; err != nil {
		headers = *refused
	}
	c.headers.Store(&headers)
	return err
}

func (c *Command) run(ctx context.Context) ([]server.Header, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	var output limitedBuffer
	cmd := shell(ctx, c.line)
	cmd.Env = append(os.Environ(), "MCP_REMOTE_SERVER_URL="+c.url.Reveal())
	cmd.Stdout, cmd.WaitDelay = &output, time.Second
	switch err := cmd.Run(); {
	case output.overflowed:
		return nil, errors.New("--header-command printed more than 1 MiB")
	// This is a success even if a background process of its own still holds the pipe.
	case cmd.ProcessState != nil && cmd.ProcessState.Success():
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return nil, fmt.Errorf("--header-command did not finish within %v; --header-command-timeout gives it longer", c.timeout)
	default:
		return nil, fmt.Errorf("--header-command failed (%w); run it in a terminal to see why", err)
	}
	text, err := files.DecodeText(output.text.Bytes())
	if err != nil {
		return nil, err
	}
	headers, err := parseOutput(strings.TrimSpace(string(text)))
	if err != nil {
		return nil, fmt.Errorf("the output of --header-command: %w", err)
	}
	return headers, nil
}

func parseOutput(text string) (headers []server.Header, err error) {
	lines := server.HeaderLines(text)
	if strings.HasPrefix(text, "{") {
		var members map[string]string
		if json.Unmarshal([]byte(text), &members) != nil { // The parser's error could quote a secret.
			return nil, errors.New("it starts like JSON, but is no object of strings")
		}
		lines = nil
		for name, value := range members {
			lines = append(lines, name+":"+value)
		}
	}
	if len(lines) == 0 {
		return nil, errors.New(`it holds no header: print "Name: value" lines or a JSON object`)
	}
	for _, line := range lines {
		if headers, err = server.SetTypedHeader(headers, line); err != nil {
			return nil, err
		}
	}
	return headers, nil
}

type limitedBuffer struct {
	text       bytes.Buffer
	overflowed bool
}

func (b *limitedBuffer) Write(p []byte) (int, error) {
	if b.overflowed = b.text.Len()+len(p) > maxOutput; b.overflowed {
		return 0, bytes.ErrTooLarge
	}
	return b.text.Write(p)
}
