package gateway

import "github.com/urfave/cli/v2"

func sharingCommands() []*cli.Command { return nil }
