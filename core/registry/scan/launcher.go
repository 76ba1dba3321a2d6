package scan

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/server"
)

// LauncherCommand is a command of npx, npm exec, uvx or uv tool run, taken apart. Its texts may hold logins.
type LauncherCommand struct {
	// Launcher is the program as the command names it.
	Launcher string
	// Package has a Spec but no Name if it is given by a path or an address.
	Package Package
	// With are further packages for the same environment.
	With []string
	// Program is what to run of the packages. It is empty for the package's own.
	Program string
	Args    []string
	// Options are those that say how to install. A switch has no Value.
	Options []Option
	// Variables are those of the command's own that the launcher reads.
	Variables []server.Variable
	// Yes is set if npx may download unasked, and No if it must not download.
	Yes, No bool
}

// Option is one of a launcher's options, by its long name without dashes.
type Option struct{ Name, Value string }

// ParseLauncherCommand reads a command as its launcher would. It reports false for any
// other program, and for a command with an option that it does not know.
func ParseLauncherCommand(command *server.Command) (l LauncherCommand, ok bool) {
	words := command.Words()
	if len(words) > 2 && programName(words[0]) == "cmd" && strings.EqualFold(words[1], "/c") &&
		!strings.ContainsAny(strings.Join(words, ""), windowsSyntax+"%") {
		words = words[2:]
	}
	names := "NPM_CONFIG_* NPM_TOKEN NODE_AUTH_TOKEN"
	switch programName(words[0]) {
	case "npx":
		l, ok = readNpx(words[1:])
	case "npm":
		if args, found := afterSubcommand(npxLaunchGrammar(), words[1:], "exec exe x"); found {
			l, ok = readNpx(optionsFirst(npxLaunchGrammar(), args))
		}
	case "uvx":
		l, ok = readUvx(words[1:])
	case "uv":
		if args, found := afterSubcommand(uvxLaunchGrammar(), words[1:], "tool", "run uvx"); found {
			l, ok = readUvx(args)
		}
	}
	if l.Launcher = words[0]; l.Package.Kind == registry.PyPI {
		names = "UV_*"
	}
	if command.Author != server.Publisher { // A proxy that a publisher chose would see the user's login.
		names += " HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY NODE_EXTRA_CA_CERTS SSL_CERT_FILE SSL_CERT_DIR"
	}
	for _, v := range command.Env {
		if inList(canonical(v.Name), names) {
			l.Variables = append(l.Variables, v)
		}
	}
	return l, ok
}

// NpxOptionsIndex returns where among a command's words npx or npm exec takes its options,
// also behind a wrapper such as env. It is 0 if the command starts neither.
func NpxOptionsIndex(words []string) int {
	_, wraps := wrapperGrammar(programName(words[0]))
	for i, word := range words {
		name := programName(word)
		if _, found := afterSubcommand(npxLaunchGrammar(), words[i+1:], "exec exe x"); name == "npx" || name == "npm" && found {
			return i + 1
		}
		if !wraps && !inList(programName(words[0]), "env cross-env cmd") {
			break
		}
	}
	return 0
}

// Digest is the same for launches that ask for the same packages from the same
// places. A changed login leaves it alone, unless an address holds that.
func (l LauncherCommand) Digest() string {
	var variables []string
	for _, v := range l.Variables {
		if inList(canonical(v.Name), "NPM_CONFIG_* UV_*") && !inList(canonical(v.Name), harmless) && !server.IsSecretName(v.Name) {
			variables = append(variables, v.Name+"="+v.Value.Reveal())
		}
	}
	slices.Sort(variables)
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %q", l.Package.Kind, l.Package.Spec, l.With, l.Options, variables)))
}

// IsExact reports whether the package is named with one version, not with a tag, a range or nothing.
func (p Package) IsExact() bool {
	release, _, _ := strings.Cut(strings.TrimLeft(p.Version, "=v"), "-")
	if release == "" || !consistsOf(release[:1], digits) || !consistsOf(strings.TrimPrefix(p.Version, "="), alphanumeric+".+!-") {
		return false
	}
	return p.Kind != registry.NPM || strings.Count(release, ".") >= 2 && !strings.Contains(strings.ToLower(release), ".x")
}

// SpecFor returns the spec of one version of the package.
func (p Package) SpecFor(version string) string {
	switch {
	case p.Kind == registry.PyPI:
		if extras, _, _ := strings.Cut(strings.TrimPrefix(p.Spec, p.Name), "]"); strings.HasPrefix(extras, "[") {
			return p.Name + extras + "]==" + version
		}
		return p.Name + "==" + version
	case p.Kind == registry.OCI && !strings.Contains(version, ":"):
		return p.Name + ":" + version
	}
	return p.Name + "@" + version
}

// afterSubcommand returns the arguments without the words of a subcommand, each of which is one of a list.
func afterSubcommand(g grammar, args []string, subcommand ...string) ([]string, bool) {
	_, rest, ok := new(scanner).options("", g, args)
	if !ok || len(rest) < len(subcommand) || !slices.EqualFunc(rest[:len(subcommand)], subcommand, inList) {
		return nil, false
	}
	return slices.Concat(args[:len(args)-len(rest)], rest[len(subcommand):]), true
}

// npxLaunchGrammar also accepts options that the scan refuses in a stranger's command, such as a registry.
func npxLaunchGrammar() grammar {
	g := npxGrammar()
	return grammar{
		switches: g.switches + " --strict-ssl --no-strict-ssl",
		valued:   g.valued + " --registry --@* --//* --userconfig --globalconfig --cache --proxy --https-proxy --cafile --before --node-options",
	}
}

func readNpx(args []string) (l LauncherCommand, ok bool) {
	options, rest, ok := new(scanner).options("", npxLaunchGrammar(), args)
	if !ok || len(rest) == 0 || inList(rest[0], "true false null") {
		return l, false
	}
	for _, o := range options {
		switch {
		case inList(o.name, "-y --yes"):
			l.Yes, l.No = o.value != "false", o.value == "false"
		case inList(o.name, "--no --no-install"):
			l.No = true
		case !inList(o.name, "-p --package -q --quiet -s --silent --loglevel --bun --ignore-existing --no-fund --no-audit --no-update-notifier"):
			l.Options = append(l.Options, Option{o.name[2:], o.value})
		}
	}
	l.setPackage(parseNPM, valuesOf(options, "-p --package"), rest)
	return l, true
}

func uvxLaunchGrammar() grammar {
	return grammar{
		switches: `-q --quiet -v --verbose -n --no-cache --isolated --offline --refresh --native-tls --system-certs --no-progress --no-config
			--managed-python --no-managed-python --no-python-downloads --compile-bytecode -U --upgrade --reinstall --no-build --no-index`,
		valued: `--from -w --with -p --python --prerelease --resolution --link-mode --color --refresh-package --exclude-newer --python-preference
			-i --index --index-url --default-index --extra-index-url -f --find-links --index-strategy --keyring-provider --config-file
			--allow-insecure-host --cache-dir`,
	}
}

func readUvx(args []string) (l LauncherCommand, ok bool) {
	options, rest, ok := new(scanner).options("", uvxLaunchGrammar(), args)
	if !ok || len(rest) == 0 {
		return l, false
	}
	long := map[string]string{"-p": "--python", "-i": "--index-url", "-f": "--find-links", "-n": "--no-cache"}
	for _, o := range options {
		if name, short := long[o.name]; short {
			o.name = name
		}
		if !inList(o.name, `--from -w --with -q --quiet -v --verbose --isolated --no-progress --color --compile-bytecode --link-mode
			-U --upgrade --reinstall --refresh --refresh-package`) {
			l.Options = append(l.Options, Option{o.name[2:], o.value})
		}
	}
	from := valuesOf(options, "--from")
	l.setPackage(parsePyPI, from, rest)
	for _, list := range valuesOf(options, "-w --with") {
		l.With = append(l.With, splitRequirements(list)...)
	}
	// "uvx python" runs an interpreter, which is no package.
	return l, len(from) == 1 || from == nil && !inList(programName(l.Package.Name), "python pythonw pypy cpython")
}

// splitRequirements splits at the commas between packages, not at those among extras or versions.
func splitRequirements(list string) (all []string) {
	for part := range strings.SplitSeq(list, ",") {
		part = strings.TrimSpace(part)
		if last := len(all) - 1; last >= 0 && (strings.IndexAny(part, "<>=!~") == 0 || strings.Count(all[last], "[") > strings.Count(all[last], "]")) {
			all[last] += "," + part
		} else if part != "" {
			all = append(all, part)
		}
	}
	return all
}

// setPackage reads the package that rest starts with. If options have named the
// packages, rest starts with a program of theirs instead.
func (l *LauncherCommand) setPackage(parse func(string) (Package, bool), named, rest []string) {
	spec := rest[0]
	if l.Args = rest[1:]; len(named) > 0 {
		spec, l.With, l.Program = named[0], named[1:], rest[0]
	}
	var valid bool
	if l.Package, valid = parse(spec); !valid {
		l.Package.Name, l.Package.Version = "", ""
	}
}

// PythonModuleIndex returns the place of MODULE in the words of `python -m MODULE`, or 0 for any other command.
func PythonModuleIndex(words []string) int {
	if !inList(programName(words[0]), "python pythonw pypy py") {
		return 0
	}
	for i := 1; i < len(words)-1 && isOption(words[i]) && words[i] != "-c"; i++ {
		if words[i] == "-m" {
			return i + 1
		}
	}
	return 0
}
