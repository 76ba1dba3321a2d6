// Package gateway holds the administration commands.
package gateway

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
)

// Commands returns them in the order of the help.
func Commands() []*cli.Command {
	return slices.Concat(
		console.InCategory("Get servers", searchCommand(), installCommand(), outdatedCommand(), upgradeCommand(), requestsCommand(),
			importCommand(), setupCommand(), addCommand(), connectCommand()),
		console.InCategory("Use servers", listCommand(), showCommand(), logsCommand(), toolsCommand(), callCommand(), setCommand(), confineCommand(),
			disableCommand(), enableCommand(), disconnectCommand(), removeCommand()),
		console.InCategory("Decide what agents may do", verdictCommand(policy.Allow, "let a tool, a pattern or an effect run without asking"),
			verdictCommand(policy.Ask, "ask before a tool, a pattern or an effect"), verdictCommand(policy.Block, "refuse a tool, a pattern or an effect"),
			explainCommand(), approvalsCommand(), policyCommand(), auditCommand(),
			agentCommand(), shareCommand(), unshareCommand(), handOverCommand(), skillCommand()),
		console.InCategory("Start work", runCommand(), runsCommand(), modelKeyCommand(), eventsCommand(), autopilotCommand(), responsibilityCommand()),
		console.InCategory("Operate a gateway", serveCommand(), userCommand(), tokenCommand(), backupCommand(), restoreCommand(), keyCommand(), doctorCommand(), statusCommand()),
	)
}

// withArgs opens the home for a command with so many positional arguments. Those left out are "".
func withArgs(least, most int, run func(*cli.Context, *home.Home, []string) error) cli.ActionFunc {
	return console.WithHome(func(c *cli.Context, h *home.Home) error {
		args, err := console.Args(c, least, most)
		if err != nil {
			return err
		}
		return run(c, h, args)
	})
}

func noArgs(run func(*cli.Context, *home.Home) error) cli.ActionFunc {
	return withArgs(0, 0, func(c *cli.Context, h *home.Home, _ []string) error { return run(c, h) })
}

func oneArg(run func(*cli.Context, *home.Home, string) error) cli.ActionFunc {
	return withArgs(1, 1, func(c *cli.Context, h *home.Home, args []string) error { return run(c, h, args[0]) })
}

func optionalArg(run func(*cli.Context, *home.Home, string) error) cli.ActionFunc {
	return withArgs(0, 1, func(c *cli.Context, h *home.Home, args []string) error { return run(c, h, args[0]) })
}

// administer calls a method as the local user, with the checks and the auditing that a request gets.
func administer[P, R any](c *cli.Context, h *home.Home, method *admin.Method[P, R], params P) (R, error) {
	return administerUntil(c.Context, h, method, params)
}

// administerUntil is [administer] with another context than the command's.
func administerUntil[P, R any](ctx context.Context, h *home.Home, method *admin.Method[P, R], params P) (R, error) {
	return method.Call(ctx, h.API(), console.Caller(), params)
}

// textOrStdin returns the text, or for "-" at most limit bytes of stdin.
func textOrStdin(c *cli.Context, text string, limit int) (string, error) {
	if text != "-" {
		return text, nil
	}
	return plaintext.Read(c.App.Reader, limit)
}

// checkOwner refuses what belongs to another agent than the one that is named, if one is.
func checkOwner(c *cli.Context, what, owner string) error {
	if console.NamedAgent(c) != "" && owner != console.NamedAgent(c) {
		return fmt.Errorf("%s belongs to agent %s, not %s: name that agent with --agent", what, owner, console.NamedAgent(c))
	}
	return nil
}

// conclude prints what was done, unless it failed.
func conclude(c *cli.Context, err error, done string) error {
	if err == nil {
		console.Print(c, done)
	}
	return err
}

// printExactJSON is for values that hold a peer's JSON, whose indentation must
// stay bounded however deeply it nests.
func printExactJSON[T any](c *cli.Context, value T) error {
	_, err := fmt.Fprintln(c.App.Writer, plaintext.JSON(rawjson.Encode(value)))
	return err
}

func localTime(t time.Time) string { return t.Local().Format(time.DateTime) }

// span writes 1h for 1h0m0s.
func span(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.Round(time.Second).String())
}

func inLine(names []string) string { return plaintext.Line(strings.Join(names, ", ")) }
