package tomlconfig

import (
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/store/secret"
)

const mostTurns = 10_000

func readRun(run, openai node) agent.Run {
	model := run.get("model")
	if strings.HasPrefix(model.text(), "-") {
		model.fail(`a model's name cannot start with "-"`)
	}
	return agent.Run{
		Timeout:       run.get("timeout").duration(0, time.Second),
		Model:         model.text(),
		Env:           each(run.get("env"), readPassedVariable),
		WebFetchHosts: each(run.get("web_fetch_hosts"), readFetchHost),
		OpenAI:        readOpenAI(openai),
	}
}

func readOpenAI(table node) agent.OpenAI {
	settings := agent.OpenAI{
		AllowPrivate:   each(table.get("allow_private"), node.text),
		MaxTurns:       table.get("max_turns").integer(0, 1, mostTurns),
		RequestTimeout: table.get("request_timeout").duration(0, time.Second),
	}
	if url := table.get("base_url"); url.present() {
		_, err := address.Parse(url.text())
		url.check(err)
		settings.BaseURL = secret.New(url.text())
	}
	return settings
}

func readPassedVariable(n node) string {
	name := n.text()
	switch {
	case name == "" || strings.ContainsFunc(name, breaksPlaceholder):
		n.fail(`env takes the names of variables without their values, such as "GH_HOST"`)
	case strings.HasPrefix(strings.ToUpper(name), "TOOLGATE_"):
		n.fail("a runtime gets none of Toolgate's own variables; take %s out of env", name)
	}
	return name
}

// readFetchHost admits nothing that could end the permission rule that the host is put in.
func readFetchHost(n node) string {
	host := strings.ToLower(n.text())
	for label := range strings.SplitSeq(host, ".") {
		if label == "" || strings.ContainsFunc(label, breaksPlaceholder) {
			n.fail(`web_fetch_hosts takes bare host names, such as "docs.example.com"`)
		}
	}
	return host
}
