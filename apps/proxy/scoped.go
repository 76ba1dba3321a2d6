package proxy

import (
	"errors"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/runtimes"
	"github.com/toolgate/toolgate/core/server"
)

// joinRun opens no home: the launcher has the keys, the agent and the lane.
func joinRun(c *cli.Context) error {
	if c.Args().Present() {
		return errors.New("--spawn-scoped starts nothing, so it takes no command")
	}
	if err := server.CheckName("server", c.String("server")); err != nil {
		return err
	}
	return runtimes.ConnectToRun(c.Context, os.Getenv(runtimes.SocketVariable), c.String("server"), os.Stdin, os.Stdout)
}
