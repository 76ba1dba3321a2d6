package gateway

import "github.com/urfave/cli/v2"

func backupCommands() []*cli.Command { return nil }
