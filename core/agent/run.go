package agent

import (
	"time"

	"github.com/toolgate/toolgate/core/store/secret"
)

// What holds where the agent's file is silent.
const (
	DefaultRuntime        = "claude"
	DefaultRunTimeout     = time.Hour
	DefaultMaxTurns       = 50
	DefaultRequestTimeout = 10 * time.Minute
)

// Run says how the agent is launched. Zero values stand for the defaults.
type Run struct {
	Timeout time.Duration
	// Model is empty to leave the choice to the runtime.
	Model string
	// Env names further variables that the runtime gets from Toolgate's environment.
	Env []string
	// WebFetchHosts are those that Claude Code may fetch from in the read-only lane.
	WebFetchHosts []string
	OpenAI        OpenAI
}

// OpenAI describes the endpoint of Toolgate's own tool loop.
type OpenAI struct {
	// BaseURL is what comes before /chat/completions.
	BaseURL secret.Text
	// AllowPrivate is an administrator's exception to the address guard.
	AllowPrivate   []string
	MaxTurns       int
	RequestTimeout time.Duration
}
