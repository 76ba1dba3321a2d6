package sandbox_test

import (
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func TestAToolchainReadsWhatTheUserHasInstalledWithIt(t *testing.T) {
	const files = `~/go/pkg/mod/file ~/.rustup/settings.toml ~/.cargo/credentials.toml ~/.local/share/uv/python/file ~/.local/share/uv/credentials/file`
	for line, want := range map[string]string{
		"go run ./x ada@example.com":          "r:~/go/pkg/mod -:~/.rustup",
		"go run -tags x example.com/x@latest": "-:~/go/pkg/mod",
		"cargo run":                           "r:~/.rustup -:~/.cargo/credentials.toml",
		"uv run server":                       "r:~/.local/share/uv/python -:~/.local/share/uv/credentials",
	} {
		t.Run(line, func(t *testing.T) {
			layout, _ := layoutOf(t, newHost(files, nil), startedIn("/", typed(line)))
			wantAccess(t, layout, want)
		})
	}
}

func TestWhatAProfilesVariableNamesIsNotLinkedIntoTheServersHome(t *testing.T) {
	layout, _ := layoutOf(t, newHost("~/.cache/ms-playwright/file", nil), startedIn("/", typed("playwright-mcp ~/notes")))
	wantAccess(t, layout, "r:~/.cache/ms-playwright -:~/.cache")
	if !slices.Equal(layout.InHome, []string{inHome("~/notes")}) || !slices.Contains(layout.Program.Env, inHome("PLAYWRIGHT_BROWSERS_PATH=~/.cache/ms-playwright")) {
		t.Errorf("it has the links %q and the variables %q", layout.InHome, layout.Program.Env)
	}
}

func TestAGitServerReadsTheFilesThatTheUsersSettingsName(t *testing.T) {
	const own = "HOME=~/.toolgate/homes/own"
	for name, c := range map[string]struct{ settings, want, home string }{
		"nothing":                   {"[user]\n\tpath = ~/diary\n# [include]\n", "r:~/.gitconfig -:~/diary -:~/extra", own},
		"an include of an include":  {"[include]\n\tpath = extra\n", "r:~/extra r:~/diary", own},
		"a file from Windows":       {"\ufeff[Core]\r\n\tExcludesFile=~/diary ; mine\r\n", "r:~/diary", own},
		"one line with quotes":      {`[core] hooksPath = "~/notes" # mine`, "r:~/notes/file", own},
		"a condition on the home":   {"[includeIf \"gitdir/i:~/project/\"]\npath = ~/diary", "r:~/diary", "HOME=~"},
		"itself":                    {"[include]\npath = .gitconfig\npath = .gitconfig", "r:~/.gitconfig", own},
		"logins":                    {"[include]\npath = ~/.ssh/id\n[core]\nhooksPath = ~", "-:~/.ssh/id -:~/diary", own},
		"a file that it may change": {"[include]\npath = ~/project/extra", "-:~/diary", own},
	} {
		t.Run(name, func(t *testing.T) {
			host := newHost("", nil)
			disk, _ := host.Files.(fstest.MapFS)
			disk["home/ada/.gitconfig"] = &fstest.MapFile{Data: []byte(c.settings)}
			disk["home/ada/extra"] = &fstest.MapFile{Data: []byte("[include]\npath = ~/diary")}
			disk["home/ada/project/extra"] = disk["home/ada/extra"]
			layout, _ := layoutOf(t, host, startedIn("~/project", typed("mcp-server-git")))
			wantAccess(t, layout, c.want)
			homes := slices.DeleteFunc(layout.Program.Env, func(entry string) bool { return !strings.HasPrefix(entry, "HOME=") })
			if !slices.Equal(homes, []string{inHome(c.home)}) {
				t.Errorf("got %q, want %s", homes, c.home)
			}
		})
	}
}
