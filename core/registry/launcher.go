package registry

import (
	"maps"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
)

// launcher is the program that runs one kind of package.
type launcher struct {
	program  string
	baseArgs []Argument
	// redundant are words that repeat baseArgs, or that would keep stdio from working.
	redundant []string
	// from are the flags that name the package when its program has another name.
	from []string
	// switches and valued are its own flags, without and with a value.
	switches, valued []string
}

// launcherOf returns the launcher for a kind of package. Its lists include dangerous
// flags, which must stay among the launcher's options for the scan to see them.
func launcherOf(kind Kind) launcher {
	switch kind {
	case NPM:
		return launcher{
			program: "npx", baseArgs: []Argument{Words("-y")},
			redundant: strings.Fields("npx -y --yes run"), from: strings.Fields("--package -p"),
			switches: strings.Fields(`-q --quiet -s --silent --no --no-install --offline --prefer-offline --prefer-online
				--ignore-existing --ignore-scripts --legacy-peer-deps --force --no-audit --no-fund --no-update-notifier`),
			valued: strings.Fields(`--package -p --call -c --registry --cache --prefix --userconfig --globalconfig --loglevel
				--node-options --node-arg -n --shell --script-shell --npm --workspace -w --before --proxy --https-proxy --git`),
		}
	case PyPI:
		return launcher{
			program: "uvx", redundant: strings.Fields("uvx -y run"), from: strings.Fields("--from"),
			switches: strings.Fields(`-q --quiet -n --no-cache -U --upgrade --refresh --reinstall --isolated --offline --native-tls
				--no-index --no-config --no-build --no-progress --managed-python --no-managed-python --compile-bytecode`),
			valued: strings.Fields(`--from --with -w --with-editable --with-requirements --python -p --index --index-url -i
				--default-index --extra-index-url --find-links -f --index-strategy --constraints -c --overrides --env-file
				--prerelease --exclude-newer --refresh-package --directory --project --config-file --cache-dir --allow-insecure-host`),
		}
	case OCI:
		return launcher{
			program: "docker", baseArgs: []Argument{Words("run", "-i", "--rm")},
			redundant: strings.Fields("docker run -i --interactive --rm -t --tty -it -ti -d --detach"),
			switches:  strings.Fields("--init --privileged --read-only -P --publish-all -q --quiet --no-healthcheck --oom-kill-disable --use-api-socket"),
		}
	}
	return launcher{}
}

// takesValue reports whether a lone flag of the launcher consumes the next word.
func (l launcher) takesValue(flag string) bool {
	if l.program == "docker" {
		return strings.HasPrefix(flag, "-") && !strings.ContainsAny(flag, "= ") && (len(flag) == 2 || strings.HasPrefix(flag, "--")) &&
			!slices.Contains(l.switches, flag) && !slices.Contains(l.redundant, flag)
	}
	return slices.Contains(l.valued, flag)
}

// owns reports whether a flag is the launcher's rather than the package's.
func (l launcher) owns(flag string) bool {
	if at := strings.IndexAny(flag, "= "); at >= 0 {
		flag = flag[:at]
	}
	return l.program == "docker" || slices.Contains(l.switches, flag) || slices.Contains(l.valued, flag) || strings.HasSuffix(flag, ":registry")
}

// runtimeArguments adds the launcher's options. Publishers also put whole command lines
// and the package's own arguments there. The launcher would take the first word that is
// not its own for the package, so that word and all after it go to the server instead.
func (a *packageBuilder) runtimeArguments(list []fields) {
	behind, wantsProgram := false, false
	for _, argument := range a.pairFlags(list) {
		flag, value := flagOf(argument), argument.word("value")
		switch {
		case behind:
			a.passToServer(argument)
		case (flag == "" || slices.Contains(a.redundant, flag) || slices.Contains(a.from, flag)) && a.namesPackage(value):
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
			a.passToServer(argument)
			behind = flag == ""
		}
	}
}

// pairFlags turns a flag that is given as a word into a named argument, and joins
// one that lacks its value with the word that follows.
func (a *packageBuilder) pairFlags(list []fields) (pairs []fields) {
	for i := 0; i < len(list); i++ {
		argument := list[i]
		if word := argument.word("value"); flagOf(argument) == "" && strings.HasPrefix(word, "-") && !strings.Contains(word, "{") {
			argument = fields{"name": rawjson.String(word), "format": rawjson.String(string(Boolean)), "isrequired": rawjson.Value("true")}
			if name, value, found := strings.Cut(word, "="); found && slices.Contains(a.from, name) && a.namesPackage(value) {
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

func (a *packageBuilder) passToServer(argument fields) {
	a.note("Some runtime arguments are not %s's; they are given to the server.", a.program)
	a.arguments = append(a.arguments, a.argument(argument, true))
}

// namesPackage reports whether word is the package, at any version, and adopts its extras.
func (a *packageBuilder) namesPackage(word string) bool {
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

func (a *packageBuilder) option(argument fields) {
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
	case strings.HasPrefix(value, "~/"): // No shell is there to expand it.
		argument["value"] = rawjson.String("${HOME}" + value[1:])
	}
	if a.takesValue(flag) && argument.text("format") == "" {
		argument["format"] = rawjson.String("string")
	}
	a.options = append(a.options, a.argument(argument, true))
}

// containerVariable turns "-e NAME" and "-e NAME={input}" into variables, which
// keeps their values off the command line. It reports whether it did.
func (a *packageBuilder) containerVariable(argument fields) bool {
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
