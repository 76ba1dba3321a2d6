package registry

import (
	"maps"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
)

// runtimeArguments sorts what the entry gives the launcher. Publishers put whole
// command lines there, and the package's own arguments: a word that is not the
// launcher's would be taken for the package, so it and all after it move behind.
func (a *assembly) runtimeArguments(list []fields) {
	behind, wantsProgram := false, false
	for _, argument := range a.paired(list) {
		flag, value := flagOf(argument), argument.word("value")
		switch {
		case behind:
			a.moveBehind(argument)
		case (flag == "" || slices.Contains(a.redundant, flag) || slices.Contains(a.from, flag)) && a.namesItself(value):
			a.note("The runtime arguments name the package again; the pinned name is used.")
			wantsProgram, behind = slices.Contains(a.from, flag), a.Origin.Kind == OCI
		case slices.Contains(a.redundant, flag), flag == "" && slices.Contains(a.redundant, value):
		case flag == "-m" && a.Origin.Kind == PyPI:
			a.note("The entry starts a Python module; uvx runs the package's program instead.")
		case flag != "" && a.owns(flag):
			a.option(argument)
		case flag == "" && strings.ContainsAny(value, "@/:") && strings.IndexAny(value, "/.~{") != 0:
			a.refuse(OtherSource, "a runtime argument names another package, %q", value)
		case flag == "" && IsPlainName(value) && (wantsProgram || a.Origin.Kind == PyPI && strings.HasPrefix(value, a.Origin.Identifier+"-")):
			a.executable, behind = value, true
		default:
			a.moveBehind(argument)
			behind = flag == ""
		}
	}
}

// paired turns a flag that is given as a word into a named argument, and joins
// one that lacks its value with the word that follows.
func (a *assembly) paired(list []fields) (pairs []fields) {
	for i := 0; i < len(list); i++ {
		argument := list[i]
		if word := argument.word("value"); flagOf(argument) == "" && strings.HasPrefix(word, "-") && !strings.Contains(word, "{") {
			argument = fields{"name": rawjson.String(word), "format": rawjson.String(string(Boolean)), "isrequired": rawjson.Value("true")}
			if name, value, found := strings.Cut(word, "="); found && slices.Contains(a.from, name) && a.namesItself(value) {
				argument = fields{"name": rawjson.String(name), "value": rawjson.String(value)}
			}
		}
		flag := flagOf(argument)
		if (a.takesValue(flag) || flag == "-m") && argument.text("value", "default") == "" && i+1 < len(list) && flagOf(list[i+1]) == "" {
			i++
			argument = maps.Clone(list[i])
			argument["type"], argument["name"] = rawjson.String("named"), rawjson.String(flag)
		}
		pairs = append(pairs, argument)
	}
	return pairs
}

func (a *assembly) moveBehind(argument fields) {
	a.note("Some runtime arguments are not %s's; they are given to the server.", a.program)
	a.arguments = append(a.arguments, a.argument(argument, true))
}

// namesItself reports whether word is the package, at any version, and adopts its extras.
func (a *assembly) namesItself(word string) bool {
	id := a.Origin.Identifier
	if a.Origin.Kind == OCI {
		image, _, _ := splitImage(strings.ToLower(word))
		return image != "" && strings.TrimPrefix(image, "docker.io/") == strings.TrimPrefix(id, "docker.io/")
	}
	if at := strings.LastIndexByte(strings.Replace(word, "==", "@=", 1), '@'); at > 0 && isVersionText(word[at+1:]) {
		word = word[:at]
	}
	name, extras := cutExtras(word)
	if !strings.EqualFold(name, id) {
		return false
	}
	if extras != "" && a.Origin.Kind == PyPI {
		a.extras = extras
	}
	return true
}

func (a *assembly) option(argument fields) {
	flag, value := flagOf(argument), argument.text("value")
	switch {
	case slices.Contains(a.switches, flag) && (value == "" || value == "true") && argument.text("default") == "":
		a.options = append(a.options, Words(flag))
		return
	case slices.Contains(a.switches, flag) && value == "false":
		return
	case a.Origin.Kind != OCI:
	case (flag == "-e" || flag == "--env") && a.containerVariable(argument):
		return
	case strings.HasPrefix(value, "~/"): // no shell is there to expand it
		argument["value"] = rawjson.String("${HOME}" + value[1:])
	}
	if a.takesValue(flag) && argument.text("format") == "" {
		argument["format"] = rawjson.String("string")
	}
	a.options = append(a.options, a.argument(argument, true))
}

// containerVariable turns "-e NAME" and "-e NAME={input}" into variables, which
// keeps their values off the command line. It reports whether it did.
func (a *assembly) containerVariable(argument fields) bool {
	name, value, assigned := strings.Cut(argument.text("value"), "=")
	if !IsVariableName(name) || assigned && !strings.Contains(value, "{") {
		return false
	}
	variable := maps.Clone(argument)
	variable["name"], variable["value"] = rawjson.String(name), rawjson.String(value)
	delete(variable, "isrepeated")
	a.variable(variable)
	return true
}
