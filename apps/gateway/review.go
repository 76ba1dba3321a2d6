package gateway

import "github.com/urfave/cli/v2"

func reviewCommand() *cli.Command {
	return &cli.Command{Name: "review", Usage: "review tools whose definitions are new or changed"}
}
