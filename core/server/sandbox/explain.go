package sandbox

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
)

const (
	// maxExplained is the size up to which an answer is searched for a refusal, and a request for paths.
	maxExplained = 16 << 10
	// maxUnflaggedFailure is that size for an answer that does not say that it is a failure.
	maxUnflaggedFailure = 2 << 10
	// maxNotes bounds the lines of one explanation.
	maxNotes = 4
	// maxNamedFiles bounds the refused files that one line names.
	maxNamedFiles = 10
)

// How programs report that they could not write to a file, or not find one.
var (
	writeErrors = []string{"EROFS", "ead-only file system", "EBUSY", "resource busy", "EACCES", "ermission denied", "not permitted", "readonly database"}
	otherErrors = []string{"ENOENT", "o such file", "not found", "not exist", "unable to open", "annot find", "Error:"}
	// renameErrors are how they report a rename from one mount to another.
	renameErrors = []string{"EXDEV", "ross-device link"}
	// browserErrors are how Chromium, Playwright and Puppeteer report that the browser's sandbox did not start.
	browserErrors = []string{"No usable sandbox", "SUID sandbox", "sandboxing failed", "(Target.setDiscoverTargets): Target closed"}
)

var errNoBrowserSandbox = problem.New(problem.Unavailable, "this system forbids user namespaces, and without them Chromium's own sandbox cannot start inside Toolgate's").With(
	problem.Do("find out how to allow them", problem.CheckHome, ""), problem.Advise("have the server start the browser with Chromium's --no-sandbox"))

// pathInText matches a quoted text, or a word with a slash.
var pathInText = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`'[^'\n]+'|"[^"\n]+"|[^\s'"()\[\]<>,;=` + "`" + `]*/[^\s'"()\[\]<>,;` + "`" + `]+`)
})

// missingProgram matches the name of a program that Node, a shell, Go or Python could not start.
var missingProgram = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`spawn(?:Sync)? ([\w.+-]+) E|([\w.+-]+): (?:command )?not found|exec: "([\w.+-]+)"|directory: '([\w.+-]+)'`)
})

// Explainer says what part the sandbox had in a server's failure, and what the user can do about it.
// It takes only paths from a server's own text. What it says about them comes from the layout and the disk.
type Explainer struct {
	Host     Host
	Layout   Layout
	Reach    Reach
	Refusals *Refusals
	// NoNamespaces is set if the system forbids user namespaces.
	NoNamespaces bool
	// Wording words the other remedies.
	Wording problem.Wording
	// Remedy words how the user gives the server more.
	Remedy func(more server.Limits) string
	// Widen, if set, returns that as data, for a failure that is stored.
	Widen func(more server.Limits) problem.Remedy
	// Likely returns the paths in the user's home that the server probably needs.
	Likely func() []string
}

// explanation collects the lines of one note.
type explanation struct {
	*Explainer
	hostView
	lines []string
	// exited is set if the server has ended, so that no call's arguments say what it wanted with a path.
	exited bool
}

func (e *Explainer) newExplanation() *explanation {
	return &explanation{Explainer: e, hostView: e.Host.view()}
}

func (x *explanation) add(format string, args ...any) {
	if line := "Toolgate's sandbox: " + fmt.Sprintf(format, args...); len(x.lines) < maxNotes && !slices.Contains(x.lines, line) {
		x.lines = append(x.lines, line)
	}
}

func (x *explanation) String() string { return strings.Join(x.lines, "\n") }

// explainExit returns the error for the end of the server, which quotes its last output, with an explanation.
func (e *Explainer) explainExit(exit error) error {
	text := exit.Error()
	if script := e.missingScript(text); script != "" {
		missing := "the file " + script + " is missing, so the server cannot start"
		restore := problem.Advise("put it back, or set the server's argument to its new place")
		if own, inHome := strings.CutPrefix(script, e.Host.view().resolve(e.Layout.home)+"/"); inHome && slices.ContainsFunc(e.Layout.Program.Args, func(arg string) bool { return path.Clean(arg) == own }) {
			missing = "its command names " + own + ", and it was not started in a project that has that file"
			restore = problem.Advise("start it in one that does, or name the file by its full path")
		}
		return &problem.Worded{Err: fmt.Errorf("%s: %s. Without it, %w", missing, restore.Advice, exit), Plain: missing, Remedies: []problem.Remedy{restore}}
	}
	refusals := e.Refusals.since(0, true)
	return e.withExplanation(exit, func(x *explanation) {
		x.exited = true
		x.explainRefusals(refusals)
		x.explainFailure(text, nil)
		x.explainLikelyNeeds()
	})
}

// explainFailedStart returns a refused handshake as an error with an explanation, since it is stored as an exit is.
// It returns nil if there is nothing to explain.
func (e *Explainer) explainFailedStart(answer jsonrpc.Message, since int64) error {
	refusals, text := e.Refusals.since(since, true), ""
	if len(answer.Raw) <= maxExplained {
		text = strings.Join(textsIn(answer.Body.Value(), nil), "\n")
	}
	explained := e.withExplanation(answer.Err(), func(x *explanation) {
		x.explainRefusals(refusals)
		x.explainFailure(text, nil)
	})
	if worded, ok := errors.AsType[*problem.Worded](explained); ok {
		return worded
	}
	return nil
}

// withExplanation adds an explanation to a failure. The stored form has it first, where no limit on length cuts it off.
func (e *Explainer) withExplanation(failure error, explain func(*explanation)) error {
	x := e.newExplanation()
	if explain(x); len(x.lines) == 0 {
		return failure
	}
	worded, plain := &problem.Worded{Err: fmt.Errorf("%w\n%s", failure, x)}, *e
	plain.Wording, plain.Remedy = nil, func(more server.Limits) string {
		if e.Widen != nil && len(worded.Remedies) < maxNotes {
			remedy := e.Widen(more)
			if !slices.ContainsFunc(worded.Remedies, func(r problem.Remedy) bool { return slices.Equal(r.Options, remedy.Options) }) {
				worded.Remedies = append(worded.Remedies, remedy)
			}
		}
		return PlainRemedy
	}
	x = plain.newExplanation()
	explain(x)
	worded.Plain = x.String() + "\n" + problem.Message(failure)
	return worded
}

// PlainRemedy stands for [Explainer.Remedy] in a text that is stored.
const PlainRemedy = "The user can allow it."

// missingScript returns the script in the server's command if that does not exist and its output names it.
func (e *Explainer) missingScript(output string) string {
	m, program := e.Host.view(), e.Layout.Program
	for _, arg := range program.Args {
		if isScript(arg) && !strings.HasPrefix(arg, "-") && strings.Contains(output, path.Base(arg)) {
			if name := m.asPath(arg, program.Dir); name != "" && !m.exists(name) {
				return name
			}
			break // Any later one is the script's own argument.
		}
	}
	return ""
}

// explainAnswer is on the path of every call, and does nothing but search a small answer if all is well.
// It also reports whether a refusal has left the call's work incomplete.
func (e *Explainer) explainAnswer(request, answer jsonrpc.Message, since int64) (note string, incomplete bool) {
	failed := answer.Failed && answer.Code() != jsonrpc.CodeUnknownMethod || answer.Body.Get("isError").IsTrue()
	if !failed && request.Method != mcp.CallTool {
		return "", false
	}
	// Many servers report a failure as an ordinary result.
	failing := failed || len(answer.Raw) <= maxUnflaggedFailure && (hasAny(answer.Raw, writeErrors) || hasAny(answer.Raw, otherErrors))
	refusals := e.Refusals.since(since, failing)
	arguments := request.Body.Get("arguments")
	namesPath := len(arguments) <= maxUnflaggedFailure && (bytes.Contains(arguments, []byte(`"/`)) || bytes.Contains(arguments, []byte(`"~`)))
	if !failing && len(refusals) == 0 && !namesPath && !e.replacedLink() {
		return "", false
	}
	incomplete = slices.ContainsFunc(refusals, Refusal.leavesWorkUndone)
	x := e.newExplanation()
	x.explainRefusals(refusals)
	x.explainReplacedLinks()
	var values, texts []string
	if len(request.Raw) <= maxExplained {
		values = textsIn(request.Body.Get("uri"), textsIn(arguments, nil))
	} else if named, ok := arguments.Get("path").Text(); ok {
		values = []string{named}
	}
	if !failing {
		x.explainPartlyHidden(values)
		x.explainOwnHome(values)
		return x.String(), incomplete
	}
	if len(answer.Raw) <= maxExplained {
		texts = textsIn(answer.Body.Value(), nil)
	}
	if text := strings.Join(texts, "\n"); failed || hasAny([]byte(text), writeErrors) {
		x.explainFailure(text, values)
	} else {
		x.explainPaths(text, values)
	}
	return x.String(), incomplete
}

func hasAny(text []byte, words []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return bytes.Contains(text, []byte(word)) })
}

// explainUnchanged names the files that were refused, and says what state that may have left.
func (x *explanation) explainUnchanged(refusals []Refusal) {
	var files []string
	for _, r := range refusals {
		if r.leavesWorkUndone() && !slices.Contains(files, r.File) {
			files = append(files, r.File)
		}
	}
	if len(files) == 0 {
		return
	}
	named, were := strings.Join(files[:min(len(files), maxNamedFiles)], ", "), "were"
	if len(files) == 1 {
		were = "was"
	} else if len(files) > maxNamedFiles {
		named += " and others"
	}
	advice := "The user should check the other files."
	if slices.ContainsFunc(files, x.isInRepository) {
		advice = "After a checkout, merge or stash, do not stage or commit yet, since that could undo a branch's changes. " +
			"The user should run `git status` themselves, restore each file that they did not edit with `git checkout -- FILE`, " +
			"remove any that is left over from another branch, and repeat the command if it failed."
	}
	x.add("%s %s NOT changed, whatever the server says, so an operation on several files may be half done. %s", named, were, advice)
}

func (x *explanation) isInRepository(name string) bool {
	folder := path.Dir(name)
	return folder != name && (x.exists(path.Join(folder, ".git")) || x.isInRepository(folder))
}

func (x *explanation) explainRefusals(refusals []Refusal) {
	x.explainUnchanged(refusals)
	for _, r := range slices.Backward(refusals) {
		if r.Host != "" {
			x.add("it refused a connection to %s, which this server was not given. %s", r.Host, x.Remedy(server.Limits{AllowHosts: []string{r.Host}}))
		} else {
			x.explainHook(r.Path)
		}
	}
}

// explainFailure explains by the paths involved or else, since those are often not named, by what was withheld.
func (x *explanation) explainFailure(text string, arguments []string) {
	if x.NoNamespaces && hasAny([]byte(text), browserErrors) && !strings.Contains(strings.Join(x.Layout.Program.Args, " "), "no-sandbox") {
		x.add("%s.", problem.Describe(errNoBrowserSandbox, x.Wording))
		return
	}
	x.explainPaths(text, arguments)
	if hasAny([]byte(text), renameErrors) {
		x.add("this server cannot rename a file from one given folder to another. It can copy the file, or be given a folder that holds both.")
	}
	if len(x.lines) > 0 {
		return
	}
	for _, w := range x.Reach.Withheld {
		if w.Reason != Display && (w.Reason != BesideAFile || strings.Contains(text, "database")) {
			x.add("this server was not given %s. %s", w, x.Remedy(w.Limits()))
		}
	}
	if !hasAny([]byte(text), writeErrors) && !strings.Contains(text, "unable to open database") {
		return
	}
	for _, folder := range x.Layout.NoNewFiles {
		x.add("Landlock lets this server make no new file directly in %s, which also holds something that is hidden from it. Use a folder of its own.", folder)
	}
	if len(x.lines) == 0 {
		x.add("this server %s. If it needs another folder, %s", x.Reach.Files(), lowerFirst(x.Remedy(server.Limits{Folders: []string{"PATH"}})))
	}
}

func lowerFirst(text string) string { return strings.ToLower(text[:1]) + text[1:] }

func (x *explanation) explainLikelyNeeds() {
	for _, name := range x.Likely() {
		named := slices.ContainsFunc(x.lines, func(line string) bool { return strings.Contains(line, name+",") })
		if !named && !x.Layout.Rules.At(x.resolve(name)).Visible() {
			x.add("this server may need %s, which it was not given. %s", name, x.Remedy(Withheld{Path: name, Write: x.needsAgreement(name) != Logins}.Limits()))
		}
	}
}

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
