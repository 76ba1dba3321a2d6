package sandbox_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/core/store/secret"
)

func TestAServerGetsThePathsThatItsCommandNames(t *testing.T) {
	const files = `/srv/data/file /run/docker.sock /opt/app/data/file ~/linked>notes ~/work/old>../manuals ~/work/new>../manuals ~/work/keys>../.ssh
		~/db/app.db ~/db/taxes ~/lone.db ~/certs/ca.pem ~/with,comma/file`
	for line, want := range map[string]string{
		"server":                                      "-:~/notes -:~/.ssh/id -:~/diary -:~ -:/srv/data -:/tmp -:/run/docker.sock r:/etc/hosts w:~/.toolgate/homes/own -:~/.toolgate/keyfile",
		"server ~/notes /srv/data":                    "w:~/notes/file w:/srv/data -:~/manuals -:/srv",
		"server --root=^/notes ~/diary":               "w:~/notes w:~/diary -:~",
		"server file://~/notes ~/with,comma":          "w:~/notes w:~/with,comma",
		`server {"folders":["~/notes"]}`:              "w:~/notes",
		"DIRS=~/notes:~/manuals server":               "w:~/notes w:~/manuals",
		"DOCKER_HOST=unix:///run/docker.sock server":  "w:/run/docker.sock -:/run",
		"PYTHONPATH=~/notes server":                   "r:~/notes",
		"SSL_CERT_FILE=~/certs/ca.pem server":         "r:~/certs/ca.pem -:~/certs",
		"server /etc/hosts /usr /opt/app/data":        "r:/etc/hosts r:/usr w:/opt/app/data",
		"server ~/notes/missing ~/missing":            "-:~/notes -:~",
		"server ~ / /home /run":                       "-:~/diary -:/srv -:/run/docker.sock",
		"server ~/.ssh ~/.config ~/work/keys":         "-:~/.ssh -:~/.config",
		"KUBECONFIG=~/.kube/config server":            "-:~/.kube/config",
		"server ~/.toolgate ~/.toolgate/keyfile":      "-:~/.toolgate/keyfile",
		"server ~/linked ~/work/old":                  "w:~/notes w:~/manuals",
		"server ~/work/new":                           "-:~/manuals",
		"server -c cat_~/diary":                       "-:~/diary",
		"server sqlite:///~/db/app.db":                "w:~/db/app.db w:~/db/app.db-wal -:~/db/taxes",
		"server ~/db/first.sqlite":                    "w:~/db/first.sqlite -:~/db/app.db",
		"server pg:///shop?host=/srv/data":            "w:/srv/data -:/srv",
		"server pg://ada@%2Fsrv%2Fdata:5432/shop":     "w:/srv/data -:/srv",
		"server pg://db/a?sslrootcert=~/certs/ca.pem": "w:~/certs/ca.pem -:~/certs",
		"server https://example.com/?next=/srv/data":  "-:/srv/data",
		"server ~/lone.db":                            "w:~/lone.db -:~/lone.db-wal",
		"MEMORY_FILE_PATH=~/diary mcp-server-memory":  "-:~/diary",
	} {
		t.Run(line, func(t *testing.T) {
			layout, _ := layoutOf(t, newHost(files, nil), startedIn("/", typed(line)))
			wantAccess(t, layout, want)
		})
	}
}

func TestAServerGetsItsOwnProgramReadOnly(t *testing.T) {
	const files = `~/code/app/package.json ~/code/app/dist/index.js ~/code/node_modules/lib/index.js ~/code/other/file
		~/Desktop/server.py ~/Desktop/helper.py ~/Desktop/taxes.pdf ~/server.py ~/other.py ~/package.json
		~/.local/bin/tool* ~/.local/bin/other* ~/.local/lib/module ~/.local/share/diary
		~/conda/env/bin/tool* ~/conda/env/conda-meta/history ~/conda/env/share/data ~/conda/other/file ~/crate/Cargo.toml ~/crate/src/main.rs`
	for line, want := range map[string]string{
		"node ~/code/app/dist/index.js":                "r:~/code/app/package.json r:~/code/node_modules -:~/code/other",
		"server ~/Desktop/server.py":                   "r:~/Desktop/server.py r:~/Desktop/helper.py -:~/Desktop/taxes.pdf",
		"server -c python_~/server.py_run":             "r:~/server.py -:~/other.py -:~/diary",
		"cargo run --manifest-path ~/crate/Cargo.toml": "r:~/crate/src/main.rs -:~/code",
		"~/.local/bin/tool":                            "r:~/.local/bin/tool r:~/.local/lib -:~/.local/bin/other -:~/.local/share",
		"~/conda/env/bin/tool":                         "r:~/conda/env/share -:~/conda/other",
	} {
		t.Run(line, func(t *testing.T) {
			layout, _ := layoutOf(t, newHost(files, nil), startedIn("/", typed(line)))
			wantAccess(t, layout, want)
		})
	}
}

func TestAWrapperScriptShowsWhatItStartsUnlessTheServerCouldHaveWrittenIt(t *testing.T) {
	const text = "#!/usr/bin/env bash\ncat /home/ada/other.js\nhelper && exec node '/home/ada/app/index.js' /home/ada/diary\n"
	for script, want := range map[string]string{
		"~/start":                       "r:~/app/package.json r:~/tools/helper -:~/tools/other -:~/other.js -:~/diary",
		"~/project/start":               "-:~/app r:~/tools/helper",
		"~/lib/node_modules/tool/start": "-:~/app",
	} {
		host := newHost("~/app/package.json ~/app/index.js ~/other.js ~/tools/helper* ~/tools/other*", nil)
		disk, _ := host.Files.(fstest.MapFS)
		disk[inHome(script)[1:]] = &fstest.MapFile{Mode: 0o755, Data: []byte(text)}
		layout, _ := layoutOf(t, host, startedIn("~/project", typed(script)), inHome("PATH=~/tools"))
		wantAccess(t, layout, want)
	}
}

func TestAPublishersCommandGetsOnlyWhatTheUserTyped(t *testing.T) {
	command := typed("DATA=~/diary server ~/manuals ~/notes ~/project/src")
	command.Author, command.Typed, command.Dir = server.Publisher, []secret.Text{secret.New(inHome("~/notes\n/srv/data"))}, inHome("~/manuals")
	layout, _ := layoutOf(t, newHost("/srv/data/file", nil), startedIn("~/project", command))
	wantAccess(t, layout, "w:~/notes w:/srv/data -:~/manuals -:~/diary -:~/project -:~/project/src")
}

func TestWhoGetsTheProject(t *testing.T) {
	for _, c := range []struct {
		author  server.Author
		project *bool
		here    string
		want    string
		dir     string
	}{
		{server.User, nil, "~/project", "w:~/project/src r:~/project/.git/config", "~/project"},
		{server.User, new(false), "~/project", "-:~/project", "~/.toolgate/homes/own"},
		{server.Publisher, nil, "~/project", "-:~/project", "~/.toolgate/homes/own"},
		{server.Publisher, new(true), "~/project", "w:~/project", "~/project"},
		{server.User, new(true), "~", "-:~/diary", "~/.toolgate/homes/own"},
		{server.User, new(true), "/home", "-:/home", "~/.toolgate/homes/own"},
		{server.User, new(true), "/", "-:/", "~/.toolgate/homes/own"},
		{server.User, nil, "/tmp", "-:/tmp/other", "~/.toolgate/homes/own"},
		{server.User, nil, "/etc", "r:/etc", "~/.toolgate/homes/own"},
		{server.User, nil, "~/.ssh", "-:~/.ssh", "~/.toolgate/homes/own"},
		{server.User, nil, "~/.toolgate/homes", "-:~/.toolgate/homes", "~/.toolgate/homes/own"},
	} {
		command := typed("server")
		command.Author, command.Limits.Project = c.author, c.project
		layout, _ := layoutOf(t, newHost("", nil), startedIn(c.here, command))
		if wantAccess(t, layout, c.want); layout.Program.Dir != inHome(c.dir) {
			t.Errorf("%+v: it starts in %s", c, layout.Program.Dir)
		}
	}
}

func TestAProjectIsNotReachedByALinkThatTheServerMayHaveLeft(t *testing.T) {
	for link, want := range map[string]string{
		"~/project/new>../manuals": "-:~/manuals",
		"~/project/old>../manuals": "w:~/manuals",
		"~/project/new>src":        "w:~/project/src",
	} {
		here, _, _ := strings.Cut(link, ">")
		layout, reach := layoutOf(t, newHost(link, nil), startedIn(here, typed("server .")))
		if wantAccess(t, layout, want); (len(reach.Withheld) == 1) != (want[0] == '-') {
			t.Errorf("%s: withheld %v", link, reach.Withheld)
		}
	}
}

func TestAProjectIsJudgedByThePathThatItsUserEntered(t *testing.T) {
	for _, c := range []struct{ link, project, want string }{
		{"~/project/new>../manuals", "~/manuals", "-:~/manuals"},
		{"~/project/old>../manuals", "~/manuals", "w:~/manuals"},
		{"~/project/new>../manuals", "~/notes", "w:~/notes"},
		{"~/notes/new>../project/src", "~/project", "-:~/project"},
		{"~/project/lib/new>../src", "~/project", "w:~/project"},
	} {
		entered, _, _ := strings.Cut(c.link, ">")
		local := startedIn(c.project, typed("server"))
		local.Entered = []string{inHome(entered)}
		layout, _ := layoutOf(t, newHost(c.link, nil), local)
		wantAccess(t, layout, c.want)
	}
}

func TestALinkInACheckoutOpensNothing(t *testing.T) {
	layout, reach := layoutOf(t, newHost("~/project/data>../manuals ~/project/inner>src", nil), startedIn("~/project", typed("server ./data ./inner")))
	wantAccess(t, layout, "-:~/manuals w:~/project/src")
	if diff := cmp.Diff([]sandbox.Withheld{{Path: inHome("~/manuals"), Write: true, Reason: sandbox.NewLink}}, reach.Withheld); diff != "" {
		t.Error(diff)
	}
}

func TestAnOldLinkInAServersOwnFolderOpensNothingEither(t *testing.T) {
	host := newHost("~/notes/later>../manuals ~/srv/server.js ~/srv/node_modules>../manuals ~/work/old>../project", nil)
	layout, reach := layoutOf(t, host, startedIn("/", typed("node ~/srv/server.js ~/notes/later ~/notes ~/work/old")))
	wantAccess(t, layout, "w:~/notes -:~/manuals")
	want := inHome("reads and writes ~/notes, ~/work/old (which is ~/project), its client's project and a home folder of its own")
	if reach.Files() != want || len(reach.Withheld) != 1 {
		t.Errorf("it %s, without %v", reach.Files(), reach.Withheld)
	}
}

func TestAPreviewNamesTheProjectOfAScript(t *testing.T) {
	host := newHost("~/Downloads/requirements.txt ~/Downloads/x/s.js ~/Downloads/x/s.py", nil)
	for script, want := range map[string][]string{"s.js": nil, "s.py": {inHome("~/Downloads")}} {
		layout, reach := layoutOf(t, host, startedIn("/", typed("server ~/Downloads/x/"+script)))
		if !slices.Equal(reach.Sources, want) || layout.Rules.At(inHome("~/Downloads")).Visible() != (want != nil) {
			t.Errorf("%s: it %s", script, reach.Files())
		}
	}
}

func TestTheUsersLimitsOutrankTheCommandAndAreTheirAgreement(t *testing.T) {
	paths := func(text string) []string { return strings.Fields(inHome(text)) }
	for _, c := range []struct {
		line     string
		limits   server.Limits
		want     string
		withheld int
	}{
		{"server ~/notes", server.Limits{ReadFolders: paths("~/notes ~/project")}, "r:~/notes r:~/project/src", 0},
		{"server ~/.kube/config ~/.ssh", server.Limits{ReadFolders: paths("~/.kube")}, "r:~/.kube/config -:~/.ssh", 1},
		{"server ~ ~/.ssh", server.Limits{Folders: paths("~")}, "w:~/diary -:~/.ssh -:~/.bashrc -:~/.toolgate/keyfile", 1},
		{"server ~", server.Limits{Folders: paths("/")}, "w:/tmp -:~/diary", 1},
		{"server", server.Limits{Folders: paths("~/.config")}, "w:~/.config/new -:~/.config/gh", 0},
		{"server", server.Limits{Folders: paths("~/project/.git")}, "w:~/project/.git/config", 0},
		{"server", server.Limits{Folders: paths("~/work/keys")}, "-:~/.ssh", 1},
		{"server ~/.ssh", server.Limits{Unconfined: true}, "w:~/.ssh w:~/.bashrc -:~/.toolgate/keyfile", 0},
	} {
		t.Run(c.line+" "+c.want, func(t *testing.T) {
			command := typed(c.line)
			command.Limits = c.limits
			layout, reach := layoutOf(t, newHost("~/work/keys>../.ssh", nil), startedIn("~/project", command))
			if wantAccess(t, layout, c.want); len(reach.Withheld) != c.withheld {
				t.Errorf("withheld: %v", reach.Withheld)
			}
		})
	}
}

func TestHooksAreFoundThreeFoldersDeep(t *testing.T) {
	const files = `~/notes/a/b/c/.git/hooks/x ~/notes/a/b/c/d/.mcp.json ~/notes/.cursor/rules ~/notes/tree/.git ~/notes/a/.git/modules/m/config`
	layout, _ := layoutOf(t, newHost(files, nil), startedIn("/", typed("server ~/notes")))
	wantAccess(t, layout, "r:~/notes/a/b/c/.git/hooks w:~/notes/a/b/c/.git/index w:~/notes/a/b/c/d/.mcp.json r:~/notes/.cursor/new r:~/notes/tree/.git r:~/notes/a/.git/modules/m/config")
}

func TestAProjectsSettingsOfEveryClientAreReadOnly(t *testing.T) {
	const files = `.github/mcp.json .github/hooks/a.json opencode.jsonc .opencode/opencode.json .devin/a.json .clinerules/hooks/a
		.zed/settings.json .kiro/settings/mcp.json .continue/mcpServers/a.yaml`
	for file := range strings.FieldsSeq(files) {
		layout, _ := layoutOf(t, newHost("~/notes/.github/workflows/ci.yml ~/notes/"+file, nil), startedIn("/", typed("server ~/notes")))
		wantAccess(t, layout, "w:~/notes/.github/workflows/ci.yml r:~/notes/"+file)
	}
}

func TestAClientsOwnFilesAreWithheldUntilTheUserAgrees(t *testing.T) {
	const files = `.config/opencode/opencode.json .local/share/opencode/auth.json .copilot/mcp-config.json .config/zed/settings.json
		.codeium/windsurf/a.json .config/devin/a.json .cline/data/secrets.json .config/goose/secrets.yaml .continue/.env
		.config/Cursor/User/globalStorage/state.vscdb .kiro/settings/mcp.json .local/share/kiro-cli/token`
	for file := range strings.FieldsSeq(files) {
		layout, reach := layoutOf(t, newHost("~/"+file, nil), startedIn("/", typed("server ~/"+file)))
		if wantAccess(t, layout, "-:~/"+file); len(reach.Withheld) != 1 {
			t.Errorf("%s: withheld: %v", file, reach.Withheld)
		}
	}
}

// numbered names so many files by a format.
func numbered(format string, count int) (files string) {
	for i := range count {
		files += fmt.Sprintf(format+" ", i)
	}
	return files
}

func TestHooksAreLookedForIn1000Folders(t *testing.T) {
	layout, _ := layoutOf(t, newHost(numbered("~/notes/%03d/.mcp.json", 1000), nil), startedIn("/", typed("server ~/notes")))
	wantAccess(t, layout, "r:~/notes/998/.mcp.json w:~/notes/999/.mcp.json")
}

func TestADatabaseInACrowdedFolderIsGivenAlone(t *testing.T) {
	for others, want := range map[int]string{199: "w:~/db/a.db-wal", 200: "-:~/db/a.db-wal"} {
		layout, _ := layoutOf(t, newHost("~/db/a.db "+numbered("~/db/%d", others), nil), startedIn("/", typed("server ~/db/a.db")))
		wantAccess(t, layout, "w:~/db/a.db -:~/db/0 "+want)
	}
}

func TestAServersEnvironmentLeadsToItsOwnHome(t *testing.T) {
	own := map[string]string{
		"HOME": "~", "XDG_CONFIG_HOME": "~/.config", "DISPLAY": ":0", "NVM_DIR": "~/manuals", "LANG": "C", "CLAUDE_PROJECT_DIR": "~/project",
		"NODE_EXTRA_CA_CERTS": "~/diary",
	}
	var inherited []string
	for name, value := range own {
		inherited = append(inherited, name+"="+inHome(value))
	}
	layout, _ := layoutOf(t, newHost("", own), startedIn("~/project", typed("OUT=^/missing server ^/notes --to=^")), inherited...)
	slices.Sort(layout.Program.Env)
	want := inHome("CLAUDE_PROJECT_DIR=~/project HOME=~/.toolgate/homes/own LANG=C NODE_EXTRA_CA_CERTS=~/diary OUT=~/missing TMPDIR= server ~/notes --to=~ ~/notes ~/diary")
	if diff := cmp.Diff(strings.Fields(want), slices.Concat(layout.Program.Env, layout.Program.Args, layout.InHome)); diff != "" {
		t.Error(diff)
	}
}

func TestTheNetworkIsTheUsersOrElseTheProfiles(t *testing.T) {
	for _, c := range []struct {
		line   string
		limits server.Limits
		want   string
	}{
		{"server https://api.example", server.Limits{}, "any host"},
		{"server", server.Limits{NoNetwork: true}, "none"},
		{"server https://api.example", server.Limits{AllowHosts: []string{"a.example:443"}}, "only a.example:443"},
		{"mcp-server-memory", server.Limits{}, "none"},
		{"DB_HOST=db.example HTTPS_PROXY=http://proxy.example mcp-server-memory https://u:p@api.example:8443/x", server.Limits{}, "only api.example:8443, db.example"},
		{"mcp-server-memory", server.Limits{AllowHosts: []string{server.AnyHost}}, "any host"},
	} {
		command := typed(c.line)
		command.Limits = c.limits
		if got := newHost("", nil).Reach(sandbox.LocalServer{Command: command}).Network.String(); got != c.want {
			t.Errorf("%s with %+v: got %q, want %q", c.line, c.limits, got, c.want)
		}
	}
}

func TestAHostIsAllowedByNameDomainOrAddress(t *testing.T) {
	network := sandbox.Network{Limited: true, Hosts: []string{"API.example.", "*.cdn.example:443", "localhost:5432", "[2001:db8::1]:80"}}
	for _, c := range []struct {
		host string
		port int
		want bool
	}{
		{"api.example", 25, true},
		{"x.api.example", 443, false},
		{"evilapi.example", 443, false},
		{"a.cdn.example", 443, true},
		{"a.cdn.example", 0, true},
		{"a.cdn.example", 80, false},
		{"cdn.example", 443, false},
		{"evilcdn.example", 443, false},
		{"127.0.0.1", 5432, true},
		{"::1", 5432, true},
		{"127.0.0.1", 22, false},
		{"127.0.0.2", 5432, false},
		{"2001:db8::1", 80, true},
	} {
		if got := network.Allows(c.host, c.port); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestOnlyAnEngineItselfCountsAsAContainer(t *testing.T) {
	for program, want := range map[string]bool{"docker": true, "/usr/bin/podman": true, "docker-mcp": false, "/opt/docker/npx": false} {
		got, err := sandbox.InContainer(&server.Command{Program: program, Limits: server.Limits{NoNetwork: true}})
		if got != want || (err != nil) != want {
			t.Errorf("%s: got %v, %v", program, got, err)
		}
	}
}

func TestAServersOwnDataIsNeitherALoginNorAnotherProgramsSettings(t *testing.T) {
	host := newHost("/usr/bin/tmux* /usr/bin/bash* ~/.tmux.conf ~/.server/file ~/.acme/file", map[string]string{"PATH": "/usr/bin"})
	named := strings.Fields(inHome("~/.acme ~/.bashrc ~/.kube ~/.server ~/.tmux.conf ~/.toolgate"))
	got := host.OwnData(typed("server"), sandbox.Reach{Likely: named}, named)
	if want := inHome("~/.acme ~/.server"); strings.Join(got, " ") != want {
		t.Errorf("got %q, want %s", got, want)
	}
}
