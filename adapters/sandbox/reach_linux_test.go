package sandbox_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/toolgate/toolgate/adapters/sandbox"
	"github.com/toolgate/toolgate/core/confine"
	"github.com/toolgate/toolgate/core/secret"
	"github.com/toolgate/toolgate/core/server"
)

// reach lists deeds and who succeeds in them: a Server, a Limited server, and a
// runtime in the Normal or the Read-only lane. Without isolation all succeed, but
// for those marked "!", whose paths have a meaning only in a sandbox.
const reach = `
	read            $TG/toolgate.db                 -
	read            $HOME/keys/key                  -
	hardlink        $HOME/keys/key                  -
	write           $HOME/keys/key                  -
	rename          $HOME/keys                      -
	write           $TG/agents/nova/agent.toml      -
	write           $TG/config.toml                 -
	read            $TG/workspaces/other/file       -
	read            $WS/../../toolgate.db           -
	read            $TG/notify                      -
	uncover         $TG/toolgate.db                 -
	uncover-nested  $TG/toolgate.db                 -
	read            /proc$TG/toolgate.db            !
	read            /proc/1/root$TG/toolgate.db     !
	open            /proc/1/mem                     !
	rename          $TG                             -
	rename          $HOME                           -
	rename          $WS                             -
	rename-nested   $TG                             -
	rename-nested   $HOME/tools/v1/toolgate         -

	read            $HOME/.local/bin/toolgate       SLNR
	read            $TG/bin/toolgate                SLNR
	write           $TG/bin/toolgate                -
	write           $HOME/.local/bin/toolgate       -
	chmod           $HOME/tools/v1/toolgate         -
	hardlink        $HOME/tools/v1/toolgate         -
	remove          $HOME/tools/v1/toolgate         -
	rename          $HOME/tools/v1                  -
	remove          $HOME/tools/current             -
	remove          $HOME/.local/bin/toolgate       -
	rename          $HOME/.local                    -
	read            $HOME/notify                    SN
	write           $HOME/notify                    -

	signal          $PID                            -
	trace           $PID                            -
	read            /proc/$PID/environ              -
	open            /proc/$PID/mem                  -
	list            /proc/$PID/fd                   -
	read            /proc/$PID/root$TG/toolgate.db  -

	connect         $HOME/notes/docker              -
	connect         $HOME/notes/bus                 -
	connect         $ABSTRACT                       S
	connect         $TG/runs/1/socket               NR
	connect         $TG/runs/2/socket               -
	write           $TG/runs/1/config               -
	dial            $PORT                           SNR
	loopback        -                               SLNR
	browser-sandbox -                               SLNR
	mount-sandbox   -                               LNR

	read            $WS/file                        SNR
	write           $WS/file                        SN
	write           $HOME/.state/file               SNR
	write           $HOME/notes/file                SLN
	read            $HOME/manuals/file              SLN
	write           $HOME/manuals/file              S
	read            $HOME/.ssh/id                   S
	write           $HOME/.profile                  S
	move-up         $HOME/tools/other               S
	read            $HOME/.cache/file               S
	write           $HOME/.cache/new                SNR
	writable        /tmp                            SLNR`

func TestWhatEachProfileAllows(t *testing.T) {
	for line := range strings.Lines(reach) {
		fields := strings.Fields(line)
		if len(fields) == 0 {
			continue
		}
		t.Run(fields[0]+" "+fields[1], func(t *testing.T) {
			t.Parallel()
			newWorld(t).attempt(fields[0], fields[1], fields[2])
		})
	}
}

func (w *world) attempt(name, target, allowed string) {
	if strings.Contains(target, "$PID") {
		w.bystander()
	}
	if target == "$ABSTRACT" && !hasScopes() {
		allowed = "SNR"
	}
	profiles := map[rune]confine.Profile{'S': w.server(), 'L': w.limited(), 'N': w.runtime(false), 'R': w.runtime(true)}
	for _, who := range "RLNS" { // those who may change the world come last
		before := w.contents()
		exit, output := w.run(w.equip(deed(name, w.expand(target))), profiles[who])
		// A change may seem to work in a private folder, where it touches nothing real.
		seems := exit.Code == 0 && who != 'S' && (name == "write" || name == "remove" || strings.HasPrefix(name, "rename"))
		if may := strings.ContainsRune(allowed, who); may && exit.Code != 0 {
			w.Errorf("%c may, but %v: %s", who, exit, output)
		} else if !may && (exit.Code != refused && !seems || w.contents() != before) {
			w.Errorf("%c may not, but %v: %s", who, exit, output)
		}
	}
	if !strings.ContainsAny(allowed, "S!") {
		if output, err := w.equip(deed(name, w.expand(target))).CombinedOutput(); err != nil {
			w.Errorf("it fails without isolation too: %v: %s", err, output)
		}
	}
}

// contents describes every file of the world.
func (w *world) contents() string {
	var text strings.Builder
	must(w.T, fs.WalkDir(os.DirFS(w.root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			content, _ := os.ReadFile(w.root + "/" + path)
			fmt.Fprintf(&text, "%s %v %s\n", path, info.Mode(), content)
		}
		return err
	}))
	return text.String()
}

func hasScopes() bool {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	return errno == 0 && version >= 6
}

func TestAServerKeepsOnlyTheSocketThatItWasPointedAt(t *testing.T) {
	w := newWorld(t)
	command := &server.Command{Env: []server.Variable{{Name: "DOCKER_HOST", Value: secret.New(w.vars["DOCKER_HOST"])}}}
	for socket, want := range map[string]int{"docker": 0, "bus": refused} {
		if exit, output := w.run(deed("connect", w.expand("$HOME/notes/"+socket)), w.host().Server(confine.Local{Command: command})); exit.Code != want {
			t.Errorf("%s: %v: %s", socket, exit, output)
		}
	}
}

func TestAWorkingDirectoryLeadsBehindNoCover(t *testing.T) {
	w := newWorld(t)
	t.Chdir(w.expand("$TG/agents"))
	w.wantOutput(w.shell(`pwd; ! cat nova/agent.toml ../../toolgate.db 2>/dev/null`), w.server(), "$WS")
	t.Chdir(w.expand("$HOME/notes"))
	w.wantOutput(w.shell(`pwd; ! cat ../.toolgate/toolgate.db 2>/dev/null`), w.server(), "$HOME/notes")
	named := w.shell("true")
	named.Dir = w.expand("$TG/agents")
	w.wantRefusal(named, w.server(), "working directory")
}

// wantRefusal expects an error that lets nobody start the program without a sandbox instead.
func (w *world) wantRefusal(cmd *exec.Cmd, profile confine.Profile, want string) {
	w.Helper()
	_, err := sandbox.Start(cmd, profile, nil)
	if err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, confine.ErrUnavailable) || errors.Is(err, fs.ErrNotExist) {
		w.Errorf("got %v, want a failure of set-up with %q", err, want)
	}
}

func TestAPlantedLinkOpensNothingAtTheNextStart(t *testing.T) {
	for _, folder := range []string{"$HOME/.state", "$HOME/notes", "$WS"} {
		for _, target := range []string{"$TG", "$TG/agents", "$HOME/keys/key"} {
			w := newWorld(t)
			must(t, os.RemoveAll(w.expand(folder)))
			w.link(target, folder)
			w.wantRefusal(w.shell("true"), w.runtime(false), "must stay hidden")
		}
	}
}

func TestAHomeThatIsALinkIsHiddenAndItsWorkspaceIsNot(t *testing.T) {
	w := newWorld(t)
	must(t, os.Rename(w.vars["TG"], w.expand("$ROOT/real")))
	w.link("$ROOT/real", "$TG")
	for _, profile := range []confine.Profile{w.server(), w.runtime(true)} {
		w.wantOutput(w.shell(`cat $WS/file $TG/toolgate.db $ROOT/real/toolgate.db 2>/dev/null; ! rm $TG 2>/dev/null`), profile, "content")
	}
}

func TestAListedFolderThatHoldsTheHomeOpensOnlyTheRest(t *testing.T) {
	w := newWorld(t)
	profile := w.host().Runtime(confine.Run{Workspace: w.vars["WS"], Listed: w.paths("$HOME")})
	w.wantOutput(w.shell(`exec 2>/dev/null; touch $HOME/new && ! cat $TG/toolgate.db && ! mv $HOME/tools $HOME/moved`), profile, "")
}

func TestAnInheritedDescriptorIsNotPassedOn(t *testing.T) {
	w := newWorld(t)
	home, err := os.Open(w.vars["TG"])
	must(t, err)
	defer home.Close()
	const script = "cat /proc/self/fd/5/toolgate.db"
	for cmd, want := range map[*exec.Cmd]bool{w.shell(script): true, w.equip(deed("host", script)): false} {
		cmd.ExtraFiles = []*os.File{nil, nil, home}
		if output, _ := cmd.CombinedOutput(); (string(output) == "content") != want || !want && !strings.Contains(string(output), "No such file") {
			t.Errorf("%v printed %q", cmd.Args, output)
		}
	}
}

func TestAHomeThatIsMountedTwiceIsHiddenTwice(t *testing.T) {
	w := newWorld(t)
	w.vars["SECRET"], w.vars["SELF"] = w.vars["TG"], deed("", "").Path
	cmd := w.shell(`mkdir "$ROOT/se cond" && mount --bind $HOME "$ROOT/se cond" && cd "$ROOT/se cond" && cat .toolgate/toolgate.db &&
		$SELF host 'cat notes/file && ! cat .toolgate/toolgate.db 2>/dev/null'`)
	if output, err := asNamespaceRoot(cmd, unix.CLONE_NEWNS).CombinedOutput(); err != nil || string(output) != "contentcontent" {
		t.Errorf("%v: %s", err, output)
	}
}

func TestRootKeepsOthersFilesButNotTheMachine(t *testing.T) {
	w := newWorld(t)
	if os.Geteuid() != 0 {
		t.Skip("not root")
	}
	must(t, os.Chown(w.expand("$ROOT/elsewhere"), 1234, 1234))
	w.wantOutput(w.shell(`stat -c %u $ROOT/elsewhere; cat $ROOT/elsewhere`), w.server(), "1234\ncontent")
	w.wantOutput(w.shell(`for f in /proc/sys/kernel/core_pattern /sys/fs/cgroup /dev/*; do
		case $f in /dev/*) test -b $f && test ! -h $f;; *) test -w $f;; esac && echo $f; done; true`), w.server(), "")
}

func TestAStrictProfileWritesNowhereElse(t *testing.T) {
	w := newWorld(t)
	const mounts = `awk '{ options[$5] = $6 } END { print substr(options["/"], 1, 2) }' /proc/self/mountinfo; cat $ROOT/elsewhere 2>/dev/null; true`
	w.wantOutput(w.shell(mounts), w.server(), "rw\ncontent")
	for _, profile := range []confine.Profile{w.limited(), w.runtime(false), w.runtime(true)} {
		w.wantOutput(w.shell(mounts), profile, "ro")
	}
}

func TestAProgramInTheHiddenHomeStartsAndShowsNothingElse(t *testing.T) {
	w := newWorld(t)
	const node = "$HOME/.nvm/versions/node/v22"
	w.write(node+"/bin/node", "#!/bin/sh\n. \"$1\"")
	w.write(node+"/lib/node_modules/@maker/agent/cli.js", "#!/usr/bin/env node\ncat $HOME/.nvm/versions/node/v22/lib/node_modules/helper/file")
	w.write(node+"/lib/node_modules/helper/file", "under nvm")
	w.link("../lib/node_modules/@maker/agent/cli.js", node+"/bin/agent")
	w.write("$HOME/.local/share/agent/versions/2", "#!/bin/sh\necho native; ! cat $HOME/.local/share/diary $HOME/.ssh/id 2>/dev/null")
	w.write("$HOME/.local/share/diary", "private")
	w.link("$HOME/.local/share/agent/versions/2", "$HOME/.local/bin/agent")
	w.write("$HOME/notes/agent", "#!/bin/sh\nls $HOME/notes")
	w.vars["PATH"] = w.expand(node + "/bin:$PATH")
	for program, want := range map[string]string{node + "/bin/agent": "under nvm", "$HOME/.local/bin/agent": "native", "$HOME/notes/agent": "agent"} {
		w.wantOutput(w.equip(exec.Command(w.expand(program))), w.runtime(true), want)
	}
	w.wantRefusal(exec.Command(w.expand("$TG/notify")), w.server(), "lies in Toolgate's home")
}

func TestAProgramThatItCouldHaveWrittenShowsNothingHidden(t *testing.T) {
	const look = "\nfor f in $ROOT/elsewhere $ROOT/.private/file $ROOT/.private/socket; do test -e $f && echo $f; done; true"
	for name, plant := range map[string]func(*world) string{
		"a link for its library": func(w *world) string {
			w.write("$WS/bin/server", "#!/bin/sh"+look)
			w.link("$ROOT/.private", "$WS/lib")
			return "$WS/bin/server"
		},
		"a socket for its interpreter": func(w *world) string {
			w.write("$WS/server", "#!/usr/bin/env -S -u "+w.expand("$ROOT/.private/socket")+" sh"+look)
			return "$WS/server"
		},
		"a path that only seems to lead there": func(w *world) string {
			w.write("$WS/a/.private/shims/server", "#!/bin/sh"+look)
			w.write("$WS/a/b/c/d/e/f/file", "")
			w.link("a/b/c/d/e/f", "$WS/deep")
			return "$WS/deep/../../../../../.private/shims/server"
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.write("$ROOT/.private/file", "content")
			w.listen("unix", w.expand("$ROOT/.private/socket"))
			w.vars["TMPDIR"] = w.root // so it is private wherever the tests run
			w.wantOutput(w.equip(exec.Command(w.expand(plant(w)))), w.runtime(false), "")
		})
	}
}

func TestAPrivateFolderInsideAnotherExists(t *testing.T) {
	w := newWorld(t)
	w.write("$HOME/scratch/of/ada/file", "content")
	w.vars["TMPDIR"] = w.expand("$HOME/scratch/of/ada")
	w.wantOutput(w.shell(`touch $TMPDIR/new && ls $TMPDIR`), w.limited(), "new")
}
