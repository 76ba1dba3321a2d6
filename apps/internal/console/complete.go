package console

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/config/clientconfig"
	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/agent"
)

// completeWord starts the command line with which a shell asks for completions.
const completeWord = "__complete"

// CompletionCommand prints a shell's completion script. The scripts ask the
// program itself, so they need no update when it gets new commands.
func CompletionCommand() *cli.Command {
	return &cli.Command{
		Name: "completion", Usage: "print the completion script for a shell", ArgsUsage: "bash|zsh|fish|powershell",
		Action: func(c *cli.Context) error {
			args, err := Args(c, 1, 1)
			if err != nil {
				return err
			}
			script := completionScript(args[0])
			if script == "" {
				return UsageError(c)
			}
			_, err = strings.NewReplacer("PROGRAM", c.App.Name, "ASK", completeWord).WriteString(c.App.Writer, script)
			return err
		},
	}
}

// Each script passes the words before the one being typed, and offers files when it gets no answer.
func completionScript(shell string) string {
	switch shell {
	case "bash":
		return `_PROGRAM() {
  local offers typed=${COMP_WORDS[COMP_CWORD]}
  offers=$("$1" ASK "${COMP_WORDS[@]:1:COMP_CWORD-1}" "_$typed" 2>/dev/null)
  COMPREPLY=($offers)
}
complete -o default -F _PROGRAM PROGRAM
`
	case "zsh":
		return `#compdef PROGRAM
_PROGRAM() {
  local -a offers
  offers=(${(f)"$($words[1] ASK "${(@)words[2,CURRENT-1]}" "_$PREFIX" 2>/dev/null)"})
  if (( $#offers )); then compadd -a offers; else _files; fi
}
if [[ $funcstack[1] == _PROGRAM ]]; then _PROGRAM; else compdef _PROGRAM PROGRAM; fi
`
	case "fish":
		return `function __PROGRAM_offers
  PROGRAM ASK (commandline -opc)[2..] "_"(commandline -ct) 2>/dev/null
end
complete -c PROGRAM -f -n 'count (__PROGRAM_offers) >/dev/null' -a '(__PROGRAM_offers)'
`
	case "powershell":
		return `Register-ArgumentCompleter -Native -CommandName PROGRAM -ScriptBlock {
  param($typed, $command, $cursor)
  $before = @($command.CommandElements | Select-Object -Skip 1 | Where-Object { $_.Extent.EndOffset -lt $cursor } | ForEach-Object { "$_" })
  PROGRAM ASK @before "_$typed" 2>$null
}
`
	}
	return ""
}

// complete prints the completions of the last word. The scripts put an underscore
// before that word, because some shells drop an empty argument.
func complete(ctx context.Context, app *cli.App, words []string) {
	if len(words) == 0 {
		return
	}
	before, typed := words[:len(words)-1], strings.TrimPrefix(words[len(words)-1], "_")
	for _, word := range completions(ctx, app, before, typed) {
		if strings.HasPrefix(word, typed) {
			fmt.Fprintln(app.Writer, word)
		}
	}
}

func completions(ctx context.Context, app *cli.App, before []string, typed string) (words []string) {
	line, err := parse(app, before)
	if err != nil || slices.Contains(line.positional, "--") {
		return nil
	}
	command := findCommand(app, line.names)
	switch {
	case strings.HasPrefix(typed, "-"):
		for _, flag := range slices.Concat(command.VisibleFlags(), app.Flags, []cli.Flag{cli.HelpFlag}) {
			words = append(words, "--"+flag.Names()[0])
		}
		slices.Sort(words)
		return slices.Compact(words)
	case line.positional != nil:
		return nil
	}
	for _, sub := range command.VisibleCommands() {
		words = append(words, sub.Name)
	}
	if choices := command.ArgsUsage; strings.Contains(choices, "|") && choices == strings.ToLower(choices) {
		words = append(words, strings.Split(choices, "|")...)
	}
	switch first := strings.TrimPrefix(command.ArgsUsage, "["); {
	case strings.HasPrefix(first, "SERVER"):
		words = append(words, serverNames(ctx, line.global)...)
	case strings.HasPrefix(first, "CLIENT"):
		words = append(words, clientconfig.ClientNames()...)
	}
	return words
}

// serverNames returns the servers of the home and the agent that the flags or the environment name. It reports no error, since a shell has no place for one.
func serverNames(ctx context.Context, flags []string) (names []string) {
	value := func(flag, variable string) string {
		for _, word := range flags {
			if value, given := strings.CutPrefix(word, "--"+flag+"="); given {
				return value
			}
		}
		return os.Getenv(variable)
	}
	h, err := home.Open(home.Options{Dir: value("home", home.DirVariable)})
	if err != nil {
		return nil
	}
	defer h.Close()
	list, _ := admin.ServerList.Call(ctx, h.API(), Caller(), admin.AnyAgent{Agent: cmp.Or(value("agent", agentVariable), agent.Default)})
	for _, s := range list.Servers {
		names = append(names, s.Name)
	}
	return names
}
