package gate

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/retry"
	"github.com/toolgate/toolgate/core/server"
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

	mu      sync.Mutex
	unsaved bool
	saving  bool
}

// noteOutcome is the link's OnOutcome. For a server that works and did so before, it only reads two pointers.
func (g *Gate) noteOutcome(method string, err error) {
	if g.config.SaveFailure == nil {
		return
	}
	h := &g.health
	var failure *server.Failure
	if err == nil {
		if known := cmp.Or(h.failure.Load(), g.latest.Load().Failure); known == nil || !disproves(method, known) {
			return
		}
	} else if failure = g.failureOf(method, err); failure == nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.failure.Store(failure)
	if h.unsaved = true; !h.saving {
		h.saving = g.background(g.saveHealth) == nil
	}
}

// disproves reports whether a method's success ends a failure. Some servers
// check credentials only for a call, so a handshake or a listing may prove nothing.
func disproves(method string, failure *server.Failure) bool {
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
		ctx, cancel := context.WithTimeout(context.WithoutCancel(g.lifetime), saveTimeout)
		_ = g.config.SaveFailure(ctx, *h.dialled.Load(), failure) // No call depends on it, and the next outcome tries again.
		cancel()
		retry.Sleep(g.lifetime, saveInterval)
	}
}

// failureOf returns err without secrets and with remedies, or nil if no server has been dialled.
func (g *Gate) failureOf(method string, err error) *server.Failure {
	record := g.health.dialled.Load()
	if record == nil {
		return nil
	}
	hidden := slices.Concat(record.Sensitive(), g.snapshotForAnswer().credentials)
	flat := problem.Flatten(err, func(text string) string {
		if text = redact.Scrub(text, hidden); len(text) > maxCauseBytes {
			text = text[:maxCauseBytes] + "…"
		}
		return strings.ToValidUTF8(text, "")
	})
	failure := &server.Failure{Time: g.config.Now(), Code: flat.Code, Cause: flat.Err.Error(), Remedies: flat.Remedies, Updated: record.Updated}
	if flat.Code == problem.SignInNeeded {
		failure.Method, failure.Remedies = method, []problem.Remedy{server.Reconnect(record.OwnerID())}
	}
	if failure.Method != mcp.CallTool {
		failure.Remedies = append(failure.Remedies, problem.Do("once the cause is gone, list its tools again", problem.ListTools, record.Agent, record.Name))
	}
	return failure
}
