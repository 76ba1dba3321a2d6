// Package runtimes has all that a run needs from outside the process: the agent programs such as
// Claude Code, with one file for each ([All]); a private folder and socket for each run
// ([RunFolders]); and the HTTP client of the tool loop ([NewOpenAIChat]).
//
// Each run gets a fresh folder in place of the user's own settings for the program. That folder has
// the user's choice of model and their login, but none of their servers. Only a renewed login is
// copied back, so a run cannot plant a hook or a server that the user's next session would start
// outside the sandbox.
//
// Known gaps: servers that a system administrator's managed settings force on a program are not gated,
// and Grok and Antigravity have been tested only with fakes.
package runtimes

import (
	"context"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/ports"
)

// termGrace is how long a program has to exit after SIGTERM.
const termGrace = 3 * time.Second

// Host is what the runtimes need of this machine.
type Host struct {
	// CommandLine writes and reads the entries that start Toolgate.
	CommandLine ports.CommandLine
	// Environ is Toolgate's own environment, and Inherited the part that any child may have.
	Environ, Inherited []string
	UserHome           string
	// Secrets returns the files and folders that must never be copied for a runtime.
	Secrets func() []string
	// Spawn returns a function that starts a program in the agent's sandbox.
	Spawn func(context.Context, *agent.Agent, sandbox.Run) func(*exec.Cmd) (ports.Process, error)
}

// All returns the runtimes by name.
func All(host Host) map[string]ports.Runtime {
	return map[string]ports.Runtime{
		"claude": claude(host), "codex": codex(host), "gemini": gemini(host), "grok": grok(host), "antigravity": antigravity(host),
	}
}

// program is a runtime that starts a command-line program.
type program struct {
	host         Host
	command      string
	capabilities ports.RuntimeCapabilities
	// envPatterns match the names of the variables that the program gets, including its model's key.
	envPatterns string
	configure   func(*invocation) error
}

func (p program) Capabilities() ports.RuntimeCapabilities { return p.capabilities }

func (p program) Prepare(_ context.Context, job ports.Job) (none ports.PreparedJob, err error) {
	found, err := exec.LookPath(p.command)
	if err != nil {
		return none, problem.New(problem.NotFound, "%w: %s is not on PATH", ports.ErrNoRuntime, p.command).With(
			problem.Advise("install it"), problem.Advise("choose another").Set("runtime", ""))
	}
	inv := &invocation{Job: job, host: p.host, readOnly: job.Lane != policy.Normal, dir: job.Agent.Workspace}
	if inv.binary, err = p.host.CommandLine.Program(); err != nil {
		return none, err
	}
	inv.env = append(p.host.AgentEnv(job.Agent), p.host.matchingEnv(strings.Fields(p.envPatterns))...)
	inv.setenv(SocketVariable, job.Paths.Socket)
	if err := p.configure(inv); err != nil {
		return none, err
	}
	inv.collectSecretVariables(inv.env)
	return ports.PreparedJob{Secrets: inv.secrets, Run: func(ctx context.Context) (ports.Exit, error) { return inv.run(ctx, found) }}, nil
}

// AgentEnv returns the environment that an agent gets under any runtime.
func (h Host) AgentEnv(owner *agent.Agent) []string {
	return slices.Concat(h.Inherited, h.matchingEnv(owner.Run.Env))
}

func (h Host) matchingEnv(patterns []string) (entries []string) {
	for _, entry := range h.Environ {
		name, _, _ := strings.Cut(entry, "=")
		matches := func(pattern string) bool {
			matched, _ := path.Match(pattern, name) // A malformed pattern matches nothing.
			return matched
		}
		if slices.ContainsFunc(patterns, matches) && !strings.HasPrefix(name, "TOOLGATE_") {
			entries = append(entries, entry)
		}
	}
	return entries
}

// userFolder returns the folder of the user's settings: the variable's value if it is set, and
// otherwise the usual folder in their home folder.
func (h Host) userFolder(variable, usual string) string {
	for _, entry := range h.matchingEnv([]string{variable}) {
		if _, folder, _ := strings.Cut(entry, "="); folder != "" {
			return folder
		}
	}
	return filepath.Join(h.UserHome, usual)
}
