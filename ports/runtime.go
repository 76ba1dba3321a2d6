package ports

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/secret"
)

// ErrNoRuntime means that a runtime is not installed or not set up.
var ErrNoRuntime = errors.New("the runtime is not ready")

// Runtime is what drives an agent's model.
type Runtime interface {
	Capabilities() RuntimeCapabilities
	// Prepare starts nothing. Its error wraps [ErrNoRuntime], or else means that the runtime could
	// not be restricted to the job's servers.
	Prepare(ctx context.Context, job Job) (PreparedJob, error)
}

// RuntimeCapabilities says which optional features a runtime supports.
type RuntimeCapabilities struct {
	// ReadOnly is set if the read-only lane can be enforced.
	ReadOnly bool
	// HonorsToolTimeout is set if it waits for a tool as long as [Job.ToolTimeout] says.
	HonorsToolTimeout bool
}

// Job is one run, as its runtime sees it.
type Job struct {
	Agent  *agent.Agent
	Lane   policy.Lane
	Prompt string
	// Servers are the only ones that the runtime may use. An external program reaches them through
	// Paths.Socket. Toolgate's own tool loop uses Open, which merges them into one session and
	// calls missing for each server whose tools could not be listed.
	Servers []string
	Open    func(missing func(server string, cause error)) ToolSession
	// Entries are the names in the workspace's .mcp.json, as they are written there.
	Entries        []string
	ToolTimeout    time.Duration
	Paths          RunPaths
	Stdout, Stderr io.Writer
}

// PreparedJob is a job that is ready to start.
type PreparedJob struct {
	// Run returns once everything that it started has ended. When ctx ends, it stops them.
	Run func(ctx context.Context) (Exit, error)
	// Secrets are the model's keys, to be kept out of the run's record.
	Secrets []secret.Text
}

// ToolSession sends requests to a job's servers, through their gates.
type ToolSession interface {
	Call(ctx context.Context, request jsonrpc.Message) jsonrpc.Message
	// UseToolSearch makes later listings offer a search in place of the servers' tools.
	UseToolSearch()
	Close()
}

// RunPaths exist for as long as their run.
type RunPaths struct {
	// Shared is a folder that the runtime may read, and State one that it may write.
	Shared, State string
	// Socket lies in Shared.
	Socket string
}

// RunFolders gives each run a folder that only its runtime can reach.
type RunFolders interface {
	Create(ctx context.Context, id string) (RunFolder, error)
	// RemoveAbandoned removes what dead launchers have left, and returns the ids of the other runs.
	RemoveAbandoned(ctx context.Context) (live []string, err error)
}

// SharedRunFolders are those of a home whose runs may be on other machines.
type SharedRunFolders interface {
	RunFolders
	// Alive returns those of the ids whose launchers are running, anywhere.
	Alive(ctx context.Context, ids []string) ([]string, error)
}

// RunFolder is one run's folder, with the socket through which its runtime reaches the servers.
type RunFolder interface {
	Paths() RunPaths
	// Serve takes at most limit connections at a time until ctx ends, and returns
	// once they are closed. An error from admit is the reason that a caller is given.
	Serve(ctx context.Context, limit int, admit func(server string) (serve func(Client), err error))
	Remove() error
}

// ErrToolsRefused means that a model's endpoint objects to the number or the definitions of a request's tools.
var ErrToolsRefused = errors.New("the tools were refused")

// Chat sends one request to an OpenAI-compatible endpoint's /chat/completions.
type Chat func(ctx context.Context, request rawjson.Value) (rawjson.Value, error)
