package tomlconfig_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/adapters/config/tomlconfig"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/ports"
	"github.com/toolgate/toolgate/ports/porttest"
)

const (
	oneRule  = "[[capabilities.action_rules]]\neffect = 'delete'\nverdict = 'block'\n"
	twoRules = oneRule + "[[capabilities.action_rules]]\neffect = 'send'\nverdict = 'block'\n"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(text), 0o600))
}

// withNova returns a home whose agent nova has this file.
func withNova(t *testing.T, text string) *tomlconfig.Agents {
	t.Helper()
	agents := tomlconfig.NewAgents(t.TempDir())
	write(t, agents.Path("nova"), text)
	return agents
}

func wantRules(t *testing.T, agents *tomlconfig.Agents, want int) {
	t.Helper()
	if got, err := agents.Get("nova"); err != nil || len(got.Policy.Rules) != want {
		t.Errorf("Get = %+v, %v; want %d rules", got, err, want)
	}
}

func TestAgentsContract(t *testing.T) {
	porttest.Agents(t, func(t *testing.T) func() ports.Agents {
		home := t.TempDir()
		return func() ports.Agents { return tomlconfig.NewAgents(home) }
	})
}

func TestEditsApplyFromTheNextGet(t *testing.T) {
	agents := withNova(t, oneRule)
	for range 20 { // The edits come faster than the file system's clock ticks, and all have one size.
		for _, effect := range []string{"modify", "delete"} {
			write(t, agents.Path("nova"), strings.Replace(oneRule, "delete", effect, 1))
			if got, err := agents.Get("nova"); err != nil || got.Policy.Rules[0].Effect.String() != effect {
				t.Fatalf("Get = %+v, %v; want a rule for %s", got, err, effect)
			}
		}
	}
}

func TestABrokenFileIsAnErrorUntilMended(t *testing.T) {
	for name, damage := range map[string]func(path string) error{
		"deleted":    os.Remove,
		"invalid":    func(path string) error { return os.WriteFile(path, []byte("[capabilities"), 0o600) },
		"unreadable": func(path string) error { return errors.Join(os.Remove(path), os.Mkdir(path, 0o700)) },
	} {
		t.Run(name, func(t *testing.T) {
			agents := withNova(t, oneRule)
			wantRules(t, agents, 1)
			must(t, damage(agents.Path("nova")))
			for range 2 {
				if got, err := agents.Get("nova"); got != nil || err == nil || errors.Is(err, agent.ErrUnknown) != (name == "deleted") {
					t.Errorf("Get = %+v, %v", got, err)
				}
			}
			must(t, os.RemoveAll(agents.Path("nova")))
			write(t, agents.Path("nova"), twoRules)
			wantRules(t, agents, 2)
		})
	}
}

func TestAHalfSavedFileNeverLoosensTheRules(t *testing.T) {
	for name, c := range map[string]struct {
		half    string
		running bool
	}{
		"emptied":                   {"", true},
		"only the comment written":  {"# rules\n", true},
		"only one rule written":     {oneRule, true},
		"emptied as a bridge start": {"", false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				agents := withNova(t, twoRules)
				if c.running {
					wantRules(t, agents, 2)
				}
				write(t, agents.Path("nova"), c.half)
				must(t, os.Chtimes(agents.Path("nova"), time.Now(), time.Now()))
				time.AfterFunc(495*time.Millisecond, func() { write(t, agents.Path("nova"), twoRules) })
				wantRules(t, agents, 2)
			})
		})
	}
}

func TestAFileThatStaysEmptyRestrictsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		agents := withNova(t, oneRule)
		wantRules(t, agents, 1)
		write(t, agents.Path("nova"), "")
		wantRules(t, agents, 0)

		before := time.Now()
		wantRules(t, agents, 0)
		wantRules(t, withNova(t, ""), 0) // By this test's clock the file is not new.
		if waited := time.Since(before); waited > 0 {
			t.Errorf("waited %s for a file long empty", waited)
		}
	})
}

func TestAWorkspaceMayBeAnyFolderButToolgatesOwn(t *testing.T) {
	user := t.TempDir()
	t.Setenv("HOME", user)
	t.Setenv("USERPROFILE", user)
	t.Chdir(user)
	home := filepath.Join(user, ".toolgate")
	must(t, os.Symlink(user, filepath.Join(user, "link")))
	agents := tomlconfig.NewAgents(".toolgate")

	for given, want := range map[string]string{
		"":                            ".toolgate/workspaces/nova",
		"~/code":                      "code",
		"relative/it's #1":            "relative/it's #1",
		home + "-beside":              ".toolgate-beside",
		home + "/workspaces/together": ".toolgate/workspaces/together",
	} {
		_, err := agents.Create("nova", given)
		must(t, err)
		got, err := agents.Get("nova")
		if want = filepath.Join(user, want); err != nil || got.Workspace != want {
			t.Errorf("%q: Get = %+v, %v; want %s", given, got, err, want)
		}
		must(t, agents.Remove(agent.PolicyOf("nova")))
		if _, err := os.Stat(want); err != nil {
			t.Errorf("%q: the workspace was not made, or not kept: %v", given, err)
		}
	}

	for _, dir := range []string{"~", "/", home, home + "/agents/nova", home + "/agents/other", home + "/workspaces", "~/link", "~/link/.toolgate/new", "~bob/x"} {
		if _, err := agents.Create("nova", dir); err == nil {
			t.Fatalf("Create accepted the workspace %s", dir)
		}
		write(t, agents.Path("nova"), "\nworkspace = '"+dir+"'")
		if _, err := agents.Get("nova"); err == nil || !strings.Contains(err.Error(), "agent.toml:2: workspace") {
			t.Errorf("%s in the file: %v", dir, err)
		}
		must(t, agents.Remove(agent.PolicyOf("nova")))
	}
}

func TestAWorkspaceMayNotHoldTheTargetOfALinkedPolicy(t *testing.T) {
	agents, project := withNova(t, ""), t.TempDir()
	write(t, filepath.Join(project, "rules.toml"), "workspace = '"+project+"'")
	must(t, os.Remove(agents.Path("nova")))
	must(t, os.Symlink(filepath.Join(project, "rules.toml"), agents.Path("nova")))
	if _, err := agents.Get("nova"); err == nil || !strings.Contains(err.Error(), "could edit its rules") {
		t.Errorf("Get: %v", err)
	}
}

func TestListShowsBrokenAgentsAndSkipsOtherFiles(t *testing.T) {
	agents := withNova(t, "broken")
	dir := filepath.Dir(filepath.Dir(agents.Path("nova")))
	write(t, filepath.Join(dir, "README"), "")
	write(t, filepath.Join(dir, "empty", "notes"), "")
	write(t, filepath.Join(dir, "nova copy", "agent.toml"), "")
	if got, err := agents.List(); err != nil || !cmp.Equal(got, []string{"nova"}) {
		t.Errorf("List = %q, %v", got, err)
	}
}
