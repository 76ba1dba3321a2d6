// Package runtimes starts agent programs such as Claude Code, one file a program.
//
// Each run has a fresh folder in place of the user's own settings of that
// program. It gets their choice of model and their login but none of their
// servers, and only a renewed login is carried back, so a run cannot plant a
// hook or a server that the user's next session would start unconfined.
//
// Known gaps: servers that a system administrator's managed settings force on a
// program are not gated, and Grok and Antigravity have met only stand-ins.
package runtimes

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/ports"
)

// termGrace is the time to exit after SIGTERM.
const termGrace = 3 * time.Second

// Host is what the runtimes need of this machine.
type Host struct {
	// CommandLine writes and reads the entries that start Toolgate.
	CommandLine ports.CommandLine
	// Environ is Toolgate's own environment, and Inherited the part that any child may have.
	Environ, Inherited []string
	UserHome           string
	// Secrets names the files and folders that no runtime may be given a copy of.
	Secrets func() []string
	// SocketVariable tells an entry where its run's socket is.
	SocketVariable string
	// Spawn returns the way to start a program under the agent's confinement.
	Spawn func(context.Context, *agent.Agent, sandbox.Run) func(*exec.Cmd) (ports.Process, error)
}

// All returns the runtimes by name.
func All(host Host) map[string]ports.Runtime {
	return map[string]ports.Runtime{
		"claude": claude(host), "codex": codex(host), "gemini": gemini(host), "grok": grok(host), "antigravity": antigravity(host),
	}
}

// program is a runtime that is another's command-line program.
type program struct {
	host      Host
	command   string
	abilities ports.RuntimeCapabilities
	// variables are the patterns of those that it gets, its model's key among them.
	variables string
	configure func(*setup) error
}

func (p program) Capabilities() ports.RuntimeCapabilities { return p.abilities }

func (p program) Prepare(_ context.Context, job ports.Job) (none ports.PreparedJob, err error) {
	found, err := exec.LookPath(p.command)
	if err != nil {
		return none, fmt.Errorf("%w: %s is not on PATH; install it, or choose another with --runtime", ports.ErrNoRuntime, p.command)
	}
	s := &setup{Job: job, host: p.host, readOnly: job.Lane != policy.Normal, dir: job.Agent.Workspace}
	if s.binary, err = p.host.CommandLine.Program(); err != nil {
		return none, err
	}
	s.env = append(p.host.Passed(job.Agent), p.host.matching(strings.Fields(p.variables))...)
	s.setenv(p.host.SocketVariable, job.Paths.Socket)
	if err := p.configure(s); err != nil {
		return none, err
	}
	s.noteVariables(s.env)
	return ports.PreparedJob{Secrets: s.secrets, Run: func(ctx context.Context) (ports.Exit, error) { return s.run(ctx, found) }}, nil
}

// Passed returns the environment that an agent has under any runtime.
func (h Host) Passed(owner *agent.Agent) []string {
	return slices.Concat(h.Inherited, h.matching(owner.Run.Env))
}

func (h Host) matching(patterns []string) (entries []string) {
	for _, entry := range h.Environ {
		name, _, _ := strings.Cut(entry, "=")
		matches := func(pattern string) bool {
			matched, _ := path.Match(pattern, name) // a malformed one matches nothing
			return matched
		}
		if slices.ContainsFunc(patterns, matches) && !strings.HasPrefix(name, "TOOLGATE_") {
			entries = append(entries, entry)
		}
	}
	return entries
}

// own returns the folder of the user's settings, which a variable may have moved.
func (h Host) own(variable, usual string) string {
	for _, entry := range h.matching([]string{variable}) {
		if _, folder, _ := strings.Cut(entry, "="); folder != "" {
			return folder
		}
	}
	return filepath.Join(h.UserHome, usual)
}

func (s *setup) run(ctx context.Context, program string) (ports.Exit, error) {
	cmd := &exec.Cmd{
		Path: program, Args: append([]string{program}, s.args...), Env: s.env, Dir: s.dir,
		Stdout: s.Stdout, Stderr: s.Stderr, WaitDelay: termGrace,
	}
	if s.stdin != "" {
		stdin, err := os.Open(s.stdin)
		if err != nil {
			return ports.Exit{}, err
		}
		defer stdin.Close()
		cmd.Stdin = stdin
	}
	spawn := s.host.Spawn(ctx, s.Agent, sandbox.Run{ReadOnly: s.readOnly, State: []string{s.Paths.State}, Readable: []string{s.Paths.Shared}, Shown: s.shown})
	process, err := spawn(cmd)
	if err != nil {
		return ports.Exit{}, fmt.Errorf("cannot start %s: %w", program, err)
	}
	exited := make(chan ports.Exit, 1)
	go func() { exited <- process.Wait() }()
	var exit ports.Exit
	select {
	case exit = <-exited:
	case <-ctx.Done():
	}
	process.End(termGrace)
	return exit, s.returnLogins()
}
