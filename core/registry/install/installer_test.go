package install_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/store/secret"
)

func TestOnlyTheRealPackageGetsAProfileAndNothingIsCopied(t *testing.T) {
	for line, want := range map[string]bool{
		"npx @playwright/mcp@latest --headless": true, "cmd /c npx -y @playwright/mcp": true,
		"npx evil @playwright/mcp": false, "npx @playwright/mcp-evil": false, "npx -p evil playwright-mcp": false,
		"npx -p @playwright/mcp other": false, "env HOME=/evil npx @playwright/mcp": false, "evil npx @playwright/mcp": false,
	} {
		h := newHarness(t)
		spec := h.spec(command(line))
		h.install(command(line))
		noted := strings.Contains(fmt.Sprint(spec.Preview().Notes), "profile of Playwright")
		if got := h.isProfiled(agent.Default); got != want || noted != want || len(h.settings().Policy.ToolEffects) > 0 {
			t.Errorf("%s: profiled: %t, noted: %t, effects %v", line, got, noted, h.settings().Policy.ToolEffects)
		}
	}
}

func TestASpecThatWasChangedIsScannedAgain(t *testing.T) {
	h := newHarness(t)
	spec := h.spec(command("npx a"))
	spec.Candidate = command("sh -c x")
	_, installErr := h.Installer.Install(t.Context(), spec, install.Options{})
	_, toolsErr := h.Installer.Tools(t.Context(), spec)
	_, requestErr := h.Requests.File(t.Context(), spec, mia)
	for _, err := range []error{installErr, toolsErr, requestErr} {
		if !errors.Is(err, scan.ErrBlocked) || h.starts.Load() > 0 {
			t.Errorf("%v, after %d starts", err, h.starts.Load())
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
	h := newHarness(t)
	spec, err := h.Planner.NewSpec(t.Context(), install.Order{Agent: agent.Default, Candidate: command("npx a"), NoEntry: true})
	h.must(err)
	listing, err := h.Installer.Tools(t.Context(), spec)
	if made, _ := os.ReadDir(h.config.Home); err != nil || len(listing.Tools) != 7 || len(made) > 0 || len(h.servers()) > 0 {
		t.Errorf("%d tools, %v; files %v", len(listing.Tools), err, made)
	}
	result, err := h.Installer.Install(t.Context(), spec, install.Options{})
	h.must(err)
	if _, err := os.Stat(filepath.Join(h.settings().Workspace, ".mcp.json")); err == nil || !strings.Contains(fmt.Sprint(result.Entry.Args), "--server tool") {
		t.Errorf("entry %+v; .mcp.json: %v", result.Entry, err)
	}
	_, err = h.Installer.Install(t.Context(), spec, install.Options{})
	h.refuses(err, "already has a server")
}

func TestNothingIsStoredThatCannotBeAudited(t *testing.T) {
	h := newHarness(t)
	h.log.Fail(errors.New("disk full"))
	_, err := h.Installer.Install(t.Context(), h.spec(command("npx @playwright/mcp")), install.Options{})
	if h.refuses(err, "disk full"); len(h.servers()) > 0 {
		t.Error("something was stored")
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
		h := newHarness(t)
		u, err := h.Upgrader.Find(t.Context(), nil, h.install(command(line)), "2.0")
		if got := strings.Join(u.Spec.Preview().Command, " "); err != nil || got != want {
			t.Errorf("%s: %s, %v", line, got, err)
		}
	}
}

func TestAnUpgradeDoesNotOverwriteANewerChange(t *testing.T) {
	h := newHarness(t)
	u, err := h.Upgrader.Find(t.Context(), nil, h.install(command("npx a@1")), "2")
	h.must(err)
	trial, err := h.Upgrader.Try(t.Context(), u)
	h.must(err)
	h.must(h.Upgrader.Apply(t.Context(), trial, "ada"))
	h.refuses(h.Upgrader.Apply(t.Context(), trial, "ada"), "was changed while")
}
