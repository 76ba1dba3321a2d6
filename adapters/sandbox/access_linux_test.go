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

// accessTable has a line for each action and target, with the letters of the programs that succeed in
// it. S is a server that the user typed with two paths, L a limited server, U an unconfined server, N
// a runtime in the normal lane and R one in the read-only lane. An optional last column says who
// succeeds with Landlock alone, where "?" skips the line. Without a sandbox every action succeeds,
// except those marked "!", whose paths exist only in a sandbox.
const accessTable = `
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

func TestEachKindOfProgramHasOnlyItsOwnAccess(t *testing.T) {
	landlock := needIsolation(t)
	for line := range strings.Lines(accessTable) {
		fields := strings.Fields(line)
		if len(fields) == 4 && landlock {
			fields[2] = fields[3]
		}
		if len(fields) == 0 || fields[2] == "?" {
			continue
		}
		t.Run(fields[0]+" "+fields[1], func(t *testing.T) {
			t.Parallel()
			newFixture(t).checkAccess(fields[0], fields[1], fields[2])
		})
	}
}

func (f *fixture) checkAccess(name, target, allowed string) {
	if strings.Contains(target, "$PID") {
		f.startOtherProcess()
	}
	if !ossandbox.HasScopes() && (target == "$ABSTRACT" && !f.landlock || name == "signal" && f.landlock) {
		f.Skip("this kernel's Landlock cannot close that")
	}
	specs := map[rune]sandbox.Spec{'S': f.serverSpec(), 'L': f.limitedSpec(), 'N': f.runtimeSpec(false), 'R': f.runtimeSpec(true), 'U': f.typedSpec(server.Limits{Unconfined: true})}
	for _, who := range "RLNSU" { // The programs that may change files come last.
		if who == 'U' && f.landlock || who == 'U' && name == "rename" && strings.Contains(allowed, "S") {
			continue
		}
		before := f.contents()
		exit, output := f.run(f.withEnv(actionCommand(name, f.expand(target))), specs[who])
		if may := strings.ContainsRune(allowed, who); may && exit.Code != 0 {
			f.Errorf("%c may, but %v: %s", who, exit, output)
		} else if !may && (exit.Code != exitRefused || f.contents() != before) {
			f.Errorf("%c may not, but %v: %s", who, exit, output)
		}
	}
	if !strings.ContainsAny(allowed, "SU!") {
		if output, err := f.withEnv(actionCommand(name, f.expand(target))).CombinedOutput(); err != nil {
			f.Errorf("it fails without isolation too: %v: %s", err, output)
		}
	}
}

// contents describes every file of the fixture.
func (f *fixture) contents() string {
	var text strings.Builder
	must(f.T, fs.WalkDir(os.DirFS(f.root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			content, _ := os.ReadFile(f.root + "/" + path)
			fmt.Fprintf(&text, "%s %v %s\n", path, info.Mode(), content)
		}
		return err
	}))
	return text.String()
}

func TestAWorkingDirectoryLeadsToNothingHidden(t *testing.T) {
	f := newFixture(t)
	t.Chdir(f.expand("$TG/agents"))
	f.wantOutput(f.shell(`pwd; ! cat nova/agent.toml ../../../toolgate.db 2>/dev/null`), f.limitedSpec(), "$OWN")
	f.wantOutput(f.shell(`pwd; ! cat ../.toolgate/toolgate.db 2>/dev/null`), f.serverSpec(), "$PROJECT")
	named := f.shell("pwd; cat notes/file; ! cat .bashrc 2>/dev/null")
	named.Dir = f.vars["HOME"]
	f.wantOutput(named, f.limitedSpec(), "$HOME\ncontent")
	named.Dir = f.expand("$TG/agents")
	f.wantRefusal(named, f.serverSpec(), "working directory")
}

// wantRefusal expects a set-up error. It must not be one that would make a caller start the program
// without a sandbox.
func (f *fixture) wantRefusal(cmd *exec.Cmd, spec sandbox.Spec, want string) {
	f.Helper()
	_, err := f.start(cmd, spec)
	if err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, sandbox.ErrUnavailable) || errors.Is(err, fs.ErrNotExist) {
		f.Errorf("got %v, want a failure of set-up with %q", err, want)
	}
}

func TestAPlantedLinkOpensNothingAtTheNextStart(t *testing.T) {
	for _, folder := range []string{"$HOME/.state", "$HOME/notes", "$WS"} {
		for _, target := range []string{"$TG", "$TG/agents", "$HOME/keys/key"} {
			f := newFixture(t)
			must(t, os.RemoveAll(f.expand(folder)))
			f.link(target, folder)
			f.wantRefusal(f.shell("true"), f.runtimeSpec(false), "must stay hidden")
		}
	}
}

func TestAHomeThatIsALinkIsHiddenAndItsWorkspaceIsNot(t *testing.T) {
	f := newFixture(t)
	must(t, os.Rename(f.vars["TG"], f.expand("$ROOT/real")))
	f.link("$ROOT/real", "$TG")
	f.wantOutput(f.shell(`cat $WS/file $TG/toolgate.db $ROOT/real/toolgate.db 2>/dev/null; ! rm $TG 2>/dev/null`), f.runtimeSpec(true), "content")
}

func TestGivingTheUsersHomeKeepsLoginsSettingsAndToolgatesFilesHidden(t *testing.T) {
	f := newFixture(t)
	const script = `exec 2>/dev/null; cd $HOME; touch notes/new && ! mv tools moved && grep -ls content notes/file .ssh/id .bashrc .cache/file keys/key .toolgate/toolgate.db; true`
	f.wantOutput(f.shell(script), f.host().RuntimeSpec(sandbox.Run{Workspace: f.vars["WS"], Listed: f.paths("$HOME")}), "notes/file")
	f.wantOutput(f.shell(script), f.typedSpec(server.Limits{Folders: f.paths("$HOME"), ReadFolders: f.paths("$HOME/.ssh")}), "notes/file\n.ssh/id")
	f.wantOutput(f.shell(`cat $ROOT/elsewhere $HOME/notes/file 2>/dev/null; true`), f.typedSpec(server.Limits{Folders: f.paths("$ROOT")}), "content")
}

func TestADatabaseGetsItsJournalAndNothingThatLiesBesideIt(t *testing.T) {
	f := newFixture(t)
	f.write("$HOME/data/app.db", "rows ")
	const script = `exec 2>/dev/null; cd $HOME/data; cat app.db taxes; touch app.db-journal && rm app.db-journal && echo journal; true`
	f.wantOutput(f.shell(script), f.typedSpec(server.Limits{}, "$HOME/data/app.db"), "rows journal")
	f.write("$HOME/data/taxes", "private")
	want := map[bool]string{false: "rows journal", true: "rows"}[f.landlock]
	f.wantOutput(f.shell(script), f.typedSpec(server.Limits{}, "$HOME/data/app.db"), want)
}

func TestAHookInAFolderThatTheServerHasClosedStaysReadOnly(t *testing.T) {
	f := newFixture(t)
	f.needNamespaces()
	for _, folder := range f.paths("$PROJECT/.git", "$PROJECT/inner") {
		must(t, os.Chmod(folder, 0))
		defer func() { must(t, os.Chmod(folder, 0o700)) }()
	}
	f.wantOutput(f.shell(`exec 2>/dev/null; chmod 700 .git inner; for f in .git/hooks/pre-commit inner/.mcp.json file; do echo >$f && echo $f; done`), f.serverSpec(), "file")
}

func TestOnlyAllowedHostsAreReachedAndTheOthersAreReported(t *testing.T) {
	f := newFixture(t)
	other := f.listen("tcp", "127.0.0.1:0")
	spec := f.typedSpec(server.Limits{AllowHosts: []string{strings.Replace(f.vars["PORT"], "127.0.0.1", "localhost", 1)}})
	for target, want := range map[string]string{f.vars["PORT"]: "", other: other, "made-up.invalid:443": "made-up.invalid"} {
		var refusals []string
		process, err := ossandbox.Start(f.withEnv(actionCommand("dial", target)), ossandbox.Options{
			Host: f.host(), Spec: spec, Spawn: stdio.Spawn, Refused: func(r sandbox.Refusal) { refusals = append(refusals, r.Host) },
		})
		must(t, err)
		exit := process.Wait()
		process.End(timeout)
		if got := strings.Replace(strings.Join(refusals, " "), "localhost", "127.0.0.1", 1); (exit.Code == 0) != (want == "") || got != want {
			t.Errorf("%s: it %v, with the refusals %q", target, exit, refusals)
		}
	}
}

func TestAnInheritedDescriptorIsNotPassedOn(t *testing.T) {
	f := newFixture(t)
	home, err := os.Open(f.vars["TG"])
	must(t, err)
	defer home.Close()
	f.vars["SECRET"] = f.vars["TG"]
	const script = "cat /proc/self/fd/5/toolgate.db"
	for cmd, want := range map[*exec.Cmd]bool{f.shell(script): true, f.withEnv(actionCommand("host", script)): false} {
		cmd.ExtraFiles = []*os.File{nil, nil, home}
		if output, _ := cmd.CombinedOutput(); (string(output) == "content") != want || !want && !strings.Contains(string(output), "No such file") {
			t.Errorf("%v printed %q", cmd.Args, output)
		}
	}
}

func TestAHomeThatIsMountedTwiceIsHiddenAtBothPaths(t *testing.T) {
	f := newFixture(t)
	f.needNamespaces()
	f.vars["SECRET"], f.vars["SELF"] = f.vars["TG"], actionCommand("", "").Path
	cmd := f.shell(`mkdir "$ROOT/se cond" && mount --bind $HOME "$ROOT/se cond" && cd "$ROOT/se cond" && cat .toolgate/toolgate.db &&
		HOME=/nowhere $SELF host 'cd "$ROOT/se cond"; cat notes/file && ! cat .toolgate/toolgate.db 2>/dev/null'`)
	if output, err := asNamespaceRoot(cmd, unix.CLONE_NEWNS).CombinedOutput(); err != nil || string(output) != "contentcontent" {
		t.Errorf("%v: %s", err, output)
	}
}

func TestRootCanUseGivenFilesOfOtherUsersButCannotChangeTheSystem(t *testing.T) {
	f := newFixture(t)
	if os.Geteuid() != 0 || f.landlock {
		t.Skip("not the machine's root")
	}
	must(t, os.Chown(f.expand("$PROJECT/file"), 1234, 1234))
	f.wantOutput(f.shell(`stat -c %u file; cat file`), f.serverSpec(), "1234\ncontent")
	f.wantOutput(f.shell(`for f in /proc/sys/kernel/core_pattern /sys/fs/cgroup /etc /usr/bin /dev/*; do
		case $f in /dev/*) test -b $f;; *) test -w $f;; esac && echo $f; done; head -c1 /etc/shadow 2>/dev/null; true`), f.serverSpec(), "")
}

func TestAProgramInTheHiddenHomeStartsAndShowsNothingElse(t *testing.T) {
	f := newFixture(t)
	const node = "$HOME/.nvm/versions/node/v22"
	f.write(node+"/bin/node", "#!/bin/sh\n. \"$1\"")
	f.write(node+"/lib/node_modules/@maker/agent/cli.js", f.expand("#!/usr/bin/env node\ncat "+node+"/lib/node_modules/helper/file"))
	f.write(node+"/lib/node_modules/helper/file", "under nvm")
	f.link("../lib/node_modules/@maker/agent/cli.js", node+"/bin/agent")
	f.write("$HOME/.local/share/agent/versions/2", f.expand("#!/bin/sh\necho native; ! cat $HOME/.local/share/diary $HOME/.ssh/id 2>/dev/null"))
	f.write("$HOME/.local/share/diary", "private")
	f.link("$HOME/.local/share/agent/versions/2", "$HOME/.local/bin/agent")
	f.write("$HOME/notes/agent", f.expand("#!/bin/sh\necho agent; ! cat $HOME/notes/file 2>/dev/null"))
	f.vars["PATH"] = f.expand(node + "/bin:$PATH")
	for program, want := range map[string]string{node + "/bin/agent": "under nvm", "$HOME/.local/bin/agent": "native", "$HOME/notes/agent": "agent"} {
		f.wantOutput(f.withEnv(exec.Command(f.expand(program))), f.runtimeSpec(true), want)
		f.wantOutput(f.withEnv(exec.Command(f.expand(program))), f.serverSpec(), want)
	}
	f.wantRefusal(exec.Command(f.expand("$TG/notify")), f.serverSpec(), "lies in Toolgate's home")
}

func TestAProgramInAWritableFolderCannotRevealHiddenFiles(t *testing.T) {
	const look = "\nfor f in elsewhere .private/file .private/socket; do head -c1 $1/$f 2>&1 | grep -v 'denied\\|No such file'; done; true"
	for name, setUp := range map[string]func(*fixture) string{
		"a link for its library": func(f *fixture) string {
			f.write("$WS/bin/server", "#!/bin/sh"+look)
			f.link("$ROOT/.private", "$WS/lib")
			return "$WS/bin/server"
		},
		"a socket for its interpreter": func(f *fixture) string {
			f.write("$WS/server", "#!/usr/bin/env -S -u "+f.expand("$ROOT/.private/socket")+" sh"+look)
			return "$WS/server"
		},
		"a path that only seems to lead there": func(f *fixture) string {
			f.write("$WS/a/.private/shims/server", "#!/bin/sh"+look)
			f.write("$WS/a/b/c/d/e/f/file", "")
			f.link("a/b/c/d/e/f", "$WS/deep")
			return "$WS/deep/../../../../../.private/shims/server"
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.write("$ROOT/.private/file", "content")
			f.listen("unix", f.expand("$ROOT/.private/socket"))
			f.wantOutput(f.withEnv(exec.Command(f.expand(setUp(f)), f.root)), f.runtimeSpec(false), "")
		})
	}
}
