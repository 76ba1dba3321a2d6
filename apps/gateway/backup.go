package gateway

import (
	"errors"
	"fmt"
	"io"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/adapters/store/localdisk"
	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/store/backup"
)

func backupCommand() *cli.Command {
	return &cli.Command{Name: "backup", Usage: "write the store, the policies and the audit log into one sealed file", ArgsUsage: "FILE", Action: onBackupFile(backUp)}
}

func restoreCommand() *cli.Command {
	return &cli.Command{
		Name: "restore", Usage: "restore a backup, into either kind of store", ArgsUsage: "FILE", Action: onBackupFile(restoreBackup),
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "replace", Usage: "replace a home that has data, which is saved first"},
			&cli.BoolFlag{Name: "exact", Usage: "also bring back what this home has since revoked, spent or done"},
			&cli.StringFlag{Name: "key", Usage: "a `FILE` with the backup's key, if the home has another"},
			&cli.BoolFlag{Name: "dry-run", Usage: "check the whole backup and change nothing"},
		},
	}
}

func onBackupFile(run func(*cli.Context, *home.Home, string) error) cli.ActionFunc {
	return oneArg(func(c *cli.Context, h *home.Home, path string) error {
		if path == "-" || path == "" {
			return errors.New("name a file: a backup does not go through stdin or stdout")
		}
		return run(c, h, path)
	})
}

func contents(s backup.Summary) string {
	return fmt.Sprintf("agents %d, skills %d, stored records %d, audit records %d", s.Agents, s.Skills, s.Records, s.AuditLines)
}

func backUp(c *cli.Context, h *home.Home, path string) error {
	var made backup.Summary
	err := localdisk.WriteBackup(path, func(to io.Writer) (err error) {
		made, err = h.Backups().Write(c.Context, to, person())
		return err
	})
	if err != nil {
		return fmt.Errorf("no backup was made: %w", err)
	}
	console.Print(c, fmt.Sprintf("Wrote %s: %s.", path, contents(made)))
	console.Print(c, fmt.Sprintf("It is sealed, and a restore needs the key too (id %s). Keep a copy of %s, apart from the backup.", made.KeyID, h.KeyFile))
	if len(made.Damaged) > 0 {
		return fmt.Errorf("the backup lacks what could not be read, so keep the earlier ones: %w", errors.Join(made.Damaged...))
	}
	if made.AuditErr != nil {
		return fmt.Errorf("the backup is whole, but the audit log has no record of it: %w", made.AuditErr)
	}
	return nil
}

func restoreBackup(c *cli.Context, h *home.Home, path string) error {
	file, err := localdisk.OpenBackup(path)
	if err != nil {
		return err
	}
	defer file.Close()
	b, err := h.OpenBackup(c.Context, file, c.String("key"))
	if err != nil {
		return fmt.Errorf("%s cannot be restored: %w", path, err)
	}
	about := fmt.Sprintf("the backup of %s: %s.", localTime(b.Made), contents(b.Summary))
	if c.Bool("dry-run") {
		console.Print(c, "The file is whole, and holds "+about)
		tellAll(c, b.Warnings())
		return nil
	}

	h.Restoring()
	done, err := h.Backups().Restore(c.Context, b, backup.RestoreOptions{By: person(), Replace: c.Bool("replace"), Exact: c.Bool("exact")})
	if err == nil {
		console.Print(c, "Restored "+about)
		if err := h.RemakeWorkspaces(c.Context); err != nil {
			done.Notes = append(done.Notes, fmt.Errorf("not every workspace could be made: %w", err))
		}
	}
	if done.DamagedStore != "" {
		console.Print(c, "The damaged store is now "+done.DamagedStore+".")
	}
	if done.SavedAs != "" {
		console.Print(c, "What the home held is saved: `"+console.Quote("toolgate", "restore", done.SavedAs, "--replace", "--exact", "--home", h.Dir)+"` brings it back.")
	}
	tellAll(c, done.Notes)
	return err
}

func tellAll(c *cli.Context, notes []error) {
	for _, note := range notes {
		console.Tell(c, "- "+commandline.Describe(note)+".")
	}
}
