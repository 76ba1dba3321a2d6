package gateway

import "github.com/urfave/cli/v2"

func workCommands() []*cli.Command { return nil }
