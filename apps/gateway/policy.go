package gateway

import "github.com/urfave/cli/v2"

func policyCommands() []*cli.Command { return nil }
