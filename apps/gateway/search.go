package gateway

import "github.com/urfave/cli/v2"

func searchCommands() []*cli.Command { return nil }
