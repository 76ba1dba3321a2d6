package tomlconfig_test

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/adapters/config/tomlconfig"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/store/secret"
)

func TestTheSettingsOfARun(t *testing.T) {
	read := func(text string) (*agent.Agent, error) {
		agents := tomlconfig.NewAgents(t.TempDir())
		write(t, agents.Path("nova"), text)
		return agents.Get("nova")
	}
	got, err := read(`run = { timeout = "20m", model = " small ", env = ["GH_HOST"], web_fetch_hosts = ["Docs.Example.com "] }
openai = { base_url = "http://localhost:11434/v1", allow_private = ["10.0.0.0/8"], max_turns = 9, request_timeout = "1m" }`)
	must(t, err)
	if diff := cmp.Diff(agent.Run{
		Timeout: 20 * time.Minute, Model: "small", Env: []string{"GH_HOST"}, WebFetchHosts: []string{"docs.example.com"},
		OpenAI: agent.OpenAI{BaseURL: secret.New("http://localhost:11434/v1"), AllowPrivate: []string{"10.0.0.0/8"}, MaxTurns: 9, RequestTimeout: time.Minute},
	}, got.Run); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	for text, want := range map[string]string{
		`run.web_fetch_hosts = ["a.com),Bash("]`:  "bare host names",
		`run.web_fetch_hosts = ["https://a.com"]`: "bare host names",
		`run.env = ["TOKEN=hidden"]`:              "without their values",
		`run.env = ["*"]`:                         "without their values",
		`run.env = ["TOOLGATE_HOME"]`:             "none of Toolgate's",
		`run.model = "--yolo"`:                    "cannot start with",
		`openai.model = "small"`:                  "under [run]",
		`openai.max_turns = 0`:                    "from 1 to",
		`openai.base_url = "ftp://a.com/hidden"`:  "base_url",
	} {
		if _, err := read(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hidden") {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
