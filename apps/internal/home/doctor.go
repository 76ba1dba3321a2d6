package home

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/auditlog"
	"github.com/toolgate/toolgate/adapters/boltstore"
	"github.com/toolgate/toolgate/adapters/console"
	"github.com/toolgate/toolgate/adapters/keyfile"
	"github.com/toolgate/toolgate/adapters/localdisk"
	"github.com/toolgate/toolgate/adapters/sandbox"
	"github.com/toolgate/toolgate/adapters/stdio"
	"github.com/toolgate/toolgate/adapters/tomlconfig"
	"github.com/toolgate/toolgate/core/config"
	"github.com/toolgate/toolgate/core/doctor"
	"github.com/toolgate/toolgate/core/install"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/vault"
)

// Examine checks the home that the command line names, whatever state it is in.
func Examine(c *cli.Context) (doctor.Report, error) {
	h, err := open(c, func(string) (config.Config, error) { return config.Default(), nil })
	if err != nil {
		return nil, err
	}
	return h.examine(c.Context, h.NamedAgent), nil
}

// examine reads every file anew, as the next process would, and through adapters that write nothing.
func (h *Home) examine(ctx context.Context, agent string) doctor.Report {
	paths := doctor.Paths{
		Home: h.Dir, Config: filepath.Join(h.Dir, "config.toml"), Key: h.keyFile, Rules: h.Agents.Path,
		Store: filepath.Join(h.Dir, "toolgate.db"), Audit: filepath.Join(h.Dir, "security_audit.jsonl"),
	}
	store, keys := boltstore.ReadOnly(paths.Store), keyfile.New(paths.Key)
	log := auditlog.New(paths.Audit, func() ([]byte, error) { return vault.New(store, keys).Derive(ctx, "audit") }, auditlog.Options{})
	defer log.Close()
	entries := install.Installer{Home: h.Dir, Binary: func() (string, error) {
		running, err := os.Executable()
		return cmp.Or(findProgram(os.Args[0]), running), err
	}}
	d := doctor.Doctor{
		Paths: paths, Disk: localdisk.Disk{}, User: os.Geteuid(), Keys: keys, Store: store, Agents: h.Agents, Audit: log.Verify,
		Config:    func() (config.Config, error) { return tomlconfig.Load(h.Dir) },
		Workspace: h.Workspace, Entry: entries.EntryOf, Isolation: sandbox.Check, Quote: console.Quote,
		Find: func(command *server.Command) error {
			_, err := stdio.Find(command, os.Environ())
			return err
		},
	}
	return d.Examine(ctx, agent)
}
