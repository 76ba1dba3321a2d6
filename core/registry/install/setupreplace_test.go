package install_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

func withKey(line, key string) string {
	return config(local("db", line, fmt.Sprintf(`"env": {"API_KEY": %q}`, key)))
}

// keys lists the servers, each with its API_KEY or its first header.
func (m *machine) keys() string {
	var all []string
	for _, record := range m.servers() {
		if record.Command != nil {
			all = append(all, record.Name+"="+record.Command.Getenv("API_KEY"))
		} else {
			all = append(all, record.Name+"="+record.Remote.Headers[0].Value.Reveal()+" "+string(record.Status))
		}
	}
	return strings.Join(all, ", ")
}

func (m *machine) wantKeys(want string) {
	m.t.Helper()
	if got := m.keys(); got != want {
		m.t.Errorf("the servers are %q, want %q", got, want)
	}
}

func (m *machine) setKey(key string) {
	m.t.Helper()
	edit := server.Edit{Part: server.VariablePart, Name: "API_KEY", Value: secret.New(key)}
	_, err := m.Installer.Change(m.t.Context(), server.ID{Agent: agent.Default, Name: "db"}, install.ChangeOptions{Edits: []server.Edit{edit}})
	m.must(err)
}

func (m *machine) undo() []install.Undone {
	m.t.Helper()
	undone, err := m.Undo(m.t.Context(), install.SetupRequest{}, false)
	m.must(err)
	return undone
}

func TestAnEntryThatIsWrittenAnewUpdatesItsServerInPlace(t *testing.T) {
	remote := func(key string) string {
		return config(fmt.Sprintf(`"db": {"url": "https://db.example/mcp", "headers": {"X-Api-Key": %q}}`, key))
	}
	for name, c := range map[string]struct {
		before, after, want string
		undone              bool
	}{
		"local":           {withKey("npx db", "old"), withKey("npx -y db@2", "new"), "db=new", false},
		"remote":          {remote("old"), remote("new"), "db=new connected", false},
		"after an undo":   {withKey("npx db", "old"), withKey("npx db", "new"), "db=new", true},
		"another package": {withKey("npx db", "old"), withKey("npx other", "new"), "db=old, db-cursor=new", false},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, map[string]string{cursorFile: c.before})
			if m.setUp(install.SetupRequest{}); c.undone {
				m.undo()
			}
			m.write(cursorFile, c.after)
			m.setUp(install.SetupRequest{})
			m.wantKeys(c.want)
			if undone := m.undo()[0]; !slices.Equal(undone.Restored, []string{"db"}) || undone.Kept != nil || m.read(cursorFile) != c.after {
				t.Errorf("the undo gave %+v and %s", undone, m.read(cursorFile))
			}
		})
	}
}

func TestASecondServerInThePlaceOfASharedOneGetsItsAskAndBlockRules(t *testing.T) {
	m := newMachine(t, map[string]string{cursorFile: withKey("npx db", "old"), geminiFile: withKey("npx db", "old")})
	m.setUp(install.SetupRequest{})
	rule := func(name, tool string, verdict policy.Verdict) policy.Rule {
		return policy.Rule{Tool: policy.Selector{Server: name, Tool: tool}, Verdict: verdict}
	}
	m.must(m.Settings.Amend(t.Context(), agent.Default, "ada", func(*agent.Agent) (agent.Amendment, error) {
		return agent.Amendment{Add: agent.Clauses{Rules: []policy.Rule{
			rule("db", "drop", policy.Block), rule("db", "write", policy.Ask), rule("db", "echo", policy.Allow), rule("db-cursor", "drop", policy.Allow),
		}}}, nil
	}))
	m.write(cursorFile, withKey("npx db", "new"))
	p := m.setUp(install.SetupRequest{Client: "cursor"})
	m.wantKeys("db=old, db-cursor=new")
	var got []string
	for _, r := range m.settings().Policy.Rules {
		if r.Tool.Server == "db-cursor" {
			got = append(got, r.String())
		}
	}
	if slices.Sort(got); !slices.Equal(got, []string{"ask tool db-cursor.write", "block tool db-cursor.drop"}) || len(p.Servers[0].Escapes) > 0 {
		t.Errorf("got %q and %q", got, p.Servers[0].Escapes)
	}
}

func TestASecondProjectsServerOfOnePackageOrScriptGetsTheAskAndBlockRules(t *testing.T) {
	for _, c := range []struct {
		first, second string
		inherits      bool
	}{
		{"node /srv/db.js", "node /srv/db.js", true},
		{"npx db one", "npx db two", true},
		{"db-server", "db-server", true},
		{"node /srv/db.js", "node /srv/other.js", false},
		{"toolbox db", "toolbox wiki", false},
	} {
		m := newMachine(t, map[string]string{"a/" + cursorFile: withKey(c.first, "one"), "b/" + cursorFile: withKey(c.second, "two")})
		m.setUp(install.SetupRequest{Client: "cursor", File: "~/a/" + cursorFile})
		m.must(m.Settings.Amend(t.Context(), agent.Default, "ada", func(*agent.Agent) (agent.Amendment, error) {
			return agent.Amendment{Add: agent.Clauses{Rules: []policy.Rule{{Tool: policy.Selector{Server: "db", Tool: "drop"}, Verdict: policy.Block}}}}, nil
		}))
		m.setUp(install.SetupRequest{Client: "cursor", File: "~/b/" + cursorFile})
		m.wantKeys("db=one, db-b=two")
		if got := slices.ContainsFunc(m.settings().Policy.Rules, func(r policy.Rule) bool { return r.String() == "block tool db-b.drop" }); got != c.inherits {
			t.Errorf("%s after %s: the rules are %v", c.second, c.first, m.settings().Policy.Rules)
		}
	}
}

func TestAnUndoNamesWhatWasChangedAndALaterSetUpKeepsIt(t *testing.T) {
	m := newMachine(t, map[string]string{cursorFile: withKey("npx db", "old")})
	m.setUp(install.SetupRequest{})
	m.write(cursorFile, strings.Replace(m.read(cursorFile), `"args"`, `"env": {"ADDED": "1"}, "args"`, 1))
	m.setUp(install.SetupRequest{})
	m.setKey("new")
	disable := func(off bool) {
		_, _, err := m.Records.SetDisabled(t.Context(), m.servers()[0].ID, off, "ada")
		m.must(err)
	}
	disable(true)
	if notes := strings.Join(m.undo()[0].Notes["db"], " "); !strings.Contains(notes, "with any old key") || !strings.Contains(notes, "comes back active") {
		t.Errorf("got %q", notes)
	}
	m.setUp(install.SetupRequest{})
	m.wantKeys("db=new")
	disable(false)
	if p := m.setUp(install.SetupRequest{}); !p.Servers[0].IsNewerThanEntry() {
		t.Error("the plan does not say that the entry's key is dropped")
	}
	m.wantKeys("db=new")
	m.want(map[string]string{"cursor db": "db"})
}

func TestARenamedProjectKeepsItsServer(t *testing.T) {
	m := newMachine(t, map[string]string{"shop/data": "", "blog/data": ""})
	shop, store, blog := filepath.Join(m.user, "shop"), filepath.Join(m.user, "store"), filepath.Join(m.user, "blog")
	entry := func(project, more string) string {
		return fmt.Sprintf("%q: %s", project, config(local("db", "npx db "+project+more)))
	}
	add := func(project string) {
		m.write(claudeFile, strings.Replace(m.read(claudeFile), `"projects": {`, `"projects": {`+project+",", 1))
	}
	m.write(claudeFile, `{"projects": {`+entry(shop, "")+`}}`)
	m.setUp(install.SetupRequest{})
	m.must(os.Rename(shop, store))
	add(entry(blog, " --other"))
	add(entry(store, ""))
	m.setUp(install.SetupRequest{})
	m.want(map[string]string{"claude-code:" + store + " db": "db", "claude-code:" + blog + " db": "db-blog"})
	if got := m.servers()[0].Command.Args[1].Reveal(); got != store {
		t.Errorf("the server is given %s", got)
	}
	if got := m.undo()[0].Restored; !slices.Contains(got, "db (in "+store+")") || !slices.Contains(got, "db (in "+blog+")") {
		t.Errorf("the undo names %q", got)
	}
}

func TestAVariableThatIsAddedToAGatedEntryMovesIntoItsServer(t *testing.T) {
	for name, c := range map[string]struct {
		other, value, want string
		broken             bool
	}{
		"its own server":  {config(), "added", "db=added", false},
		"a shared server": {withKey("npx db", "old"), "added", "db=old", false},
		"a reference":     {config(), "${env:OTHER}", "db=old", false},
		"a failing start": {config(), "added", "db=old", true},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, map[string]string{cursorFile: withKey("npx db", "old"), geminiFile: c.other})
			m.setUp(install.SetupRequest{})
			m.write(cursorFile, strings.Replace(m.read(cursorFile), `"args"`, `"env": {"API_KEY": "`+c.value+`", "HTTPS_PROXY": "x", "TOOLGATE_KEY_FILE": "y"}, "args"`, 1))
			m.broken = c.broken
			changes, moved := m.setUp(install.SetupRequest{}).StoredChanges, c.want == "db=added"
			m.wantKeys(c.want)
			if len(changes) != 1 || !slices.Equal(changes[0].Variables, []string{"API_KEY"}) || (changes[0].Reason == nil) != moved {
				t.Errorf("got %+v", changes)
			}
			if text := m.read(cursorFile); strings.Contains(text, "API_KEY") == moved || !strings.Contains(text, "HTTPS_PROXY") {
				t.Errorf("the file is %s", text)
			}
		})
	}
}

func TestAValueForALiveVariableIsStoredBeforeAndAfterItsServerIs(t *testing.T) {
	for _, storedFirst := range []bool{false, true} {
		m := newMachine(t, map[string]string{cursorFile: withKey("npx db", "${env:SHOP_KEY}")})
		if storedFirst {
			m.setUp(install.SetupRequest{})
		}
		if !m.setUp(install.SetupRequest{Values: registry.Values{"db.SHOP_KEY": secret.New("given")}}).HasChanges() {
			t.Error("the plan has nothing to change")
		}
		m.wantKeys("db=given")
	}
}

func TestALiveVariableIsSecretByItsValueToo(t *testing.T) {
	live := func(name, value string) registry.Input {
		return registry.Input{Name: name, Live: &server.LiveVariable{Name: name}, Present: secret.New(value)}
	}
	spec := install.Spec{Candidate: registry.Candidate{Inputs: []registry.Input{live("MY_DB", "postgres://u:ZZlivepw2@localhost/x"), live("REGION", "eu")}}}
	if got := spec.LiveSecrets(); !slices.Equal(got, []string{"MY_DB"}) {
		t.Errorf("got %q", got)
	}
}
