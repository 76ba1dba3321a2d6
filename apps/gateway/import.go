package gateway

import "github.com/urfave/cli/v2"

func importCommands() []*cli.Command { return nil }
