package gateway

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/adapters/config/clientconfig"
	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
)

// maxListed is how many names a line of a plan has without --verbose.
const maxListed = 20

// planText collects the lines of a plan. Each stays one line, whatever a config or a server has put into it.
type planText []string

func (t *planText) add(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	line := strings.TrimLeft(text, " ")
	*t = append(*t, text[:len(text)-len(line)]+shortPaths(plaintext.Line(line)))
}

// section adds indented lines under a heading, if there are any.
func (t *planText) section(heading string, lines []string) {
	if len(lines) > 0 {
		*t = append(*t, "", heading)
	}
	for _, line := range lines {
		t.add("  %s", line)
	}
}

// describeSetup words a plan. It has all that a person agrees to, and without --verbose little else.
func describeSetup(c *cli.Context, h *home.Home, p admin.ClientSetup) string {
	if len(p.Plan.Files) == 0 {
		return "Found no MCP client on this machine. Toolgate knows " + joinWithAnd(clientconfig.ClientNames()) + ".\n" +
			"Start yours once and run this again, or name it, as in `toolgate setup claude-code`."
	}
	var text planText
	var idle []string
	used := map[string]bool{}
	for _, file := range p.Plan.Files {
		if file.Problem != nil || slices.ContainsFunc(file.Steps, func(step *install.SetupStep) bool { return step.Action != install.LeaveAlone }) {
			describeFile(c, file, &text)
		}
		if file.Problem != nil || len(file.Steps) > 0 {
			used[file.Title] = true
		}
		idle = append(idle, file.Title)
	}
	empty := len(used) == 0
	idle = slices.DeleteFunc(idle, func(title string) bool { return used[title] })
	if len(idle) > 0 {
		text.add("No servers are set up in %s.", joinWithAnd(idle))
	}
	text.section("From committed files, which are not edited. These are started only if you go ahead:", committedEntries(h, p.Plan))
	text.section("Committed entries that have changed since you accepted them:", committedChanges(p, p.MayAsk && !c.Bool("dry-run"), slices.Concat(commaSeparated(c, "accept"), commaSeparated(c, "keep"))))
	for _, planned := range p.Plan.Servers {
		if c.Bool("verbose") && planned.Failure == nil {
			text.section(planned.Spec.ID.Name+":", describeServer(h, planned))
		}
	}
	text.section("Servers that are stored already:", storedServerChanges(p.Plan))
	text.section("Left as they are, and not gated:", leftAlone(c, p.Plan))
	text.section("Going ahead also allows this; --skip NAME leaves a server out:", consents(p.Plan))
	text.section("Good to know:", setupNotes(c, h, p.Plan))

	client := cmp.Or(p.Client, p.Plan.Files[0].Client)
	if !empty {
		text = append(text, "")
	}
	if p.Plan.Unused != nil {
		text.add("No client has %s yet. `toolgate setup CLIENT` gives a client what you have installed, as in `toolgate setup %s`.", shortList(c, p.Plan.Unused), client)
	} else if empty {
		text.add("To begin, get a server with `toolgate install filesystem` or find one with `toolgate search WORD`. Then run `toolgate setup %s`.", client)
	}
	if !p.Plan.HasChanges() {
		text.add("There is nothing to change.")
	} else if summary := summarizeServers(c, p.Plan); summary != "" {
		if slices.ContainsFunc(p.Plan.Servers, isNewlySandboxed) {
			text.add("Local servers will run in a sandbox, with their project and the folders that they name, but not the rest of your home folder or your shell's other variables.")
		}
		text.add("%s", summary)
	}
	return strings.TrimSpace(strings.Join(text, "\n"))
}

func isNewlySandboxed(planned *install.SetupServer) bool {
	reach := planned.Spec.Reach
	return planned.Failure == nil && planned.Stored == nil && reach != nil && !reach.Container && !reach.Unconfined
}

// stepWords say what becomes of the entries of one action, in the order in which a plan lists them.
var stepWords = []struct {
	action install.SetupAction
	words  string
}{
	{install.TakeOver, "gate"},
	{install.AddEntry, "add"},
	{install.TakeBack, "take back, since an earlier set-up copied them from another client"},
	{install.DropEntry, "remove, since their servers are gone"},
	{install.DropPrivate, "remove, as the project has"},
	{install.DropMoved, "remove, since the folder has moved"},
	{install.KeepEntry, "already gated"},
	{install.KeepMerged, "already gated, as the merged view"},
}

func describeFile(c *cli.Context, file *install.SetupFile, text *planText) {
	text.add("%s: %s", file.Title, shortPath(file.Path))
	if file.Problem != nil {
		text.add("  left as it is: %s", strings.TrimPrefix(commandline.Describe(file.Problem), file.Path+": "))
		return
	}
	var projects []string
	byProject := map[string][]*install.SetupStep{}
	for _, step := range file.Steps {
		project := cmp.Or(step.Project, file.Project)
		if byProject[project] == nil {
			projects = append(projects, project)
		}
		byProject[project] = append(byProject[project], step)
	}
	slices.Sort(projects)
	for _, project := range projects {
		var where string
		if project != file.Project {
			where = "in " + shortPath(project) + ", "
		}
		for _, kind := range stepWords {
			var names []string
			for _, step := range byProject[project] {
				if step.Action == kind.action {
					names = append(names, stepName(step))
				}
			}
			// What is taken away is always named in full.
			if list := shortList(c, names); kind.action == install.TakeBack && names != nil {
				text.add("  %s%s: %s", where, kind.words, strings.Join(names, ", "))
			} else if names != nil {
				text.add("  %s%s: %s", where, kind.words, list)
			}
		}
	}
}

// stepName is an entry's name, with that of its server if rules and commands must use another.
func stepName(step *install.SetupStep) string {
	if step.Action != install.TakeOver || step.Key == step.Spec.ID.Name {
		return step.Key
	}
	return step.Key + " (as " + step.Spec.ID.Name + ")"
}

// describeServer says what a server may reach, and what the rules will do with its tools.
func describeServer(h *home.Home, planned *install.SetupServer) (lines []string) {
	detail := func(line string) { lines = append(lines, line) }
	for line := range strings.Lines(describeReach(planned.Spec.Reach, confineCommandOf(h, planned.Spec.ID))) {
		if line = strings.TrimSpace(line); line != "" {
			detail(line)
		}
	}
	if planned.Stored == nil {
		for _, note := range planned.Preview().Notes {
			detail(note)
		}
	}
	tools := toolsByVerdict(planned)
	if len(planned.Verdicts) > 0 {
		detail(fmt.Sprintf("%d of %d tools run without asking", len(tools.Allowed), len(planned.Verdicts)))
	}
	for _, list := range []struct {
		words string
		names []string
	}{{"will now ask", tools.Asking}, {"will depend on their arguments", tools.Conditional}, {"will be blocked", tools.Blocked}} {
		if list.names != nil {
			detail(list.words + ": " + strings.Join(list.names, ", "))
		}
	}
	return lines
}

type verdictLists struct {
	Allowed     []string `json:"allow"`
	Asking      []string `json:"ask"`
	Conditional []string `json:"conditional"`
	Blocked     []string `json:"block"`
}

func toolsByVerdict(planned *install.SetupServer) (tools verdictLists) {
	for _, e := range planned.Verdicts {
		list := map[policy.Verdict]*[]string{policy.Allow: &tools.Allowed, policy.Ask: &tools.Asking, policy.Block: &tools.Blocked}[e.Verdict]
		if e.Conditional {
			list = &tools.Conditional
		}
		*list = append(*list, e.Tool)
	}
	return tools
}

// leftAlone gives one line for each entry that stays ungated, or for all the entries of one name and reason.
// Those that the client has switched off share a line.
func leftAlone(c *cli.Context, p *install.SetupPlan) (lines []string) {
	type cause struct{ key, reason string }
	var causes []cause
	var disabled []string
	places, outputs := map[cause][]string{}, map[cause]error{}
	for _, file := range p.Files {
		for _, step := range file.Steps {
			if file.Problem != nil || step.Action != install.LeaveAlone || step.Committed.IsAccepted() {
				continue
			}
			if step.Obstacle.Reason == manifest.Disabled && !c.Bool("verbose") {
				disabled = append(disabled, step.Key)
				continue
			}
			found, place := cause{step.Key, commandline.Describe(step.Reason)}, file.Title
			if step.Project != "" {
				place += " in " + shortPath(step.Project)
			}
			if places[found] == nil {
				causes = append(causes, found)
			}
			if places[found] = append(places[found], place); step.Server != nil && c.Bool("verbose") {
				outputs[found] = step.Server.Failure
			}
		}
	}
	for _, found := range causes {
		lines = append(lines, fmt.Sprintf("%s (%s): %s", found.key, shortList(c, places[found]), found.reason))
		lines = append(lines, quotedOutput(outputs[found])...)
	}
	if disabled != nil {
		lines = append(lines, "switched off: "+shortList(c, disabled))
	}
	return lines
}

// quotedOutput returns the lines of a failure after its first, which hold what the server printed.
func quotedOutput(failure error) (lines []string) {
	if failure == nil {
		return nil
	}
	for _, line := range strings.Split(problem.Message(failure), "\n")[1:] {
		lines = append(lines, "  | "+line)
	}
	return lines
}

// storedServerChanges says what a plan means for the servers that its entries had before.
func storedServerChanges(p *install.SetupPlan) (lines []string) {
	for _, planned := range p.Servers {
		switch name := planned.Spec.ID.Name; {
		case planned.Failure != nil:
		case planned.Replaces != nil:
			lines = append(lines, fmt.Sprintf("%s is updated from its entry (%s), and keeps its rules, pins and data.", name, cmp.Or(planned.Differences(), "its settings")))
		case planned.RulesFrom != nil:
			lines = append(lines, fmt.Sprintf("%s is stored beside %s, and gets the same ask and block rules.", name, joinWithAnd(planned.RulesFrom)))
		case planned.Stored != nil && planned.IsNewerThanEntry():
			lines = append(lines, name+" keeps what you have changed in Toolgate. The older values in its entry are dropped.")
		}
	}
	for _, change := range p.StoredChanges {
		lines = append(lines, describeStoredChange(change))
	}
	return lines
}

func describeStoredChange(change *install.StoredChange) string {
	variables := strings.Join(change.Variables, ", ")
	if change.Reason != nil {
		return fmt.Sprintf("%s does not get %s: %s", change.Server, variables, commandline.Describe(change.Reason))
	}
	return fmt.Sprintf("%s gets %s, which Toolgate then stores.", change.Server, variables)
}

// consents gives a line for each thing that the answer yes allows.
func consents(p *install.SetupPlan) (lines []string) {
	unconfined := serverNames(p, func(s *install.SetupServer) bool { return s.Consent != nil && s.Consent.Unconfined })
	if unconfined != nil {
		lines = append(lines, "This system has no sandbox, so these run with all your files, and can read Toolgate's keys: "+strings.Join(unconfined, ", "))
	}
	for _, hidden := range p.HiddenData {
		if hidden.Given {
			lines = append(lines, fmt.Sprintf("%s may read and write %s again, which %s", hidden.Server, joinWithAnd(hidden.Paths), sandbox.OwnData))
		}
	}
	for _, planned := range p.Servers {
		consent := cmp.Or(planned.Consent, &install.Consent{})
		if planned.Failure != nil {
			continue
		} else if consent.Folder != "" {
			lines = append(lines, fmt.Sprintf("%s is started in %s, and may run that folder's code with its secrets", planned.Spec.ID.Name, consent.Folder))
		}
		for _, w := range consent.Paths {
			verb := map[bool]string{true: "read and write", false: "read"}[w.Write]
			lines = append(lines, fmt.Sprintf("%s may %s %s, which %s", planned.Spec.ID.Name, verb, shortPath(w.Path), w.Reason))
		}
	}
	return lines
}

func setupNotes(c *cli.Context, h *home.Home, p *install.SetupPlan) (lines []string) {
	for _, planned := range p.Servers {
		if planned.Failure != nil {
			continue
		}
		lines = append(lines, planned.Escapes...)
		for _, sentence := range planned.NotLive {
			lines = append(lines, planned.Spec.ID.Name+": "+sentence+".")
		}
		for _, w := range cmp.Or(planned.Spec.Reach, &sandbox.Reach{}).Withheld {
			lines = append(lines, fmt.Sprintf("%s does not get %s. `%s` gives it.", planned.Spec.ID.Name, w, confineCommandOf(h, planned.Spec.ID)(w.Limits())))
		}
		if likely := cmp.Or(planned.Spec.Reach, &sandbox.Reach{}).Likely; likely != nil && !c.Bool("verbose") {
			give := confineCommandOf(h, planned.Spec.ID)(server.Limits{Folders: likely})
			lines = append(lines, fmt.Sprintf("%s may need %s, and does not get it. `%s` gives it.", planned.Spec.ID.Name, joinWithAnd(likely), give))
		}
	}
	for _, hidden := range p.HiddenData {
		if give := confineCommandOf(h, server.ID{Agent: console.Agent(c), Name: hidden.Server}); !hidden.Given {
			lines = append(lines, fmt.Sprintf("%s no longer sees %s, which %s. `%s` gives it.", hidden.Server, joinWithAnd(hidden.Paths), sandbox.OwnData, give(server.Limits{Folders: hidden.Paths})))
		}
	}
	if names := liveSecrets(p); names != nil {
		lines = append(lines, "Still taken from the environment, where an agent can read it: "+shortList(c, names)+". To store such a secret, add --set "+names[0]+".")
	}
	if names := serverNames(p, func(s *install.SetupServer) bool { return s.Unconnected }); names != nil {
		lines = append(lines, "You will have to sign in to "+shortList(c, names)+", once for all clients.")
	}
	if p.NotAdded != nil {
		lines = append(lines, "The client does not get "+shortList(c, p.NotAdded)+" from Toolgate, since it has another server of that name.")
	}
	lines = append(lines, rewrittenFiles(p)...)
	if p.Restricted != nil {
		lines = append(lines, "An earlier set-up offered "+strings.Join(p.Restricted, ", ")+" everywhere. Each will be only for the clients that had it. "+
			"--skip NAME keeps one as it is.")
	}
	for _, file := range p.Files {
		if file.OverlapsMerged() {
			lines = append(lines, "The merged entry of "+file.Title+" offers the tools of a server that is taken over a second time. Its own entry can be deleted.")
		}
	}
	return lines
}

// liveSecrets names, as SERVER.NAME, the secrets that new servers will go on taking from their clients' environment.
func liveSecrets(p *install.SetupPlan) (names []string) {
	for _, planned := range p.Servers {
		for _, name := range planned.Spec.LiveSecrets() {
			if planned.Failure == nil && planned.Stored == nil {
				names = append(names, planned.Name+"."+name)
			}
		}
	}
	return names
}

func summarizeServers(c *cli.Context, p *install.SetupPlan) string {
	var servers, tools, asking, blocked int
	for _, planned := range p.Servers {
		if verdicts := toolsByVerdict(planned); planned.Failure == nil {
			servers, tools = servers+1, tools+len(planned.Verdicts)
			asking, blocked = asking+len(verdicts.Asking)+len(verdicts.Conditional), blocked+len(verdicts.Blocked)
		}
	}
	if servers == 0 {
		return ""
	}
	text := map[bool]string{true: "That is 1 server.", false: fmt.Sprintf("That is %d servers, each stored once.", servers)}[servers == 1]
	if tools > 0 {
		text += fmt.Sprintf(" Of %d %s listed, %d may ask you first", tools, map[bool]string{true: "tool", false: "tools"}[tools == 1], asking)
		if blocked > 0 {
			text += fmt.Sprintf(" and %d %s blocked", blocked, map[bool]string{true: "is", false: "are"}[blocked == 1])
		}
		text += "."
	}
	if !c.Bool("verbose") {
		text += " --verbose shows the details."
	}
	return text
}

// serverNames names the chosen ones among a plan's servers that have not failed.
func serverNames(p *install.SetupPlan, chosen func(*install.SetupServer) bool) (names []string) {
	for _, planned := range p.Servers {
		if planned.Failure == nil && chosen(planned) {
			names = append(names, planned.Spec.ID.Name)
		}
	}
	return names
}

func shortList(c *cli.Context, names []string) string {
	if len(names) > maxListed && !c.Bool("verbose") {
		return fmt.Sprintf("%s and %d more", shortList(c, names[:maxListed]), len(names)-maxListed)
	}
	return plaintext.Line(strings.Join(names, ", "))
}

// joinWithAnd lists names, of which equal ones follow each other, once each.
func joinWithAnd(names []string) string {
	if names = slices.Compact(names); len(names) < 2 {
		return strings.Join(names, "")
	}
	return strings.Join(names[:len(names)-1], ", ") + " and " + names[len(names)-1]
}

// shortPath writes the user's home folder as "~".
func shortPath(path string) string {
	if userHome, err := os.UserHomeDir(); err == nil && strings.HasPrefix(path, userHome+string(filepath.Separator)) {
		path = "~" + path[len(userHome):]
	}
	return plaintext.Line(path)
}

// shortPaths does the same for each path in a line that follows a space, where a shell would expand it again.
func shortPaths(line string) string {
	userHome, err := os.UserHomeDir()
	if err != nil || filepath.Separator != '/' || userHome == "/" {
		return line
	}
	return strings.ReplaceAll(line, " "+userHome+"/", " ~/")
}
