package runtimes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

const (
	// startTimeoutSeconds is a little more than the gate gives a server for its handshake.
	startTimeoutSeconds = 150
	// maxArgument is the longest prompt that every system takes on a command line.
	maxArgument = 24 << 10
)

// invocation collects the arguments, environment and files with which a program is started.
type invocation struct {
	ports.Job
	host     Host
	binary   string
	readOnly bool

	args, env []string
	dir       string
	stdin     string   // the path of a file
	linked    []string // the user's files that the sandbox lets it read
	logins    []login
	secrets   []secret.Text
	answer    answerWatch
}

func (inv *invocation) addArgs(args ...string) { inv.args = append(inv.args, args...) }

func (inv *invocation) addModel() {
	if model := inv.Agent.Run.Model; model != "" {
		inv.addArgs("--model", model)
	}
}

func (inv *invocation) setenv(name, value string) {
	inv.env = slices.DeleteFunc(inv.env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
	inv.env = append(inv.env, name+"="+value)
}

func (inv *invocation) statePath(elem ...string) string {
	return filepath.Join(inv.Paths.State, filepath.Join(elem...))
}

// promptText returns the prompt, with a prefix if the program would take it for a flag or for one of
// its own commands.
func (inv *invocation) promptText() string {
	if strings.IndexAny(strings.TrimSpace(inv.Prompt), "-/!") == 0 {
		return "Task:\n" + inv.Prompt
	}
	return inv.Prompt
}

func (inv *invocation) promptOnStdin() error {
	inv.stdin = filepath.Join(inv.Paths.Shared, "prompt.txt")
	return writeFile(inv.stdin, []byte(inv.promptText()))
}

// promptAsArgument is for programs that are not known to read stdin.
func (inv *invocation) promptAsArgument(flag string) error {
	if text := inv.promptText(); len(text) <= maxArgument && !strings.ContainsRune(text, 0) {
		inv.addArgs(flag, text)
		return nil
	}
	file := filepath.Join(inv.Paths.Shared, "prompt.txt")
	inv.addArgs(flag, "Your task is in the file "+file+". Read all of it, and carry it out.")
	return writeFile(file, []byte(inv.Prompt))
}

// entry returns the config entry for one of the run's servers. It works only where [SocketVariable] is
// set.
func (inv *invocation) entry(server string) rawjson.Object {
	return rawjson.Object{}.
		With("command", rawjson.String(inv.binary)).
		With("args", rawjson.Encode(inv.host.CommandLine.RunArgs(server)))
}

// entryWithSocket is an entry that sets [SocketVariable] itself. It is for a file that lasts only as
// long as the run.
func (inv *invocation) entryWithSocket(server string) rawjson.Object {
	return inv.entry(server).With("env", rawjson.Encode(map[string]string{SocketVariable: inv.Paths.Socket}))
}

// checkNoDollar refuses paths with a "$", for programs that expand variables in an entry.
func (inv *invocation) checkNoDollar() error {
	if strings.Contains(inv.binary+inv.Paths.Socket, "$") {
		return errors.New(`the runtime would expand the "$" in the path of Toolgate or of its home: move that to a path without one`)
	}
	return nil
}

// uniqueNames returns a name for each of the run's servers, spelt as the program needs it and
// different from the taken ones.
func (inv *invocation) uniqueNames(spell func(string) string, taken ...string) (names []string) {
	among := func(names []string, name string) bool {
		return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(strings.TrimSpace(other), name) })
	}
	for _, server := range inv.Servers {
		name := spell(server)
		for n := 2; among(taken, name) || among(names, name) || name != server && among(inv.Servers, name); n++ {
			name = spell(server) + "-" + strconv.Itoa(n)
		}
		names = append(names, name)
	}
	return names
}

// linkUserFiles links some of the user's own files into the run's folder. It does nothing in the
// explore lane.
func (inv *invocation) linkUserFiles(from, to string, names ...string) {
	for _, name := range names {
		if _, err := os.Stat(filepath.Join(from, name)); err == nil && !inv.readOnly {
			_ = os.Symlink(filepath.Join(from, name), filepath.Join(to, name)) // The program also works without these files.
			inv.linked = append(inv.linked, filepath.Join(from, name))
		}
	}
}

// ungatedServer is the error for a server that the program would start from a file of its own.
func (inv *invocation) ungatedServer(name, file string) error {
	return problem.New(problem.Denied, "the server %.64q in %s would not be gated", name, file).With(
		problem.Advise("move it to .mcp.json"), problem.Do("import it", problem.ImportServers, inv.Agent.Name))
}

// withTimeouts adds the timeouts to an entry, under the names that Codex and Grok use.
func (inv *invocation) withTimeouts(entry rawjson.Object) rawjson.Object {
	return entry.
		With("startup_timeout_sec", rawjson.Int(startTimeoutSeconds)).
		With("tool_timeout_sec", rawjson.Int(int64(inv.ToolTimeout.Seconds())))
}

// disabledEntry returns an entry that disables another file's server of the same name.
func (inv *invocation) disabledEntry() rawjson.Value {
	return rawjson.Object{}.With("command", rawjson.String(inv.binary)).With("enabled", rawjson.Encode(false)).Value()
}

func (inv *invocation) run(ctx context.Context, program string) (ports.Exit, error) {
	cmd := &exec.Cmd{
		Path: program, Args: append([]string{program}, inv.args...), Env: inv.env, Dir: inv.dir,
		Stdout: io.MultiWriter(inv.Stdout, writerFunc(inv.answer.onStdout)), Stderr: io.MultiWriter(inv.Stderr, writerFunc(inv.answer.onStderr)), WaitDelay: termGrace,
	}
	if inv.stdin != "" {
		stdin, err := os.Open(inv.stdin)
		if err != nil {
			return ports.Exit{}, err
		}
		defer stdin.Close()
		cmd.Stdin = stdin
	}
	spawn := inv.host.Spawn(ctx, inv.Agent, sandbox.Run{ReadOnly: inv.readOnly, State: []string{inv.Paths.State}, Readable: []string{inv.Paths.Shared}, Shown: inv.linked})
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
	process.End(termGrace) // This also waits for the last of its output.
	if exit.Code == 0 && ctx.Err() == nil {
		err = inv.answer.err()
	}
	return exit, errors.Join(err, inv.saveRenewedLogins())
}
