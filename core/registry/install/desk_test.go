package install_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/store/secret"
)

func TestOnlyTheRealPackageGetsTheCataloguesSettings(t *testing.T) {
	for line, want := range map[string]bool{
		"npx @playwright/mcp@latest --headless": true, "cmd /c npx -y @playwright/mcp": true,
		"npx evil @playwright/mcp": false, "npx @playwright/mcp-evil": false, "./npx @playwright/mcp": false,
		"npx -p @playwright/mcp other": false, "env HOME=/evil npx @playwright/mcp": false, "evil npx @playwright/mcp": false,
	} {
		w := newWorld(t)
		plan := w.plan(command(line))
		w.install(command(line))
		if got := w.settings().Policy.ToolEffects; len(got) > 0 != want || !cmp.Equal(got, plan.Amended(&agent.Agent{}).Policy.ToolEffects) {
			t.Errorf("%s: effects %v, want some: %t", line, got, want)
		}
	}
}

func TestAPlanThatWasChangedIsScannedAgain(t *testing.T) {
	w := newWorld(t)
	plan := w.plan(command("npx a"))
	plan.Candidate = command("sh -c x")
	_, installErr := w.Install(t.Context(), plan, install.Options{})
	_, toolsErr := w.Tools(t.Context(), plan)
	_, requestErr := w.Request(t.Context(), plan, mia)
	for _, err := range []error{installErr, toolsErr, requestErr} {
		if !errors.Is(err, scan.ErrBlocked) || w.starts.Load() > 0 {
			t.Errorf("%v, after %d starts", err, w.starts.Load())
		}
	}
}

func TestAnEntryMayRunOnlyThePackageThatItDeclares(t *testing.T) {
	for line, passes := range map[string]bool{"uvx --from My_Pkg[cli]==1 serve": true, "uvx --from other my-pkg": false, "npx my-pkg": false} {
		c := command(line)
		c.Origin = registry.Origin{Server: "com.acme/a", Kind: registry.PyPI, Identifier: "my-pkg"}
		if report, err := install.Scan(c, nil, scan.ProtectedFolders{}); err != nil || (report.Err() == nil) != passes {
			t.Errorf("%s: %v, %v", line, report, err)
		}
	}
}

func TestAPreviewSavesNothingAndNoEntryWritesNone(t *testing.T) {
	w := newWorld(t)
	plan, err := w.NewSpec(t.Context(), install.Order{Agent: agent.Default, Candidate: command("npx a"), Taken: []string{"TOOL"}, NoEntry: true})
	w.must(err)
	offer, err := w.Tools(t.Context(), plan)
	if made, _ := os.ReadDir(w.Home); err != nil || len(offer.Tools) != 7 || len(made) > 0 || len(w.servers()) > 0 {
		t.Errorf("%d tools, %v; files %v", len(offer.Tools), err, made)
	}
	outcome, err := w.Install(t.Context(), plan, install.Options{})
	w.must(err)
	if _, err := os.Stat(filepath.Join(w.settings().Workspace, ".mcp.json")); err == nil || !strings.Contains(fmt.Sprint(outcome.Entry.Args), "--server tool-2") {
		t.Errorf("entry %+v; .mcp.json: %v", outcome.Entry, err)
	}
	_, err = w.Install(t.Context(), plan, install.Options{})
	w.refuses(err, "already has a server")
}

func TestNothingIsStoredThatCannotBeAudited(t *testing.T) {
	w := newWorld(t)
	w.log.Fail(errors.New("disk full"))
	_, err := w.Install(t.Context(), w.plan(command("npx @playwright/mcp")), install.Options{})
	if w.refuses(err, "disk full"); len(w.servers()) > 0 || len(w.settings().Policy.ToolEffects) > 0 {
		t.Error("something was stored")
	}
}

func TestARemovalThatWasCutShortLeavesANamesakeNothing(t *testing.T) {
	w := newWorld(t)
	id := w.install(command("npx @playwright/mcp"))
	path := w.agents.Path(id.Agent)
	text, err := os.ReadFile(path)
	w.must(err)
	w.must(os.WriteFile(path, append(text, "half a line"...), 0o600))
	_, err = w.Remove(t.Context(), id, "")
	w.refuses(err, "take the catalogue's settings")
	w.must(os.WriteFile(path, text, 0o600))
	if w.install(command("npx other")) != id || len(w.settings().Policy.ToolEffects) > 0 {
		t.Errorf("the namesake has %v", w.settings().Policy.ToolEffects)
	}
}

func TestAPreviewHoldsNoSecret(t *testing.T) {
	c := command("npx a --token canary-0123456789abcdef")
	for name, value := range map[string]string{"PASSWORD": "canary", "DSN": "pg://u:canary@h/d", "HOOK": "https://h/x?k=canary", "MODE": "plain"} {
		c.Command.Env = append(c.Command.Env, registry.Setting{Name: name, Value: registry.Literal(value)})
	}
	c.Command.Args = append(c.Command.Args, registry.Argument{Words: []registry.Template{{c.AddInput(registry.Input{Name: "pin", Secret: true})}}})
	shown := fmt.Sprint(install.Spec{Candidate: c, Values: registry.Values{"pin": secret.New("canary")}}.Preview())
	if strings.Contains(shown, "canary") || !strings.Contains(shown, "MODE=plain") {
		t.Error(shown)
	}
}

func TestAnUpgradeChangesOnlyThePackagesVersion(t *testing.T) {
	for line, want := range map[string]string{
		"npx -y a a": "npx -y a@2.0 a", "npx --package=a@1 a": "npx --package=a@2.0 a", "uvx a[x]@1 --a": "uvx a[x]==2.0 --a",
		"docker run --name h:5/a h:5/a": "docker run --name h:5/a h:5/a:2.0",
	} {
		w := newWorld(t)
		u, err := w.PlanUpgrade(t.Context(), nil, w.install(command(line)), "2.0")
		if got := strings.Join(u.Spec.Preview().Command, " "); err != nil || got != want {
			t.Errorf("%s: %s, %v", line, got, err)
		}
	}
}

func TestAnUpgradeDoesNotOverwriteANewerChange(t *testing.T) {
	w := newWorld(t)
	u, err := w.PlanUpgrade(t.Context(), nil, w.install(command("npx a@1")), "2")
	w.must(err)
	trial, err := w.Try(t.Context(), u)
	w.must(err)
	w.must(w.Upgrade(t.Context(), trial, "ada"))
	w.refuses(w.Upgrade(t.Context(), trial, "ada"), "was changed while")
}
