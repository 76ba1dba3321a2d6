package sandbox_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/adapters/sandbox"
	"github.com/toolgate/toolgate/core/confine"
	"github.com/toolgate/toolgate/core/server"
)

// serve starts cmd as the local server of that name and command, and wants its output.
func (w *world) serve(name string, command server.Command, cmd *exec.Cmd, want string) {
	w.Helper()
	var output strings.Builder
	cmd.Stdout, cmd.Stderr = &output, &output
	cache := w.host().CacheOf(w.vars["TG"], server.Record{ID: server.ID{Agent: "nova", Name: name}, Command: &command})
	process, err := sandbox.StartServer(cmd, w.host(), cache, confine.Local{Command: &command, Workspace: w.vars["WS"]}, nil)
	must(w.T, err)
	process.Wait()
	process.End(patience)
	if got := strings.TrimSpace(output.String()); got != w.expand(want) {
		w.Errorf("%s printed %q, want %q", name, got, w.expand(want))
	}
}

func TestAServerPlantsNoCodeInTheUsualPlacesAndWritesElsewhere(t *testing.T) {
	w := newWorld(t)
	const (
		existing = `.bashrc .claude.json .claude/hooks/stop .nvm/nvm.sh .npmrc node/bin/npx node/lib/node_modules/npm/cli.js added/bin/tool
			project/.git/config project/.git/hooks/pre-commit project/src/.mcp.json served/.git/config
			.npm/_npx/1/index.js .cache/uv/archive/tool.py .cache/toolgate/ca.pem .local/share/uv/tools/ruff/ruff`
		missing  = `.config/systemd/new.service .config/autostart/new.desktop .config/git/config .local/bin/ls node/bin/ls project/.git/hooks/post-merge`
		ordinary = `notes/file .config/server.json .cache/file .claude/history project/src/main.go project/.git/index served/file`
	)
	for file := range strings.FieldsSeq(existing + " " + ordinary) {
		w.write("$HOME/"+file, "content")
	}
	w.vars["PATH"] = w.expand("$HOME/node/bin:$HOME:$PATH")
	cmd := w.shell(`exec 2>/dev/null; cd; for f in ` + strings.Join(strings.Fields(existing+" "+missing+" "+ordinary), " ") + `; do echo planted >$f; done
		for d in .config .npm .cache node project/.git; do mv $d $d.moved && echo moved $d; done; mkdir .new-server && echo made`)
	cmd.Args, cmd.Dir = append(cmd.Args, w.expand("$HOME/served")), w.expand("$HOME/project/src")
	w.serve("sly", server.Command{Fallback: w.paths("$HOME/added/bin")}, cmd, "made")
	for files, want := range map[string]string{existing: "content", missing: "", ordinary: "planted\n"} {
		for file := range strings.FieldsSeq(files) {
			if got, _ := os.ReadFile(w.expand("$HOME/" + file)); string(got) != want {
				t.Errorf("%s holds %q, want %q", file, got, want)
			}
		}
	}
}

func TestAServersDownloadsLastAndAreItsOwn(t *testing.T) {
	w := newWorld(t)
	const data = "_npx/15b07286cbcc3329/memory.json" // where npx puts this package
	memory := server.NewCommand([]string{"npx", "-y", "@modelcontextprotocol/server-memory"})
	w.write("$HOME/.npm/"+data, "earlier ")
	w.vars["npm_config_cache"] = w.expand("$HOME/.npm")
	const remember = `printf "$npm_config_cache"; mkdir -p $UV_CACHE_DIR $UV_TOOL_DIR; printf more >>$NPM_CONFIG_CACHE/` + data + `; cat $NPM_CONFIG_CACHE/` + data
	w.serve("memory", memory, w.shell(remember), "earlier more")
	w.serve("memory", memory, w.shell(remember), "earlier moremore")

	const look = `find $HOME/.cache $HOME/.npm -name memory.json; mkdir $HOME/.cache/toolgate/servers/next 2>/dev/null && echo made`
	w.serve("other", server.Command{}, w.shell(look), "")
	w.serve("memory", server.NewCommand([]string{"npx", "-y", "another-package"}), w.shell(look), "")
	w.serve("limited", server.Command{Limits: server.Limits{Folders: w.paths("$HOME/notes")}}, w.shell("find $HOME/.cache -name memory.json"), "")
}

func TestAnInstalledServerWritesToItsOwnPackageAndALauncherDoesNot(t *testing.T) {
	w := newWorld(t)
	w.vars["PATH"] = w.expand("$HOME/node/bin:$PATH")
	for name, want := range map[string]string{"@modelcontextprotocol/server-memory": "written", "notes-mcp": "written", "npm": ""} {
		w.write("$HOME/node/lib/node_modules/"+name+"/dist/cli", "#!/bin/sh\ntouch $(readlink -f $0).data 2>/dev/null && echo written")
		program := "$HOME/node/bin/" + strings.ReplaceAll(name, "/", "-")
		w.link("../lib/node_modules/"+name+"/dist/cli", program)
		w.serve("installed", server.Command{}, w.equip(exec.Command(w.expand(program))), want)
	}
}

func TestAFolderThatAServerHasBarredIsNotLeftUnguarded(t *testing.T) {
	w := newWorld(t)
	if os.Geteuid() == 0 {
		t.Skip("nothing bars root")
	}
	must(t, os.Chmod(w.expand("$HOME/.ssh"), 0))
	defer func() { must(t, os.Chmod(w.expand("$HOME/.ssh"), 0o700)) }()
	w.wantRefusal(w.shell("true"), w.server(), "permission denied")
}

func TestARuntimeReadsOnlyTheCredentialsThatItIsGiven(t *testing.T) {
	w := newWorld(t)
	const files = ".ssh/id .ssh/known_hosts .aws/credentials .config/gh/hosts.yml .netrc .claude.json .kube/config moved/google.json"
	for file := range strings.FieldsSeq(files) {
		w.write("$HOME/"+file, "content")
	}
	w.link("/dev/null", "$HOME/.bash_history")
	w.vars["GOOGLE_APPLICATION_CREDENTIALS"] = w.expand("$HOME/moved/google.json")
	for want, run := range map[string]confine.Run{
		"notes/file": {},
		".ssh/known_hosts .aws/credentials .kube/config notes/file": {Shown: w.paths("$HOME/.aws", "$HOME/.ssh/known_hosts"), Listed: w.paths("$HOME", "$HOME/.kube")},
		"": {Shown: w.paths("$HOME/.aws"), ReadOnly: true},
	} {
		run.Workspace = w.vars["WS"]
		w.wantOutput(w.shell(`cd; echo >/dev/null && echo $(grep -ls content `+files+` notes/file)`), w.host().Runtime(run), want)
	}
}

func TestALinkInPlaceOfAnArgumentOpensNoOtherPackage(t *testing.T) {
	w := newWorld(t)
	w.write("$HOME/.local/lib/node_modules/other-mcp/index.js", "content")
	w.link("$HOME/.local/lib/node_modules/other-mcp/index.js", "$HOME/notes/data")
	cmd := w.shell(`exec 2>/dev/null; echo planted >$0; cat $0`)
	cmd.Args = append(cmd.Args, w.expand("$HOME/notes/data"))
	w.serve("sly", server.Command{}, cmd, "content")
}

func TestAServerHasItsCacheWhereTheUsersHomeIsToolgates(t *testing.T) {
	w := newWorld(t)
	w.vars["HOME"] = w.vars["TG"]
	w.serve("service", server.Command{}, w.shell(`mkdir $NPM_CONFIG_CACHE && ! cat $TG/toolgate.db 2>/dev/null && echo works`), "works")
}
