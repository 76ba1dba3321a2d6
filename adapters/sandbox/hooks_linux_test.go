package sandbox_test

import (
	"bufio"
	"io"
	"os"
	"strings"
	"testing"

	ossandbox "github.com/toolgate/toolgate/adapters/sandbox"
	"github.com/toolgate/toolgate/adapters/stdio"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
)

func (f *fixture) needHookGuard() {
	if f.needNamespaces(); !ossandbox.CanGuardHooks() {
		f.Skip("this kernel's Landlock is too old")
	}
}

func TestAServerCannotAddAHook(t *testing.T) {
	for script, hook := range map[string]string{
		`echo x >.mcp.json`:                                          ".mcp.json",
		`echo x >"$PWD/inner/../opencode.json"`:                      "opencode.json",
		`mkdir .vscode`:                                              ".vscode",
		`mkdir -p a/b/c/.claude`:                                     "a/b/c/.claude",
		`mkdir -p .github/workflows .github/hooks`:                   ".github/hooks",
		`echo x >.git/commondir`:                                     ".git/commondir",
		`mkdir -p .git/modules`:                                      ".git/modules",
		`mkdir -p node_modules/a/b/c/d/.git`:                         "node_modules/a/b/c/d/.git",
		`echo x >HEAD`:                                               "HEAD",
		`mkdir HEAD && echo x >HEAD/HEAD`:                            "HEAD/HEAD",
		`mv file .envrc`:                                             ".envrc",
		`ln file .envrc`:                                             ".envrc",
		`ln -s file .envrc`:                                          ".envrc",
		`mkfifo .envrc`:                                              ".envrc",
		`ln -s .envrc link && echo x >link`:                          ".envrc",
		`ln -s "$PWD" ~/link && echo x >~/link/.envrc`:               ".envrc",
		`exec 5<. && echo x >/proc/self/fd/5/.envrc`:                 ".envrc",
		`ln -s inner .github`:                                        ".github",
		`mkdir -p a/hooks && mv a .github`:                           ".github",
		`mkdir -p .a/b/.claude && mv .a a`:                           "a/b/.claude",
		`mkdir -p ~/a/.claude && mv ~/a a`:                           "a/.claude",
		`mkdir -p a/b/c/d && touch a/b/c/d/.envrc && mv a/b/c/d new`: "new/.envrc",
	} {
		t.Run(script, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.needHookGuard()
			var refused []string
			process, err := ossandbox.Start(f.shell(script), ossandbox.Options{
				Host: f.host(), Spec: f.serverSpec(), Spawn: stdio.Spawn, Refused: func(r sandbox.Refusal) { refused = append(refused, r.Path) },
			})
			must(t, err)
			exit := process.Wait()
			process.End(timeout)
			hook = f.expand("$PROJECT/" + hook)
			if _, err := os.Lstat(hook); err == nil || exit.Code == 0 || strings.Join(refused, " ") != hook {
				t.Errorf("it %v with the refusals %q, and looking for the hook gives %v", exit, refused, err)
			}
		})
	}
}

func TestEachRefusedChangeToAHookIsRecorded(t *testing.T) {
	for script, file := range map[string]string{
		`rm -f .npmrc`:                   ".npmrc",
		`unlink .npmrc`:                  ".npmrc",
		`echo x >.npmrc`:                 ".npmrc",
		`mv file .npmrc`:                 ".npmrc",
		`mv .npmrc moved`:                ".npmrc",
		`rm -f .zed/a/tasks.json`:        ".zed/a/tasks.json",
		`echo x >>.zed/a/tasks.json`:     ".zed/a/tasks.json",
		`touch .zed/new`:                 ".zed/new",
		`mkdir .zed/new`:                 ".zed/new",
		`ln -s a .zed/new`:               ".zed/new",
		`cp .npmrc same; mv same .npmrc`: "",
		`mkdir -p .zed/a; rm -f .zed/none file; cat .npmrc .zed/a/tasks.json >copy`: "",
	} {
		t.Run(script, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.needHookGuard()
			hooks := []string{"$PROJECT/.npmrc", "$PROJECT/.zed/a/tasks.json"}
			for _, hook := range hooks {
				f.write(hook, "mine")
			}
			var refused []string
			process, err := ossandbox.Start(f.shell(script), ossandbox.Options{
				Host: f.host(), Spec: f.serverSpec(), Spawn: stdio.Spawn, Refused: func(r sandbox.Refusal) { refused = append(refused, r.Path) },
			})
			must(t, err)
			process.Wait()
			process.End(timeout)
			want, _, _ := strings.Cut(file, "/")
			if got := strings.TrimPrefix(strings.Join(refused, " "), f.expand("$PROJECT/")); got != want {
				t.Errorf("the refusals are %q, want %q", got, want)
			}
			for _, hook := range hooks {
				if content, err := os.ReadFile(f.expand(hook)); string(content) != "mine" {
					t.Errorf("%s holds %q: %v", hook, content, err)
				}
			}
		})
	}
}

// The guard cannot follow this path, so the kernel has to refuse the call.
func TestAHookCannotBeAddedPastTheGuard(t *testing.T) {
	f := newFixture(t)
	f.needHookGuard()
	f.wantOutput(f.shell(`exec 2>/dev/null; cat /proc/$$/cwd/file; echo x >/proc/$$/cwd/.envrc; ! test -e .envrc`), f.serverSpec(), "content")
}

func TestAServerCannotAddAHookBesideItsDatabaseOrWithALimitedNetwork(t *testing.T) {
	f := newFixture(t)
	f.needHookGuard()
	f.write("$HOME/data/app.db", "rows")
	f.wantOutput(f.shell(`cd $HOME/data; touch .envrc app.db-wal 2>/dev/null; ls -A`), f.typedSpec(server.Limits{}, "$HOME/data/app.db"), "app.db\napp.db-wal")
	f.wantOutput(f.shell(`cd $HOME/notes; touch .envrc new 2>/dev/null; ls -A`), f.limitedSpec(), "file\nnew")
}

func TestAServerMayAddTheHooksThatItWasGivenByName(t *testing.T) {
	f := newFixture(t)
	f.needHookGuard()
	spec := f.typedSpec(server.Limits{Folders: f.paths("$PROJECT/.claude", "$PROJECT/.git")})
	f.wantOutput(f.shell(`mkdir .git/modules && touch .claude/settings.local.json .git/config .git/hooks/new && ! mkdir .zed 2>/dev/null`), spec, "")
}

func TestAHookThatTheUserSavesWhileAServerRunsIsReadOnlyToIt(t *testing.T) {
	f := newFixture(t)
	f.needHookGuard()
	cmd := f.shell(`exec 2>/dev/null; echo ready; read go
		for f in .vscode/tasks.json inner/.mcp.json new/.envrc; do
			echo x >>$f; truncate -s0 $f; ln $f link && echo x >link; mv $f moved; mv file $f; rm -f $f; cat $f
		done
		mv new .new; touch .vscode/more; ls new/.envrc .vscode/*`)
	stdin, proceed, err := os.Pipe()
	must(t, err)
	output, stdout, err := os.Pipe()
	must(t, err)
	defer output.Close()
	cmd.Stdin, cmd.Stdout = stdin, stdout
	process, err := f.start(cmd, f.serverSpec())
	must(t, err)
	defer process.End(timeout)
	_, _ = stdin.Close(), stdout.Close()
	lines := bufio.NewReader(output)
	_, err = lines.ReadString('\n')
	must(t, err)
	must(t, os.Remove(f.expand("$PROJECT/inner/.mcp.json")))
	for _, name := range []string{".vscode/tasks.json", "inner/.mcp.json", "new/.envrc"} {
		f.write("$PROJECT/"+name, "mine ")
	}
	must(t, proceed.Close())
	if got, _ := io.ReadAll(lines); string(got) != "mine mine mine .vscode/tasks.json\nnew/.envrc\n" {
		t.Errorf("it printed %q", got)
	}
}

func TestOrdinaryWritesWorkInAFolderWhoseHooksAreGuarded(t *testing.T) {
	f := newFixture(t)
	for script, want := range map[string]string{
		`umask 027; mkdir -p modes/a/ && echo >modes/file && stat -c %a modes/a modes/file`:                    "750\n640",
		`umask 0; echo >open && stat -c %a open`:                                                               "666",
		`echo a >log; echo b >>log; cat log; echo c >log; cat log; truncate -s0 log; cat log`:                  "a\nb\nc",
		`set -C; echo a >once; (echo b >once) 2>/dev/null; cat once`:                                           "a",
		`mkdir -p x/y && echo a >x/y/f && mv x z && mv z/y/f z/g && ln z/g h && cat h && rm -r z h`:            "a",
		`ln -s target link && echo a >link && cat target`:                                                      "a",
		`(echo a >/dev/stdout) >redirected; cat redirected; echo b >/dev/null`:                                 "a",
		`mkfifo pipe; (echo a >pipe) & echo >other; cat pipe; wait`:                                            "a",
		`printf '#!/bin/sh\necho a' >script; chmod +x script; ./script`:                                        "a",
		`mkdir -p node_modules/.a/.vscode .github/workflows && mv node_modules/.a node_modules/a`:              "",
		`mkdir .git/refs && touch .git/refs/config .git/HEAD .git/index.lock && mv .git/index.lock .git/index`: "",
		`mkdir -p ~/.claude ~/a/.git $TMPDIR/.git && mv ~/a ~/.claude && mv ~/.claude/a/.git fromHome`:         "",
	} {
		f.wantOutput(f.shell(script), f.serverSpec(), want)
	}
}
