package manifest

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/configtext"
)

// fencedBlocks returns the content of Markdown's fenced blocks, also within lists and
// quotations, without the lines of dots that stand for the rest of a file.
func fencedBlocks(markdown string) (snippets []string) {
	var fence string
	var snippet strings.Builder
	for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(markdown)) {
		margin := line[:len(line)-len(strings.TrimLeft(line, "> \t"))]
		line = strings.TrimSpace(line[len(margin):])
		switch opening := strings.TrimLeft(line, "-*.) "+digits); {
		case fence == "" && (strings.HasPrefix(opening, "```") || strings.HasPrefix(opening, "~~~")):
			if info := strings.TrimLeft(opening, opening[:1]); !strings.Contains(info, "`") {
				fence = opening[:len(opening)-len(info)]
			}
		case fence == "":
		case strings.HasPrefix(line, fence) && consistsOf(line, fence[:1]):
			snippets, fence = append(snippets, snippet.String()), ""
			snippet.Reset()
		case line != "" && strings.Trim(line, ".…,") == "" && line != ",":
		default:
			snippet.WriteString(margin[strings.LastIndexByte(margin, '>')+1:] + line + "\n") // YAML needs its indentation.
		}
	}
	if fence != "" {
		snippets = append(snippets, snippet.String())
	}
	return snippets
}

// readSnippets returns the servers in the configs of a README. If there are none,
// it reads commands such as `claude mcp add`.
func readSnippets(snippets []string, options Options) ([]Server, error) {
	var configs, commands []rawjson.Value
	var broken error
	for i, snippet := range snippets {
		config := decodeSnippet([]byte(snippet))
		if config == nil && broken == nil && (strings.Contains(snippet, `"mcpServers"`) || strings.Contains(snippet, "[mcp_servers.")) {
			broken = fmt.Errorf("its fenced block %d is not valid JSON or TOML; copy it to a file and mend it", i+1)
		}
		configs, commands = append(configs, config), append(commands, addCommands(snippet)...)
	}
	for _, documents := range [][]rawjson.Value{configs, commands} {
		if servers, err := mergeSnippets(documents, options); servers != nil || err != nil {
			return servers, err
		}
	}
	return nil, broken
}

// mergeSnippets returns the servers of several snippets. A README is never trusted, so
// it gets neither the environment nor any folder. A server that runs the same thing as
// an earlier one is dropped, and one with the same name becomes an alternative.
func mergeSnippets(documents []rawjson.Value, options Options) (servers []Server, err error) {
	options = Options{Syntax: Dollars, ParseRelay: options.ParseRelay, Wording: options.Wording}
	seen := map[string]bool{}
	for _, document := range documents {
		found, _ := readDocument(document, options) // A snippet that fails shows something other than a server.
		for _, s := range found {
			line := cmp.Or(s.fingerprint(), s.Name)
			switch at := slices.IndexFunc(servers, func(known Server) bool { return strings.EqualFold(known.Name, s.Name) }); {
			case seen[line]:
			case len(seen) == maxServers:
				return nil, errTooMany
			case at < 0:
				servers = append(servers, s)
			default:
				servers[at].addAlternative(s)
			}
			seen[line] = true
		}
	}
	return servers, nil
}

func decodeSnippet(snippet []byte) rawjson.Value {
	if document, err := configtext.JSON(snippet); err == nil {
		return document
	}
	if document, err := configtext.JSON(addBraces(snippet)); err == nil {
		return document
	}
	document, err := configtext.TOML(snippet)
	if err != nil && looksLikeYAML(snippet) {
		document, _ = configtext.YAML(snippet)
	}
	return document
}

func (s *Server) addAlternative(other Server) {
	s.Way = s.kind()
	other.Name, other.Way = s.Name, other.kind()
	number := 1
	for _, known := range append([]Server{*s}, s.Alternatives...) {
		if known.kind() == other.Way {
			number++
		}
	}
	if number > 1 {
		other.Way += "-" + strconv.Itoa(number)
	}
	s.Alternatives = append(s.Alternatives, other)
}

func (s Server) kind() string {
	switch {
	case s.Remote != nil:
		return "remote"
	case isName(string(s.Origin.Kind)):
		return string(s.Origin.Kind)
	case s.Command != nil && isName(ProgramName(s.Command.Program)):
		return ProgramName(s.Command.Program)
	}
	return "other"
}

// fingerprint sums up what a server runs or reaches. It leaves out what differs
// between two spellings of one example: the names of inputs, "-y" and "@latest".
func (s Server) fingerprint() string {
	var words []string
	if !s.Installable() {
		return ""
	}
	if s.Remote != nil {
		url, _ := s.fill(s.Remote.URL, nil)
		words = append(words, strings.TrimRight(url, "/"), strconv.FormatBool(s.Remote.Bearer != nil), strconv.Itoa(len(s.Remote.Headers)))
	}
	if s.Command != nil {
		words = append(words, s.Command.Program)
		for _, argument := range s.Command.Args {
			if word, _ := s.fill(slices.Concat(argument.Words...), nil); word != "-y" {
				words = append(words, strings.TrimSuffix(word, "@latest"))
			}
		}
		for _, variable := range s.Command.Env {
			words = append(words, variable.Name)
		}
	}
	return strings.Join(words, "\x00")
}

// hostOrPackage is the host or the package that a server is known by.
func (s Server) hostOrPackage() string {
	shown := s.Display(nil)
	if _, rest, found := strings.Cut(shown.URL, "://"); found {
		host, _, _ := strings.Cut(rest, "/")
		return host
	}
	at := slices.IndexFunc(shown.Args, func(word string) bool {
		return len(word) > 3 && consistsOf(word[:1], "@"+letters) && word != strings.ToUpper(word)
	})
	if at < 0 || !slices.Contains(launchers(), ProgramName(shown.Command)) {
		return ProgramName(shown.Command)
	}
	name := shown.Args[at][1:]
	return shown.Args[at][:1+strings.IndexAny(name+"@", "@=:")]
}

// addCommands turns lines such as `claude mcp add NAME -- COMMAND` into the
// configs that they would write. Codex and Gemini have the same command.
func addCommands(snippet string) (configs []rawjson.Value) {
	for line := range strings.Lines(strings.ReplaceAll(snippet, "\\\n", " ")) {
		_, rest, found := strings.Cut(line, " mcp add")
		if !found || len(line) > maxEntrySize {
			continue
		}
		r := &entryParser{}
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
				return "", nil // The flag is unknown, so the next word may be its value.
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
