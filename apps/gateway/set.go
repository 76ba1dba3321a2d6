package gateway

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/admin/plan"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

// An editFlag is a flag of `set`. Its text names a part, and has the value after the separator.
type editFlag struct {
	name, separator string
	part            server.Part
	action          server.EditAction
	usage           string
}

// addArgFlag has only a value.
const addArgFlag = "add-arg"

var editFlags = []editFlag{
	{"env", "=", server.VariablePart, "", "set `NAME=VALUE`; NAME alone takes the value from this environment, or asks for it"},
	{"remove-env", "", server.VariablePart, server.Remove, "remove the variable `NAME`"},
	{"header", ":", server.HeaderPart, "", "set the header `'NAME: VALUE'`; NAME alone asks for the value"},
	{"remove-header", "", server.HeaderPart, server.Remove, "remove the header `NAME`"},
	{"arg", "=", server.ArgumentPart, "", "replace an argument, as `N=VALUE`; N alone asks for the value"},
	{"insert-arg", "=", server.ArgumentPart, server.Insert, "add an argument before another, as `N=VALUE`; N alone asks for the value"},
	{addArgFlag, "", server.ArgumentPart, server.Insert, "add the argument `VALUE` at the end"},
	{"remove-arg", "", server.ArgumentPart, server.Remove, "remove argument `N`"},
}

func setCommand() *cli.Command {
	command := &cli.Command{
		Name: "set", Usage: "change a server's variable, header or argument, and keep all else", ArgsUsage: "SERVER",
		Description: "Arguments have the numbers that `toolgate show` prints. The server is tried before the change is saved, and running clients then get it.",
		Action:      oneServer(changeServer),
	}
	for _, f := range editFlags {
		flag := &cli.StringSliceFlag{Name: f.name, KeepSpace: true, Usage: f.usage}
		if f.name == "env" {
			flag.Aliases = []string{"e"}
		}
		command.Flags = append(command.Flags, flag)
	}
	command.Flags = append(command.Flags,
		&cli.BoolFlag{Name: "stdin", Usage: "read the one value that is left out from stdin"},
		&cli.BoolFlag{Name: "everywhere", Usage: "also offer a server that set-up took from a client in the merged view, the workspace and runs"},
		noProbeFlag(), yesFlag(), console.JSONFlag())
	return command
}

func changeServer(c *cli.Context, h *home.Home, name string) (err error) {
	p := admin.ServerChange{OfServer: namedServer(c, name), Everywhere: c.Bool("everywhere"), NoProbe: c.Bool("no-probe")}
	var unvalued []int
	if p.Edits, unvalued, err = readEdits(c); err != nil {
		return err
	} else if len(p.Edits) == 0 && !p.Everywhere {
		return fmt.Errorf("say what to change, such as --env NAME=VALUE, --header 'NAME: VALUE' or --arg N=VALUE: `%s` shows what it has, and `toolgate set --help` all the flags",
			serverCommand(c, problem.ShowServer, name))
	}
	if c.Bool("stdin") && len(unvalued) != 1 {
		return errors.New("--stdin gives one value: leave exactly one out")
	}
	if len(unvalued) > 0 { // Nobody should type a secret for a misspelt server, or without knowing where it goes.
		shown, err := administer(c, h, admin.ServerShow, p.OfServer)
		for _, at := range unvalued {
			if err == nil {
				err = askEditValue(c, &p.Edits[at], shown.Host+shown.Runs)
			}
		}
		if err != nil {
			return err
		}
	}
	done, planned, err := confirmAndApply(c, h, admin.ServerSet, p, "Change "+name+"?")
	switch {
	case err != nil:
		return err
	case c.Bool("json"):
		return console.PrintJSON(c, done)
	case !done.Changed:
		console.Print(c, "Nothing was changed, since "+name+" has that already.")
		return nil
	}
	text := fmt.Sprintf("Changed %s for agent %s.", name, p.Agent) + labelled("Added", plan.Describe(done.Adds)...) + describeLosses("Replaced", "Removed", planned.Changes)
	if p.Everywhere {
		text += labelled("Offered", "in the merged view, the workspace and runs too")
	}
	var warnings []string
	for _, finding := range done.Findings {
		warnings = append(warnings, finding.Reason)
	}
	text += labelled("Warning", warnings...)
	if change := done.Changes.Reach; change != nil {
		text += labelled("Gains", change.Gains...) + describeReach(done.Reach, confineCommandOf(h, server.ID{Agent: p.Agent, Name: name}))
	}
	if len(p.Edits) > 0 {
		text += "\nIt now has:" + describeSettings(done.Masked)
	}
	console.Print(c, strings.TrimSuffix(text, "\nIt now has:"))
	return nil
}

// readEdits returns the edits that the flags give, and the places of those whose value is left out. No error quotes a flag's text.
func readEdits(c *cli.Context) (edits []server.Edit, unvalued []int, err error) {
	for _, f := range editFlags {
		for _, text := range c.StringSlice(f.name) {
			subject, value, given := text, "", true
			if f.separator != "" {
				subject, value, given = strings.Cut(text, f.separator)
			}
			edit := server.Edit{Part: f.part, Action: f.action, Value: secret.New(value)}
			switch {
			case f.name == addArgFlag:
				edit.Value = secret.New(text)
			case f.part != server.ArgumentPart:
				edit.Name = strings.TrimSpace(subject)
			default:
				if edit.Number, err = strconv.Atoi(subject); err != nil || edit.Number < 1 {
					return nil, nil, fmt.Errorf("--%s starts with an argument's number, which `toolgate show` prints", f.name)
				}
			}
			if !given {
				unvalued = append(unvalued, len(edits))
			}
			edits = append(edits, edit)
		}
	}
	return edits, unvalued, nil
}

// askEditValue gets the value that was left out of an edit. One that is typed unseen or piped in is taken to be secret.
func askEditValue(c *cli.Context, edit *server.Edit, destination string) (err error) {
	if value, set := os.LookupEnv(edit.Name); set && edit.Part == server.VariablePart && !c.Bool("stdin") {
		edit.Value = secret.New(value)
		return nil
	}
	if !console.Interactive() && !c.Bool("stdin") { // The name is not repeated, since it may be a value that was typed without its name.
		return fmt.Errorf("there is no value for the %s: ask for it in a terminal, or pipe it in with --stdin", edit.Part)
	}
	edit.Secret = true
	if edit.Value, err = console.ReadSecret(c, secretPrompt("The "+string(edit.Part)+" "+edit.Subject(), destination)); err == nil && edit.Value.IsZero() {
		err = errors.New("the value is empty, so nothing was changed")
	}
	return err
}
