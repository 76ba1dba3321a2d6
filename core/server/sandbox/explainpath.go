package sandbox

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/server"
)

// This file explains why a server could not read or write a path.

// explainPaths looks at those among a call's arguments and in the text of its failure.
func (x *explanation) explainPaths(text string, arguments []string) {
	earlier, failedWrite, known := len(x.lines), hasAny([]byte(text), writeErrors), slices.Clone(x.Layout.given)
	for _, value := range arguments {
		name := x.asPath(value, "")
		known = append(known, name)
		x.explainPath(name, failedWrite)
	}
	for line := range strings.Lines(text) {
		wrote := hasAny([]byte(line), writeErrors) || strings.Contains(line, "mkdir") // which Node reports as a missing file
		for _, word := range pathInText().FindAllString(line, maxWords) {
			if word = strings.TrimRight(strings.Trim(word, `'"`), ".:"); wrote || !strings.HasPrefix(strings.TrimSpace(line), "at ") {
				here := x.Layout.Program.Dir
				if !wrote || !strings.Contains(word, "/") && !strings.HasPrefix(word, ".") {
					here = ""
				}
				// A word may be only the start of a path that has a space.
				if name := x.asPath(word, here); !slices.ContainsFunc(known, func(whole string) bool { return strings.HasPrefix(whole, name+" ") }) {
					x.explainPath(name, wrote)
				}
			}
		}
		if names := missingProgram().FindStringSubmatch(line); names != nil {
			x.explainProgram(strings.Join(names[1:], ""))
		}
	}
	for _, value := range arguments { // last, since a server may take them from another folder than its own
		if strings.HasPrefix(value, ".") && len(x.lines) == earlier {
			x.explainPath(path.Join(x.Layout.Program.Dir, value), failedWrite)
		}
	}
}

// explainPath explains a path that is out of the server's reach, or read-only if it tried to write.
func (x *explanation) explainPath(name string, wrote bool) {
	if rest, inOwnHome := strings.CutPrefix(name, x.Layout.home+"/"); inOwnHome && wrote && slices.Contains(x.Layout.Pins, name) {
		x.explainSingleFile(path.Join(x.UserHome, rest))
		return
	} else if inOwnHome && !x.exists(name) {
		x.explainMissingInOwnHome(path.Join(x.UserHome, rest))
		return
	}
	r, err := x.walk(name) // after an error it ends at the nearest folder that exists
	rule := x.Layout.Rules.ruleAt(r.end)
	switch missing := x.missingGiven(name, wrote); {
	case missing != "":
		x.add("%s is missing, outside the sandbox too. Put it back, or give the server its new place.", missing)
	case r.end == "/", Contains("/proc", name), err != nil && Contains("/dev", name):
	case rule.Access == Secret, !rule.Access.Visible() && x.isSecret(r.end):
		x.add("%s belongs to Toolgate, and no server is given it.", name)
	case !rule.Access.Visible() && err == nil && slices.ContainsFunc(r.links, func(link Link) bool { return x.Layout.Rules.Around(link.Path) == Writable }):
		x.add("%s leads through a link to %s.", name, r.end)
		x.explainHidden(r.end, r.end, true)
	case !rule.Access.Visible() && err != nil && x.exited && !wrote && x.needsAgreement(r.end) == "" && r.end != x.resolve("/tmp"):
		x.add("%s does not exist, outside the sandbox either. If the server is to make it, %s", name, lowerFirst(x.Remedy(server.Limits{Folders: []string{r.end}})))
	case !rule.Access.Visible():
		x.explainHidden(name, r.end, err == nil)
	case x.Layout.byArguments && slices.Contains(x.Layout.given, name) && !x.isFolder(name):
		x.explainWholeFolders(name)
	case !wrote:
	case rule.Hook:
		x.explainHook(rule.Path)
	case rule.Access == ReadOnly && (rule.Exempt || rule.AtMost):
		x.add("%s is part of a program, which this server may only read. Have it keep its files elsewhere, by its own settings. If it cannot, %s",
			name, lowerFirst(x.Remedy(server.Limits{Unconfined: true})))
	case rule.Access == ReadOnly:
		x.add("this server may only read %s. %s", name, x.Remedy(server.Limits{Folders: []string{x.folderFor(r.end, rule)}}))
	case err == nil && slices.Contains(x.Layout.Pins, r.end):
		x.add("this server cannot move or remove %s, since it holds hooks, settings or something else that the server may not change.", name)
	}
}

// missingGiven returns the path that the user has given the server, that holds name and does not exist.
// An argument counts only if it looks like a folder that the server expects, and not like one that it makes.
func (x *explanation) missingGiven(name string, wrote bool) string {
	given := slices.Clone(x.Reach.Missing)
	for _, arg := range x.Layout.Program.Args {
		if path.IsAbs(arg) && (x.Layout.byArguments || x.exited && !wrote && path.Ext(arg) == "") {
			given = append(given, path.Clean(arg))
		}
	}
	if at := slices.IndexFunc(given, func(folder string) bool { return Contains(folder, name) && !x.exists(folder) }); at >= 0 {
		return given[at]
	}
	return ""
}

// folderFor returns what to give so that a read-only path can be written.
func (x *explanation) folderFor(end string, rule Rule) string {
	if slices.ContainsFunc(x.Reach.ReadFolders, func(name string) bool { return x.resolve(name) == rule.Path }) {
		return rule.Path
	}
	return end
}

// explainHidden explains a path of which nearest exists. That is the path itself if exists is set.
func (x *explanation) explainHidden(name, nearest string, exists bool) {
	reason := x.needsAgreement(nearest)
	beside := slices.IndexFunc(x.Reach.Folders, func(given string) bool { return path.Dir(given) == path.Dir(name) && !x.isFolder(given) })
	switch {
	case !exists && beside >= 0 && isTemporary(path.Base(name), path.Base(x.Reach.Folders[beside])):
		x.explainSingleFile(x.Reach.Folders[beside])
	case !exists && nearest == x.resolve("/tmp"):
		x.add("this server was not given %s. Its temporary folder is %s. %s", name, getenv(x.Layout.Program.Env, "TMPDIR"), x.Remedy(server.Limits{Folders: []string{"/tmp"}}))
	case exists && reason == "" && x.Layout.byArguments && !x.isFolder(name):
		x.explainWholeFolders(name)
	case exists && reason == Logins:
		x.add("this server was not given %s, which %s. %s", name, reason, x.Remedy(server.Limits{ReadFolders: []string{name}}))
	case exists && reason != "":
		x.add("this server was not given %s, which %s. %s", name, reason, x.Remedy(server.Limits{Folders: []string{name}}))
	case exists && isScript(name):
		x.add("this server was not given %s. %s", name, x.Remedy(server.Limits{ReadFolders: []string{cmp.Or(x.projectOf(nearest), name)}}))
	case exists:
		x.add("this server was not given %s. %s", name, x.Remedy(server.Limits{Folders: []string{name}}))
	case reason == WholeHome, reason == Sockets:
		top := name // the first on its way that is missing
		for !x.exists(path.Dir(top)) {
			top = path.Dir(top)
		}
		if top == name && x.Layout.byArguments && path.Ext(name) != "" {
			x.explainWholeFolders(name)
		} else {
			x.add("this server was not given %s, which must exist before it can be given. %s", top, x.Remedy(server.Limits{Folders: []string{top}}))
		}
	default:
		x.add("this server was not given %s. %s", name, x.Remedy(server.Limits{Folders: []string{nearest}}))
	}
}

// explainWholeFolders explains a file to a server that keeps to the folders among its arguments.
func (x *explanation) explainWholeFolders(file string) {
	folder := path.Dir(file)
	if reason := x.needsAgreement(folder); reason != "" {
		x.add("this server takes only whole folders, and %s lies in %s, which %s. Keep the file in one of its folders.", file, folder, reason)
	} else {
		x.add("this server takes only whole folders, and was not given that of %s. %s", file, x.Remedy(server.Limits{Folders: []string{folder}}))
	}
}

// isTemporary reports whether a name looks like that of a file which is to replace another.
func isTemporary(name, other string) bool {
	return strings.Contains(name, other) || strings.Contains(name, "tmp") || strings.HasPrefix(name, "sed")
}

// explainSingleFile explains a failure to save a given file by making another and renaming that.
func (x *explanation) explainSingleFile(name string) {
	x.add("this server was given the file %s, but can make no other beside it, as saving by a rename needs. Keep the file in a folder of its own. If that is %s, %s",
		name, path.Dir(name), lowerFirst(x.Remedy(server.Limits{Folders: []string{path.Dir(name)}})))
}

// replacedLink reports whether the server has put a file of its own in place of a link to a given one.
// Only a sandbox without mounts lets it.
func (e *Explainer) replacedLink() bool {
	if !e.NoNamespaces || len(e.Layout.Pins) == 0 {
		return false
	}
	x := e.newExplanation()
	x.explainReplacedLinks()
	return len(x.lines) > 0
}

func (x *explanation) explainReplacedLinks() {
	for _, name := range x.Layout.Pins {
		if rest, inOwnHome := strings.CutPrefix(name, x.resolve(x.Layout.home)+"/"); inOwnHome && x.lstat(name).err == nil && x.lstat(name).target == "" {
			x.add("this server has saved to %s in its own home folder, and %s is unchanged: copy it there to keep the change.", name, path.Join(x.UserHome, rest))
		}
	}
}

// explainOwnHome explains a call that succeeded on a path which starts with "~", if that led into the server's own home.
func (x *explanation) explainOwnHome(arguments []string) {
	for _, value := range arguments {
		own := x.Layout.home + strings.TrimPrefix(value, "~")
		if strings.HasPrefix(value, "~/") && x.exists(own) && Contains(x.resolve(x.Layout.home), x.resolve(own)) && getenv(x.Layout.Program.Env, "HOME") == x.Layout.home {
			x.add("this server has a home folder of its own, so its %s is %s. For the user's, write %s in full.", value, own, x.expandHome(value))
		}
	}
}

// explainMissingInOwnHome explains a file that the server looked for in its own home, if the user's has it.
func (x *explanation) explainMissingInOwnHome(name string) {
	switch end := x.resolve(name); {
	case !x.exists(name):
	case x.Layout.Rules.At(end).Visible():
		x.add("this server has a home folder of its own, so write %s in full and without \"~\".", name)
	case !x.isSecret(end):
		x.explainHidden(name, end, true)
	}
}

func (x *explanation) explainHook(name string) {
	remedy := x.Remedy(server.Limits{Folders: []string{folderForHook(name)}})
	switch {
	case path.Base(name) == gitHead:
		x.add("this server may not write %s, since a file named HEAD can make Git take its folder for a repository, and run what the files beside it say. "+
			"Use another name. Otherwise, once it exists, %s", name, lowerFirst(remedy))
	case !x.exists(folderForHook(name)):
		x.add("this server may not make %s, since Git or a client would run what that says outside the sandbox. Once it exists, %s", name, lowerFirst(remedy))
	case isGitConfig(name):
		x.add("it keeps %s read-only, since Git runs what that says outside the sandbox, so that file was NOT changed. The rest of the call may have been done. "+
			"If a setting was to change, such as a remote or a branch's upstream, the user can change it themselves. Otherwise, %s", name, lowerFirst(remedy))
	default:
		x.add("it keeps %s read-only, since Git or a client runs what that says outside the sandbox. %s", name, remedy)
	}
}

// folderForHook returns what to give so that a hook can be changed. Git replaces its
// settings by renaming, so it needs the folder.
func folderForHook(hook string) string {
	if repository, _, found := strings.Cut(hook, "/.git/"); found {
		return repository + "/.git"
	}
	return hook
}

func (x *explanation) explainProgram(name string) {
	if found := x.lookPath(name, getenv(x.Layout.Program.Env, "PATH")); found != "" && !x.Layout.Rules.At(x.resolve(found)).Visible() {
		x.add("this server was not given the program %s. %s", found, x.Remedy(server.Limits{ReadFolders: []string{found}}))
	}
}

// explainPartlyHidden explains a call that succeeded on a folder of which the server
// sees only the way to what it was given, so that it looks nearly empty.
func (x *explanation) explainPartlyHidden(arguments []string) {
	for _, value := range arguments {
		end := x.resolve(x.asPath(value, ""))
		onTheWay := end == x.Layout.Program.Dir || slices.ContainsFunc(x.Layout.Rules, func(r Rule) bool { return Contains(end, r.Path) })
		if len(end) > 1 && onTheWay && x.Layout.Rules.At(end) == Hidden && x.isFolder(end) {
			x.add("this server sees only the part of %s that it was given. %s", end, x.Remedy(server.Limits{Folders: []string{end}}))
		}
	}
}
