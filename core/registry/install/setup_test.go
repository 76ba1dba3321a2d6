package install_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/adapters/config/clientconfig"
	"github.com/toolgate/toolgate/adapters/oauth/oauthhttp"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/core/server/signin"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// machine is a user's home folder with clients' configs, and a set-up that contacts nothing.
type machine struct {
	*harness
	*install.Setup
	user string

	mu sync.Mutex
	// trials has the project and the limits of each start, by the server's name.
	trials map[string][]string
	// env is the terminal's environment.
	env map[string]string
}

const (
	claudeFile = ".claude.json"
	cursorFile = ".cursor/mcp.json"
	geminiFile = ".gemini/settings.json"
	codexFile  = ".codex/config.toml"
)

func newMachine(t *testing.T, files map[string]string) *machine {
	h := newHarness(t)
	m := &machine{harness: h, user: t.TempDir(), trials: map[string][]string{}}
	for name, text := range files {
		m.write(name, text)
	}
	h.config.Reach = func(record server.Record) (reach sandbox.Reach) {
		if limits := record.Command.Limits; record.Command.Getenv("WANTS") != "" && len(limits.ReadFolders) == 0 {
			reach.Withheld = []sandbox.Withheld{{Path: record.Command.Getenv("WANTS")}}
		}
		if data := record.Command.Getenv("KEEPS"); data != "" && len(record.Command.Limits.Folders) == 0 {
			reach.OwnData = []string{data}
		}
		return reach
	}
	h.config.Environment = func() server.Environment {
		return func(v server.LiveVariable) (string, bool) {
			value, set := m.env[v.Name]
			return value, set
		}
	}
	h.config.InPresentProject = func(value, project string) bool { return project != "/clone" && sandbox.Contains("/clone", value) }
	h.Servers = install.New(h.config)
	connector := &signin.Connector{
		Vault: h.config.Vault, Locks: h.store, Audit: h.log, Now: h.config.Now,
		Provider: oauthhttp.New(func(*server.Remote) (*http.Client, error) { return nil, errors.New("nothing is contacted") }),
		Probe:    func(context.Context, server.Record, ports.Credentials) (string, error) { return "", nil },
	}
	system := clientconfig.System{OS: "linux", Home: m.user, Getenv: func(name string) string { return m.env[name] }}
	m.Setup = &install.Setup{
		Importer:  &install.Importer{Agent: agent.Default, Servers: h.InPlace(nil, "/empty"), SignIn: connector, NoEntry: true},
		Clients:   clientconfig.New(h.config.Home, h.config.Vault, h.config.CommandLine).Machine(system, nil),
		NoSandbox: func() bool { return false },
		Here:      install.PresentFolder{Path: "/clone", Has: func(name string) bool { return !strings.Contains(name, "missing") }},
		DialIn: func(project string) ports.Dial {
			return func(ctx context.Context, record server.Record, receive func(jsonrpc.Message)) (ports.Connection, error) {
				m.mu.Lock()
				defer m.mu.Unlock()
				if record.Command != nil {
					m.trials[record.Name] = append(m.trials[record.Name], project+strings.Join(record.Command.Limits.ReadFolders, ""))
				}
				if project == "" && record.Command != nil && record.Command.Getenv("FAILS") == "without a project" {
					return nil, errors.New("no such file")
				}
				return h.config.Dial(ctx, record, receive)
			}
		},
	}
	return m
}

func (m *machine) write(name, text string) {
	path := filepath.Join(m.user, name)
	m.must(errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)))
}

func (m *machine) read(name string) string {
	text, err := os.ReadFile(filepath.Join(m.user, name))
	m.must(err)
	return string(text)
}

func (m *machine) plan(req install.SetupRequest) *install.SetupPlan {
	m.t.Helper()
	p, err := m.Review(m.t.Context(), req)
	m.must(err)
	m.must(m.Try(m.t.Context(), p))
	return p
}

func (m *machine) setUp(req install.SetupRequest) *install.SetupPlan {
	m.t.Helper()
	p := m.plan(req)
	m.must(m.Apply(m.t.Context(), p, "ada"))
	return p
}

// entries returns the stored server of each entry, or "" for an ungated one, by "CLIENT[:PROJECT] NAME".
func (m *machine) entries() map[string]string {
	found := map[string]string{}
	files, err := m.Clients.Files("")
	m.must(err)
	for _, file := range files {
		entries, err := file.Servers(m.t.Context(), manifest.Options{})
		m.must(err)
		for _, entry := range entries {
			key := strings.TrimSuffix(file.Place().Client+":"+entry.Project, ":") + " " + entry.Path[len(entry.Path)-1]
			if found[key] = ""; entry.Relay != nil {
				found[key] = entry.Relay.Server
			}
		}
	}
	return found
}

func (m *machine) want(entries map[string]string) {
	m.t.Helper()
	if diff := cmp.Diff(entries, m.entries()); diff != "" {
		m.t.Errorf("entries (-want +got):\n%s", diff)
	}
}

func config(entries ...string) string { return `{"mcpServers": {` + strings.Join(entries, ", ") + `}}` }

// local returns an entry that runs a command line, with further members.
func local(name, line string, more ...string) string {
	words := strings.Fields(line)
	args, _ := json.Marshal(words[1:])
	return fmt.Sprintf(`%q: {%s}`, name, strings.Join(append([]string{fmt.Sprintf(`"command": %q, "args": %s`, words[0], args)}, more...), ", "))
}

func remote(name, url string, more ...string) string {
	return fmt.Sprintf(`%q: {%s}`, name, strings.Join(append([]string{fmt.Sprintf(`"type": "http", "url": %q`, url)}, more...), ", "))
}

func TestWhichEntriesOfTwoClientsAreOneServer(t *testing.T) {
	t.Parallel()
	const url, bearer = "https://mcp.example.com/mcp", `"headers": {"Authorization": "Bearer %s"}`
	for _, c := range []struct {
		a, b string
		same bool
	}{
		{local("a", "npx -y pkg x"), local("b", "npx pkg x"), true},
		{local("a", "npx --yes pkg@latest"), local("b", "/opt/node/bin/npx pkg"), true},
		{local("a", "cmd /c npx -y @scope/pkg"), local("b", "npm exec @scope/pkg@latest"), true},
		{local("a", "uvx pkg@latest"), local("b", "/home/ada/.local/bin/uvx pkg"), true},
		{local("a", "docker run -i --rm acme/img:latest"), local("b", "/usr/bin/docker run -i --rm acme/img"), true},
		{local("a", "npx pkg", `"env": {"A": "1", "B": "2"}`), local("b", "npx pkg", `"env": {"B": "2", "A": "1"}`), true},
		{local("a", "npx pkg", `"excludeTools": ["destroy"]`), local("b", "npx pkg"), true},
		{remote("a", url), remote("b", "https://MCP.example.com:443/mcp/"), true},
		{remote("a", url), local("b", "npx -y mcp-remote@latest "+url), true},
		{remote("a", url, `"headers": {"X-A": "1", "X-B": "2"}`), remote("b", url, `"headers": {"x-b": "2", "x-a": "1"}`), true},
		{local("a", "npx pkg@1.0.0"), local("a", "npx pkg@2.0.0"), false},
		{local("a", "npx pkg -y"), local("a", "npx -y pkg"), false},
		{local("a", "npx pkg x@latest"), local("a", "npx pkg x"), false},
		{local("a", "npx pkg"), local("a", "uvx pkg"), false},
		{local("a", "/one/bin/python /srv/s.py"), local("a", "/two/bin/python /srv/s.py"), false},
		{local("a", "npx pkg", `"env": {"A": "1"}`), local("a", "npx pkg", `"env": {"A": "2"}`), false},
		{remote("a", url), remote("a", url+"?team=2"), false},
		{remote("a", url, fmt.Sprintf(bearer, "one")), remote("a", url, fmt.Sprintf(bearer, "two")), false},
		{remote("a", url, fmt.Sprintf(bearer, "one")), remote("a", url), false},
		{local("a", "npx mcp-remote "+url+" --resource https://one.example.com"), remote("a", url), false},
		{local("a", "npx mcp-remote "+url+" --ignore-tool destroy"), remote("a", url), false},
	} {
		for _, clients := range [][]string{{""}, {"gemini", "cursor"}, {"cursor", "gemini"}} {
			m := newMachine(t, map[string]string{geminiFile: config(c.a), cursorFile: config(c.b)})
			for _, client := range clients {
				m.setUp(install.SetupRequest{Client: client})
			}
			servers := slices.Collect(maps.Values(m.entries()))
			if len(servers) != 2 || slices.Contains(servers, "") || (servers[0] == servers[1]) != c.same || (len(m.servers()) == 1) != c.same {
				t.Errorf("%s and %s, set up as %q, became %q", c.a, c.b, clients, servers)
			}
			// Only a filter that was part of the command becomes a rule.
			blocks := slices.ContainsFunc(m.settings().Policy.Rules, func(r policy.Rule) bool { return r.Verdict == policy.Block })
			if blocks != strings.Contains(c.a, "--ignore-tool") {
				t.Errorf("%s: a rule blocks: %t", c.a, blocks)
			}
		}
	}
}

func TestTwoEntriesOfOneAddressInOneScopeAreTwoAccounts(t *testing.T) {
	const url = "https://mcp.example.com/mcp"
	m := newMachine(t, map[string]string{
		claudeFile: config(remote("work", url), remote("home", url)),
		cursorFile: config(remote("home", url), remote("work", url)),
		geminiFile: config(remote("unclear", url)),
	})
	m.setUp(install.SetupRequest{})
	m.want(map[string]string{"claude-code work": "work", "claude-code home": "home", "cursor work": "work", "cursor home": "home", "gemini unclear": "unclear"})
}

func TestDifferentServersOfOneNameAreNamedForTheirProjectsAndTriedThere(t *testing.T) {
	db := func(which string) string { return config(local("db", "npx db "+which)) }
	m := newMachine(t, map[string]string{
		claudeFile: fmt.Sprintf(`{"projects": {"/a/shop": %s, "/b/shop": %s, "/blog": %s, "/copy": %s}}`, db("1"), db("2"), db("3"), db("3")),
		cursorFile: db("4"), geminiFile: db("5"),
	})
	m.setUp(install.SetupRequest{})
	m.want(map[string]string{
		"claude-code:/a/shop db": "db-shop", "claude-code:/b/shop db": "db-b-shop", "claude-code:/blog db": "db-blog", "claude-code:/copy db": "db-blog",
		"cursor db": "db-cursor", "gemini db": "db-gemini",
	})
	want := map[string][]string{"db-shop": {"/a/shop"}, "db-b-shop": {"/b/shop"}, "db-blog": {"/blog"}, "db-cursor": {""}, "db-gemini": {""}}
	if diff := cmp.Diff(want, m.trials); diff != "" {
		t.Errorf("trials (-want +got):\n%s", diff)
	}
}

func TestAClientGainsOnlyWhatWasInstalledOrAskedFor(t *testing.T) {
	m := newMachine(t, map[string]string{claudeFile: config(local("db", "npx db")), cursorFile: "{}", geminiFile: "{}"})
	m.install(command("npx installed"))
	if p := m.setUp(install.SetupRequest{}); !slices.Equal(p.Unused, []string{"tool"}) {
		t.Errorf("unused: %q", p.Unused)
	}
	m.want(map[string]string{"claude-code db": "db"})
	m.setUp(install.SetupRequest{Client: "cursor"})
	m.setUp(install.SetupRequest{Client: "gemini", Add: []string{"db"}, Skip: []string{"tool"}})
	m.want(map[string]string{"claude-code db": "db", "cursor tool": "tool", "gemini db": "db"})
	if text, _ := os.ReadFile(filepath.Join(m.settings().Workspace, ".mcp.json")); !strings.Contains(string(text), `"tool"`) || strings.Contains(string(text), `"db"`) {
		t.Errorf("the workspace has %s", text)
	}
	for cause, req := range map[string]install.SetupRequest{
		"name the client": {Add: []string{"db"}}, "no server to add": {Client: "cursor", Add: []string{"bd"}}, "entry called bd": {Skip: []string{"bd"}},
	} {
		_, err := m.Review(t.Context(), req)
		m.refuses(err, cause)
	}
}

func TestWhatNeedsConsentIsGivenToNoTrialBeforeThePlanIsApplied(t *testing.T) {
	for _, mayAsk := range []bool{true, false} {
		m := newMachine(t, map[string]string{cursorFile: config(local("kube", "npx kube", `"env": {"WANTS": "/logins"}`))})
		p := m.plan(install.SetupRequest{MayAsk: mayAsk})
		if consent := p.Servers[0].Consent; (consent != nil) != mayAsk || (m.trials["kube"] == nil) != mayAsk {
			t.Fatalf("may ask %t: consent %v, trials %q", mayAsk, consent, m.trials)
		}
		m.must(m.Apply(t.Context(), p, "ada"))
		want := map[bool]string{true: "/logins"}[mayAsk]
		if given := m.servers()[0].Command.Limits.ReadFolders; !slices.Equal(m.trials["kube"], []string{want}) || strings.Join(given, "") != want {
			t.Errorf("may ask %t: trials %q, given %q", mayAsk, m.trials, given)
		}
	}
}

func TestAServerThatFailsAfterConsentKeepsItsEntry(t *testing.T) {
	m := newMachine(t, map[string]string{cursorFile: config(local("a", "npx a"))})
	m.NoSandbox, m.broken = func() bool { return true }, true
	p := m.setUp(install.SetupRequest{MayAsk: true})
	if m.want(map[string]string{"cursor a": ""}); !p.Servers[0].Consent.Unconfined || p.Servers[0].Failure == nil || len(m.servers()) > 0 {
		t.Errorf("got %+v, and stored %d", p.Servers[0].Consent, len(m.servers()))
	}
}

func TestACopyGetsTheRulesOfItsPackageOrIsPointedOut(t *testing.T) {
	m := newMachine(t, map[string]string{
		cursorFile: config(local("db", "npx db test"), local("other", "npx other"), local("wiki", "npx wiki 1")), geminiFile: config(local("wiki", "npx wiki 2")),
	})
	id := m.install(command("npx -y db@1.0.0 live"))
	m.must(m.Settings.Amend(t.Context(), id.Agent, "ada", func(*agent.Agent) (agent.Amendment, error) {
		return agent.Amendment{Add: agent.Clauses{Rules: []policy.Rule{
			{Tool: policy.Selector{Server: "tool", Tool: "destroy"}, Verdict: policy.Block},
			{Tool: policy.Selector{Server: "tool", Tool: "echo"}, Verdict: policy.Allow},
			{Tool: policy.Selector{Server: "*", Tool: "write"}, Verdict: policy.Ask},
			{Tool: policy.Selector{Server: "wiki", Tool: "echo"}, Verdict: policy.Ask},
		}}}, nil
	}))
	p := m.plan(install.SetupRequest{})
	if db, other := p.Servers[0], p.Servers[1]; !slices.Equal(db.RulesFrom, []string{"tool"}) || len(db.Escapes)+len(other.Escapes)+len(other.RulesFrom) > 0 {
		t.Errorf("db has %q and %q, and the other %q and %q", db.RulesFrom, db.Escapes, other.RulesFrom, other.Escapes)
	}
	want := []string{"wiki-cursor is called wiki in its entry, but the rules that ask about or block wiki.echo do not apply to it."}
	if !slices.Equal(p.Servers[2].Escapes, want) {
		t.Errorf("got %q", p.Servers[2].Escapes)
	}
	pinned := m.Planner.OverlapsOf(t.Context(), m.spec(command("npx db live")))
	if len(pinned) != 2 || !strings.Contains(pinned[0], "runs the same package with the same arguments as tool") {
		t.Errorf("got %q", pinned)
	}
}

func TestABrokenConfigStopsNoOther(t *testing.T) {
	m := newMachine(t, map[string]string{claudeFile: `{"mcpServers":`, cursorFile: config(local("a", "npx a"))})
	if p := m.setUp(install.SetupRequest{}); p.Files[0].Problem == nil || !strings.Contains(m.read(cursorFile), "--server") {
		t.Errorf("problem %v, and Cursor has %s", p.Files[0].Problem, m.read(cursorFile))
	}
}

// dying stands for a process that is killed before it writes or restores one client's file.
type dying struct {
	ports.Clients
	client string
}

type unwritable struct{ ports.ClientFile }

func (unwritable) Write(context.Context, []ports.EntryChange) error { return errors.New("killed") }

func (unwritable) Undo(context.Context, bool) (ports.UndoResult, error) {
	return ports.UndoResult{}, errors.New("killed")
}

func (d dying) Files(client string) ([]ports.ClientFile, error) {
	files, err := d.Clients.Files(client)
	for i, file := range files {
		if file.Place().Client == d.client {
			files[i] = unwritable{file}
		}
	}
	return files, err
}

func TestRunningAgainFinishesASetUpOrAnUndoThatStoppedBetweenTwoFiles(t *testing.T) {
	files := map[string]string{claudeFile: config(local("db", "npx db 1")), cursorFile: config(local("db", "npx db 2"), local("same", "npx db 1")), "else/mcp.json": "{}"}
	m := newMachine(t, files)
	whole := m.Clients
	m.Clients = dying{whole, "cursor"}
	m.refuses(m.Apply(t.Context(), m.plan(install.SetupRequest{}), "ada"), "killed")
	m.Clients = whole
	m.setUp(install.SetupRequest{})
	m.want(map[string]string{"claude-code db": "db-claude-code", "cursor db": "db-cursor", "cursor same": "db-claude-code"})
	m.setUp(install.SetupRequest{Client: "cursor", File: filepath.Join(m.user, "else/mcp.json"), Add: []string{"db-cursor"}})

	m.Clients = dying{whole, "cursor"}
	_, err := m.Undo(t.Context(), install.SetupRequest{}, false)
	m.refuses(err, "killed")
	m.Clients = whole
	_, err = m.Undo(t.Context(), install.SetupRequest{}, false)
	m.must(err)
	for name, text := range files {
		if m.read(name) != text {
			t.Errorf("%s is %s", name, m.read(name))
		}
	}
}

// spreadEarlier leaves what the released version did when it set up Claude Code and then Cursor: Cursor
// has gained Claude Code's db, and the server tool, which had been installed.
func spreadEarlier(t *testing.T) *machine {
	m := newMachine(t, nil)
	gated := func(name string) []byte {
		entry, err := install.EntryOf(m.config.CommandLine, server.ID{Agent: agent.Default, Name: name}, true)
		m.must(err)
		text, err := json.Marshal(map[string]any{"command": entry.Command, "args": entry.Args})
		m.must(err)
		return text
	}
	spec, err := m.Planner.NewSpec(t.Context(), install.Order{Agent: agent.Default, Name: "db", Candidate: command("npx db"), Own: true})
	m.must(err)
	_, err = m.Installer.Install(t.Context(), spec, install.Options{})
	m.must(err)
	m.install(command("npx installed"))

	type swap struct {
		Path   []string `json:"path"`
		Before []byte   `json:"before,omitempty"`
		After  []byte   `json:"after"`
	}
	type write struct {
		Swaps []swap `json:"swaps"`
	}
	for file, swaps := range map[string][]swap{
		claudeFile: {{[]string{"mcpServers", "db"}, []byte(`{"command":"npx","args":["db"]}`), gated("db")}},
		cursorFile: {{[]string{"mcpServers", "db"}, nil, gated("db")}, {[]string{"mcpServers", "tool"}, nil, gated("tool")}},
	} {
		var entries []string
		for _, s := range swaps {
			entries = append(entries, fmt.Sprintf("%q: %s", s.Path[1], s.After))
		}
		m.write(file, config(entries...))
		path, err := filepath.EvalSymlinks(filepath.Join(m.user, file))
		m.must(err)
		m.must(m.config.Vault.Update(t.Context(), func(tx vault.Tx) error {
			return vault.Table[[]write]("client_setup_backups").Put(tx, fmt.Sprintf("%x", sha256.Sum256([]byte(path))), []write{{swaps}})
		}))
	}
	return m
}

func TestWhatAnEarlierSetUpSpreadIsTakenBack(t *testing.T) {
	spread := map[string]string{"claude-code db": "db", "cursor db": "db", "cursor tool": "tool"}
	exact := map[string]string{"claude-code db": "db", "cursor tool": "tool"}
	for name, c := range map[string]struct {
		requests   []install.SetupRequest
		entries    map[string]string
		everywhere bool
	}{
		"from all clients":        {[]install.SetupRequest{{}}, exact, false},
		"from the named client":   {[]install.SetupRequest{{Client: "cursor"}}, exact, false},
		"not from another client": {[]install.SetupRequest{{Client: "claude-code", Skip: []string{"tool"}}}, spread, true},
		"not if it is skipped":    {[]install.SetupRequest{{Skip: []string{"db"}}}, spread, true},
		"never once it is wanted": {[]install.SetupRequest{{Client: "cursor", Add: []string{"db"}}, {}}, spread, false},
	} {
		t.Run(name, func(t *testing.T) {
			m := spreadEarlier(t)
			for _, req := range c.requests {
				m.setUp(req)
			}
			m.want(c.entries)
			inWorkspace, _ := os.ReadFile(filepath.Join(m.settings().Workspace, ".mcp.json"))
			if stored := m.servers(); stored[0].Everywhere() != c.everywhere || strings.Contains(string(inWorkspace), `"db"`) != c.everywhere || !stored[1].Everywhere() {
				t.Errorf("db is everywhere: %t, tool: %t; the workspace has %s", stored[0].Everywhere(), stored[1].Everywhere(), inWorkspace)
			}
			if m.plan(c.requests[len(c.requests)-1]).HasChanges() {
				t.Error("a second set-up would change something")
			}
			if m.setUp(install.SetupRequest{Client: "gemini"}); m.entries()["gemini db"] != "" {
				t.Error("a further client has gained db")
			}
		})
	}
}

// randomEntry returns one of several spellings of the server with this number, whose command or address holds "server-NUMBER".
func randomEntry(r *rand.Rand, name string, number int) string {
	pick := func(all ...string) string { return all[r.IntN(len(all))] }
	id := fmt.Sprint("server-", number)
	switch url := "https://mcp.example.com/" + id + pick("", "/"); {
	case number%3 != 0:
		return local(name, pick("npx ", "npx -y ", "/opt/bin/npx --yes ", "cmd /c npx ")+id+pick("", "@latest"), pick(`"env": {"A": "1", "B": "2"}`, `"env": {"B": "2", "A": "1"}`))
	case r.IntN(2) == 0:
		return local(name, "npx -y mcp-remote "+url)
	default:
		return remote(name, url)
	}
}

// randomConfigs returns four clients' configs, the server of each entry, and the most entries that one scope has of each server.
func randomConfigs(r *rand.Rand) (files map[string]string, numbers map[string]int, copies map[int]int) {
	numbers, copies = map[string]int{}, map[int]int{}
	scope := func(label string) (entries []string) {
		here := map[int]int{}
		for _, name := range []string{"db", "DB", "db-shop", "My Notes", "wiki"} {
			if number := r.IntN(7); r.IntN(2) == 0 {
				here[number]++
				entries, numbers[label+" "+name], copies[number] = append(entries, randomEntry(r, name, number)), number, max(copies[number], here[number])
			}
		}
		return entries
	}
	var projects []string
	for _, project := range []string{"/a/shop", "/b/shop", "/c/b/shop", "/blog"}[:r.IntN(5)] {
		projects = append(projects, fmt.Sprintf("%q: %s", project, config(scope("claude-code:"+project)...)))
	}
	files = map[string]string{
		claudeFile: fmt.Sprintf("{\n\t\"mcpServers\": {%s},\n\t\"projects\": {%s}\n}\n", strings.Join(scope("claude-code"), ",\n"), strings.Join(projects, ",")),
		cursorFile: "// mine\r\n" + config(scope("cursor")...), geminiFile: config(scope("gemini")...),
		codexFile: "# mine\n[mcp_servers.wiki]\ncommand = 'npx'\nargs = ['server-1']\nenv = { A = '1', B = '2' }\n",
	}
	numbers["codex wiki"], copies[1] = 1, max(copies[1], 1)
	return files, numbers, copies
}

// numbers returns the number of the server that each entry reaches, and how often each server is stored.
func (m *machine) numbers(seed uint64) (map[string]int, map[int]int) {
	numbered := regexp.MustCompile(`-\d{1,3}$`)
	runs, stored := map[string]int{}, map[int]int{}
	for _, record := range m.servers() {
		var target string
		if record.Remote != nil {
			target = record.Remote.URL.Reveal()
		} else {
			target = strings.Join(record.Command.Words(), " ")
		}
		_, after, _ := strings.Cut(target, "server-")
		runs[record.Name] = int(after[0] - '0')
		if stored[runs[record.Name]]++; record.Everywhere() || numbered.MatchString(record.Name) {
			m.t.Errorf("seed %d: %s is numbered, or offered everywhere", seed, record.Name)
		}
	}
	got, shared := map[string]int{}, map[string]bool{}
	for key, name := range m.entries() {
		label, _, _ := strings.Cut(key, " ")
		if got[key] = runs[name]; name == "" || shared[label+" "+name] {
			m.t.Errorf("seed %d: %s is ungated, or shares its server within its scope", seed, key)
		}
		shared[label+" "+name] = true
	}
	return got, stored
}

func TestEveryScopeEndsWithExactlyTheServersThatItHad(t *testing.T) {
	t.Parallel()
	for seed := range uint64(20) {
		r := rand.New(rand.NewPCG(seed, 0))
		files, numbers, copies := randomConfigs(r)
		m, clients := newMachine(t, files), []string{""}
		if seed%2 == 1 {
			clients = []string{"claude-code", "cursor", "gemini", "codex"}
			r.Shuffle(len(clients), func(i, j int) { clients[i], clients[j] = clients[j], clients[i] })
		}
		for _, client := range clients {
			m.setUp(install.SetupRequest{Client: client})
		}

		got, stored := m.numbers(seed)
		if diff := cmp.Diff(numbers, got); diff != "" {
			t.Errorf("seed %d: the entries' servers (-want +got):\n%s", seed, diff)
		}
		for number, want := range copies {
			// Where one scope has several accounts at an address, only those of the same name are known to be the same.
			if stored[number] != want && (number%3 != 0 || want == 1) {
				t.Errorf("seed %d: server %d is stored %d times, want %d", seed, number, stored[number], want)
			}
		}
		for _, client := range []string{"", "cursor", "claude-code"} {
			if m.plan(install.SetupRequest{Client: client}).HasChanges() {
				t.Errorf("seed %d: a second set-up of %q would change something", seed, client)
			}
		}
		_, err := m.Undo(t.Context(), install.SetupRequest{}, false)
		m.must(err)
		for name, text := range files {
			if m.read(name) != text {
				t.Errorf("seed %d: after the undo, %s is\n%s", seed, name, m.read(name))
			}
		}
	}
}

func TestAUsersEntryGetsThePresentFolderOnlyAfterAPersonAgrees(t *testing.T) {
	const fails = `"env": {"FAILS": "without a project"}`
	for _, c := range []struct {
		entry string
		// before are the folders of the trials before the question, and after those that the answer yes adds.
		before, after []string
	}{
		{local("u", "server ."), []string{""}, nil},
		{local("u", "node scripts/mcp.js", fails), []string{""}, []string{"/clone"}},
		{local("u", "cargo run", fails), []string{""}, []string{"/clone"}},
		{local("u", "node missing.js", fails), []string{""}, nil},
		{local("u", "node /srv/mcp.js", fails), []string{""}, nil},
		{local("u", "./bin/mcp"), nil, []string{"/clone"}},
	} {
		for _, mayAsk := range []bool{true, false} {
			m := newMachine(t, map[string]string{claudeFile: config(c.entry)})
			p := m.plan(install.SetupRequest{MayAsk: mayAsk})
			if len(p.Servers) != 1 {
				t.Fatalf("%s is left alone: %v", c.entry, p.Files[0].Steps[0].Reason)
			}
			asks, want := p.Servers[0].Consent != nil && p.Servers[0].Consent.Folder == "/clone", c.before
			if !slices.Equal(m.trials["u"], want) || asks != (mayAsk && c.after != nil) {
				t.Errorf("%s, may ask %t: asks %t after the trials %q", c.entry, mayAsk, asks, m.trials)
			}
			if m.must(m.Apply(t.Context(), p, "ada")); mayAsk {
				want = slices.Concat(want, c.after)
			}
			gated := asks || c.after == nil && !strings.Contains(c.entry, fails)
			if !slices.Equal(m.trials["u"], want) || (m.entries()["claude-code u"] != "") != gated {
				t.Errorf("%s, may ask %t: trials %q, entries %v", c.entry, mayAsk, m.trials, m.entries())
			}
		}
	}
}

func TestAVariableThatLeadsIntoThePresentProjectHoldsBackTheTrial(t *testing.T) {
	env := map[string]string{"PWD": "/clone", "VIRTUAL_ENV": "/clone/.venv", "TOOLS": "/opt/tools"}
	inProject := func(project string) string {
		return fmt.Sprintf(`{"projects": {%q: %s}}`, project, config(local("u", "node ${PWD}/mcp.js")))
	}
	for _, c := range []struct {
		file, text  string
		tried, asks bool
	}{
		{claudeFile, config(local("u", "node ${PWD}/mcp.js")), false, true},
		{cursorFile, config(local("u", "node ${env:PWD}/mcp.js")), false, true},
		{claudeFile, config(local("u", "${VIRTUAL_ENV}/bin/server")), false, true},
		{claudeFile, config(local("u", "server", `"env": {"PLUGINS": "${VIRTUAL_ENV}/lib"}`)), false, true},
		{cursorFile, config(local("u", "node mcp.js", `"cwd": "${env:PWD}"`)), false, true},
		{claudeFile, config(local("u", "node ${TOOLS}/mcp.js")), true, false},
		{claudeFile, inProject("/clone"), true, false},
		{claudeFile, inProject("/shop"), false, false},
	} {
		for _, mayAsk := range []bool{true, false} {
			m := newMachine(t, map[string]string{c.file: c.text})
			m.env = env
			p := m.plan(install.SetupRequest{MayAsk: mayAsk})
			if len(p.Servers) != 1 {
				t.Fatalf("%s is left alone: %v", c.text, p.Files[0].Steps[0].Reason)
			}
			asks := p.Servers[0].Consent != nil && p.Servers[0].Consent.Folder == "/clone"
			if (len(m.trials) > 0) != c.tried || asks != (c.asks && mayAsk) {
				t.Errorf("%s, may ask %t: asks %t after the trials %q", c.text, mayAsk, asks, m.trials)
			}
			m.must(m.Apply(t.Context(), p, "ada"))
			if want := c.tried || asks; (len(m.trials) > 0) != want || (len(m.servers()) > 0) != want {
				t.Errorf("%s, may ask %t: trials %q, entries %v", c.text, mayAsk, m.trials, m.entries())
			}
		}
	}
}

func TestAnAddedVariableStartsNoStoredServerFromThePresentProject(t *testing.T) {
	m := newMachine(t, map[string]string{claudeFile: config(local("u", "node ${PWD}/mcp.js"))})
	m.env = map[string]string{"PWD": "/shop"}
	m.setUp(install.SetupRequest{})
	m.write(claudeFile, strings.Replace(m.read(claudeFile), `"TOOLGATE_VAR_PWD"`, `"LEVEL": "debug", "TOOLGATE_VAR_PWD"`, 1))
	m.env["PWD"] = "/clone"
	if p := m.setUp(install.SetupRequest{}); len(p.StoredChanges) != 1 || !p.StoredChanges[0].Failed || len(m.trials["u"]) != 1 {
		t.Errorf("got the changes %+v after the trials %q", p.StoredChanges, m.trials)
	}
}

func TestTheShellsFoldersAreNoSecretsButPasswordsAre(t *testing.T) {
	m := newMachine(t, map[string]string{claudeFile: config(local("u", "server ${PWD} ${OLDPWD} ${DB_PWD} ${MYSQL_PWD}", `"env": {"PWD": "${PWD}"}`))})
	m.env = map[string]string{"PWD": "/home/ada/shop", "OLDPWD": "/home/ada", "DB_PWD": "plain", "MYSQL_PWD": "plain"}
	if got := m.plan(install.SetupRequest{}).Servers[0].Spec.LiveSecrets(); !slices.Equal(got, []string{"DB_PWD", "MYSQL_PWD"}) {
		t.Errorf("the secrets are %q", got)
	}
}

func TestAServerKeepsItsDataInTheHomeFolderOrIsLeftAlone(t *testing.T) {
	m := newMachine(t, map[string]string{claudeFile: config(local("notes", "notes", `"env": {"KEEPS": "/data"}`))})
	m.setUp(install.SetupRequest{})
	if m.want(map[string]string{"claude-code notes": ""}); len(m.trials) > 0 {
		t.Errorf("it was tried without its data: %q", m.trials)
	}
	m.setUp(install.SetupRequest{MayAsk: true})
	m.want(map[string]string{"claude-code notes": "notes"})
	stored := m.servers()[0]
	if !slices.Equal(stored.Command.Limits.Folders, []string{"/data"}) {
		t.Fatalf("it was given %+v", stored.Command.Limits)
	}

	stored.Command.Limits, stored.Command.Author = server.Limits{}, "" // This is how store format 1 has it.
	m.must(m.config.Vault.Update(t.Context(), func(tx vault.Tx) error { return vault.Servers.Put(tx, stored.Key(), stored) }))
	for _, mayAsk := range []bool{false, true} {
		p := m.setUp(install.SetupRequest{MayAsk: mayAsk})
		if given := m.servers()[0].Command.Limits.Folders; len(p.HiddenData) != 1 || p.HasChanges() != mayAsk || (given != nil) != mayAsk {
			t.Errorf("may ask %t: the plan has %+v, and gives %q", mayAsk, p.HiddenData, given)
		}
	}
}

func TestAProjectsEntryWithARelativePathFollowsItsClient(t *testing.T) {
	entry := config(local("db", "./bin/db ./data.txt"))
	m := newMachine(t, map[string]string{claudeFile: fmt.Sprintf(`{"projects": {"/shop": %s, "/blog": %s}}`, entry, entry)})
	m.setUp(install.SetupRequest{})
	m.want(map[string]string{"claude-code:/shop db": "db-shop", "claude-code:/blog db": "db-blog"})
	for _, record := range m.servers() {
		if c := record.Command; !c.FollowsClient || c.Program != "./bin/db" || "db-"+filepath.Base(c.Dir) != record.Name {
			t.Errorf("%s is stored as %+v", record.Name, c)
		}
	}
}
