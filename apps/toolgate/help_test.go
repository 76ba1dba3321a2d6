package main

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/fixtures/peers"
)

// dryRun reads a command line as the program does, and runs nothing.
func dryRun(t *testing.T, args ...string) (printed string, status int) {
	var output strings.Builder
	program := app()
	program.Writer, program.ErrWriter = &output, &output
	eachCommand(program.Commands, nil, func(_ []string, command *cli.Command) {
		if command.Action != nil {
			command.Action = func(*cli.Context) error { return nil }
		}
	})
	status = console.Run(t.Context(), program, examples, append([]string{"toolgate"}, args...))
	return output.String(), status
}

func eachCommand(commands []*cli.Command, above []string, visit func([]string, *cli.Command)) {
	for _, command := range commands {
		names := slices.Concat(above, []string{command.Name})
		visit(names, command)
		eachCommand(command.Subcommands, names, visit)
	}
}

func TestEveryCommandsHelpHasAnExampleOfIt(t *testing.T) {
	eachCommand(app().Commands, nil, func(names []string, command *cli.Command) {
		help, status := dryRun(t, append(names, "--help")...)
		_, shown, _ := strings.Cut(help, "\nExamples:\n")
		if !command.Hidden && (status != 0 || !strings.Contains(shown, "toolgate "+strings.Join(names, " "))) {
			t.Errorf("examples.txt has nothing for %v:\n%s", names, help)
		}
	})
}

// The commands that the manual shows in blocks, and the examples, use only what exists.
func TestEveryShownCommandLineIsAccepted(t *testing.T) {
	shown := []string{string(examples)}
	for _, text := range peers.Manual(t) {
		for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(text, -1) {
			shown = append(shown, strings.ReplaceAll(block[1], "\\\n", " "))
		}
	}
	word := regexp.MustCompile(`(?:'[^']*'|"[^"]*"|[^\s'"])+`)
	lines := regexp.MustCompile(`(?m)(?:^ *|[(|] ?|&& )toolgate ((?:'[^']*'|"[^"]*"|[^'"#|<>)&;\n])+)`).FindAllStringSubmatch(strings.Join(shown, ""), -1)
	for _, line := range lines {
		args := word.FindAllString(line[1], -1)
		for i, arg := range args {
			args[i] = strings.Trim(arg, `'"`)
		}
		if printed, status := dryRun(t, args...); status != 0 {
			t.Errorf("toolgate %s\n%s", line[1], printed)
		}
	}
	if _, status := dryRun(t, "list", "--jsno"); status == 0 || len(lines) < 100 {
		t.Errorf("the check cannot fail: a typo gave status %d, and %d lines were found", status, len(lines))
	}
}

func TestBashCompletesCommandsFlagsAndChoices(t *testing.T) {
	toolgate := peers.QuickToolgate(t)
	const script = `source <("$0" completion bash); COMP_WORDS=("$0" "$@"); COMP_CWORD=$#; _toolgate "$0"; echo "${COMPREPLY[*]}"`
	for typed, want := range map[string]string{
		"appr":                     "approvals",
		"--home /x approvals de":   "deny",
		"approvals webhook ":       "set test remove",
		"approvals deny ID --r":    "--reason",
		"setup claude-":            "claude-code claude-desktop",
		"import ":                  "",
		"--home ":                  "",
		"add files -- server --he": "",
	} {
		got, err := exec.Command("bash", append([]string{"-c", script, toolgate}, strings.Split(typed, " ")...)...).CombinedOutput()
		if err != nil || strings.TrimSpace(string(got)) != want {
			t.Errorf("%q gives %q, %v; want %q", typed, got, err, want)
		}
	}
}
