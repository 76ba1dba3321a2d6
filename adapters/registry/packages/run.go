package packages

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

const onWindows = runtime.GOOS == "windows"

// find returns a program's path. It prefers the PATH of the terminal where the
// server was added, so that every client starts the server on the same Node.
func (j launchedServer) find(program string) (string, error) {
	command := server.Command{Program: program, Env: j.record.Command.Env, Fallback: j.record.Command.Fallback, Dir: j.record.Command.Dir}
	terminal := command
	terminal.Env = append([]server.Variable{{Name: "PATH", Value: secret.New(joinPath(command.Fallback...))}}, command.Env...)
	if path, err := j.Find(&terminal); err == nil {
		return path, nil
	}
	return j.Find(&command)
}

// findSibling returns the program of that name in the folder of another, or of a link on the way to it.
func (j launchedServer) findSibling(program, name string) string {
	const maxLinks = 8
	for range maxLinks {
		if path, err := j.Find(&server.Command{Program: filepath.Join(filepath.Dir(program), name)}); err == nil {
			return path
		}
		target, err := os.Readlink(program)
		if err != nil {
			break
		}
		if !filepath.IsAbs(target) {
			target = filepath.Join(filepath.Dir(program), target)
		}
		program = target
	}
	return ""
}

// tool returns the npm or uv that comes with the launcher. It is empty for a
// launcher that has none, which is some other program of that name.
func (j launchedServer) tool() (string, error) {
	launcher, err := j.find(j.launch.Launcher)
	switch {
	case err != nil:
		return "", err
	case j.launch.Package.Kind == registry.PyPI:
		return j.findSibling(launcher, "uv"), nil
	}
	return j.findSibling(launcher, "npm"), nil
}

func (j launchedServer) neededTool() (string, error) {
	tool, err := j.tool()
	if err == nil && tool == "" {
		err = fmt.Errorf("%s on this machine comes without npm or uv", j.launch.Launcher)
	}
	return tool, err
}

// userEnviron is the user's environment, with the variables that the command sets for its launcher.
func (j launchedServer) userEnviron() []string {
	env := slices.DeleteFunc(slices.Clone(j.Environ), func(entry string) bool { return strings.HasPrefix(entry, "TOOLGATE_") })
	for _, v := range j.launch.Variables {
		env = setenv(env, v.Name+"="+v.Value.Reveal())
	}
	return env
}

// run returns a program's stdout, or an error with the end of what it printed.
func (j launchedServer) run(ctx context.Context, spawn Spawn, dir string, env []string, words ...string) ([]byte, error) {
	if j.Trust != nil {
		var err error
		if env, err = j.Trust(env); err != nil {
			return nil, err
		}
	}
	stdout, stderr := &tailBuffer{limit: 16 << 20}, &tailBuffer{limit: 64 << 10}
	process, err := spawn(&exec.Cmd{Path: words[0], Args: words, Dir: dir, Env: env, Stdout: stdout, Stderr: stderr, WaitDelay: time.Second})
	if err != nil {
		return nil, err
	}
	exited := make(chan ports.Exit, 1)
	go func() { exited <- process.Wait() }()
	var exit ports.Exit
	select {
	case exit = <-exited:
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if process.End(time.Second); err == nil && exit.Code != 0 {
		err = fmt.Errorf("%s %s:\n%s", filepath.Base(words[0]), exit, j.logExcerpt(stderr.text, env))
	}
	return stdout.text, err
}

// tailBuffer keeps at least the last limit bytes.
type tailBuffer struct {
	text  []byte
	limit int
}

func (t *tailBuffer) Write(p []byte) (int, error) {
	if t.text = append(t.text, p...); len(t.text) > 2*t.limit {
		t.text = bytes.Clone(t.text[len(t.text)-t.limit:])
	}
	return len(p), nil
}

var address = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(https?://)(?:[^\s/]*@)?([^\s/?#'"` + "`" + `)]*)[^\s'"` + "`" + `)]*`)
})

// logExcerpt returns the last lines of a program's log, with no login and with each address cut down to its host.
func (j launchedServer) logExcerpt(log []byte, env []string) string {
	secrets := j.record.Sensitive()
	for _, entry := range slices.Concat(env, npmSettings(env, j.UserHome).entries()) {
		if name, value, _ := strings.Cut(entry, "="); isLogin(name) && len(value) > len("false") {
			secrets = append(secrets, secret.New(value))
		}
	}
	var lines []string
	for line := range strings.Lines(redact.Scrub(address().ReplaceAllString(string(log), "$1$2"), secrets)) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "npm warn") && !strings.Contains(line, "logs-max=0") {
			lines = append(lines, fmt.Sprintf("  %.300s", plaintext.Line(line)))
		}
	}
	const enough = 25
	return strings.Join(lines[max(0, len(lines)-enough):], "\n")
}

// variableName spells a name as npm, and Windows, would read it.
func variableName(entry string) string {
	name, _, _ := strings.Cut(entry, "=")
	if upper := strings.ToUpper(name); onWindows || strings.HasPrefix(upper, "NPM_CONFIG_") {
		return strings.ReplaceAll(upper, "-", "_")
	}
	return name
}

func getenv(env []string, name string) (value string) {
	for _, entry := range env {
		if variableName(entry) == variableName(name) {
			_, value, _ = strings.Cut(entry, "=")
		}
	}
	return value
}

// setenv returns env with entries in place of those of the same names. An entry without "=" only removes.
func setenv(env []string, entries ...string) []string {
	env = slices.Clone(env)
	for _, entry := range entries {
		env = slices.DeleteFunc(env, func(old string) bool { return variableName(old) == variableName(entry) })
		if strings.Contains(entry, "=") {
			env = append(env, entry)
		}
	}
	return env
}

func joinPath(folders ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(folders), func(folder string) bool { return folder == "" }), string(os.PathListSeparator))
}
