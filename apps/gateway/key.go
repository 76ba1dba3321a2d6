package gateway

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/store/keyfile"
	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/store/vault"
)

func keyCommand() *cli.Command {
	return &cli.Command{
		Name:  "key",
		Usage: "list and rotate the keys that seal the store",
		Subcommands: []*cli.Command{
			{Name: "list", Usage: "list the key file's keys, in its order", Flags: []cli.Flag{console.JSONFlag()}, Action: withKeyFile(listKeys)},
			{
				Name: "new", Usage: "add a key to the key file, to be copied to the replicas before a rotation", Action: newKey,
				Flags: []cli.Flag{&cli.BoolFlag{Name: "print", Usage: "print the key and change nothing, for a key file that is kept elsewhere"}},
			},
			{Name: "rotate", Usage: "seal everything with a new key", Action: withKeyFile(rotateKey)},
		},
	}
}

// withKeyFile keeps a mistyped --home from becoming a home.
func withKeyFile(run func(*cli.Context, *home.Home) error) cli.ActionFunc {
	return noArgs(func(c *cli.Context, h *home.Home) error {
		if _, err := os.Stat(h.KeyFile); errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("there is no key file %s: check --home and TOOLGATE_KEY_FILE. If it is lost, restore it from its copy; a new home gets its key when it first stores something", h.KeyFile)
		}
		return run(c, h)
	})
}

func listKeys(c *cli.Context, h *home.Home) error {
	keys, err := h.Vault.Keys(c.Context)
	if err != nil {
		return err
	}
	return console.Table[vault.KeyInfo]{
		Headings: []string{"ID", "STATE"},
		Cells:    func(k vault.KeyInfo) []string { return []string{k.ID, string(k.State)} },
	}.Print(c, keys)
}

func newKey(c *cli.Context) error {
	if c.Bool("print") && c.NArg() == 0 {
		console.Print(c, keyfile.NewKey())
		return nil
	}
	return withKeyFile(func(c *cli.Context, h *home.Home) error {
		key, err := h.Rotator().Prepare(c.Context)
		return conclude(c, err, fmt.Sprintf("%s ends in the new key %s, which seals nothing yet.\n"+
			"Copy the file to every replica, where `toolgate key list` then shows that key. After that, run `toolgate key rotate` on one of them.", h.KeyFile, key.ID))
	})(c)
}

func rotateKey(c *cli.Context, h *home.Home) error {
	done, err := h.Rotator().Rotate(c.Context, person())
	if errors.Is(err, vault.ErrNoNewKey) {
		return fmt.Errorf("%w, and every replica needs it before it is used. Run `toolgate key new`, copy %s to the other replicas, then run `toolgate key rotate` again", err, h.KeyFile)
	} else if done.To == "" {
		return err
	}
	console.Print(c, fmt.Sprintf("The store is now sealed with the key %s (records: %d). Save a new copy of %s, and make a new backup.", done.To, done.Records, h.KeyFile))
	console.Print(c, fmt.Sprintf("The former key %s stays in that file, since earlier backups need it. Take its line out once you have kept it elsewhere, or they are gone.", done.From))
	for _, damage := range done.Damaged {
		console.Tell(c, "Left as it was: "+damage.Error())
	}
	if err != nil {
		return fmt.Errorf("the key was rotated, but: %w", err)
	}
	return nil
}
