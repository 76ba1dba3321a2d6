package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// Program is a command line that is about to be started.
type Program struct {
	Path      string
	Args, Env []string
	Dir       string
}

// Layout is a spec on this machine at this moment: every rule's path exists and is free of links.
type Layout struct {
	Spec
	// Program is what to start. Its Dir exists, but may be hidden.
	Program Program
	// Pins are the files, folders and links that must keep their names.
	Pins []string
	// Links lie in hidden folders, on the way to something visible.
	Links []Link
	// InHome are the user's paths that the program should also find through its own HOME.
	InHome []string
	// Listed are hidden folders in which an interpreter looks for modules.
	Listed []string
	// NoNewFiles is for the sandbox to fill: the writable folders in which it allows no new file.
	NoNewFiles []string

	temp string
}

// resolvedRule is a rule together with its resolved path.
type resolvedRule struct {
	Rule
	resolvedPath
}

func (p resolvedRule) resolved() Rule {
	p.Path = p.end
	return p.Rule
}

func (p resolvedRule) isVisible() bool { return p.Access.Visible() && !p.AtMost }

// Layout fits a spec to the disk as it is now, and to a program. Unless the spec is
// unconfined, temp is an empty folder that becomes the program's TMPDIR.
func (h Host) Layout(spec Spec, program Program, temp string) (Layout, error) {
	m, layout := h.view(), Layout{Spec: spec, Program: program, temp: temp}
	wanted := slices.Clone(spec.Rules)
	if !spec.Unconfined { // This search is slow, and here it runs while the sandbox's own processes start.
		wanted = append(m.hideRootsFiles(spec.named), wanted...)
	}
	wanted.add(Rule{Access: Writable, Exempt: true}, temp)
	rules, err := m.resolveRules(wanted)
	if err != nil {
		return layout, err
	}
	layout.Rules = nil
	for _, p := range rules {
		if !p.AtMost {
			layout.Rules = append(layout.Rules, p.resolved())
		}
	}
	if layout.Program.Dir, err = m.workingDir(layout); err != nil {
		return layout, err
	}
	if !path.IsAbs(program.Path) {
		layout.Program.Path = layout.Program.Dir + "/" + program.Path
	}
	if !spec.Unconfined {
		rules = append(rules, m.addProgramRules(&layout)...)
	}
	for _, p := range rules {
		if p.AtMost {
			layout.Rules.Narrow(p.resolved())
		}
	}
	if layout.Rules.At(m.resolve(layout.Program.Path)) == Secret {
		return layout, fmt.Errorf("%s lies in Toolgate's home, which is hidden from it: move it to the workspace or elsewhere", program.Path)
	}
	layout.Pins, layout.Links = pinsAndLinks(layout.Rules, rules)
	if !spec.Unconfined {
		layout.Pins = append(layout.Pins, m.fileLinks(layout)...)
		layout.Program.Args, layout.Program.Env = m.arguments(layout), m.environment(layout, temp)
	}
	return layout, nil
}

// addProgramRules makes the program's own files readable, unless they are secret or hold logins.
func (m hostView) addProgramRules(layout *Layout) (shown []resolvedRule) {
	tools, sources := m.programAndSourceFiles(*layout)
	// What a profile's variable names needs no link, which would keep the server from writing to its own folder of that name.
	layout.InHome = slices.DeleteFunc(m.pathsInHome(layout.given), func(name string) bool {
		return slices.ContainsFunc(layout.env, func(entry string) bool { return strings.HasSuffix(entry, "="+name) })
	})
	for i, name := range slices.Concat(tools, sources) {
		r, err := m.walk(name)
		access := layout.Rules.At(r.end)
		if err != nil || access == Secret || !access.Visible() && (m.needsAgreement(name) != "" || m.linksOutside(name)) {
			continue
		}
		p := resolvedRule{Rule{Access: ReadOnly}, r}
		if shown = append(shown, p); access.Visible() {
			continue
		}
		if layout.Rules = append(layout.Rules, p.resolved()); i < len(tools) {
			layout.InHome = append(layout.InHome, m.pathsInHome([]string{name})...)
		} else if folder := path.Dir(r.end); isScript(name) && m.mayBeProject(folder) && !slices.Contains(layout.Listed, folder) {
			layout.Listed = append(layout.Listed, folder)
		}
	}
	return shown
}

// linksOutside reports whether a program's folder, such as its node_modules, is a link to
// elsewhere. A server that could write there once may have made that link.
func (m hostView) linksOutside(name string) bool {
	parent := m.resolve(path.Dir(name))
	return m.isFolder(name) && !Contains(parent, m.resolve(name)) && parent != m.resolve(m.UserHome)
}

// programAndSourceFiles lists the program's toolchain with the certificates that it trusts, and its source.
func (m hostView) programAndSourceFiles(layout Layout) (tools, sources []string) {
	searchPath := getenv(layout.Program.Env, "PATH")
	code, texts := append([]string{layout.Program.Path}, layout.code...), slices.Clone(layout.programs)
	for _, script := range code {
		text := m.shellText(script)
		// A script that a server could have written, or that came in a package, must not make other paths readable.
		if rule := layout.Rules.ruleAt(m.resolve(script)); rule.Access != Writable && !rule.Exempt && !strings.Contains(m.resolve(script), "/node_modules/") {
			code = append(code, m.execTargets(text)...)
		}
		texts = append(texts, text)
	}
	programs := slices.Concat(code, layout.given)
	for _, name := range programNames(texts) {
		if found := m.lookPath(name, searchPath); !m.inSystem(m.resolve(found)) || !m.inSystem(found) {
			programs = append(programs, found)
		}
	}
	for _, program := range programs {
		tools = append(tools, m.programFiles(program, searchPath, layout.Rules)...)
	}
	for folder := range strings.SplitSeq(searchPath, ":") {
		if layout.wholePath && m.mayBeProject(folder) {
			tools = slices.Concat(tools, []string{folder}, m.installation(folder+"/program"), m.linkedPrograms(folder, searchPath, layout.Rules))
		}
	}
	for _, entry := range layout.Program.Env {
		name, value, _ := strings.Cut(entry, "=")
		if (namesCertificates(name) || name == "LD_LIBRARY_PATH") && !slices.Contains(layout.kept, name) {
			tools = append(tools, strings.Split(value, ":")...)
		}
	}
	for _, script := range code {
		if r, err := m.walk(script); err == nil && layout.Rules.At(r.end) != Writable && !m.inSystem(script) {
			sources = append(sources, m.sourceFiles(script)...)
		}
	}
	return tools, sources
}

// linkedPrograms names the installations that the links in a folder of the user's lead to, as pipx's do.
func (m hostView) linkedPrograms(folder, searchPath string, rules Rules) (paths []string) {
	if !Contains(m.UserHome, folder) || rules.At(m.resolve(folder)) == Writable {
		return nil
	}
	entries, _ := m.list(folder)
	for _, e := range entries {
		if name := path.Join(folder, e.Name()); e.Type()&fs.ModeSymlink != 0 && !Contains(path.Dir(folder)+"/lib", m.resolve(name)) && path.Dir(m.resolve(name)) != folder {
			paths = append(paths, m.programFiles(name, searchPath, rules)...)
		}
	}
	return paths
}

// pathsInHome picks the paths that lie in the user's home. For the home itself it returns the visible entries.
func (m hostView) pathsInHome(paths []string) (found []string) {
	for _, name := range paths {
		switch {
		case m.resolve(name) == m.resolve(m.UserHome):
			entries, _ := m.list(name)
			for _, e := range entries {
				if e.Name()[0] != '.' && e.Name() != "Library" {
					found = append(found, path.Join(m.UserHome, e.Name()))
				}
			}
		case Contains(m.UserHome, name) && m.exists(name) && !m.isSecret(m.resolve(name)):
			found = append(found, name)
		}
	}
	return found
}

// fileLinks names the links in a program's home to single files that it may write. A
// program that saves by renaming would replace such a link, and leave the file as it was.
func (m hostView) fileLinks(layout Layout) (links []string) {
	for _, name := range layout.InHome {
		inner := slices.ContainsFunc(layout.InHome, func(other string) bool { return other != name && Contains(other, name) })
		if !inner && !m.isFolder(name) && layout.Rules.At(m.resolve(name)) == Writable && layout.home != "" {
			links = append(links, m.resolve(layout.home)+strings.TrimPrefix(name, m.UserHome))
		}
	}
	return links
}

// resolveRules follows each rule's path, and drops the rules that have nothing to act on.
func (m hostView) resolveRules(rules Rules) (kept []resolvedRule, err error) {
	for _, rule := range rules {
		switch r, err := m.walk(rule.Path); {
		case err == nil && r.end == "/" && !rule.Access.Visible(): // some accounts have it for their home
		case err == nil && r.end == "/dev/null" && rule.Path != r.end: // where people link the files that they want empty
		case err == nil:
			kept = append(kept, resolvedRule{rule, r})
		case errors.Is(err, fs.ErrPermission) && (rule.AtMost || rule.Access == Secret):
			// The program may have closed the folder on the way, to open it again once it has started without the rule.
			rule.AtMost, rule.Access = true, max(rule.Access, Hidden)
			kept = append(kept, resolvedRule{rule, r})
		case rule.Access == Secret && !errors.Is(err, fs.ErrNotExist):
			return nil, err
		}
	}
	for _, secret := range kept {
		for _, p := range kept {
			if secret.Access == Secret && p.isVisible() && Contains(secret.end, p.end) && !m.isExempted(kept, p, secret) {
				return nil, fmt.Errorf("%s leads into %s, which must stay hidden: name another folder", p.Path, secret.Path)
			}
		}
	}
	return kept, nil
}

// isExempted reports whether an exempt rule, which may be p itself, allows what p does.
func (m hostView) isExempted(rules []resolvedRule, p, secret resolvedRule) bool {
	return slices.ContainsFunc(rules, func(other resolvedRule) bool {
		// The exempt rule must name, link for link, a place inside the secret: a
		// link that a program has made must not open it at the next start.
		inside := strings.TrimPrefix(other.end, secret.end)
		prefix, spelled := strings.CutSuffix(other.Path, inside)
		return other.Exempt && other.Access >= p.Access && Contains(other.end, p.end) && Contains(secret.end, other.end) &&
			inside != "" && spelled && m.resolve(prefix) == secret.end
	})
}

func pinsAndLinks(rules Rules, all []resolvedRule) (pins []string, links []Link) {
	for _, p := range all {
		for _, name := range p.names {
			if p.Fixed && name != "/" && !Contains("/proc", name) && rules.Around(name) == Writable {
				pins = append(pins, name)
			}
		}
		for _, link := range p.links {
			if p.isVisible() && !rules.Around(link.Path).Visible() && !slices.Contains(links, link) {
				links = append(links, link)
			}
		}
	}
	slices.Sort(pins)
	return slices.Compact(pins), links
}

// workingDir never lets a program inherit a folder, which could lead to what is hidden.
func (m hostView) workingDir(layout Layout) (string, error) {
	usable := func(dir string) bool { return m.isFolder(dir) && layout.Rules.At(m.resolve(dir)) != Secret }
	switch named := layout.Program.Dir; {
	case usable(cmp.Or(named, layout.dir)):
		return m.resolve(cmp.Or(named, layout.dir)), nil
	case named != "":
		return "", fmt.Errorf("its working directory %s is missing or hidden from it: choose one that it may reach", named)
	case usable(layout.home):
		return m.resolve(layout.home), nil
	}
	return "/", nil
}

// locationVariables tell a program where to keep its own files, or how to reach the
// user's session. Without them it uses its private home.
const locationVariables = `XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME XDG_CACHE_HOME XDG_RUNTIME_DIR NPM_CONFIG_CACHE NPM_CONFIG_PREFIX
	UV_CACHE_DIR UV_TOOL_DIR UV_TOOL_BIN_DIR PIPX_HOME DENO_DIR GOPATH CARGO_HOME DISPLAY WAYLAND_DISPLAY XAUTHORITY ` + ProjectVariables

// environment leaves out the inherited variables that lead to hidden places, and
// gives the program its own home and temporary folder.
func (m hostView) environment(layout Layout, temp string) (env []string) {
	own := strings.NewReplacer("$HOME", layout.home, "$TMPDIR", temp)
	added := []string{"HOME=" + layout.home, "TMPDIR=" + temp}
	for _, entry := range layout.env {
		added = append(added, own.Replace(entry))
	}
	for _, entry := range layout.Program.Env {
		name, value, _ := strings.Cut(entry, "=")
		hidden := path.IsAbs(value) && !strings.Contains(value, ":") && !layout.Rules.At(m.resolve(value)).Visible()
		switch inherited := value == m.Getenv(name) && !slices.Contains(layout.kept, name); {
		case !inherited:
			env = append(env, name+"="+m.expandHome(value))
		case name == "PATH", !hidden && !inList(strings.ToUpper(name), locationVariables) && getenv(added, name) == "":
			env = append(env, entry)
		}
	}
	for _, entry := range added {
		if name, _, _ := strings.Cut(entry, "="); getenv(env, name) == "" {
			env = append(env, name+"="+getenv(added, name)) // the last of a name
		}
	}
	return env
}

// arguments spells out the user's home where "~" stands for it, and adds those of the server's profile.
func (m hostView) arguments(layout Layout) []string {
	args := slices.Clone(layout.Program.Args)
	for i, arg := range args {
		flag, value, assigned := strings.Cut(arg, "=")
		if args[i] = m.expandHome(arg); assigned && strings.HasPrefix(flag, "-") {
			args[i] = flag + "=" + m.expandHome(value)
		}
	}
	return append(args, layout.args...)
}

func namesCertificates(variable string) bool {
	return inList(strings.ToUpper(variable), `SSL_CERT_FILE SSL_CERT_DIR NIX_SSL_CERT_FILE NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE
		GIT_SSL_CAINFO PIP_CERT NPM_CONFIG_CAFILE DENO_CERT CODEX_CA_CERTIFICATE`)
}

func getenv(env []string, name string) (value string) {
	for _, entry := range env {
		if rest, found := strings.CutPrefix(entry, name+"="); found {
			value = rest
		}
	}
	return value
}
