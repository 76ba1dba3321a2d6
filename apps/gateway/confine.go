package gateway

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/apps/internal/home"
	"github.com/toolgate/toolgate/core/server"
)

func confineCommand() *cli.Command {
	return &cli.Command{
		Name: "confine", Usage: "keep a local server to some folders, or off the network", ArgsUsage: "SERVER",
		Description: "The flags replace its limits, which hold from its next call and through upgrades.",
		Flags:       append(limitFlags(), &cli.BoolFlag{Name: "none", Usage: "lift its limits"}),
		Action:      oneArg(confineServer),
	}
}

func confineServer(c *cli.Context, h *home.Home, name string) error {
	id, nameErr := h.Server(name)
	limits, err := readLimits(c)
	if err := errors.Join(nameErr, err); err != nil {
		return err
	}
	if limits.IsZero() != c.Bool("none") {
		return errors.New("give --folder, --read-folder or --no-network, or else --none")
	}
	err = h.Roster.Confine(c.Context, id, limits, probe(c, h))
	return conclude(c, err, fmt.Sprintf("Saved the limits of %s for agent %s.", id.Name, id.Agent))
}

func limitFlags() []cli.Flag {
	return []cli.Flag{
		&cli.BoolFlag{Name: "no-network", Usage: "deny it the network"},
		&cli.StringSliceFlag{Name: "folder", KeepSpace: true, Usage: "confine it to the named folders, of which it may read and write `DIR`"},
		&cli.StringSliceFlag{Name: "read-folder", KeepSpace: true, Usage: "confine it to the named folders, of which it may only read `DIR`"},
		&cli.BoolFlag{Name: "no-probe", Usage: "save it without starting it once"},
	}
}

func readLimits(c *cli.Context) (server.Limits, error) {
	folders, err := existingPaths(c, "folder")
	readFolders, readErr := existingPaths(c, "read-folder")
	return server.Limits{NoNetwork: c.Bool("no-network"), Folders: folders, ReadFolders: readFolders}, errors.Join(err, readErr)
}

func existingPaths(c *cli.Context, flag string) (paths []string, err error) {
	for _, path := range c.StringSlice(flag) {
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
