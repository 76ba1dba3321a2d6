package manifest

import (
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/core/configtext"
	"github.com/toolgate/toolgate/core/rawjson"
)

// fenced returns the content of Markdown's fenced blocks, also within lists and
// quotations, without the lines of dots that stand for the rest of a file.
func fenced(markdown string) (snippets []string) {
	var fence string
	var snippet strings.Builder
	for line := range strings.Lines(markdown) {
		line = strings.TrimSpace(strings.TrimLeft(line, "> \t"))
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
			snippet.WriteString(line + "\n")
		}
	}
	if fence != "" {
		snippets = append(snippets, snippet.String())
	}
	return snippets
}

// readSnippets takes a README as somebody else's text wherever it lies, so it
// reaches neither the environment nor any folder.
func readSnippets(snippets []string) (servers []Server, err error) {
	total := 0
	for _, snippet := range snippets {
		found, err := readDocument(decodeSnippet([]byte(snippet)), Options{Syntax: Dollars})
		if total += len(found); total > maxServers {
			return nil, errTooMany
		}
		if err != nil {
			continue // an example of something else
		}
		for _, s := range found {
			s.Path = nil
			servers = merge(servers, s)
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
	document, _ := configtext.TOML(snippet)
	return document
}

// merge takes a snippet with a known name, or one that runs the same thing, as
// the same server. If it differs in how, it is an alternative.
func merge(servers []Server, s Server) []Server {
	line := s.line()
	for i := range servers {
		ways := append([]Server{servers[i]}, servers[i].Alternatives...)
		if slices.ContainsFunc(ways, func(known Server) bool { return known.line() == line }) && line != "" {
			return servers
		}
	}
	at := slices.IndexFunc(servers, func(known Server) bool { return strings.EqualFold(known.Name, s.Name) })
	if at < 0 {
		return append(servers, s)
	}
	servers[at].addAlternative(s)
	return servers
}

func (s *Server) addAlternative(other Server) {
	if s.Way == "" {
		s.Way = s.kind()
	}
	other.Name, other.Way = s.Name, other.kind()
	taken := func(known Server) bool { return known.Way == other.Way }
	for n := 2; taken(*s) || slices.ContainsFunc(s.Alternatives, taken); n++ {
		other.Way = other.kind() + "-" + strconv.Itoa(n)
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
