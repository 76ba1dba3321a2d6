package console_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/apps/internal/console"
)

func TestFlagsMayComeAnywhereBeforeTheServersCommand(t *testing.T) {
	const parsed = `home=/h limit=2 ["notes"] ["server" "--limit"]`
	for line, want := range map[string]string{
		"--home /h server add --limit 2 notes -- server --limit": parsed,
		"server add notes -n 2 --home=/h -- server --limit":      parsed,
		"--limit=2 server --home /h add notes -- server --limit": parsed,
		"server add notes server --port":                         "put -- before the server's command",
		"server add notes --limit":                               "the flag --limit needs a value",
		"server add -- server":                                   "usage: toolgate server add NAME -- COMMAND",
		"server https://example.com/s3cret":                      "has no such command; choose from add",
	} {
		var output strings.Builder
		add := &cli.Command{
			Name: "add", ArgsUsage: "NAME -- COMMAND", Flags: []cli.Flag{&cli.IntFlag{Name: "limit", Aliases: []string{"n"}}},
			Action: func(c *cli.Context) error {
				args, command, err := console.CommandLine(c, 1)
				fmt.Fprintf(&output, "home=%s limit=%d %q %q", c.String("home"), c.Int("limit"), args, command)
				return err
			},
		}
		app := &cli.App{
			Name: "toolgate", HelpName: "toolgate", Flags: console.HomeFlags(), ErrWriter: &output,
			Commands: []*cli.Command{{Name: "server", Subcommands: []*cli.Command{add}}},
		}
		status := console.Run(t.Context(), app, "", strings.Fields("toolgate "+line))
		if got := output.String(); !strings.Contains(got, want) || strings.Contains(got, "s3cret") || (status == 0) != (want == parsed) {
			t.Errorf("%s: status %d and %q, want %q", line, status, got, want)
		}
	}
}
