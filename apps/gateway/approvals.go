package gateway

import "github.com/urfave/cli/v2"

func approvalsCommand() *cli.Command {
	return &cli.Command{Name: "approvals", Usage: "decide on calls that wait for a person"}
}
