package console

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// commandLine is what was typed, sorted by kind.
type commandLine struct {
	global, names, flags, positional []string
	wantsHelp                        bool
	// onlyFlags is set if it names no command, and asks for neither the help nor the version.
	onlyFlags bool
}

// ordered returns the words in the only order that urfave/cli accepts: the global
// flags, the command's names, its flags, and then its positional arguments.
func (l commandLine) ordered() []string {
	if l.positional == nil {
		return slices.Concat(l.global, l.names, l.flags)
	}
	return slices.Concat(l.global, l.names, l.flags, []string{"--"}, l.positional)
}

func parse(app *cli.App, args []string) (line commandLine, err error) {
	command := &cli.Command{Subcommands: app.Commands}
	if len(args) > 0 && args[0] == "help" {
		return commandLine{names: leadingNames(command, args[1:]), wantsHelp: true}, nil
	}
	for len(args) > 0 {
		arg := args[0]
		if arg == "--" {
			line.positional = append(line.positional, args...)
			break
		}
		if arg == "-" || !strings.HasPrefix(arg, "-") {
			if sub := command.Command(arg); sub != nil && line.positional == nil {
				command, line.names = sub, append(line.names, arg)
			} else {
				line.positional = append(line.positional, arg)
			}
			args = args[1:]
			continue
		}

		flag, isGlobal, err := resolveFlag(app, command, arg)
		if err != nil {
			return line, fmt.Errorf("%w; see `%s --help`", err, strings.Join(append([]string{app.Name}, line.names...), " "))
		}
		words := 1
		if takesValue(flag) && !strings.Contains(arg, "=") {
			words = 2
		}
		switch {
		case len(args) < words:
			return line, fmt.Errorf("the flag %s needs a value", arg)
		case flag == cli.HelpFlag:
			return commandLine{names: append(line.names, leadingNames(command, args[1:])...), wantsHelp: true}, nil
		case isGlobal:
			line.global = append(line.global, normalizeFlag(flag, args[:words]))
		default:
			line.flags = append(line.flags, normalizeFlag(flag, args[:words]))
		}
		args = args[words:]
	}
	line.wantsHelp = command.Action == nil && line.positional == nil && !slices.Contains(line.global, "--version")
	line.onlyFlags = line.wantsHelp && line.names == nil
	return line, nil
}

// normalizeFlag writes a flag as one word under its first name, because urfave/cli
// refuses a flag that is given under two of its names.
func normalizeFlag(flag cli.Flag, words []string) string {
	if _, value, assigned := strings.Cut(strings.Join(words, "="), "="); assigned {
		return "--" + flag.Names()[0] + "=" + value
	}
	return "--" + flag.Names()[0]
}

// leadingNames returns the leading arguments that name a subcommand, one below the other.
func leadingNames(command *cli.Command, args []string) []string {
	for i, arg := range args {
		if command = command.Command(arg); command == nil {
			return args[:i]
		}
	}
	return args
}

func resolveFlag(app *cli.App, command *cli.Command, arg string) (flag cli.Flag, global bool, err error) {
	typed, _, _ := strings.Cut(arg, "=")
	name := strings.TrimLeft(typed, "-")
	if flag := findFlag(slices.Concat(app.Flags, []cli.Flag{cli.HelpFlag}), name); flag != nil {
		return flag, true, nil
	}
	if flag := findFlagInTree(command, name); flag != nil {
		return flag, false, nil
	}
	if command.Name == "" && slices.Contains(cli.VersionFlag.Names(), name) {
		return cli.VersionFlag, true, nil
	}
	if strings.Contains(command.ArgsUsage, "-- ") {
		return nil, false, fmt.Errorf("unknown flag %s: if it is the server's, put -- before the server's command", typed)
	}
	return nil, false, fmt.Errorf("unknown flag %s", typed)
}

// findFlagInTree also searches the subcommands, since a flag may come before its command's name.
func findFlagInTree(command *cli.Command, name string) cli.Flag {
	found := findFlag(command.Flags, name)
	for _, sub := range command.Subcommands {
		if found == nil {
			found = findFlagInTree(sub, name)
		}
	}
	return found
}

func findFlag(flags []cli.Flag, name string) cli.Flag {
	for _, flag := range flags {
		if slices.Contains(flag.Names(), name) {
			return flag
		}
	}
	return nil
}

func takesValue(flag cli.Flag) bool {
	valued, ok := flag.(cli.DocGenerationFlag)
	return ok && valued.TakesValue()
}
