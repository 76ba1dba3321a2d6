// Package gateway holds the administration commands.
package gateway

import (
	"slices"

	"github.com/urfave/cli/v2"
)

// Commands returns them in the order of the help.
func Commands() []*cli.Command {
	return slices.Concat(
		searchCommands(), installCommands(), importCommands(),
		[]*cli.Command{
			addCommand(), connectCommand(), disconnectCommand(), removeCommand(), listCommand(),
			toolsCommand(), callCommand(), explainCommand(), approvalsCommand(), auditCommand(), agentCommand(),
		},
		policyCommands(), sharingCommands(), runCommands(), eventCommands(), workCommands(), serveCommands(), backupCommands(), doctorCommands(),
	)
}
