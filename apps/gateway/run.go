package gateway

import "github.com/urfave/cli/v2"

func runCommands() []*cli.Command { return nil }
