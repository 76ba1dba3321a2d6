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

// fenced returns the content of Markdown's fenced blocks, also within lists and
// quotations, without the lines of dots that stand for the rest of a file.
func fenced(markdown string) (snippets []string) {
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
			snippet.WriteString(margin[strings.LastIndexByte(margin, '>')+1:] + line + "\n") // YAML needs its indentation
		}
	}
	if fence != "" {
		snippets = append(snippets, snippet.String())
	}
	return snippets
}

// readSnippets falls back on commands that add a server only if there is no config.
func readSnippets(snippets []string) ([]Server, error) {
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
		if servers, err := merged(documents); servers != nil || err != nil {
			return servers, err
		}
	}
	return nil, broken
}

// merged takes a README as somebody else's text wherever it lies, so it reaches
// neither the environment nor any folder. A snippet that runs the same thing as
// an earlier one is dropped, and one that has its name is an alternative.
func merged(documents []rawjson.Value) (servers []Server, err error) {
	seen := map[string]bool{}
	for _, document := range documents {
		found, _ := readDocument(document, Options{Syntax: Dollars}) // an error is an example of something else
		for _, s := range found {
			line := cmp.Or(s.line(), s.Name)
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
	if document, err := configtext.JSON(enclose(snippet)); err == nil {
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
	case s.Command != nil && isName(programName(s.Command.Program)):
		return programName(s.Command.Program)
	}
	return "other"
}

// line is what a server runs or reaches, without what differs between two
// spellings of one example: the names of inputs, "-y" and "@latest".
func (s Server) line() string {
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

// subject is the host or the package that a server is known by.
func (s Server) subject() string {
	shown := s.Display(nil)
	if _, rest, found := strings.Cut(shown.URL, "://"); found {
		host, _, _ := strings.Cut(rest, "/")
		return host
	}
	at := slices.IndexFunc(shown.Args, func(word string) bool {
		return len(word) > 3 && consistsOf(word[:1], "@"+letters) && word != strings.ToUpper(word)
	})
	if at < 0 || !slices.Contains(launchers(), programName(shown.Command)) {
		return programName(shown.Command)
	}
	name := shown.Args[at][1:]
	return shown.Args[at][:1+strings.IndexAny(name+"@", "@=:")]
}
