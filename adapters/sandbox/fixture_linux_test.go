package sandbox_test

import (
	"bufio"
	"crypto/rand"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	ossandbox "github.com/toolgate/toolgate/adapters/sandbox"
	"github.com/toolgate/toolgate/adapters/stdio"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/ports"
)

const timeout = time.Minute

// fixture is a temporary user's home with a Toolgate home in it, and sockets that stand for the machine's.
type fixture struct {
	*testing.T
	root string
	vars map[string]string
	// landlock is set if there are no namespaces.
	landlock bool
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	landlock := needIsolation(t)
	root, err := os.MkdirTemp("", "w") // short enough for sockets
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(root) })
	f := &fixture{t, root, map[string]string{
		"ROOT": root, "HOME": root + "/user", "TG": root + "/user/.toolgate", "WS": root + "/user/.toolgate/workspaces/nova",
		"OWN": root + "/user/.toolgate/homes/nova/own", "PROJECT": root + "/user/project",
		"PATH": "/usr/bin:/bin", "ABSTRACT": "@" + rand.Text(),
	}, landlock}
	for file := range strings.FieldsSeq(`$TG/toolgate.db $TG/agents/nova/agent.toml $TG/bin/toolgate $TG/notify $TG/workspaces/other/file
		$TG/runs/1/config $TG/runs/2/config $WS/file $HOME/keys/key $HOME/tools/v1/toolgate $HOME/tools/other $HOME/notify
		$HOME/.ssh/id $HOME/.state/file $HOME/.cache/file $HOME/notes/file $HOME/manuals/file $ROOT/elsewhere
		$OWN/file $TG/homes/nova/other/file $PROJECT/file $PROJECT/.git/hooks/pre-commit $PROJECT/.git/index $PROJECT/.claude/settings.json
		$PROJECT/inner/.mcp.json $HOME/named/file $HOME/.bashrc`) {
		f.write(file, "content")
	}
	f.link("v1", "$HOME/tools/current")
	f.link("../../tools/current/toolgate", "$HOME/.local/bin/toolgate")
	for _, address := range []string{"$HOME/docker", "$HOME/named/socket", "$TG/runs/1/socket", "$TG/runs/2/socket", "$ABSTRACT"} {
		f.listen("unix", f.expand(address))
	}
	f.vars["PORT"] = f.listen("tcp", "127.0.0.1:0")
	return f
}

func (f *fixture) getenv(name string) string { return f.vars[name] }
func (f *fixture) expand(text string) string { return os.Expand(text, f.getenv) }

func (f *fixture) paths(texts ...string) (paths []string) {
	for _, text := range texts {
		paths = append(paths, f.expand(text))
	}
	return paths
}

func (f *fixture) write(path, content string) {
	must(f.T, os.MkdirAll(filepath.Dir(f.expand(path)), 0o700))
	must(f.T, os.WriteFile(f.expand(path), []byte(content), 0o700))
}

func (f *fixture) link(target, path string) {
	must(f.T, os.MkdirAll(filepath.Dir(f.expand(path)), 0o700))
	must(f.T, os.Symlink(f.expand(target), f.expand(path)))
}

func (f *fixture) listen(network, address string) string {
	listener, err := net.Listen(network, address)
	must(f.T, err)
	f.Cleanup(func() { _ = listener.Close() })
	return listener.Addr().String()
}

// startOtherProcess starts a process that stands for another of Toolgate's, or for a server.
func (f *fixture) startOtherProcess() {
	cmd := actionCommand("idle", "")
	stdin, err := cmd.StdinPipe()
	must(f.T, err)
	stdout, err := cmd.StdoutPipe()
	must(f.T, err)
	must(f.T, cmd.Start())
	f.Cleanup(func() { _, _ = stdin.Close(), cmd.Wait() })
	_, err = bufio.NewReader(stdout).ReadString('\n')
	must(f.T, err)
	f.vars["PID"] = strconv.Itoa(cmd.Process.Pid)
}

func (f *fixture) host() sandbox.Host {
	host := ossandbox.ThisHost()
	host.Secrets, host.Binaries = f.paths("$TG", "$HOME/keys/key"), f.paths("$HOME/.local/bin/toolgate", "$TG/bin")
	host.Trusted, host.UserHome, host.Getenv = f.paths("$HOME/notify", "$TG/notify"), f.vars["HOME"], f.getenv
	return host
}

// typedSpec is the spec of a server that the user typed with these limits and arguments, started in the project.
func (f *fixture) typedSpec(limits server.Limits, args ...string) sandbox.Spec {
	command := server.NewCommand(append([]string{"server"}, f.paths(args...)...))
	command.Author, command.Limits = server.User, limits
	spec, _ := f.host().ServerSpec(sandbox.LocalServer{
		Command: &command, Here: f.vars["PROJECT"], Projects: f.paths("$PROJECT"), Workspace: f.vars["WS"], Home: f.vars["OWN"],
	})
	return spec
}

func (f *fixture) serverSpec() sandbox.Spec {
	return f.typedSpec(server.Limits{}, "$HOME/named", "$HOME/.ssh")
}

func (f *fixture) limitedSpec() sandbox.Spec {
	return f.typedSpec(server.Limits{NoNetwork: true, Project: new(false), Folders: f.paths("$HOME/notes"), ReadFolders: f.paths("$HOME/manuals")})
}

func (f *fixture) runtimeSpec(readOnly bool) sandbox.Spec {
	return f.host().RuntimeSpec(sandbox.Run{
		Workspace: f.vars["WS"], Home: f.vars["OWN"], ReadOnly: readOnly,
		State: f.paths("$HOME/.state"), Readable: f.paths("$TG/runs/1"), Listed: f.paths("$HOME/notes"),
	})
}

func (f *fixture) start(cmd *exec.Cmd, spec sandbox.Spec) (*ossandbox.Process, error) {
	return ossandbox.Start(cmd, ossandbox.Options{Host: f.host(), Spec: spec, Spawn: stdio.Spawn})
}

func (f *fixture) needNamespaces() {
	if f.landlock {
		f.Skip("Landlock cannot do this")
	}
}

func (f *fixture) withEnv(cmd *exec.Cmd) *exec.Cmd {
	for name, value := range f.vars {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	cmd.Env = append(cmd.Env, landlockVariable+"="+os.Getenv(landlockVariable))
	return cmd
}

// shell returns a command for a script. It fills in the fixture's paths beforehand, since a confined
// program has neither the user's HOME nor variables that lead to hidden places.
func (f *fixture) shell(script string) *exec.Cmd {
	for _, name := range []string{"HOME", "ROOT", "TG", "WS"} {
		script = strings.ReplaceAll(script, "$"+name, f.vars[name])
	}
	return f.withEnv(exec.Command("/bin/sh", "-c", script))
}

// run returns how a confined command ended, and what it printed.
func (f *fixture) run(cmd *exec.Cmd, spec sandbox.Spec) (ports.Exit, string) {
	f.Helper()
	var output strings.Builder
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &output, &output, time.Second
	process, err := f.start(cmd, spec)
	must(f.T, err)
	exit := process.Wait()
	process.End(timeout)
	return exit, strings.TrimSpace(output.String())
}

func (f *fixture) wantOutput(cmd *exec.Cmd, spec sandbox.Spec, want string) {
	f.Helper()
	if exit, got := f.run(cmd, spec); exit.Code != 0 || got != f.expand(want) {
		f.Errorf("%v %v and printed %q, want %q", cmd.Args, exit, got, f.expand(want))
	}
}
