package scan

import "strings"

// grammar lists a program's options. An option that is not listed blocks the command,
// since the scan cannot tell whether the next word is its value or the thing to run.
type grammar struct {
	switches, valued string
	// refused options block whatever their value.
	refused map[Rule]string
	// last options are followed by the server's own arguments.
	last string
	// joined lets an unknown --name=value pass.
	joined bool
}

type option struct{ name, value string }

func isOption(word string) bool { return len(word) > 1 && word[0] == '-' }

// options reads the options at the front of args, in every spelling: --name
// value, --name=value, -n value, -nvalue and -abn value. If it blocks, ok is false.
func (s *scanner) options(program string, g grammar, args []string) (found []option, rest []string, ok bool) {
	for len(args) > 0 && isOption(args[0]) {
		word := args[0]
		if args = args[1:]; word == "--" {
			break
		}
		for word != "" {
			var o option
			var joined bool
			o, joined, word = g.first(word)
			if !s.allows(program, g, o.name, joined) {
				return nil, nil, false
			}
			if inList(o.name, g.valued) && !joined && len(args) > 0 {
				o.value, args = args[0], args[1:]
			}
			if found = append(found, o); inList(o.name, g.last) {
				return found, args, true
			}
		}
	}
	return found, args, true
}

// first takes one option off a word. more is what remains of a run of short options such as -abc.
func (g grammar) first(word string) (o option, joined bool, more string) {
	if strings.HasPrefix(word, "--") {
		o.name, o.value, joined = strings.Cut(word, "=")
		if !inList(o.name, "--@* --//*") { // In npm's scopes and addresses, an underscore must stay.
			o.name = strings.ReplaceAll(o.name, "_", "-") // Node accepts either spelling.
		}
		return o, joined, ""
	}
	o.name, more = word[:2], word[2:]
	switch {
	case more == "":
		return o, false, ""
	case more[0] == '=' || inList(o.name, g.valued):
		o.value = strings.TrimPrefix(more, "=")
		return o, true, ""
	}
	return o, false, "-" + more
}

func (s *scanner) allows(program string, g grammar, name string, joined bool) bool {
	for rule, names := range g.refused {
		if inList(name, names) {
			s.block(rule, "%s of %s %s", describeOption(name), program, consequence(rule))
			return false
		}
	}
	if inList(name, g.switches) || inList(name, g.valued) || g.joined && joined && len(name) > len("-x") {
		return true
	}
	s.block(Unreadable, "%s of %s is unknown to the scan", describeOption(name), program)
	return false
}

// describeOption names an option for a message, but only if the name could not be a credential.
func describeOption(name string) string {
	if len(name) == len("-x") && consistsOf(name[1:], alphanumeric) || len(name) <= 24 && consistsOf(name, lowerCase+"-") {
		return "the option " + name
	}
	return "an option"
}

func consequence(rule Rule) string {
	switch rule {
	case InlineCode:
		return "runs code besides the server's own"
	case PackageSource:
		return "brings in another package or another source"
	case HostMount:
		return "opens this machine's files or its container engine"
	case Privilege:
		return "grants extra privileges"
	}
	return "runs a shell command"
}

// valuesOf returns the values of the options with one of these names.
func valuesOf(options []option, names string) (values []string) {
	for _, o := range options {
		if inList(o.name, names) {
			values = append(values, o.value)
		}
	}
	return values
}
