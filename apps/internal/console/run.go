// Package console holds what the commands share: parsing the command line, the
// common flags, opening the home, help, and talking to a person. Whatever it
// prints, it escapes the control characters in other people's text.
package console

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
)

// ErrReported ends a command with status 1 when it has already said why.
var ErrReported = errors.New("the command failed")

// ErrShowHelp ends a command with the program's help, and with status 0.
var ErrShowHelp = errors.New("show the help")

// Run runs a command line, whose flags may come before or after its positional arguments,
// and returns the exit status. A line of flags alone runs the app's DefaultCommand, if it has one.
func Run(ctx context.Context, app *cli.App, examples Examples, args []string) int {
	err := run(ctx, app, examples, args[1:])
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[ExitStatus](err); ok {
		return int(status)
	}
	if !errors.Is(err, ErrReported) {
		fmt.Fprintf(app.ErrWriter, "%s: %s\n", app.Name, plaintext.Lines(commandline.Describe(err)))
	}
	return 1
}

func run(ctx context.Context, app *cli.App, examples Examples, args []string) error {
	if len(args) > 0 && args[0] == completeWord {
		complete(ctx, app, args[1:])
		return nil
	}
	line, err := parse(app, args)
	switch {
	case err != nil:
		return err
	case line.onlyFlags && app.DefaultCommand != "":
		line.names = []string{app.DefaultCommand}
	case line.wantsHelp:
		return writeHelp(app.Writer, app, line.names, examples)
	}
	app.DisableSliceFlagSeparator, app.HideHelpCommand = true, true
	app.ExitErrHandler = func(*cli.Context, error) {}
	app.OnUsageError, app.Action = onUsageError, unknownCommand
	app.DefaultCommand = "" // Otherwise urfave/cli would also run it for a mistyped command.
	setDefaults(app.Commands)
	if err := app.RunContext(ctx, append([]string{app.Name}, line.ordered()...)); !errors.Is(err, ErrShowHelp) {
		return err
	}
	return writeHelp(app.Writer, app, nil, examples)
}

func setDefaults(commands []*cli.Command) {
	for _, command := range commands {
		command.HideHelpCommand, command.OnUsageError = true, onUsageError
		if command.Action == nil {
			command.Action = unknownCommand
		}
		setDefaults(command.Subcommands)
	}
}

// onUsageError replaces the handler of urfave/cli, which prints the help on stdout.
func onUsageError(c *cli.Context, err error, _ bool) error {
	return fmt.Errorf("%w; see `%s --help`", err, c.Command.HelpName)
}

func unknownCommand(c *cli.Context) error {
	var names []string
	for _, command := range c.Command.VisibleCommands() {
		names = append(names, command.Name)
	}
	// What was typed is not repeated: it may be a URL that holds a key.
	return fmt.Errorf("`%s` has no such command; choose from %s", c.Command.HelpName, strings.Join(names, ", "))
}

// Args returns the positional arguments, padded with "" to a length of most. If there
// are fewer than least or more than most, it returns an error that shows the usage.
func Args(c *cli.Context, least, most int) ([]string, error) {
	args := slices.DeleteFunc(c.Args().Slice(), func(arg string) bool { return arg == "--" })
	if len(args) < least || len(args) > most {
		return nil, UsageError(c)
	}
	return append(args, make([]string, most-len(args))...), nil
}

// UsageError is the error for positional arguments that do not fit.
func UsageError(c *cli.Context) error {
	return fmt.Errorf("usage: %s", strings.TrimSpace(c.Command.HelpName+" "+c.Command.ArgsUsage))
}

// CommandLine splits the positional arguments into the first own of them, which are
// for Toolgate, and the command that follows, usually after "--".
func CommandLine(c *cli.Context, own int) (args, command []string, err error) {
	all := c.Args().Slice()
	switch dashes := slices.Index(all, "--"); {
	case len(all) < own, dashes >= 0 && dashes != own:
		return nil, nil, UsageError(c)
	case dashes == own:
		return all[:own], all[own+1:], nil
	}
	return all[:own], all[own:], nil
}
