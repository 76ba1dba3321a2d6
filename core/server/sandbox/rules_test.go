package sandbox_test

import (
	"io/fs"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
)

// stored is when the tests' servers were stored. Links with "new" in their names were made later.
var stored = time.Unix(1000, 0)

// newHost returns a machine with these files and the usual ones. "PATH>TARGET" is a
// link, "PATH*" a program, and "~" is the user's home.
func newHost(files string, env map[string]string) sandbox.Host {
	const usual = `/usr/bin/server* /usr/bin/node* /etc/hosts /tmp/other ~/.ssh/id ~/.kube/config ~/.config/gh/hosts.yml ~/.bashrc
		~/.toolgate/keyfile ~/.toolgate/homes/own/file ~/notes/file ~/manuals/file ~/project/.git/config ~/project/src/file ~/diary `
	disk := fstest.MapFS{}
	for name := range strings.FieldsSeq(inHome(usual + files)) {
		file := &fstest.MapFile{Mode: 0o644}
		if link, target, found := strings.Cut(name, ">"); found {
			name, file.Mode, file.Data = link, fs.ModeSymlink, []byte(target)
		} else if name, found = strings.CutSuffix(name, "*"); found {
			file.Mode = 0o755
		}
		disk[name[1:]] = file
	}
	return sandbox.Host{
		Files: disk, Getenv: func(name string) string { return inHome(env[name]) }, UserHome: "/home/ada", Secrets: []string{"/home/ada/.toolgate"},
		Changed: func(link string) time.Time {
			return stored.Add(map[bool]time.Duration{true: time.Second, false: -time.Second}[strings.Contains(link, "new")])
		},
	}
}

func inHome(text string) string { return strings.ReplaceAll(text, "~", "/home/ada") }

// typed reads a command line whose leading NAME=value words are variables. "^" stands for a "~" that no shell has expanded.
func typed(line string) *server.Command {
	words := strings.Fields(strings.ReplaceAll(inHome(line), "^", "~"))
	var variables []server.Variable
	for ; strings.Contains(words[0], "="); words = words[1:] {
		variable, _ := server.ParseVariable(words[0], nil)
		variables = append(variables, variable)
	}
	for i := range words {
		words[i] = strings.ReplaceAll(words[i], "_", " ")
	}
	command := server.NewCommand(words)
	command.Env, command.Author = variables, server.User
	return &command
}

// startedIn is a server whose client works in a folder.
func startedIn(folder string, command *server.Command) sandbox.LocalServer {
	folder = inHome(folder)
	return sandbox.LocalServer{Command: command, Stored: stored, Here: folder, Projects: []string{folder}, Home: inHome("~/.toolgate/homes/own")}
}

func layoutOf(t *testing.T, host sandbox.Host, local sandbox.LocalServer, env ...string) (sandbox.Layout, sandbox.Reach) {
	t.Helper()
	spec, reach := host.ServerSpec(local)
	program := sandbox.Program{Path: local.Command.Program, Args: local.Command.Words(), Dir: local.Command.Dir, Env: env}
	if !strings.HasPrefix(program.Path, "/") {
		program.Path = "/usr/bin/" + program.Path
	}
	for _, v := range local.Command.Env {
		program.Env = append(program.Env, v.Name+"="+v.Value.Reveal())
	}
	layout, err := host.Layout(spec, program, "")
	if err != nil {
		t.Fatal(err)
	}
	return layout, reach
}

// wantAccess takes words such as "w:PATH", "r:PATH" and "-:PATH".
func wantAccess(t *testing.T, layout sandbox.Layout, want string) {
	t.Helper()
	for word := range strings.FieldsSeq(inHome(want)) {
		letter := map[sandbox.Access]string{sandbox.Writable: "w", sandbox.ReadOnly: "r", sandbox.Hidden: "-", sandbox.Secret: "-"}[layout.Rules.At(word[2:])]
		if letter != word[:1] {
			t.Errorf("got %s%s, want %s", letter, word[1:], word)
		}
	}
}

func TestTheLongestPathDecidesAndThenTheLaterRule(t *testing.T) {
	rules := sandbox.Rules{{Path: "/a/b", Access: sandbox.Hidden}, {Path: "/a/b", Access: sandbox.ReadOnly}, {Path: "/a"}}
	for path, want := range map[string]sandbox.Access{"/": sandbox.Hidden, "/ab": sandbox.Hidden, "/a": sandbox.Secret, "/a/bc": sandbox.Secret, "/a/b/c": sandbox.ReadOnly} {
		if got := rules.At(path); got != want {
			t.Errorf("%s: got %d, want %d", path, got, want)
		}
	}
	if diff := cmp.Diff(sandbox.Rules{rules[2], rules[1]}, rules.Ordered()); diff != "" {
		t.Error(diff)
	}
}

func TestSeatbeltKeepsPathsOutOfTheProfileAndOpensAfterItHides(t *testing.T) {
	const hostile = "/h/w\")) (allow default) ;\n\\"
	layout := sandbox.Layout{Pins: []string{"/h"}, Program: sandbox.Program{Dir: "/d"}, Spec: sandbox.Spec{Rules: sandbox.Rules{
		{Path: hostile, Access: sandbox.Writable}, {Path: "/h"}, {Path: "/bin/toolgate", Access: sandbox.ReadOnly},
	}}}
	args := layout.Seatbelt()
	if diff := cmp.Diff([]string{"-D", "P0=/d", "-D", "P1=/bin/toolgate", "-D", "P2=/h", "-D", "P3=" + hostile, "-D", "P4=/h", "-p"}, args[:len(args)-1]); diff != "" {
		t.Error(diff)
	}
	rest := args[len(args)-1]
	for _, line := range []string{
		`(deny signal`, `(deny file-read-data file-read-xattr file-write* file-link)`,
		`(deny file-write* file-link (subpath (param "P1")))`, `(deny file-read-data file-read-xattr file-write* file-link (subpath (param "P2")))`,
		`(allow file-read-data file-read-xattr file-write* file-link (subpath (param "P3")))`, `(deny file-write-unlink (literal (param "P4")))`,
	} {
		var found bool
		if _, rest, found = strings.Cut(rest, line); !found {
			t.Fatalf("%s is missing or out of order in\n%s", line, args[len(args)-1])
		}
	}
}

func TestSeatbeltHidesAllFilesUnlessUnconfinedAndTheNetworkIfLimited(t *testing.T) {
	for _, spec := range []sandbox.Spec{{}, {Unconfined: true}, {Network: sandbox.Network{Limited: true}}} {
		args := sandbox.Layout{Spec: spec}.Seatbelt()
		text := args[len(args)-1]
		hides := slices.Contains(strings.Split(text, "\n"), "(deny file-read-data file-read-xattr file-write* file-link)")
		if hides == spec.Unconfined || strings.Contains(text, "(deny network* ") != spec.Network.Limited || strings.Count(text, "(") != strings.Count(text, ")") {
			t.Errorf("%+v gives\n%s", spec, text)
		}
	}
}
