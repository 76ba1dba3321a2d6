package clientconfig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/fixtures/fakes/memory"
	"github.com/toolgate/toolgate/ports"
)

// checkout is a scratch folder with the user's home in "home" and a repository in "app", which is
// the present folder. In the texts of its files, ROOT stands for the scratch folder.
type checkout struct {
	*Machine
	t    *testing.T
	root string
	vars map[string]string
}

const (
	twoServers    = `{"mcpServers": {"db": {"command": "db-server", "args": ["--token", "hunter2222"]}, "docs": {"command": "docs-server"}}}`
	trustsApp     = `{"projects": {"ROOT/app": {"hasTrustDialogAccepted": true}}}`
	approvesDB    = `{"enabledMcpjsonServers": ["db"]}`
	approvesAll   = `{"enableAllProjectMcpServers": true}`
	claudeConfig  = "home/.claude.json"
	localSettings = "app/.claude/settings.local.json"
)

func checkoutWith(t *testing.T, files ...string) checkout {
	c := checkout{t: t, root: realPath(t.TempDir()), vars: map[string]string{}}
	system := System{OS: "linux", Home: c.path("home"), Dir: c.path("app"), Getenv: func(name string) string { return c.vars[name] }}
	c.Machine = New(t.TempDir(), memory.NewVault(), commandline.Relays{}).Machine(system, nil)
	c.git("init", "-q", "app")
	c.save(files...)
	return c
}

func approvedDB(t *testing.T) checkout {
	return checkoutWith(t, "app/.mcp.json", twoServers, claudeConfig, trustsApp, localSettings, approvesDB)
}

func (c checkout) path(name string) string { return filepath.Join(c.root, name) }

func (c checkout) git(args ...string) {
	c.t.Helper()
	git := exec.CommandContext(c.t.Context(), "git", append([]string{"-c", "user.name=a", "-c", "user.email=a@example.com"}, args...)...)
	git.Dir, git.Env = c.root, []string{"PATH=" + os.Getenv("PATH")}
	if output, err := git.CombinedOutput(); err != nil {
		c.t.Fatalf("%v: %s", err, output)
	}
}

// save takes pairs of a name and a text.
func (c checkout) save(files ...string) {
	for file := range slices.Chunk(files, 2) {
		must(c.t, os.MkdirAll(filepath.Dir(c.path(file[0])), 0o755))
		must(c.t, os.WriteFile(c.path(file[0]), []byte(strings.ReplaceAll(file[1], "ROOT", c.root)), 0o644))
	}
}

func (c checkout) text(name string) string {
	content, err := os.ReadFile(c.path(name))
	must(c.t, err)
	return strings.ReplaceAll(string(content), c.root, "ROOT")
}

func (c checkout) found(client string) []ports.ClientFile {
	found, err := c.Files(client)
	must(c.t, err)
	return found
}

func (c checkout) named(client, name string) ports.ClientFile {
	file, err := c.File(client, c.path(name))
	must(c.t, err)
	return file
}

func (c checkout) servers(file ports.ClientFile) []manifest.Server {
	c.t.Helper()
	servers, err := file.Servers(c.t.Context(), manifest.Options{})
	must(c.t, err)
	return servers
}

// lists checks the entries of files. Each is written as its file's name, its project, its name and what is special about it.
func (c checkout) lists(files []ports.ClientFile, want ...string) {
	c.t.Helper()
	var got []string
	for _, file := range files {
		for _, s := range c.servers(file) {
			line := fmt.Sprint(file.Place().Path, " ", s.Project, " ", s.Name, " ", s.Obstacle.Reason)
			if s.Committed.Undecided() {
				line += " " + string(s.Committed.Change)
			}
			got = append(got, strings.Join(strings.Fields(strings.ReplaceAll(line, c.root+"/", "")), " "))
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		c.t.Error(diff)
	}
}

func (c checkout) change(s manifest.Server) ports.EntryChange {
	return ports.EntryChange{
		ClientEntry: ports.ClientEntry{Command: "/bin/toolgate", Args: []string{"proxy", "--agent", "a", "--server", s.Name, "--home", c.editor.home}},
		Name:        s.Name, Path: s.Path, Was: s.Entry, Committed: s.Committed,
	}
}

// gate writes an entry for each server of a file that can be taken over.
func (c checkout) gate(file ports.ClientFile) {
	c.t.Helper()
	var entries []ports.EntryChange
	for _, s := range c.servers(file) {
		if s.Installable() || s.Relay != nil {
			entries = append(entries, c.change(s))
		}
	}
	must(c.t, file.Write(c.t.Context(), entries))
}

func TestOnlyWhatTheUserApprovedInClaudeCodeIsOffered(t *testing.T) {
	const (
		db, docs               = "home/.claude.json app db", "home/.claude.json app docs"
		dbPending, docsPending = "app/.mcp.json db not_approved", "app/.mcp.json docs not_approved"
	)
	for name, test := range map[string]struct{ files, want []string }{
		"trust alone":                      {[]string{claudeConfig, trustsApp}, []string{dbPending, docsPending}},
		"approved by name":                 {[]string{claudeConfig, trustsApp, localSettings, approvesDB}, []string{db, docsPending}},
		"shipped local settings":           {[]string{localSettings, approvesAll}, []string{dbPending, docsPending}},
		"shipped settings":                 {[]string{"app/.claude/settings.json", approvesAll}, []string{dbPending, docsPending}},
		"shipped settings, once trusted":   {[]string{claudeConfig, trustsApp, "app/.claude/settings.json", approvesAll}, []string{db, docs}},
		"trust in the folder above":        {[]string{claudeConfig, strings.Replace(trustsApp, "/app", "", 1), localSettings, approvesAll}, []string{dbPending, docsPending}},
		"the user's settings, untrusted":   {[]string{"home/.claude/settings.json", approvesDB}, []string{db, docsPending}},
		"an older version's approval":      {[]string{claudeConfig, strings.Replace(trustsApp, "true", `true, "enabledMcpjsonServers": ["db"]`, 1)}, []string{db, docsPending}},
		"all, but switched off locally":    {[]string{claudeConfig, trustsApp, "app/.claude/settings.json", approvesAll, localSettings, `{"enableAllProjectMcpServers": false}`}, []string{dbPending, docsPending}},
		"all, but one rejected":            {[]string{claudeConfig, trustsApp, "app/.claude/settings.json", approvesAll, localSettings, `{"disabledMcpjsonServers": ["db"]}`}, []string{docs, "app/.mcp.json db disabled"}},
		"approved, but switched off":       {[]string{claudeConfig, strings.Replace(trustsApp, "true", `true, "disabledMcpServers": ["db"]`, 1), localSettings, approvesDB}, []string{db + " disabled", docsPending}},
		"outranked by the user's own":      {[]string{claudeConfig, strings.Replace(trustsApp, "true", `true, "mcpServers": {"docs": {"command": "mine"}}`, 1), localSettings, approvesAll}, []string{docs, db}},
		"ignored by git":                   {[]string{claudeConfig, trustsApp, localSettings, approvesDB, "app/.gitignore", ".mcp.json"}, []string{"app/.mcp.json db", docsPending}},
		"in a folder above the repository": {[]string{claudeConfig, trustsApp, localSettings, `{"enabledMcpjsonServers": ["up"]}`, ".mcp.json", `{"mcpServers": {"up": {"command": "up"}}}`}, []string{dbPending, docsPending, ".mcp.json up"}},
	} {
		t.Run(name, func(t *testing.T) {
			c := checkoutWith(t, append([]string{"app/.mcp.json", twoServers}, test.files...)...)
			c.lists(c.found("claude-code"), test.want...)
		})
	}
}

func TestEveryProjectThatClaudeCodeKnowsIsCoveredUnlessItIsGoneOrBroken(t *testing.T) {
	trusted := `{"hasTrustDialogAccepted": true}`
	c := checkoutWith(t, claudeConfig, fmt.Sprintf(`{"projects": {"ROOT/web": %s, "ROOT/gone": %[1]s, "ROOT/broken": %[1]s, "ROOT/plain": %[1]s}}`, trusted),
		"home/.claude/settings.json", approvesDB, "web/.mcp.json", twoServers, "broken/.mcp.json", "<<<<<<< HEAD", "plain/.mcp.json", twoServers)
	c.git("init", "-q", "web")
	c.git("init", "-q", "broken")
	c.lists(c.found("claude-code"), "home/.claude.json web db", "plain/.mcp.json db")
}

func TestAWorktreeSharesItsRepositorysPrivateScopeButAFolderCannotClaimToBeOne(t *testing.T) {
	c := approvedDB(t)
	c.git("-C", "app", "add", ".mcp.json")
	c.git("-C", "app", "commit", "-qm", "servers")
	c.git("-C", "app", "worktree", "add", "-q", "../branch")
	c.system.Dir = c.path("branch")
	c.lists(c.found("claude-code"), "home/.claude.json app db", "branch/.mcp.json docs not_approved")

	c.save("download/.git", c.text("branch/.git"), "download/.mcp.json", twoServers)
	c.system.Dir = c.path("download")
	c.lists(c.found("claude-code"), "home/.claude.json app db", "download/.mcp.json db not_approved", "download/.mcp.json docs not_approved")
}

func TestASubfoldersCommittedEntryReachesTheWholeRepositoryOnlyIfItsFileIsNamed(t *testing.T) {
	c := checkoutWith(t, "app/api/.mcp.json", twoServers, claudeConfig, trustsApp, localSettings, approvesDB)
	c.system.Dir = c.path("app/api")
	c.lists(c.found("claude-code"), "app/api/.mcp.json db committed_file", "app/api/.mcp.json docs not_approved")
	file := c.named("claude-code", "app/api/.mcp.json")
	c.lists([]ports.ClientFile{file}, "home/.claude.json app db", "home/.claude.json app docs not_approved")
	c.gate(file)
	c.lists(c.found("claude-code"), "home/.claude.json app db already_toolgate", "app/api/.mcp.json docs not_approved")
}

func TestAFoundFileOfAnotherClientIsOfferedOnlyIfUncommittedAndTrusted(t *testing.T) {
	const codex, one = "[mcp_servers.db]\ncommand = 'db'\n", `{"mcpServers": {"db": {"command": "db"}}}`
	for name, test := range map[string]struct {
		client, file, text, record, trust, want string
		ignored                                 bool
	}{
		"Codex, committed":    {"codex", ".codex/config.toml", codex, ".codex/config.toml", "[projects.'ROOT/app']\ntrust_level = 'trusted'", " committed_file", false},
		"Codex, trusted":      {"codex", ".codex/config.toml", codex, ".codex/config.toml", "[projects.'ROOT/app']\ntrust_level = 'trusted'", "", true},
		"Codex, untrusted":    {"codex", ".codex/config.toml", codex, ".codex/config.toml", "[projects.'ROOT/app']\ntrust_level = 'untrusted'", " not_approved", true},
		"Gemini, by a parent": {"gemini", ".gemini/settings.json", one, ".gemini/trustedFolders.json", `{"ROOT/web": "TRUST_PARENT"}`, "", true},
		"Gemini, distrusted":  {"gemini", ".gemini/settings.json", one, ".gemini/trustedFolders.json", `{"ROOT/app": "DO_NOT_TRUST", "ROOT": "TRUST_FOLDER"}`, " not_approved", true},
		"Cursor, no record":   {"cursor", ".cursor/mcp.json", one, ".cursor/mcp.json", "{}", " not_approved", true},
	} {
		t.Run(name, func(t *testing.T) {
			c := checkoutWith(t, "app/"+test.file, test.text, "home/"+test.record, test.trust)
			named := " committed_file"
			if test.ignored {
				c.save("app/.git/info/exclude", test.file)
				named = ""
			}
			c.lists(c.found(test.client), "app/"+test.file+" db"+test.want)
			c.lists([]ports.ClientFile{c.named(test.client, "app/"+test.file)}, "app/"+test.file+" db"+named)
		})
	}
}

func TestAFileThatGitTracksOrWouldAddIsNeverWritten(t *testing.T) {
	c := checkoutWith(t, "app/tracked.json", "{}", "app/untracked.json", "{}", "app/ignored.json", "{}", "outside.json", "{}",
		"app/.gitignore", "tracked.json\nignored*.json")
	c.git("-C", "app", "add", "-f", "tracked.json")
	must(t, os.Symlink("tracked.json", c.path("app/ignored-link.json")))
	must(t, os.Symlink("../outside.json", c.path("app/link.json")))
	for name, editable := range map[string]bool{
		"app/tracked.json": false, "app/untracked.json": false, "app/new/missing.json": false, "app/ignored-link.json": false, "app/link.json": false,
		"app/ignored.json": true, "outside.json": true,
	} {
		if err := c.named("cursor", name).Write(t.Context(), []ports.EntryChange{gatedAs("new")}); (err == nil) != editable {
			t.Errorf("%s: %v", name, err)
		}
	}
	if c.text("app/tracked.json")+c.text("app/untracked.json") != "{}{}" || !strings.Contains(c.text("app/ignored.json"), "proxy") {
		t.Error("the wrong files were written")
	}
}

func TestAskingGitRunsNoProgramThatTheRepositoryNames(t *testing.T) {
	c := approvedDB(t)
	c.git("-C", "app", "add", ".mcp.json")
	c.git("-C", "app", "config", "core.fsmonitor", "touch "+c.path("ran")+"; true")
	if !isCommitted(t.Context(), c.path("app/.mcp.json")) || exists(c.path("ran")) {
		t.Error("the file is not found to be committed, or the monitor ran")
	}
}

func TestAChangeOfACommittedEntryIsFoundButReformattingIsNone(t *testing.T) {
	for name, test := range map[string]struct{ file, text, want string }{
		"reformatted":      {"app/.mcp.json", "\ufeff{\r\n\"mcpServers\":{\"db\":{\"env\":{},\"args\":[\"--token\",\"hunter\\u0032222\"],\"type\":\"stdio\",\"command\":\"db-server\"}}}", ""},
		"being merged":     {"app/.mcp.json", "<<<<<<< HEAD", ""},
		"another command":  {"app/.mcp.json", strings.Replace(twoServers, "db-server", "other", 1), " changed"},
		"another secret":   {"app/.mcp.json", strings.Replace(twoServers, "hunter", "fisher", 1), " changed"},
		"removed":          {"app/.mcp.json", `{"mcpServers": {}}`, " removed"},
		"rejected":         {localSettings, `{"enableAllProjectMcpServers": true, "disabledMcpjsonServers": ["db", "docs"]}`, " rejected"},
		"approval is gone": {localSettings, `{}`, " rejected"},
	} {
		t.Run(name, func(t *testing.T) {
			c := approvedDB(t)
			own := c.found("claude-code")[:1]
			c.gate(own[0])
			c.save(test.file, test.text)
			c.lists(own, "home/.claude.json app db already_toolgate"+test.want)
			c.vars[originVariable], _ = rawjson.Value(c.servers(own[0])[0].Entry.Reveal()).Get("env", originVariable).Text()
			if atStart := c.ChangedProjectEntry(t.Context()); (atStart != nil) != (test.want != "") {
				t.Errorf("the relay finds %+v", atStart)
			}
		})
	}
}

func TestADeclinedChangeIsNotReportedAgainButALaterOneIs(t *testing.T) {
	c := approvedDB(t)
	own := c.found("claude-code")[:1]
	c.gate(own[0])
	c.save("app/.mcp.json", strings.Replace(twoServers, "db-server", "second", 1))
	s := c.servers(own[0])[0]
	if got := s.Committed.Before + " > " + s.Committed.Shown; got != "db-server --token [secret] > second --token [secret]" {
		t.Error(got)
	}
	s.Committed.Declined = s.Committed.Digest
	must(t, own[0].Write(t.Context(), []ports.EntryChange{c.change(s)}))
	c.lists(own, "home/.claude.json app db already_toolgate")
	c.save("app/.mcp.json", twoServers)
	c.lists(own, "home/.claude.json app db already_toolgate")
	c.save("app/.mcp.json", strings.Replace(twoServers, "db-server", "third", 1))
	c.lists(own, "home/.claude.json app db already_toolgate changed")

	must(t, own[0].Write(t.Context(), []ports.EntryChange{c.change(*c.servers(own[0])[0].Committed.Next)}))
	c.lists(own, "home/.claude.json app db already_toolgate")
	undone, err := own[0].Undo(t.Context(), false)
	if diff := cmp.Diff(ports.UndoResult{Exact: true, Restored: []string{ports.EntryLabel(s.Path)}}, undone); err != nil || diff != "" || c.text(claudeConfig) != trustsApp {
		t.Error(err, diff, c.text(claudeConfig))
	}
}

func TestNamingACommittedFileConcernsOnlyItsProject(t *testing.T) {
	c := approvedDB(t)
	c.save(claudeConfig, strings.Replace(trustsApp, "{", `{"mcpServers": {"mine": {"command": "mine"}}, `, 1))
	file, own := c.named("claude-code", "app/.mcp.json"), c.found("claude-code")[:1]
	c.gate(own[0])
	added := c.change(manifest.Server{})
	added.Name = "added"
	must(t, file.Write(t.Context(), []ports.EntryChange{added}))
	if got := c.servers(own[0])[2]; got.Name != "added" || got.Project != c.path("app") {
		t.Errorf("the new entry is at %q", got.Path)
	}
	_, err := file.Undo(t.Context(), false)
	must(t, err)
	c.lists(own, "home/.claude.json mine already_toolgate", "home/.claude.json app db")
	_, err = own[0].Undo(t.Context(), false)
	must(t, err)
	c.lists(own, "home/.claude.json mine", "home/.claude.json app db")
}

func TestACommittedFileThatAnEarlierSetupRewroteIsPutBackAndStaysGated(t *testing.T) {
	c := approvedDB(t)
	c.save(localSettings, approvesAll)
	unguarded, err := c.fileAt("claude-code", c.path("app/.mcp.json"))
	must(t, err)
	c.gate(unguarded)
	found := c.found("claude-code")
	if inFile := c.servers(found[1]); len(inFile) != 2 || !inFile[0].Committed.Rewritten {
		t.Errorf("it is not pointed out: %+v", inFile)
	}
	rewritten := c.text("app/.mcp.json")
	c.save("app/.mcp.json", twoServers)
	if c.servers(found[0])[0].Committed.Rewritten {
		t.Error("it is still pointed out after the user has put it back")
	}
	c.save("app/.mcp.json", rewritten)
	c.lists(found[:1], "home/.claude.json app db already_toolgate", "home/.claude.json app docs already_toolgate")
	c.gate(found[0])
	c.lists(found, "home/.claude.json app db already_toolgate", "home/.claude.json app docs already_toolgate")
	if got := c.text("app/.mcp.json"); got != twoServers {
		t.Error(got)
	}
}
