// Package gateway holds the administration commands.
package gateway

import (
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/console"
)

// Commands returns them in the order of the help.
func Commands() []*cli.Command {
	return slices.Concat(
		console.Under("Get servers", slices.Concat(
			searchCommands(), installCommands(), importCommands(), []*cli.Command{addCommand(), connectCommand()},
		)...),
		console.Under("Use servers", listCommand(), toolsCommand(), callCommand(), confineCommand(), disconnectCommand(), removeCommand()),
		console.Under("Decide what agents may do", slices.Concat(
			[]*cli.Command{agentCommand()}, sharingCommands(), policyCommands(), []*cli.Command{explainCommand(), approvalsCommand(), auditCommand()},
		)...),
		console.Under("Start work", slices.Concat(runCommands(), eventCommands(), workCommands())...),
		console.Under("Operate a gateway", slices.Concat(serveCommands(), backupCommands(), doctorCommands())...),
	)
}
