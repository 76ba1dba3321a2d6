package gateway

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/admin/doctor"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
)

// These keep the status short. `doctor` has all that they leave out.
const (
	maxStatusNames = 8
	maxStatusRows  = 5
	maxStatusWidth = 200
)

// StatusCommand is the name of the command that runs when none is named.
const StatusCommand = "status"

func statusCommand() *cli.Command {
	return &cli.Command{
		Name: StatusCommand, Hidden: true,
		Usage:  "show the servers, and what is broken, waits or is ungated",
		Flags:  []cli.Flag{console.JSONFlag()},
		Action: showStatus,
	}
}

func showStatus(c *cli.Context) error {
	if _, err := console.Args(c, 0, 0); err != nil {
		return err
	}
	status, err := home.Status(c.Context, console.HomeOptions(c), console.NamedAgent(c))
	switch {
	case err != nil:
		return err
	case c.Bool("json"):
		return console.PrintJSON(c, status)
	case !status.InUse:
		console.Print(c, "Start with `toolgate setup`, which puts the servers of your MCP clients behind the gate.\n")
		return console.ErrShowHelp
	}
	var names []string
	for _, s := range status.Servers {
		if name := nameOf(c, s.ID); s.Status == server.Disabled {
			names = append(names, name+" (disabled)")
		} else {
			names = append(names, name)
		}
	}
	switch {
	case len(names) > 0:
		console.Print(c, fmt.Sprintf("Servers (%d): %s", len(names), firstNames(names)))
	case len(status.Broken) == 0: // Otherwise the store may be what is broken.
		console.Print(c, "There are no servers yet.")
	}
	printStatusRows(c, "Broken", problemRows(c, status.Broken))
	printStatusRows(c, "Waiting for you", problemRows(c, status.Waiting))
	printStatusRows(c, "Ungated", ungatedRows(c, status.Ungated))
	switch {
	case len(status.Broken)+len(status.Waiting)+len(status.Ungated) > 0:
	case len(status.Clients) > 0:
		console.Print(c, "Nothing is broken or waits, and no entry of "+inLine(status.Clients)+" is ungated.")
	default:
		console.Print(c, "Nothing is broken or waits.")
	}
	console.Print(c, "\n`toolgate doctor` checks more, and `toolgate --help` lists the commands.")
	return nil
}

// statusRow is one thing that needs a person, and the command to go on with.
type statusRow struct{ text, next string }

func printStatusRows(c *cli.Context, heading string, rows []statusRow) {
	if len(rows) == 0 {
		return
	}
	console.Print(c, "\n"+heading+":")
	if more := len(rows) - maxStatusRows; more > 1 {
		rows = append(rows[:maxStatusRows], statusRow{fmt.Sprint("and ", more, " more"), nextCommand(c, nil)})
	}
	for _, row := range rows {
		console.Print(c, "  "+plaintext.Line(row.text)+"\n    -> "+plaintext.Line(row.next))
	}
}

func problemRows(c *cli.Context, findings doctor.Report) (rows []statusRow) {
	for _, f := range findings {
		text := []rune(strings.Join(strings.Fields(withReasonOnly(f.Detail)), " "))
		if len(text) > maxStatusWidth {
			text = append(text[:maxStatusWidth], '…')
		}
		subject := cmp.Or(nameOf(c, server.ID{Agent: f.Agent, Name: f.Server}), f.Client.Title, f.Check)
		rows = append(rows, statusRow{subject + ": " + string(text), nextCommand(c, f.Remedies)})
	}
	return rows
}

// withReasonOnly cuts the output that a crash quotes down to one line: the last that names an error, or else the last.
func withReasonOnly(detail string) string {
	exit, output, quoted := strings.Cut(detail, server.QuotedOutput)
	if !quoted {
		return detail
	}
	lines := strings.Split(strings.TrimSpace(output), "\n")
	for _, line := range slices.Backward(lines) {
		if errorLine().MatchString(line) {
			return exit + ": " + line
		}
	}
	return exit + ": " + lines[len(lines)-1]
}

var errorLine = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)(error|exception|fatal|panic)( \[\w+\])?\]?:`) })

// ungatedRows has one row for the entries of a client that one command mends.
func ungatedRows(c *cli.Context, findings doctor.Report) (rows []statusRow) {
	names := map[statusRow][]string{}
	for _, f := range findings {
		row, name := statusRow{f.Client.Title, nextCommand(c, f.Remedies)}, cmp.Or(f.Server, f.Client.Path+" cannot be read")
		if f.Server != "" && f.Client.Project != "" {
			name += " (in " + f.Client.Project + ")"
		}
		if names[row] == nil {
			rows = append(rows, row)
		}
		names[row] = append(names[row], name)
	}
	for i, row := range rows {
		rows[i].text += ": " + firstNames(names[row])
	}
	return rows
}

// nextCommand returns the command of the first remedy, or else `toolgate doctor`, which explains all of them.
func nextCommand(c *cli.Context, remedies []problem.Remedy) string {
	next := problem.Do("", problem.CheckHome, console.NamedAgent(c))
	if len(remedies) > 0 && isComplete(remedies[0]) {
		next = remedies[0]
	}
	if dir := c.String("home"); dir != os.Getenv(home.DirVariable) && next.Action != problem.RunProgram {
		next = next.Set("home", dir)
	}
	return commandline.Command(next)
}

// isComplete reports whether a remedy is a command that can be run as it is, with nothing to fill in.
func isComplete(r problem.Remedy) bool {
	return r.Action != "" && r.Action != problem.AddServer && !slices.Contains(r.Args, "URL") && !slices.Contains(r.Args, "FILE")
}

// nameOf leaves out the agent that the command acts for.
func nameOf(c *cli.Context, id server.ID) string {
	if id.Name == "" || id.Agent == "" || id.Agent == console.Agent(c) {
		return cmp.Or(id.Name, id.Agent)
	}
	return id.Key()
}

func firstNames(names []string) string {
	if more := len(names) - maxStatusNames; more > 0 {
		return fmt.Sprint(inLine(names[:maxStatusNames]), " and ", more, " more")
	}
	return inLine(names)
}
