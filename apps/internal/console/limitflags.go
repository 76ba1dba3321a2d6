// Package console holds the flags that say what a local server may reach, which
// every command that adds, changes or starts one shares.
package console

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/core/server"
)

const category = "What a local server may reach:"

// LimitFlags returns the shared flags.
func LimitFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringSliceFlag{Category: category, Name: "folder", KeepSpace: true, Usage: "let it read and write `PATH`"},
		&cli.StringSliceFlag{Category: category, Name: "read-folder", KeepSpace: true, Usage: "let it only read `PATH`"},
		&cli.BoolFlag{Category: category, Name: "project", Usage: "give it the project that its client starts it in"},
		&cli.BoolFlag{Category: category, Name: "no-project", Usage: "keep it out of that project"},
		&cli.StringSliceFlag{Category: category, Name: "allow-host", Usage: "let it contact only the hosts named, such as `HOST[:PORT]`; * is any host"},
		&cli.BoolFlag{Category: category, Name: "no-network", Usage: "deny it the network"},
		&cli.BoolFlag{Category: category, Name: "unconfined", Aliases: []string{"none"}, Usage: "give it all your files, and start it even where there is no sandbox"},
	}
}

// ReadLimits returns the limits that the flags give.
func ReadLimits(c *cli.Context) (server.Limits, error) {
	folders, err := existingPaths(c, "folder")
	readFolders, readErr := existingPaths(c, "read-folder")
	limits := server.Limits{Folders: folders, ReadFolders: readFolders, NoNetwork: c.Bool("no-network"), Unconfined: c.Bool("unconfined")}
	for _, list := range c.StringSlice("allow-host") {
		for host := range strings.SplitSeq(list, ",") {
			limits.AllowHosts = append(limits.AllowHosts, strings.TrimSpace(host))
		}
	}
	switch project := c.Bool("project"); {
	case project && c.Bool("no-project"):
		return limits, errors.New("give --project or --no-project, not both")
	case project || c.Bool("no-project"):
		limits.Project = &project
	}
	return limits, errors.Join(err, readErr, limits.Check())
}

// existingPaths also expands "~", which no shell has done in "--folder=~/notes" or in a client's config.
func existingPaths(c *cli.Context, flag string) (paths []string, err error) {
	for _, path := range c.StringSlice(flag) {
		if rest, tilde := strings.CutPrefix(path, "~"); tilde && (rest == "" || os.IsPathSeparator(rest[0])) {
			home, _ := os.UserHomeDir() // without it, the path does not exist
			path = home + rest
		}
		if _, err = os.Stat(path); err == nil {
			path, err = filepath.Abs(path)
		}
		if err != nil {
			return nil, fmt.Errorf("--%s takes a folder that exists: %w", flag, err)
		}
		paths = append(paths, path)
	}
	return paths, nil
}

// LimitArgs returns the flags that give these limits.
func LimitArgs(limits server.Limits) []string { return commandline.Flags(limits.Options()) }
