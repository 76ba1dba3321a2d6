// Package gateway holds the administration commands.
package gateway

import (
	"fmt"
	"os"
	"os/user"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/admin/accounts"
)

// Commands returns them in the order of the help.
func Commands() []*cli.Command {
	return slices.Concat(
		console.InCategory("Get servers", searchCommand(), installCommand(), outdatedCommand(), upgradeCommand(), requestsCommand(),
			importCommand(), setupCommand(), addCommand(), connectCommand()),
		console.InCategory("Use servers", listCommand(), toolsCommand(), callCommand(), confineCommand(), disconnectCommand(), removeCommand()),
		console.InCategory("Decide what agents may do", agentCommand(), shareCommand(), unshareCommand(), handOverCommand(),
			policyCommand(), skillCommand(), explainCommand(), approvalsCommand(), auditCommand()),
		console.InCategory("Start work", runCommand(), runsCommand(), modelKeyCommand(), eventsCommand(), autopilotCommand(), responsibilityCommand()),
		console.InCategory("Operate a gateway", serveCommand(), userCommand(), tokenCommand(), backupCommand(), restoreCommand(), keyCommand(), doctorCommand()),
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
	return method.Call(c.Context, h.API(), accounts.Local(person()), params)
}

// person names whoever runs the command, for the audit log.
func person() string {
	if account, err := user.Current(); err == nil && account.Username != "" {
		return account.Username
	}
	return fmt.Sprint("uid ", os.Getuid())
}
