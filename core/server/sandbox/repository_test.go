package sandbox_test

import (
	"io/fs"
	"testing"
	"testing/fstest"

	"github.com/toolgate/toolgate/core/server/sandbox"
)

// hostWithRepositories has a repository with work trees and a submodule, folders that only claim
// to belong to it, and a home folder that is a repository too.
func hostWithRepositories() sandbox.Host {
	host := newHost(`~/.git/HEAD ~/project/.git/HEAD ~/project/.git/objects/a ~/project/.git/hooks/pre-commit ~/project/.mcp.json ~/branch/src/file
		~/project/.git/modules/lib/HEAD ~/project/.git/modules/lib/objects/a ~/project/vendor/clone/.git/HEAD ~/notes/old/file
		~/bare/HEAD ~/bare/objects/a ~/bare/config ~/linked/.git>../project/.git ~/code/HEAD ~/code/objects/a`, nil)
	disk, _ := host.Files.(fstest.MapFS)
	for name, text := range map[string]string{
		"~/branch/.git":                             "gitdir: ~/project/.git/worktrees/branch\n",
		"~/project/.git/worktrees/branch/gitdir":    "~/branch/.git\n",
		"~/project/.git/worktrees/branch/commondir": "../..\n",
		"~/relative/.git":                           "gitdir: ../bare/worktrees/relative\r\n",
		"~/bare/worktrees/relative/gitdir":          "../../../relative/.git\n",
		"~/project/lib/.git":                        "gitdir: ../.git/modules/lib\n",
		"~/project/.git/modules/lib/config":         "[core]\n\tworktree = ../../../lib\n",
		"~/claims-branch/.git":                      "gitdir: ~/project/.git/worktrees/branch\n",
		"~/claims-all/.git":                         "gitdir: ~/project/.git\n",
		"~/claims-lib/.git":                         "gitdir: ~/project/.git/modules/lib\n",
		"~/code/worktrees/self/.git":                "gitdir: .\n",
		"~/code/worktrees/self/gitdir":              ".git\n",
	} {
		disk[inHome(name)[1:]] = &fstest.MapFile{Mode: 0o644, Data: []byte(inHome(text))}
	}
	return host
}

func TestTheProjectIsTheRepositoryThatHoldsTheClientsFolder(t *testing.T) {
	for here, want := range map[string]string{
		"~/project/src":          "w:~/project/other w:~/project/.git/objects r:~/project/.git/config r:~/project/.git/hooks r:~/project/.mcp.json",
		"~/branch/src":           "w:~/branch/other r:~/branch/.git w:~/project/.git/objects r:~/project/.git/config r:~/project/.git/hooks r:~/project/.git/worktrees/branch/commondir -:~/project/src",
		"~/relative":             "w:~/bare/objects r:~/bare/config",
		"~/project/lib":          "w:~/project/.git/modules/lib/objects r:~/project/.git/modules/lib/config -:~/project/.git/objects -:~/project/src",
		"~/project/vendor/clone": "-:~/project/src",
		"~/notes/old":            "w:~/notes/old -:~/notes/file -:~/diary -:~/.git",
		"~/claims-branch":        "w:~/claims-branch -:~/project/.git/objects -:~/project/.git/worktrees/branch",
		"~/claims-all":           "-:~/project/.git/objects",
		"~/claims-lib":           "-:~/project/.git/modules/lib",
		"~/linked":               "-:~/project/.git/objects",
		"~/code/worktrees/self":  "-:~/code/objects",
	} {
		t.Run(here, func(t *testing.T) {
			layout, _ := layoutOf(t, hostWithRepositories(), startedIn(here, typed("server")))
			if wantAccess(t, layout, want); layout.Program.Dir != inHome(here) {
				t.Errorf("it starts in %s", layout.Program.Dir)
			}
		})
	}
}

func TestARunsServersGetNoMoreOfARepositoryThanTheWorkspace(t *testing.T) {
	local := startedIn("~/project/src", typed("server"))
	local.Here, local.Command.Dir = "", inHome("~/notes")
	layout, _ := layoutOf(t, hostWithRepositories(), local)
	wantAccess(t, layout, "w:~/project/src -:~/project/.git/objects")
}

func TestNoHookCanBeAddedToAWorkTreesGitFolder(t *testing.T) {
	host := hostWithRepositories()
	layout, _ := layoutOf(t, host, startedIn("~/relative", typed("server")))
	guard := host.HookGuard(layout)
	guard.Refused = func(sandbox.Refusal) {}
	for name, want := range map[string]bool{
		"hooks/pre-commit": false, "commondir": false, "worktrees/relative/config.worktree": false,
		"worktrees/relative/HEAD": true, "worktrees/relative/index.lock": true, "refs/heads/config": true, "packed-refs.lock": true,
	} {
		if got := guard.MayWrite(inHome("~/bare/"+name), fs.FileMode(0)); got != want {
			t.Errorf("may write %s: %t", name, got)
		}
	}
}

func TestAProjectsCommandFollowsItsClientOnlyWithinItsRepository(t *testing.T) {
	for _, c := range []struct{ dir, here, want string }{
		{"~/project", "~/branch", "~/branch"},
		{"~/project", "~/branch/src", "~/branch/src"},
		{"~/branch", "~/project/src", "~/project/src"},
		{"~/notes", "~/notes/old", "~/notes/old"},
		{"~/notes", "~/manuals", "~/notes"},
		{"~/project", "~/project/vendor/clone", "~/project"},
		{"~/project", "~/claims-branch", "~/project"},
		{"~/project", "~", "~/project"},
		{"~/project", "", "~/project"},
	} {
		command, at := typed("node mcp.js"), sandbox.Place{Here: inHome(c.here)}
		command.Dir = inHome(c.dir)
		if got := hostWithRepositories().WorkingFolder(command, at); got != command.Dir {
			t.Errorf("%+v: a command with a folder of its own runs in %s", c, got)
		}
		command.FollowsClient = true
		if got := hostWithRepositories().WorkingFolder(command, at); got != inHome(c.want) {
			t.Errorf("%+v: it runs in %s", c, got)
		}
	}
}
