package manifest

import (
	"slices"
	"strings"
	"unicode"
)

// words returns an entry's program and arguments, in whichever form it has them.
func (r *reading) words() []string {
	command, args := r.entry.Get("command"), r.entry.Get("args")
	words := texts(command)
	switch line := strings.TrimSpace(text(first(command.Get("path"), command))); {
	case line == "":
	case r.isOneWord(line, len(args.Elements()) > 0):
		words = []string{line}
	default:
		words = r.split(line)
	}
	if len(words) == 0 || words[0] == "" {
		return nil
	}
	if args.IsString() {
		words = append(words, r.split(text(args))...)
	}
	list := first(args, command.Get("args"))
	if list.IsObject() || slices.ContainsFunc(list.Elements(), isNested) {
		r.refuse(InvalidEntry, "its args are not a list of strings")
	}
	return r.withoutCmd(append(words, texts(list)...))
}

// isOneWord tells a path with spaces from a command line.
func (r *reading) isOneWord(line string, hasArgs bool) bool {
	words := strings.Fields(line)
	switch {
	case len(words) == 1:
		return !strings.ContainsAny(line[:1], `"'`)
	case !strings.ContainsAny(words[0], `/\`) || strings.ContainsAny(words[0], `"'=`):
		return false
	case r.Local != nil && (r.Local.Exists(line) || r.Local.Exists(words[0])):
		return r.Local.Exists(line)
	}
	isArgument := func(word string) bool { return strings.ContainsAny(word[:1], `-/.~@$`) || strings.Contains(word, ":") }
	return !slices.ContainsFunc(words[1:], isArgument) && (hasArgs || strings.ContainsAny(words[len(words)-1], `/\`))
}

// split knows quotes. A backslash escapes only a quote or a space, as it also
// divides the paths of Windows.
func (r *reading) split(line string) (words []string) {
	var word strings.Builder
	var quote rune
	var started, escaped bool
	for i, c := range line + " " {
		switch {
		case escaped:
			escaped = false
			word.WriteRune(c)
		case c == '\\' && quote != '\'' && i+1 < len(line) && strings.ContainsRune(`" `, rune(line[i+1])):
			escaped, started = true, true
		case quote != 0 && c == quote:
			quote = 0
		case quote != 0:
			word.WriteRune(c)
		case c == '"' || c == '\'':
			quote, started = c, true
		case !unicode.IsSpace(c):
			started = true
			word.WriteRune(c)
		case started:
			words, started = append(words, word.String()), false
			word.Reset()
		}
	}
	if quote != 0 {
		r.refuse(InvalidEntry, "its command has a quote that is never closed")
	}
	if slices.ContainsFunc(words, func(w string) bool { return w != "" && strings.Trim(w, "&|;<>2") == "" && w != "2" }) {
		r.refuse(InvalidEntry, "its command line needs a shell: write it as one program with its args")
	}
	return words
}

// withoutCmd drops the `cmd /c` that clients on Windows need to start npx. If
// the shell has more to do than that, it stays for the scan to judge.
func (r *reading) withoutCmd(words []string) []string {
	if len(words) < 3 || programName(words[0]) != "cmd" || !strings.EqualFold(words[1], "/c") ||
		strings.ContainsAny(strings.Join(words, ""), `&|^%"`) || !slices.Contains(launchers(), programName(words[2])) {
		return words
	}
	r.note("`cmd /c` is left out, since Toolgate starts %s by itself", programName(words[2]))
	return words[2:]
}

func launchers() []string {
	return strings.Fields("npx bunx pnpx pnpm yarn npm uvx uv pipx node docker mcp-remote")
}

// programName reads a path of any system.
func programName(program string) string {
	name := strings.ToLower(program[strings.LastIndexAny(program, `/\`)+1:])
	return strings.TrimSuffix(strings.TrimSuffix(name, ".exe"), ".cmd")
}
