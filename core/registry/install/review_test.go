package install_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
)

// storedRequests reads and writes requests without the installer.
const storedRequests vault.Table[install.Request] = "install_requests"

// configured is a package with further arguments, and with variables as NAME=value.
func configured(args []string, variables ...string) registry.Candidate {
	c := command("npx -y acme2mcp@1.0.0")
	c.Command.Args = append(c.Command.Args, registry.Words(args...))
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		c.Command.Env = append(c.Command.Env, registry.Setting{Name: name, Value: registry.Literal(value)})
	}
	return c
}

// seenByManager files a request, and checks that its review was the same.
func (h *harness) seenByManager(spec install.Spec, secrets ...string) install.Request {
	h.t.Helper()
	review, err := h.Planner.Review(spec, secrets...)
	h.must(err)
	filed, err := h.Requests.File(h.t.Context(), spec, mia, secrets...)
	h.must(err)
	seen, err := h.Requests.Find(h.t.Context(), mac, filed.ID)
	h.must(err)
	if diff := cmp.Diff(string(rawjson.Encode(review.Preview)), string(rawjson.Encode(seen.Preview))); diff != "" {
		h.t.Errorf("(-requester +manager):\n%s", diff)
	}
	return seen
}

func TestARequestShowsOnlyValuesThatArePlain(t *testing.T) {
	h := newHarness(t)
	for value, want := range map[string]string{
		`{"CF-Access-Client-Secret":"opensesame"}`:  "[secret]",
		"https://hooks.example.com/services/T0/abc": "https://hooks.example.com/...",
		"https://eo1x9k2m7q.hooks.example.com":      "[secret]",
		"postgres://ada:p@ss/word@db.test/crm":      "[secret]",
		"postgres://db.test:5432/crm":               "postgres://db.test:5432/...",
		"sk_live_51abc":                             "[secret]",
		"sk_live_abcdefgh":                          "[secret]",
		"hunter2":                                   "[secret]",
		"ada:sesame":                                "[secret]",
		"abcd efgh ijkl mnop":                       "[secret]",
		"X-Team: opensesame":                        "[secret]",
		"qWeRtYuI":                                  "[secret]",
		"83749201":                                  "[secret]",
		"password=sesame":                           "password=[secret]",
		"c2VzYW1l==":                                "[secret]",
		"http://localhost:8080":                     "http://localhost:8080",
		"/srv/Team Notes/v2":                        "/srv/Team Notes/v2",
		`C:\Users\ada`:                              `C:\Users\ada`,
		"eu-west-1":                                 "eu-west-1",
		"repos,issues":                              "repos,issues",
		"db.test:5432":                              "db.test:5432",
		"level=debug":                               "level=debug",
	} {
		seen := h.seenByManager(h.spec(configured([]string{value, "--option=" + value}, "SETTING="+value)))
		if diff := cmp.Diff([]string{"npx", "-y", "acme2mcp@1.0.0", want, "--option=" + want, "SETTING=" + want}, slices.Concat(seen.Command, seen.Env)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", value, diff)
		}
		h.must(h.deny(seen.ID, mac))
	}
	seen := h.seenByManager(h.spec(configured([]string{"--pass", "sesame", "--no-auth", "notes"}, "DB_PW=sesame")))
	if got := fmt.Sprint(seen.Command[3:], seen.Env); got != "[--pass [secret] --no-auth notes] [DB_PW=[secret]]" {
		t.Errorf("plain values under secret names are shown as %s", got)
	}
}

func TestARequestAlwaysNamesItsImage(t *testing.T) {
	h := newHarness(t)
	const image = "images.test/acme/k8s2mcp:1.2.0"
	seen := h.seenByManager(h.spec(command("docker run -i --rm -e MODE=x7k2p9 -v /srv/x7k2p9:/data --name notes "+image)), "arg.9")
	if got := strings.Join(seen.Command, " "); got != "docker run -i --rm -e MODE=[secret] -v [secret] --name [secret] "+image {
		t.Errorf("it is shown as %s", got)
	}
	closed, err := h.Requests.Deny(t.Context(), seen.ID, mac, "")
	if h.must(err); strings.Join(closed.Command, " ") != "docker "+image {
		t.Errorf("it is remembered as %s", closed.Command)
	}
}

func TestAHostedServersRequestAlwaysNamesItsHost(t *testing.T) {
	h := newHarness(t)
	hosted := func(url string) install.Spec {
		return h.spec(registry.Candidate{Name: "crm", Remote: &registry.Remote{URL: registry.Literal(url)}})
	}
	for url, want := range map[string]string{
		"https://x7k2p9.test/v1/mcp":        "https://x7k2p9.test/v1/mcp",
		"https://x7k2p9.test/u7f3a/mcp":     "https://x7k2p9.test/...",
		"https://x7k2p9.test/mcp?team=acme": "https://x7k2p9.test/...",
	} {
		if got := h.seenByManager(hosted(url)).URL; got != want {
			t.Errorf("%s is shown as %s", url, got)
		}
	}
	if got := h.seenByManager(hosted("https://crm.test/sesame"), "url").URL; got != "https://crm.test/..." {
		t.Errorf("a marked address is shown as %s", got)
	}
}

func TestAMarkedValueIsHiddenEverywhereAndStillInstalled(t *testing.T) {
	h := newHarness(t)
	h.Planner.Reach = func(record server.Record) (reach sandbox.Reach) {
		reach.Network = sandbox.Network{Limited: true, Hosts: []string{"api.test"}}
		for _, typed := range record.Command.Typed {
			if host, isURL := strings.CutPrefix(typed.Reveal(), "https://"); isURL {
				reach.Network.Hosts = append(reach.Network.Hosts, host)
			} else if strings.HasPrefix(typed.Reveal(), "/") {
				reach.Folders = append(reach.Folders, typed.Reveal())
				reach.Withheld = append(reach.Withheld, sandbox.Withheld{Path: typed.Reveal() + "/logins"})
			}
		}
		return reach
	}
	c := configured([]string{"--team=sesame"}, "AGAIN=sesame")
	values := registry.Values{"OPEN": secret.New("/srv/open"), "CLOSED": secret.New("/srv/sesame"), "HOOK": secret.New("https://sesame.test")}
	for _, name := range []string{"OPEN", "CLOSED", "HOOK"} {
		c.Command.Env = append(c.Command.Env, registry.Setting{Name: name, Value: registry.Template{c.AddInput(registry.Input{Name: name})}})
	}
	spec, err := h.Planner.NewSpec(t.Context(), install.Order{Agent: agent.Default, Candidate: c, Values: values})
	h.must(err)

	for _, name := range []string{"env.TYPO", "arg.1", "arg.2"} { // The last two are a flag and the package.
		_, err = h.Requests.File(t.Context(), spec, mia, name)
		h.refuses(err, "arg.3, env.AGAIN")
	}
	seen := h.seenByManager(spec, "arg.3", "env.CLOSED", "env.HOOK")
	if text := string(rawjson.Encode(seen)); strings.Contains(text, "sesame") {
		t.Errorf("a manager sees %s", text)
	}
	if got := fmt.Sprint(seen.Reach.Folders, seen.Reach.Network.Hosts); got != "[/srv/open [secret]] [api.test [secret]]" {
		t.Errorf("it is said to reach %s", got)
	}
	h.must(h.approve(seen.ID, ada))
	if got := h.servers()[0].Command.Getenv("CLOSED"); got != "/srv/sesame" {
		t.Errorf("it is installed with %q", got)
	}
}

// fillTexts sets every string in a value, and gives each list one item.
func fillTexts(v reflect.Value, text string) {
	switch kind := v.Kind(); {
	case v.Type() == reflect.TypeFor[string]():
		v.SetString(text)
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fillTexts(v.Index(0), text)
	case kind == reflect.Struct:
		for _, field := range v.Fields() {
			fillTexts(field, text)
		}
	}
}

func TestNoFieldOfAReachRepeatsAHiddenValue(t *testing.T) {
	h := newHarness(t)
	h.Planner.Reach = func(record server.Record) (reach sandbox.Reach) {
		fillTexts(reflect.ValueOf(&reach).Elem(), record.Command.Getenv("PLACE"))
		return reach
	}
	spec := h.spec(configured(nil, "PLACE=/srv/sesame"))
	if diff := cmp.Diff(spec.Reach, h.seenByManager(spec).Reach); diff != "" {
		t.Errorf("with nothing hidden (-given +shown):\n%s", diff)
	}
	if text := string(rawjson.Encode(h.seenByManager(spec, "env.PLACE"))); strings.Contains(text, "sesame") {
		t.Errorf("a manager sees %s", text)
	}
}

func TestAClosedRequestKeepsNoValue(t *testing.T) {
	for name, closeIt := range map[string]func(h *harness, id string){
		"denied":    func(h *harness, id string) { h.must(h.deny(id, mac)) },
		"installed": func(h *harness, id string) { h.must(h.approve(id, ada)) },
		"expired":   func(h *harness, _ string) { h.now = h.now.Add(install.RequestTTL) },
		"closed by the first version": func(h *harness, id string) {
			h.must(h.config.Vault.Update(h.t.Context(), func(tx vault.Tx) error {
				r, _, _ := storedRequests.Get(tx, id)
				r.State = install.Denied
				return storedRequests.Put(tx, id, r)
			}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t)
			h.Planner.Reach = func(server.Record) sandbox.Reach { return sandbox.Reach{Folders: []string{"/srv/sesame"}} }
			id := h.seenByManager(h.spec(configured([]string{"/srv/sesame"}, "TEAM=sesame"))).ID
			closeIt(h, id)
			seen, err := h.Requests.Find(t.Context(), mac, id)
			if h.must(err); fmt.Sprint(seen.Command, seen.Env) != "[npx acme2mcp@1.0.0] [TEAM]" {
				t.Errorf("it is remembered as %v %v", seen.Command, seen.Env)
			}
			h.must(h.config.Vault.View(t.Context(), func(tx vault.Tx) error {
				stored, _, err := storedRequests.Get(tx, id)
				if text := string(rawjson.Encode(stored)); strings.Contains(text, "sesame") {
					t.Errorf("the store has %s", text)
				}
				return err
			}))
		})
	}
}
