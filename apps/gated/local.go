package gated

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/toolgate/toolgate/adapters/registry/packages"
	ossandbox "github.com/toolgate/toolgate/adapters/sandbox"
	"github.com/toolgate/toolgate/adapters/stdio"
	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

// Local is a program that speaks MCP on its stdin and stdout.
//
// It runs in a sandbox, where it has the network, the system's folders, its own
// code, the paths that its command names, and the folders below. On Linux the
// sandbox starts your executable again and takes over before main, so keep side
// effects out of init functions.
//
// It gets only a few variables of your environment, such as PATH, and it ends when
// your program does. What it prints on stderr appears on yours, without its credentials.
type Local struct {
	// Command is the program and its arguments. No shell reads it.
	Command []string
	// Env holds further environment variables by name.
	Env map[string]string
	// Folders may be written, and ReadFolders only read.
	Folders, ReadFolders []string
	// Home is the folder that the server gets as its HOME. If it is empty, the server
	// gets a new one that is deleted when it ends, with whatever npx or uvx downloaded.
	Home string
	// Unconfined starts it without a sandbox, so that it can reach all your files.
	// A system without a sandbox, such as Windows, needs it.
	Unconfined bool
}

func (l Local) describe() (server.Record, ports.Dial, error) {
	if len(l.Command) == 0 {
		return server.Record{}, nil, errors.New("the local server has no Command")
	}
	command := server.NewCommand(l.Command)
	for name, value := range l.Env {
		command.Env = append(command.Env, server.Variable{Name: name, Value: secret.New(value)})
	}
	record := server.Record{Status: server.Local, Command: &command}
	if container, _ := sandbox.InContainer(&command); l.Unconfined || container && len(l.Folders)+len(l.ReadFolders) == 0 {
		return record, stdio.Dial, nil
	}
	here, err := os.Getwd()
	command.Limits = server.Limits{
		Folders: absolute(here, l.Folders), ReadFolders: absolute(here, l.ReadFolders), Project: new(false),
		AllowHosts: []string{server.AnyHost}, // a launcher downloads the server from inside the sandbox
	}
	_, limited := sandbox.InContainer(&command)
	return record, l.dialer(here), cmp.Or(err, limited)
}

func absolute(here string, paths []string) []string {
	paths = slices.Clone(paths)
	for i, path := range paths {
		if !filepath.IsAbs(path) {
			paths[i] = filepath.Join(here, path)
		}
	}
	return paths
}

func (l Local) dialer(here string) ports.Dial {
	return func(_ context.Context, record server.Record, receive func(jsonrpc.Message)) (ports.Connection, error) {
		explainer := &sandbox.Explainer{Host: ossandbox.ThisHost(), Remedy: remedy, Likely: func() []string { return nil }}
		conn, err := stdio.Start(stdio.Options{
			Command: record.Command, Environ: os.Environ(), Stderr: os.Stderr,
			Scrub: redact.OutputScrubber(record),
			Spawn: func(cmd *exec.Cmd) (ports.Process, error) {
				return l.start(cmd, sandbox.LocalServer{Command: record.Command, Here: here}, explainer)
			},
		}, receive)
		if err != nil {
			return nil, err
		}
		return sandbox.WrapConnection(conn, explainer), nil
	}
}

// start starts the program in its sandbox, and tells the explainer what that holds.
func (l Local) start(cmd *exec.Cmd, local sandbox.LocalServer, e *sandbox.Explainer) (_ ports.Process, err error) {
	temp, err := os.MkdirTemp("", "toolgate-")
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = os.RemoveAll(temp) // the failure to start is the one to report
		}
	}()
	local.Home = absolute(local.Here, []string{cmp.Or(l.Home, filepath.Join(temp, "home"))})[0]
	userPackages := packages.Folder{Dir: temp, UserHome: e.Host.UserHome, Environ: os.Environ()}
	env, settings, err := userPackages.WithMirrors(cmd.Env)
	if err := cmp.Or(err, os.MkdirAll(local.Home, 0o700)); err != nil {
		return nil, err
	}
	spec, reach := e.Host.ServerSpec(local, settings...)
	// Some profiles set HOME to the user's, where a launcher could not write.
	cmd.Env = slices.Concat([]string{"npm_config_cache=" + filepath.Join(local.Home, ".npm"), "UV_CACHE_DIR=" + filepath.Join(local.Home, ".cache", "uv")}, env)
	process, err := ossandbox.Start(cmd, ossandbox.Options{Host: e.Host, Spec: spec, Spawn: stdio.Spawn})
	if err != nil {
		return nil, sandbox.WithoutSandbox(err, local.Command.Limits, remedy)
	}
	e.Layout, e.Reach, e.Refusals, e.NoNamespaces = process.Layout, reach, &process.Refusals, process.Weaker != nil
	return processWithFolder{process, temp}, nil
}

// remedy says which field of [Local] gives a server more.
func remedy(more server.Limits) string {
	switch {
	case len(more.Folders) > 0:
		return fmt.Sprintf("The program can allow it by adding %q to Local.Folders.", more.Folders[0])
	case len(more.ReadFolders) > 0:
		return fmt.Sprintf("The program can allow it by adding %q to Local.ReadFolders.", more.ReadFolders[0])
	}
	return "The program can allow it by setting Local.Unconfined."
}

// processWithFolder is a process whose temporary folder is deleted once it has ended.
type processWithFolder struct {
	ports.Process
	folder string
}

func (p processWithFolder) End(grace time.Duration) {
	p.Process.End(grace)
	_ = os.RemoveAll(p.folder) // what cannot be deleted is left to the system's cleaning of temporary files
}
