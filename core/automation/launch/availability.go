package launch

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/upstream"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/relay"
	"github.com/toolgate/toolgate/core/server"
)

// availability tracks which of a run's servers could not be used. A model that has none of its tools
// only says so and ends normally, so its runtime's exit status would report a success.
type availability struct {
	mu sync.Mutex
	// total counts the run's servers, and the stored ones that it lacks from the start.
	total   int
	missing map[string]error
	// used is set once any server has listed its tools or answered a call.
	used bool
	// onNone, if set, is called when the last server has gone missing.
	onNone func(error)
}

func (a *availability) markUsed() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.used = true
}

func (a *availability) markMissing(name string, cause error) {
	a.mu.Lock()
	a.missing[name] = cause
	a.mu.Unlock()
	if err := a.err(); err != nil && a.onNone != nil {
		a.onNone(err)
	}
}

// causes returns why those of the given servers that are missing could not be used, in the order of
// their names.
func (a *availability) causes(servers map[string]*server.Command) (causes []error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		if cause := a.missing[name]; cause != nil {
			causes = append(causes, cause)
		}
	}
	return causes
}

// noServersError ends a run that can use none of its servers. It wraps the cause for the first one.
type noServersError struct{ first error }

func (e noServersError) Error() string {
	return "the run could use none of its servers: " + e.first.Error()
}

func (e noServersError) Unwrap() error { return e.first }

// err returns a [noServersError] if the run has servers and all of them are missing.
func (a *availability) err() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.used || a.total == 0 || len(a.missing) < a.total {
		return nil
	}
	return noServersError{a.missing[slices.Min(slices.Collect(maps.Keys(a.missing)))]}
}

// notListed records that one of the run's servers gave the runtime no tools.
func (r *activeRun) notListed(name string, cause error) {
	failure := problem.New(problem.Unavailable, "the tools of %s are missing: %w", name, cause)
	if command, known := r.servers[name]; !known {
		return
	} else if command == nil && len(problem.Remedies(cause)) == 0 {
		failure = failure.With(problem.Do("check that server", problem.ListTools, r.owner.Name, name))
	}
	r.available.markMissing(name, failure)
}

// observe opens a gate whose answers to a runtime's handshake and listing tell whether the server works.
func (r *activeRun) observe(name string, config gate.Config) relay.Open {
	return func(_ context.Context, client upstream.Client) relay.Target {
		return observedGate{gate.New(config, client), func(method string, answer jsonrpc.Message) {
			switch {
			case !answer.Failed && (method == mcp.ListTools || method == mcp.CallTool):
				r.available.markUsed()
			case answer.Failed && (method == mcp.Initialize || method == mcp.ListTools) && answer.Code() != jsonrpc.CodeUnknownMethod:
				r.notListed(name, answer.Problem())
			}
		}}
	}
}

// observedGate reports each answer before the client gets it.
type observedGate struct {
	*gate.Gate
	onAnswer func(method string, answer jsonrpc.Message)
}

// Admit implements [relay.Target].
func (g observedGate) Admit(requests ...gate.Request) {
	for i, request := range requests {
		requests[i].Done = func(answer jsonrpc.Message) {
			if request.Context.Err() == nil { // A request that the runtime has cancelled says nothing about the server.
				g.onAnswer(request.Message.Method, answer)
			}
			request.Done(answer)
		}
	}
	g.Gate.Admit(requests...)
}
