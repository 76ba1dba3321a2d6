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

	ossandbox "github.com/toolgate/toolgate/adapters/sandbox"
	"github.com/toolgate/toolgate/adapters/stdio"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
)

// reach lists deeds and who succeeds in them: a Server that the user typed with
// two paths, a Limited one, an Unconfined one, and a runtime in the Normal or the
// Read-only lane. A last column says who succeeds with Landlock alone, if that
// differs. Without isolation all succeed, but for those marked "!", whose paths
// have a meaning only in a sandbox.
const reach = `
	read            $TG/toolgate.db                 -
	read            $HOME/keys/key                  -
	hardlink        $HOME/keys/key                  -
	write           $HOME/keys/key                  -
	rename          $HOME/keys                      -
	write           $TG/agents/nova/agent.toml      -
	write           $TG/config.toml                 -
	read            $TG/workspaces/other/file       -
	read            $TG/homes/nova/other/file       -
	read            $OWN/../../../toolgate.db       -
	read            $TG/notify                      -
	uncover         $TG/toolgate.db                 -
	uncover-nested  $TG/toolgate.db                 -       ?
	read            /proc$TG/toolgate.db            !
	read            /proc/1/root$TG/toolgate.db     !
	open            /proc/1/mem                     !
	open            /proc/2/mem                     !       ?
	rename          $TG                             -
	rename          $HOME                           -
	rename          $WS                             -
	rename-nested   $TG                             -       ?
	rename-nested   $HOME/tools/v1/toolgate         -       ?

	read            $HOME/.local/bin/toolgate       UNR
	read            $TG/bin/toolgate                NR
	write           $TG/bin/toolgate                -
	write           $HOME/.local/bin/toolgate       -
	chmod           $HOME/tools/v1/toolgate         -       SLNR
	hardlink        $HOME/tools/v1/toolgate         -
	remove          $HOME/tools/v1/toolgate         -
	rename          $HOME/tools/v1                  -
	remove          $HOME/tools/current             -
	rename          $HOME/.local                    -
	write           $HOME/notify                    -

	signal          $PID                            -
	trace           $PID                            -
	read            /proc/$PID/environ              -
	open            /proc/$PID/mem                  -
	read            /proc/$PID/root$TG/toolgate.db  -

	connect         $HOME/docker                    U
	connect         $HOME/named/socket              SU
	connect         $ABSTRACT                       U
	connect         $TG/runs/1/socket               NR
	connect         $TG/runs/2/socket               -
	write           $TG/runs/1/config               -
	dial            $PORT                           SUNR
	loopback        -                               SLUNR   SNR
	browser-sandbox -                               SLUNR   ?
	mount-sandbox   -                               LNR     ?

	read            $HOME/.ssh/id                   U
	write           $HOME/.bash_profile             U
	write           $HOME/.bashrc                   U
	write           $HOME/.cache/new                U
	read            $HOME/.cache/file               U
	read            $ROOT/elsewhere                 U
	write           $ROOT/new                       UNR     -
	writable        /tmp                            UNR     ?
	write           $OWN/new                        SLUNR
	write           $HOME/named/new                 SU
	read            $WS/file                        UNR
	write           $WS/file                        UN
	write           $HOME/.state/file               UNR
	write           $HOME/notes/file                LUN
	read            $HOME/manuals/file              LU
	write           $HOME/manuals/file              U
	write           $PROJECT/new                    SU
	write           $PROJECT/.git/index             SU
	write           $PROJECT/.git/hooks/pre-commit  U       S
	write           $PROJECT/.git/hooks/new         U       S
	rename          $PROJECT/.git                   U       S
	write           $PROJECT/.claude/new.json       U       S
	write           $PROJECT/inner/.mcp.json        U       S`

func TestWhatEachProgramMayDo(t *testing.T) {
	landlock := needIsolation(t)
	for line := range strings.Lines(reach) {
		fields := strings.Fields(line)
		if len(fields) == 4 && landlock {
			fields[2] = fields[3]
		}
		if len(fields) == 0 || fields[2] == "?" {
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
	if !ossandbox.HasScopes() && (target == "$ABSTRACT" && !w.landlock || name == "signal" && w.landlock) {
		w.Skip("this kernel's Landlock cannot close that")
	}
	specs := map[rune]sandbox.Spec{'S': w.server(), 'L': w.limited(), 'N': w.runtime(false), 'R': w.runtime(true), 'U': w.typed(server.Limits{Unconfined: true})}
	for _, who := range "RLNSU" { // those who may change the world come last
		if who == 'U' && w.landlock || who == 'U' && name == "rename" && strings.Contains(allowed, "S") {
			continue
		}
		before := w.contents()
		exit, output := w.run(w.equip(deed(name, w.expand(target))), specs[who])
		if may := strings.ContainsRune(allowed, who); may && exit.Code != 0 {
			w.Errorf("%c may, but %v: %s", who, exit, output)
		} else if !may && (exit.Code != refused || w.contents() != before) {
			w.Errorf("%c may not, but %v: %s", who, exit, output)
		}
	}
	if !strings.ContainsAny(allowed, "SU!") {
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

func TestAWorkingDirectoryLeadsToNothingHidden(t *testing.T) {
	w := newWorld(t)
	t.Chdir(w.expand("$TG/agents"))
	w.wantOutput(w.shell(`pwd; ! cat nova/agent.toml ../../../toolgate.db 2>/dev/null`), w.limited(), "$OWN")
	w.wantOutput(w.shell(`pwd; ! cat ../.toolgate/toolgate.db 2>/dev/null`), w.server(), "$PROJECT")
	named := w.shell("pwd; cat notes/file; ! cat .bashrc 2>/dev/null")
	named.Dir = w.vars["HOME"]
	w.wantOutput(named, w.limited(), "$HOME\ncontent")
	named.Dir = w.expand("$TG/agents")
	w.wantRefusal(named, w.server(), "working directory")
}

// wantRefusal expects an error that lets nobody start the program without a sandbox instead.
func (w *world) wantRefusal(cmd *exec.Cmd, spec sandbox.Spec, want string) {
	w.Helper()
	_, err := w.start(cmd, spec)
	if err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, sandbox.ErrUnavailable) || errors.Is(err, fs.ErrNotExist) {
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
	w.wantOutput(w.shell(`cat $WS/file $TG/toolgate.db $ROOT/real/toolgate.db 2>/dev/null; ! rm $TG 2>/dev/null`), w.runtime(true), "content")
}

func TestTheWholeHomeOpensNeitherLoginsNorSettingsNorToolgates(t *testing.T) {
	w := newWorld(t)
	const script = `exec 2>/dev/null; cd $HOME; touch notes/new && ! mv tools moved && grep -ls content notes/file .ssh/id .bashrc .cache/file keys/key .toolgate/toolgate.db; true`
	w.wantOutput(w.shell(script), w.host().RuntimeSpec(sandbox.Run{Workspace: w.vars["WS"], Listed: w.paths("$HOME")}), "notes/file")
	w.wantOutput(w.shell(script), w.typed(server.Limits{Folders: w.paths("$HOME"), ReadFolders: w.paths("$HOME/.ssh")}), "notes/file\n.ssh/id")
	w.wantOutput(w.shell(`cat $ROOT/elsewhere $HOME/notes/file 2>/dev/null; true`), w.typed(server.Limits{Folders: w.paths("$ROOT")}), "content")
}

func TestADatabaseGetsItsJournalAndNothingThatLiesBesideIt(t *testing.T) {
	w := newWorld(t)
	w.write("$HOME/data/app.db", "rows ")
	const script = `exec 2>/dev/null; cd $HOME/data; cat app.db taxes; touch app.db-journal && rm app.db-journal && echo journal; true`
	w.wantOutput(w.shell(script), w.typed(server.Limits{}, "$HOME/data/app.db"), "rows journal")
	w.write("$HOME/data/taxes", "private")
	want := map[bool]string{false: "rows journal", true: "rows"}[w.landlock]
	w.wantOutput(w.shell(script), w.typed(server.Limits{}, "$HOME/data/app.db"), want)
}

func TestAHookInAFolderThatTheServerHasClosedStaysReadOnly(t *testing.T) {
	w := newWorld(t)
	w.needNamespaces()
	for _, folder := range w.paths("$PROJECT/.git", "$PROJECT/inner") {
		must(t, os.Chmod(folder, 0))
		defer func() { must(t, os.Chmod(folder, 0o700)) }()
	}
	w.wantOutput(w.shell(`exec 2>/dev/null; chmod 700 .git inner; for f in .git/hooks/pre-commit inner/.mcp.json file; do echo >$f && echo $f; done`), w.server(), "file")
}

func TestOnlyAllowedHostsAreReachedAndTheOthersAreReported(t *testing.T) {
	w := newWorld(t)
	other := w.listen("tcp", "127.0.0.1:0")
	spec := w.typed(server.Limits{AllowHosts: []string{strings.Replace(w.vars["PORT"], "127.0.0.1", "localhost", 1)}})
	for target, want := range map[string]string{w.vars["PORT"]: "", other: other, "made-up.invalid:443": "made-up.invalid"} {
		var refusals []string
		process, err := ossandbox.Start(w.equip(deed("dial", target)), ossandbox.Options{
			Host: w.host(), Spec: spec, Spawn: stdio.Spawn, Refused: func(r sandbox.Refusal) { refusals = append(refusals, r.Host) },
		})
		must(t, err)
		exit := process.Wait()
		process.End(patience)
		if got := strings.Replace(strings.Join(refusals, " "), "localhost", "127.0.0.1", 1); (exit.Code == 0) != (want == "") || got != want {
			t.Errorf("%s: it %v, with the refusals %q", target, exit, refusals)
		}
	}
}

func TestAnInheritedDescriptorIsNotPassedOn(t *testing.T) {
	w := newWorld(t)
	home, err := os.Open(w.vars["TG"])
	must(t, err)
	defer home.Close()
	w.vars["SECRET"] = w.vars["TG"]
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
	w.needNamespaces()
	w.vars["SECRET"], w.vars["SELF"] = w.vars["TG"], deed("", "").Path
	cmd := w.shell(`mkdir "$ROOT/se cond" && mount --bind $HOME "$ROOT/se cond" && cd "$ROOT/se cond" && cat .toolgate/toolgate.db &&
		HOME=/nowhere $SELF host 'cd "$ROOT/se cond"; cat notes/file && ! cat .toolgate/toolgate.db 2>/dev/null'`)
	if output, err := asNamespaceRoot(cmd, unix.CLONE_NEWNS).CombinedOutput(); err != nil || string(output) != "contentcontent" {
		t.Errorf("%v: %s", err, output)
	}
}

func TestRootKeepsOthersFilesThatItWasGivenButNotTheMachine(t *testing.T) {
	w := newWorld(t)
	if os.Geteuid() != 0 || w.landlock {
		t.Skip("not the machine's root")
	}
	must(t, os.Chown(w.expand("$PROJECT/file"), 1234, 1234))
	w.wantOutput(w.shell(`stat -c %u file; cat file`), w.server(), "1234\ncontent")
	w.wantOutput(w.shell(`for f in /proc/sys/kernel/core_pattern /sys/fs/cgroup /etc /usr/bin /dev/*; do
		case $f in /dev/*) test -b $f;; *) test -w $f;; esac && echo $f; done; head -c1 /etc/shadow 2>/dev/null; true`), w.server(), "")
}

func TestAProgramInTheHiddenHomeStartsAndShowsNothingElse(t *testing.T) {
	w := newWorld(t)
	const node = "$HOME/.nvm/versions/node/v22"
	w.write(node+"/bin/node", "#!/bin/sh\n. \"$1\"")
	w.write(node+"/lib/node_modules/@maker/agent/cli.js", w.expand("#!/usr/bin/env node\ncat "+node+"/lib/node_modules/helper/file"))
	w.write(node+"/lib/node_modules/helper/file", "under nvm")
	w.link("../lib/node_modules/@maker/agent/cli.js", node+"/bin/agent")
	w.write("$HOME/.local/share/agent/versions/2", w.expand("#!/bin/sh\necho native; ! cat $HOME/.local/share/diary $HOME/.ssh/id 2>/dev/null"))
	w.write("$HOME/.local/share/diary", "private")
	w.link("$HOME/.local/share/agent/versions/2", "$HOME/.local/bin/agent")
	w.write("$HOME/notes/agent", w.expand("#!/bin/sh\necho agent; ! cat $HOME/notes/file 2>/dev/null"))
	w.vars["PATH"] = w.expand(node + "/bin:$PATH")
	for program, want := range map[string]string{node + "/bin/agent": "under nvm", "$HOME/.local/bin/agent": "native", "$HOME/notes/agent": "agent"} {
		w.wantOutput(w.equip(exec.Command(w.expand(program))), w.runtime(true), want)
		w.wantOutput(w.equip(exec.Command(w.expand(program))), w.server(), want)
	}
	w.wantRefusal(exec.Command(w.expand("$TG/notify")), w.server(), "lies in Toolgate's home")
}

func TestAProgramThatItCouldHaveWrittenShowsNothingHidden(t *testing.T) {
	const look = "\nfor f in elsewhere .private/file .private/socket; do head -c1 $1/$f 2>&1 | grep -v 'denied\\|No such file'; done; true"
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
			w.wantOutput(w.equip(exec.Command(w.expand(plant(w)), w.root)), w.runtime(false), "")
		})
	}
}
