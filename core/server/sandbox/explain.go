package sandbox

import (
	"bytes"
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
