package manifest

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/configtext"
)

// switchedOff returns where the server of an entry is switched off, if it is.
func (f file) switchedOff(name string, entry rawjson.Value) (where string) {
	listed := func(names []string) bool {
		return slices.ContainsFunc(names, func(other string) bool {
			return other == name || f.project == "" && geminiName(other) == geminiName(name)
		})
	}
	if entry.Get("disabled").IsTrue() || text(entry.Get("enabled")) == "false" || listed(f.disabled) || f.allowed != nil && !listed(f.allowed) {
		return "the file"
	}
	if f.Syntax == Dollars {
		name = geminiName(name)
	}
	return f.disabledElsewhere[name]
}

// geminiName is a server's name as Gemini compares it.
func geminiName(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

// readDisabledElsewhere returns the servers that the file's client has switched off
// in other files, each with that file's name. One that cannot be read is an error.
func (f file) readDisabledElsewhere() (map[string]string, error) {
	disabled := map[string]string{}
	for _, path := range f.switchFiles() {
		content, err := f.Local.Read(path)
		var document rawjson.Value
		if err == nil && strings.TrimSpace(content) != "" {
			document, err = configtext.JSON([]byte(content))
		}
		if err != nil {
			return nil, fmt.Errorf("%s, which says which servers are switched off: %w", path, err)
		}
		for _, name := range texts(document.Get("disabledMcpjsonServers")) {
			disabled[name] = filepath.Base(path)
		}
		for _, m := range document.Object() {
			if f.Syntax == Dollars && text(m.Value.Get("enabled")) == "false" {
				disabled[geminiName(m.Name())] = filepath.Base(path)
			}
		}
	}
	return disabled, nil
}

// switchFiles names the files in which Gemini switches off any server, and
// Claude Code those of a project's .mcp.json.
func (f file) switchFiles() []string {
	const enablement = "mcp-server-enablement.json"
	switch l := f.Local; {
	case l == nil || l.Read == nil:
		return nil
	case f.Syntax == Dollars:
		return []string{filepath.Join(cmp.Or(l.Getenv("GEMINI_CLI_HOME"), l.Home), ".gemini", enablement), filepath.Join(l.Dir, enablement)}
	case l.Name == ".mcp.json":
		own := cmp.Or(l.Getenv("CLAUDE_CONFIG_DIR"), filepath.Join(l.Home, ".claude"))
		return []string{filepath.Join(own, "settings.json"), filepath.Join(l.Dir, ".claude", "settings.json"), filepath.Join(l.Dir, ".claude", "settings.local.json")}
	}
	return nil
}
