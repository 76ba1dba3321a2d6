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

const patience = time.Minute

// world is a throwaway user with a Toolgate home, and stand-ins for the machine's sockets.
type world struct {
	*testing.T
	root string
	vars map[string]string
	// landlock is set if there are no namespaces.
	landlock bool
}

func newWorld(t *testing.T) *world {
	t.Helper()
	landlock := needIsolation(t)
	root, err := os.MkdirTemp("", "w") // short enough for sockets
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(root) })
	w := &world{t, root, map[string]string{
		"ROOT": root, "HOME": root + "/user", "TG": root + "/user/.toolgate", "WS": root + "/user/.toolgate/workspaces/nova",
		"OWN": root + "/user/.toolgate/homes/nova/own", "PROJECT": root + "/user/project",
		"PATH": "/usr/bin:/bin", "ABSTRACT": "@" + rand.Text(),
	}, landlock}
	for file := range strings.FieldsSeq(`$TG/toolgate.db $TG/agents/nova/agent.toml $TG/bin/toolgate $TG/notify $TG/workspaces/other/file
		$TG/runs/1/config $TG/runs/2/config $WS/file $HOME/keys/key $HOME/tools/v1/toolgate $HOME/tools/other $HOME/notify
		$HOME/.ssh/id $HOME/.state/file $HOME/.cache/file $HOME/notes/file $HOME/manuals/file $ROOT/elsewhere
		$OWN/file $TG/homes/nova/other/file $PROJECT/file $PROJECT/.git/hooks/pre-commit $PROJECT/.git/index $PROJECT/.claude/settings.json
		$PROJECT/inner/.mcp.json $HOME/named/file $HOME/.bashrc`) {
		w.write(file, "content")
	}
	w.link("v1", "$HOME/tools/current")
	w.link("../../tools/current/toolgate", "$HOME/.local/bin/toolgate")
	for _, address := range []string{"$HOME/docker", "$HOME/named/socket", "$TG/runs/1/socket", "$TG/runs/2/socket", "$ABSTRACT"} {
		w.listen("unix", w.expand(address))
	}
	w.vars["PORT"] = w.listen("tcp", "127.0.0.1:0")
	return w
}

func (w *world) getenv(name string) string { return w.vars[name] }
func (w *world) expand(text string) string { return os.Expand(text, w.getenv) }

func (w *world) paths(texts ...string) (paths []string) {
	for _, text := range texts {
		paths = append(paths, w.expand(text))
	}
	return paths
}

func (w *world) write(path, content string) {
	must(w.T, os.MkdirAll(filepath.Dir(w.expand(path)), 0o700))
	must(w.T, os.WriteFile(w.expand(path), []byte(content), 0o700))
}

func (w *world) link(target, path string) {
	must(w.T, os.MkdirAll(filepath.Dir(w.expand(path)), 0o700))
	must(w.T, os.Symlink(w.expand(target), w.expand(path)))
}

func (w *world) listen(network, address string) string {
	listener, err := net.Listen(network, address)
	must(w.T, err)
	w.Cleanup(func() { _ = listener.Close() })
	return listener.Addr().String()
}

// bystander starts a process that stands for another of Toolgate's, or for a server.
func (w *world) bystander() {
	cmd := deed("idle", "")
	stdin, err := cmd.StdinPipe()
	must(w.T, err)
	stdout, err := cmd.StdoutPipe()
	must(w.T, err)
	must(w.T, cmd.Start())
	w.Cleanup(func() { _, _ = stdin.Close(), cmd.Wait() })
	_, err = bufio.NewReader(stdout).ReadString('\n')
	must(w.T, err)
	w.vars["PID"] = strconv.Itoa(cmd.Process.Pid)
}

func (w *world) host() sandbox.Host {
	host := ossandbox.ThisHost()
	host.Secrets, host.Binaries = w.paths("$TG", "$HOME/keys/key"), w.paths("$HOME/.local/bin/toolgate", "$TG/bin")
	host.Trusted, host.UserHome, host.Getenv = w.paths("$HOME/notify", "$TG/notify"), w.vars["HOME"], w.getenv
	return host
}

// typed is the spec of a server that the user typed with these limits and arguments, started in the project.
func (w *world) typed(limits server.Limits, args ...string) sandbox.Spec {
	command := server.NewCommand(append([]string{"server"}, w.paths(args...)...))
	command.Author, command.Limits = server.User, limits
	spec, _ := w.host().ServerSpec(sandbox.LocalServer{
		Command: &command, Here: w.vars["PROJECT"], Projects: w.paths("$PROJECT"), Workspace: w.vars["WS"], Home: w.vars["OWN"],
	})
	return spec
}

func (w *world) server() sandbox.Spec { return w.typed(server.Limits{}, "$HOME/named", "$HOME/.ssh") }

func (w *world) limited() sandbox.Spec {
	return w.typed(server.Limits{NoNetwork: true, Project: new(false), Folders: w.paths("$HOME/notes"), ReadFolders: w.paths("$HOME/manuals")})
}

func (w *world) runtime(readOnly bool) sandbox.Spec {
	return w.host().RuntimeSpec(sandbox.Run{
		Workspace: w.vars["WS"], Home: w.vars["OWN"], ReadOnly: readOnly,
		State: w.paths("$HOME/.state"), Readable: w.paths("$TG/runs/1"), Listed: w.paths("$HOME/notes"),
	})
}

func (w *world) start(cmd *exec.Cmd, spec sandbox.Spec) (*ossandbox.Process, error) {
	return ossandbox.Start(cmd, ossandbox.Options{Host: w.host(), Spec: spec, Spawn: stdio.Spawn})
}

func (w *world) needNamespaces() {
	if w.landlock {
		w.Skip("Landlock cannot do this")
	}
}

func (w *world) equip(cmd *exec.Cmd) *exec.Cmd {
	for name, value := range w.vars {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	cmd.Env = append(cmd.Env, landlockVariable+"="+os.Getenv(landlockVariable))
	return cmd
}

// shell fills in the world's paths beforehand, since a confined program has neither the user's HOME nor variables that lead to hidden places.
func (w *world) shell(script string) *exec.Cmd {
	for _, name := range []string{"HOME", "ROOT", "TG", "WS"} {
		script = strings.ReplaceAll(script, "$"+name, w.vars[name])
	}
	return w.equip(exec.Command("/bin/sh", "-c", script))
}

// run returns how a confined command ended, and what it printed.
func (w *world) run(cmd *exec.Cmd, spec sandbox.Spec) (ports.Exit, string) {
	w.Helper()
	var output strings.Builder
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &output, &output, time.Second
	process, err := w.start(cmd, spec)
	must(w.T, err)
	exit := process.Wait()
	process.End(patience)
	return exit, strings.TrimSpace(output.String())
}

func (w *world) wantOutput(cmd *exec.Cmd, spec sandbox.Spec, want string) {
	w.Helper()
	if exit, got := w.run(cmd, spec); exit.Code != 0 || got != w.expand(want) {
		w.Errorf("%v %v and printed %q, want %q", cmd.Args, exit, got, w.expand(want))
	}
}
