package gateway

import "github.com/urfave/cli/v2"

func eventCommands() []*cli.Command { return nil }
