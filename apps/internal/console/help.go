package console

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/urfave/cli/v2"
)

// Examples holds command lines, one a line. Each is shown in the help of the command
// that it runs. A parent command's help shows the first one of each subcommand.
type Examples string

// forCommand returns the examples for the command with these names, or for the program if there are none.
func (e Examples) forCommand(app *cli.App, names []string) (lines []string) {
	shown := map[string]bool{}
	for line := range strings.Lines(string(e)) {
		_, typed, found := strings.Cut(line, app.Name+" ")
		runs := leadingNames(rootCommand(app), strings.Fields(typed))
		if !found || len(runs) < len(names) || !slices.Equal(runs[:len(names)], names) {
			continue
		}
		if below := strings.Join(runs, " "); len(runs) == len(names) || len(names) > 0 && !shown[below] {
			lines, shown[below] = append(lines, strings.TrimSpace(line)), true
		}
	}
	return lines
}

// InCategory lists commands under a heading in the help.
func InCategory(heading string, commands ...*cli.Command) []*cli.Command {
	for _, command := range commands {
		command.Category = heading
	}
	return commands
}

func rootCommand(app *cli.App) *cli.Command {
	return &cli.Command{
		Usage: app.Usage, Description: app.Description, ArgsUsage: "COMMAND",
		Subcommands: app.Commands, Flags: append(slices.Clone(app.Flags), cli.VersionFlag),
	}
}

// findCommand returns the command that names lead to.
func findCommand(app *cli.App, names []string) *cli.Command {
	command := rootCommand(app)
	for _, name := range names {
		command = command.Command(name)
	}
	return command
}

// writeHelp replaces the help of urfave/cli, which has no place for examples.
func writeHelp(to io.Writer, app *cli.App, names []string, examples Examples) error {
	command := findCommand(app, names)
	page := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	called := strings.Join(append([]string{app.Name}, names...), " ")
	arguments := command.ArgsUsage
	if len(command.Subcommands) > 0 && command.Action == nil {
		arguments = "COMMAND"
	}
	fmt.Fprintf(page, "%s: %s\n\nUsage: %s\n", called, command.Usage, strings.TrimSpace(called+" "+arguments))
	if command.Description != "" {
		fmt.Fprintf(page, "\n%s\n", command.Description)
	}

	var parts sections
	for _, sub := range command.VisibleCommands() {
		parts.add(cmp.Or(sub.Category, "Commands"), sub.Name+"\t"+sub.Usage)
	}
	for _, flag := range visibleFlags(command) {
		parts.add(cmp.Or(flag.GetCategory(), "Flags"), describeFlag(flag))
	}
	for _, line := range examples.forCommand(app, names) {
		parts.add("Examples", line)
	}
	for _, part := range parts {
		fmt.Fprintf(page, "\n%s:\n  %s\n", part.heading, strings.Join(part.lines, "\n  "))
	}
	if len(names) == 0 {
		fmt.Fprintf(page, "\n`%s COMMAND --help` has each command's flags and examples.\n", app.Name)
	}
	return page.Flush()
}

// sections keeps headings in the order in which they first came.
type sections []section

type section struct {
	heading string
	lines   []string
}

func (s *sections) add(heading, line string) {
	at := slices.IndexFunc(*s, func(part section) bool { return part.heading == heading })
	if at < 0 {
		at, *s = len(*s), append(*s, section{heading: heading})
	}
	(*s)[at].lines = append((*s)[at].lines, line)
}

// describedFlag is implemented by every flag type of urfave/cli.
type describedFlag interface {
	cli.DocGenerationFlag
	cli.CategorizableFlag
}

func visibleFlags(command *cli.Command) (flags []describedFlag) {
	for _, flag := range command.VisibleFlags() {
		if described, ok := flag.(describedFlag); ok {
			flags = append(flags, described)
		}
	}
	return flags
}

// describeFlag returns a flag's line of help. The name of its value is the word in backquotes in its usage.
func describeFlag(flag describedFlag) string {
	typed, usage := "--"+flag.Names()[0], strings.Replace(flag.GetUsage(), "`", "", 2)
	if !flag.TakesValue() {
		return typed + "\t" + usage
	}
	value := "VALUE"
	if quoted := strings.Split(flag.GetUsage(), "`"); len(quoted) > 2 {
		value = quoted[1]
	}
	if list, ok := flag.(cli.DocGenerationSliceFlag); ok && list.IsSliceFlag() {
		usage += " (repeatable)"
	}
	if fallback := strings.Trim(flag.GetDefaultText(), `"`); !slices.Contains([]string{"", "0", "0s"}, fallback) {
		usage += " (default: " + fallback + ")"
	}
	for _, variable := range flag.GetEnvVars() {
		usage += " [$" + variable + "]"
	}
	return typed + " " + value + "\t" + usage
}
