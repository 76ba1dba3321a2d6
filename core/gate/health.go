package gate

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/retry"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

const (
	// saveInterval keeps a server that fails every other call from causing a write for each.
	saveInterval = time.Second
	// saveTimeout bounds how long a busy store delays the closing of a gate.
	saveTimeout   = 2 * time.Second
	maxCauseBytes = 1000
)

// health is what a gate has seen of whether its server works.
type health struct {
	dialled atomic.Pointer[server.Record]
	// failure is nil unless the latest outcome here was a failure.
	failure atomic.Pointer[server.Failure]

	mu sync.Mutex
	// logged is the text of the last failure in the log, unless a session has opened since.
	logged  string
	unsaved bool
	saving  bool
}

// noteOutcome is the link's OnOutcome. For a server that works and did so before, it only reads two pointers.
func (g *Gate) noteOutcome(method string, err error) {
	if g.config.Log != nil && (method == "" || err != nil) {
		g.logOutcome(method, err)
	}
	if g.config.SaveFailure == nil {
		return
	}
	h := &g.health
	var failure *server.Failure
	if err == nil {
		if known := cmp.Or(h.failure.Load(), g.latest.Load().Failure); known == nil || !Disproves(method, known) {
			return
		}
	} else if failure = g.failureOf(method, err); failure == nil {
		return
	} else if failure.AtStart && h.failure.Load() == nil {
		g.saveFailure(failure) // A client may kill its relay as soon as it hears of a failed start.
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.failure.Store(failure)
	if h.unsaved = true; !h.saving {
		h.saving = g.background(g.saveHealth) == nil
	}
}

// logOutcome logs a session that has opened, or a failure that does not repeat the last one.
func (g *Gate) logOutcome(method string, err error) {
	entry, cause := server.LogEntry{Time: g.config.Now(), Kind: server.Ready, Text: "ready"}, ""
	if err != nil {
		failure := g.failureOf(method, err)
		if failure == nil {
			return
		}
		cause, _, _ = strings.Cut(failure.Cause, server.QuotedOutput) // The log has that output already.
		entry.Kind, entry.Text = server.Failed, cmp.Or(method, "the start")+" failed: "+cause
		if errors.Is(err, upstream.ErrOverdue) {
			entry.Kind, entry.Text = server.Overdue, cause
		}
	}
	h := &g.health
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil || cause != h.logged {
		h.logged = cause
		_ = g.background(func() { g.config.Log(entry) }) // A gate that is closing has ended the session itself.
	}
}

// Disproves reports whether a method's success ends a failure. Some servers
// check credentials only for a call, so a handshake or a listing may prove nothing.
func Disproves(method string, failure *server.Failure) bool {
	return failure.Method == "" || method == failure.Method || method == mcp.CallTool
}

// saveHealth saves the latest outcome until there is no newer one.
func (g *Gate) saveHealth() {
	h := &g.health
	for {
		h.mu.Lock()
		due, failure := h.unsaved, h.failure.Load()
		h.unsaved, h.saving = false, due
		h.mu.Unlock()
		if !due {
			return
		}
		g.saveFailure(failure)
		retry.Sleep(g.lifetime, saveInterval)
	}
}

func (g *Gate) saveFailure(failure *server.Failure) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(g.lifetime), saveTimeout)
	defer cancel()
	_ = g.config.SaveFailure(ctx, *g.health.dialled.Load(), failure) // No call depends on it, and the next outcome tries again.
}

// failureOf returns err without secrets and with remedies, or nil if no server has been dialled.
func (g *Gate) failureOf(method string, err error) *server.Failure {
	record := g.health.dialled.Load()
	if record == nil {
		return nil
	}
	return NewFailure(*record, method, err, g.snapshotForAnswer().credentials, g.config.Now())
}

// NewFailure returns an outcome that a link has reported as it is stored: with remedies, and
// without the server's secrets, the other given ones and the frames of a stack trace.
func NewFailure(record server.Record, method string, err error, secrets []secret.Text, now time.Time) *server.Failure {
	scrub := redact.OutputScrubber(record, secrets...)
	flat := problem.Flatten(err, func(text string) string {
		if text = stackFrame().ReplaceAllString(scrub(text), ""); len(text) > maxCauseBytes {
			text = text[:maxCauseBytes/4] + "…" + text[len(text)-maxCauseBytes*3/4:] // A server prints its reason last.
		}
		return strings.ToValidUTF8(text, "")
	})
	failure := &server.Failure{Time: now, Code: flat.Code, Cause: flat.Err.Error(), Remedies: flat.Remedies, AtStart: method == "", Updated: record.Updated}
	if method == mcp.ListTools && (errors.Is(err, upstream.ErrNotListed) || errors.Is(err, upstream.ErrOverdue)) {
		failure.Method = method
	}
	if flat.Code == problem.SignInNeeded {
		if failure.Method = method; !errors.Is(err, server.ErrHeaderCommand) {
			failure.Remedies = []problem.Remedy{record.RenewCredentials()}
		}
	}
	if record.Filling != nil && record.Filling.Unexpanded != nil {
		failure.Remedies = append(failure.Remedies, problem.Advise("set "+strings.Join(record.Filling.Unexpanded, ", ")+" where you start the client, which had no value for it"))
	}
	if failure.Method != mcp.CallTool {
		failure.Remedies = append(failure.Remedies, problem.Do("once the cause is gone, list its tools again", problem.ListTools, record.Agent, record.Name))
	}
	return failure
}

// stackFrame matches a line of a stack trace, as Node.js, Java and .NET print them.
var stackFrame = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\n[ \t]+at [^\n]*`) })
