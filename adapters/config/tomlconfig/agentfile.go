package tomlconfig

import (
	"errors"
	"path/filepath"
	"regexp"
	"regexp/syntax"
	"strings"

	"github.com/toolgate/toolgate/core/agent"
)

const (
	inCapabilities section = "under [capabilities]"
	inRedaction    section = "under [redaction]"
	inRun          section = "under [run]"
	inOpenAI       section = "under [openai]"
	inLimits       section = "under [limits]"
	inRule         section = "in a rule"
	inCondition    section = "in a condition"
	inPattern      section = "in a pattern"
)

const (
	maxPatternName = 32
	// mostCalls bounds the memory of a limit, which keeps the time of each call.
	mostCalls = 1_000_000
)

func agentSchema() schema {
	return schema{
		topLevel:       {"workspace", "runtime", "pinning", "isolation", "writable", "readable", "capabilities", "redaction", "run", "openai", "tool_search", "limits"},
		inLimits:       {"calls_per_second", "calls_per_minute", "calls_per_hour"},
		inCapabilities: {"trusted_read_hint_servers", "tool_effects", "action_rules", "pinning"},
		inRedaction:    {"detect", "patterns", "restore_tools"},
		inRun:          {"timeout", "model", "env", "web_fetch_hosts"},
		inOpenAI:       {"base_url", "allow_private", "max_turns", "request_timeout"},
		inRule:         {"tool", "except", "effect", "when", "verdict"},
		inCondition:    {"field", "op", "value", "all", "any"},
		inPattern:      {"name", "regexp"},

		"in config.toml": {"approvals", "audit", "network", "oauth", "registry", "ttl"},
	}
}

// parse reads the text of an agent.toml.
func (a *Agents) parse(name, text string) (*agent.Agent, error) {
	doc := document{path: a.Path(name), schema: agentSchema()}
	root := doc.parse(text)
	capabilities := root.get("capabilities").table(inCapabilities)
	workspace, err := a.workspace(name, root.get("workspace").text())
	root.get("workspace").check(err)
	settings := &agent.Agent{
		Name:          name,
		Workspace:     workspace,
		Runtime:       word(root.get("runtime"), "claude", "codex", "gemini", "grok", "antigravity", "openai"),
		StrictPinning: readPinning(root.get("pinning"), capabilities.get("pinning")),
		Isolation:     a.readIsolation(root),
		Policy:        readPolicy(capabilities),
		Redaction:     readRedaction(root.get("redaction").table(inRedaction)),
		Run:           readRun(root.get("run").table(inRun), root.get("openai").table(inOpenAI)),
		Limits:        readLimits(root.get("limits").table(inLimits)),
		ToolSearch:    root.get("tool_search").boolean(),
	}
	if doc.err != nil {
		return nil, doc.err
	}
	return settings, nil
}

func readPinning(top, nested node) (strict bool) {
	a, b := word(top, "warn", "strict"), word(nested, "warn", "strict")
	if a != "" && b != "" && a != b {
		nested.fail("pinning has another value on line %d; keep one of the two", top.place.Line)
	}
	return a == "strict" || b == "strict"
}

func (a *Agents) readIsolation(root node) agent.Isolation {
	return agent.Isolation{
		Off:      word(root.get("isolation"), "required", "none") == "none",
		Writable: each(root.get("writable"), a.pathReader("writable")),
		Readable: each(root.get("readable"), a.pathReader("readable")),
	}
}

func (a *Agents) pathReader(key string) func(node) string {
	return func(n node) string {
		folder, err := expandTilde(n.text())
		n.check(err)
		home, err := filepath.Abs(a.home)
		n.check(err)
		if !filepath.IsAbs(folder) {
			n.fail(`%s takes absolute paths, or ones that start with "~/"`, key)
		} else if holds(home, folder) {
			n.fail("%s names part of Toolgate's home, which holds the key and the agent's rules; choose a folder outside it", key)
		}
		return filepath.Clean(folder)
	}
}

func readLimits(table node) agent.Limits {
	calls := func(key string) int { return table.get(key).integer(0, 1, mostCalls) }
	return agent.Limits{PerSecond: calls("calls_per_second"), PerMinute: calls("calls_per_minute"), PerHour: calls("calls_per_hour")}
}

func readRedaction(table node) agent.Redaction {
	return agent.Redaction{
		Detect:       each(table.get("detect"), func(n node) string { return word(n, agent.DetectSecrets, agent.DetectPersonal) }),
		Patterns:     each(table.get("patterns"), readPattern),
		RestoreTools: each(table.get("restore_tools"), readSelector),
	}
}

func readPattern(n node) agent.Pattern {
	n.table(inPattern)
	name, source := n.require("name", "a pattern"), n.require("regexp", "a pattern")
	// The name becomes part of a placeholder.
	if text := name.text(); text == "" || len(text) > maxPatternName || strings.ContainsFunc(text, breaksPlaceholder) {
		name.fail(`a pattern's name is 1 to %d letters, digits, "-" and "_"`, maxPatternName)
	}
	compiled, err := regexp.Compile(source.verbatim())
	if invalid, ok := errors.AsType[*syntax.Error](err); ok {
		source.fail("regexp is not valid RE2: %s", invalid.Code) // the full error quotes what it is meant to hide
	} else if source.check(err); err == nil && compiled.MatchString("") {
		source.fail("regexp matches empty text; make it match at least one character")
	}
	return agent.Pattern{Name: name.text(), Regexp: compiled}
}

func breaksPlaceholder(c rune) bool {
	return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && c != '_' && c != '-'
}
