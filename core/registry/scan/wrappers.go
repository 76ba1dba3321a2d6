package scan

import (
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

// wrapperGrammar knows the programs that only start the command after them.
func wrapperGrammar(name string) (grammar, bool) {
	switch name {
	case "nohup", "exec", "command", "busybox", "toybox", "winpty", "unbuffer", "tini", "dumb-init", "corepack":
		return grammar{}, true
	case "timeout", "gtimeout":
		return grammar{switches: "--foreground --preserve-status -v --verbose", valued: "-k --kill-after -s --signal"}, true
	case "nice", "ionice":
		return grammar{valued: "-n --adjustment -c --class"}, true
	case "stdbuf":
		return grammar{valued: "-i -o -e --input --output --error"}, true
	case "setsid", "time", "caffeinate":
		return grammar{switches: "-d -i -p -s -w --wait"}, true
	case "flock", "taskset", "chrt":
		return grammar{switches: "-n -x -s --nonblock"}, true
	}
	return grammar{}, false
}

func (s *scanner) wrapper(name string, args []string) {
	g, _ := wrapperGrammar(name)
	_, rest, ok := s.options(name, g, args)
	if len(rest) > 0 && inList(name, "timeout gtimeout flock taskset chrt") {
		rest = rest[1:] // The first operand is a duration, a file, a mask or a priority.
	}
	if ok {
		s.checkProgram(rest)
	}
}

func (s *scanner) env(name string, args []string) {
	_, rest, ok := s.options(name, grammar{
		switches: "-i --ignore-environment", valued: "-u --unset",
		refused: map[Rule]string{Shell: "-S --split-string", PackageSource: "-P"},
	}, args)
	for ; len(rest) > 0 && strings.Contains(rest[0], "="); rest = rest[1:] {
		variable, value, _ := strings.Cut(rest[0], "=")
		s.variable(server.Variable{Name: variable, Value: secret.New(value)})
	}
	switch {
	case !ok:
	case name == "cross-env":
		s.checkThroughShell(name, rest, posixSyntax)
	default:
		s.checkProgram(rest)
	}
}

// The characters that a shell would interpret, where the words pass through one.
const (
	windowsSyntax = "&|<>^\"\r\n"
	posixSyntax   = "&|<>;$`\"'\\(){}*?\r\n"
)

// cmd allows only "cmd /c PROGRAM ...", which is how Windows starts npx.
func (s *scanner) cmd(name string, args []string) {
	for len(args) > 0 && inList(strings.ToLower(args[0]), "/d /s /q") {
		args = args[1:]
	}
	if len(args) < 2 || !strings.EqualFold(args[0], "/c") {
		s.block(Shell, "cmd runs whatever commands it is given")
		return
	}
	words := args[1:]
	if hasDrive(words[0]) && len(words) == 1 && strings.Contains(words[0], " ") {
		s.block(Unreadable, "the scan cannot tell where the program's path ends in cmd's command")
		return
	}
	if !hasDrive(words[0]) {
		words = slices.Concat(strings.FieldsFunc(words[0], func(r rune) bool { return r == ' ' || r == '\t' }), words[1:])
	}
	// These end a program's name for cmd, and a pair of % reads a variable.
	if len(words) > 0 && (strings.ContainsAny(words[0], ",;=@") || !hasDrive(words[0]) && strings.ContainsAny(words[0], "/(")) ||
		strings.Count(strings.Join(words, ""), "%") > 1 {
		s.block(Shell, "cmd is given more than a plain command")
		return
	}
	s.checkThroughShell(name, words, windowsSyntax)
}

func (s *scanner) wsl(name string, args []string) {
	options, rest, ok := s.options(name, grammar{
		switches: "-e --exec", valued: "-d --distribution --cd", last: "-e --exec",
		refused: map[Rule]string{Privilege: "-u --user --system"},
	}, args)
	s.uncertain = true
	switch {
	case !ok:
	case valuesOf(options, "-e --exec") != nil:
		s.checkProgram(rest)
	case len(rest) > 0 && strings.ContainsAny(rest[0], "= \t~["):
		s.block(Shell, "wsl is given more than a plain command")
	default:
		s.checkThroughShell(name, rest, posixSyntax)
	}
}

// checkThroughShell checks words that pass through a shell. It blocks them if the
// shell would interpret any of their characters.
func (s *scanner) checkThroughShell(shell string, words []string, syntax string) {
	if slices.ContainsFunc(words, func(word string) bool { return strings.ContainsAny(word, syntax) }) {
		s.block(Shell, "%s is given more than a plain command", shell)
		return
	}
	s.inShell = true
	s.checkProgram(words)
}

func hasDrive(file string) bool {
	return len(file) >= 2 && file[1] == ':' && consistsOf(strings.ToLower(file[:1]), lowerCase) &&
		(len(file) == 2 || file[2] == '/' || file[2] == '\\')
}
