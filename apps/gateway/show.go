package gateway

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/retry"
	"github.com/toolgate/toolgate/core/server"
)

func showCommand() *cli.Command {
	return &cli.Command{
		Name: "show", Usage: "show what a server runs or contacts, who uses it, and whether it works", ArgsUsage: "SERVER",
		Description: "A value that is or may be secret is shown as " + server.Mask + ".",
		Flags:       []cli.Flag{console.JSONFlag()}, Action: oneServer(showServer),
	}
}

// oneServer is [oneArg] for a stored server. A client's name for an entry need not be a valid
// name, so for such a name it suggests the server that set-up has made of it.
func oneServer(run func(*cli.Context, *home.Home, string) error) cli.ActionFunc {
	return oneArg(func(c *cli.Context, h *home.Home, name string) error {
		invalid := server.CheckName("server", name)
		if invalid == nil {
			return run(c, h, name)
		}
		list, _ := administer(c, h, admin.ServerList, admin.AnyAgent{Agent: console.Agent(c)}) // It serves only the suggestion.
		for _, s := range list.Servers {
			if strings.EqualFold(s.Name, registry.SanitizeName(name)) {
				return fmt.Errorf("no server has that name (did you mean %s?)", s.Name)
			}
		}
		return problem.New(problem.Invalid, "%w", invalid).With(problem.Do("see the servers' names", problem.ListServers, console.NamedAgent(c)))
	})
}

func showServer(c *cli.Context, h *home.Home, name string) error {
	d, err := administer(c, h, admin.ServerShow, namedServer(c, name))
	if err != nil {
		return err
	}
	if c.Bool("json") {
		return console.PrintJSON(c, d)
	}
	text := fmt.Sprintf("%s, for agent %s: %s", d.Name, d.Agent, strings.ReplaceAll(d.State(), "_", " ")) + describeSettings(d.Masked)
	if d.Package != nil {
		text += labelled("Package", d.Package.String())
	}
	text += labelled("Registry", d.Listed) + labelled("Sign-in", d.SignIn())
	if len(d.LiveNames) > 0 {
		text += labelled("Live", strings.Join(d.LiveNames, ", ")+", from the client at each start")
	}
	if d.HeaderCommand {
		text += labelled("Sign-in", "a command prints its headers")
	}
	if d.Confinement != nil {
		text += describeReach(&d.Confinement.Reach, confineCommandOf(h, d.ID)) + labelled("Data", d.DataPlaces()...)
	}
	console.Print(c, text+labelled("Shared", d.Sharing())+describeClients(c, d)+describeHealth(c, d))
	return nil
}

// describeSettings gives the lines of a masked command or address. The arguments have the numbers that `set` takes.
func describeSettings(s server.Masked) (text string) {
	for i, word := range s.Command {
		label := "Program"
		if i > 0 {
			label = fmt.Sprint("Arg ", i)
		}
		text += labelled(label, quotedIfUnclear(word))
	}
	for _, v := range s.Env {
		text += labelled("Variable", v.Name+"="+quotedIfUnclear(v.Value))
	}
	text += labelled("Runs in", s.Dir) + labelled("URL", s.URL)
	for _, header := range s.Headers {
		text += labelled("Header", header.Name+": "+header.Value)
	}
	for _, v := range s.Defaults {
		text += labelled("Default", server.Reference(v.Name)+" is "+quotedIfUnclear(v.Value)+" if the client has no value")
	}
	return text
}

// quotedIfUnclear shows a value that is empty, or has a space at one end.
func quotedIfUnclear(value string) string {
	if value == "" || value != strings.TrimSpace(value) {
		return "'" + value + "'"
	}
	return value
}

func describeClients(c *cli.Context, d admin.ServerDetails) string {
	text := labelled("Client", d.ClientUses()...)
	if len(d.Clients) == 0 {
		text = labelled("Client", "none in your configs or this project's; `toolgate setup CLIENT --add "+d.Name+"` gives it to one")
	}
	for _, path := range d.ClientsUnread {
		text += labelled("Client", "perhaps one in "+path+", which cannot be read")
	}
	if !d.Everywhere {
		text += labelled("Offered", "only to entries that name it; `"+serverCommand(c, problem.ChangeServer, d.Name)+" --everywhere` adds it to the merged view and runs")
	}
	return text
}

func describeHealth(c *cli.Context, d admin.ServerDetails) string {
	started := "no start that worked is on record"
	if !d.LastStart.IsZero() {
		started = localTime(d.LastStart)
	}
	text, logs := labelled("Started", started), labelled("Log", "`"+serverCommand(c, problem.ShowLog, d.Name)+"`")
	long := func(label, value string) string {
		return fmt.Sprintf("\n  %-9s %s", label+":", plaintext.Indented(value, len("  Variable: ")))
	}
	switch {
	case !slices.Contains([]server.Status{server.Local, server.Connected}, d.Status):
		record := server.Record{ID: d.ID, Owner: d.Owner, Status: d.Status}
		return text + long("State", commandline.Describe(record.Usable()))
	case d.Failure != nil:
		text += long("Error", "at "+localTime(d.Failure.Time)+", and it has not worked since: "+d.Failure.Cause)
		for _, remedy := range d.Failure.Remedies {
			text += labelled("Remedy", commandline.WordRemedy(remedy))
		}
		return text + logs
	case d.LastError != nil && d.LastError.Time.Before(d.LastStart):
		return text + long("Earlier", "at "+localTime(d.LastError.Time)+", "+d.LastError.Text)
	case d.LastError != nil:
		return text + long("Error", "at "+localTime(d.LastError.Time)+", "+d.LastError.Text) + logs
	}
	return text
}

const (
	defaultLogLines = 200
	followInterval  = 250 * time.Millisecond
)

func logsCommand() *cli.Command {
	return &cli.Command{
		Name: "logs", Usage: "print a server's latest output, starts, exits and failures", ArgsUsage: "SERVER",
		Description: "Each line has its time, and the id of the Toolgate process that ran the server. Toolgate's own lines start with *.",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "follow", Aliases: []string{"f"}, Usage: "go on printing new lines until interrupted"},
			&cli.IntFlag{Name: "limit", Aliases: []string{"n"}, Value: defaultLogLines, Usage: "print the last `N` lines, or with 0 all that are kept"},
			&cli.BoolFlag{Name: "json", Usage: "print each line as a JSON object"},
		},
		Action: oneServer(printLog),
	}
}

func printLog(c *cli.Context, h *home.Home, name string) error {
	query := admin.LogQuery{OfServer: namedServer(c, name), Limit: c.Int("limit")}
	log, err := administer(c, h, admin.ServerLogs, query)
	switch {
	case err != nil:
		return err
	case log.Remote:
		console.Tell(c, name+" is remote, so this has its sessions and failures, and not its own output. `toolgate audit --server "+name+"` has its calls.")
	case log.Omitted > 0:
		console.Tell(c, fmt.Sprintf("Earlier lines are left out (%d); --limit 0 prints all that are kept.", log.Omitted))
	}
	if len(log.Entries) == 0 {
		console.Tell(c, "Its log is empty. `"+serverCommand(c, problem.ListTools, name)+"` tries it.")
	}
	for err == nil {
		if err := printLogLines(c, log.Entries); err != nil || !c.Bool("follow") || !retry.Sleep(c.Context, followInterval) {
			return err
		}
		query.Cursor, query.Limit = log.Cursor, 0
		log, err = administer(c, h, admin.ServerLogs, query)
	}
	if c.Err() != nil {
		return nil //nolint:nilerr // The person has interrupted it.
	}
	return err
}

func printLogLines(c *cli.Context, lines []server.LogEntry) error {
	var text strings.Builder
	for _, line := range lines {
		if c.Bool("json") {
			text.WriteString(plaintext.Lines(string(rawjson.Encode(line))) + "\n")
		} else {
			text.WriteString(line.In(time.Local) + "\n")
		}
	}
	_, err := fmt.Fprint(c.App.Writer, text.String())
	return err
}
