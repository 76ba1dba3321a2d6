package manifest

import (
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
)

// addCommands turns lines such as `claude mcp add NAME -- COMMAND` into the
// configs that they would write. Codex and Gemini have the same command.
func addCommands(snippet string) (configs []rawjson.Value) {
	for line := range strings.Lines(strings.ReplaceAll(snippet, "\\\n", " ")) {
		_, rest, found := strings.Cut(line, " mcp add")
		if !found || len(line) > maxEntrySize {
			continue
		}
		r := &reading{}
		words := r.split(rest)
		if comment := slices.Index(words, "#"); comment >= 0 {
			words = words[:comment]
		}
		if name, entry := addedEntry(words); entry != nil && r.Installable() {
			configs = append(configs, rawjson.Object{}.With("mcpServers", rawjson.Object{}.With(name, entry).Value()).Value())
		}
	}
	return configs
}

func addedEntry(words []string) (name string, entry rawjson.Value) {
	var positional []string
	var fields, env, headers rawjson.Object
	for len(words) > 0 {
		word := words[0]
		flag, value, assigned := strings.Cut(word, "=")
		words = words[1:]
		if !assigned && len(words) > 0 && slices.Contains(strings.Fields("-e --env -H --header -t --transport -s --scope --url --include-tools --exclude-tools"), flag) {
			value, words = words[0], words[1:]
		}
		switch flag {
		case "--":
			positional, words = append(positional, words...), nil
		case "-e", "--env":
			variable, value, _ := strings.Cut(value, "=")
			env = env.With(variable, rawjson.String(value))
		case "-H", "--header":
			header, value, _ := strings.Cut(value, ":")
			headers = headers.With(header, rawjson.String(strings.TrimSpace(value)))
		case "-t", "--transport":
			fields = fields.With("type", rawjson.String(value))
		case "-s", "--scope", "-json", "--trust":
		case "--include-tools":
			fields = fields.With("includeTools", rawjson.Encode(strings.Split(value, ",")))
		case "--exclude-tools":
			fields = fields.With("excludeTools", rawjson.Encode(strings.Split(value, ",")))
		case "--url":
			positional = append(positional, value)
		default:
			if strings.HasPrefix(word, "-") && len(positional) < 2 {
				return "", nil // what follows may be its value
			}
			positional = append(positional, word)
		}
	}
	switch {
	case len(positional) < 2:
		return "", nil
	case strings.HasPrefix(positional[1], "{"):
		entry, _ = rawjson.Parse([]byte(positional[1]))
		return positional[0], entry
	case strings.Contains(positional[1], "://"):
		return positional[0], fields.With("url", rawjson.String(positional[1])).With("headers", headers.Value()).Value()
	}
	return positional[0], fields.With("command", rawjson.Encode(positional[1:])).With("env", env.Value()).Value()
}
