package home

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/toolgate/toolgate/adapters/config/tomlconfig"
	"github.com/toolgate/toolgate/adapters/stdio"
	"github.com/toolgate/toolgate/adapters/store/auditlog"
	"github.com/toolgate/toolgate/adapters/store/boltstore"
	"github.com/toolgate/toolgate/adapters/store/keyfile"
	"github.com/toolgate/toolgate/adapters/store/localdisk"
	"github.com/toolgate/toolgate/adapters/store/pgstore"
	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/relay/merge"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/config"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// storage is what a home keeps: in files of its folder, or in PostgreSQL.
type storage struct {
	dir, keyFile string
	config       config.Config

	store  lockingStore
	vault  *vault.Vault
	agents *tomlconfig.Agents
	audit  *monitoredLog
	// database is the store if that is PostgreSQL, which other machines may share. Otherwise it is nil.
	database *pgstore.Store
	// restoring lets an empty database be used although the home has a store file.
	restoring bool
	// live has the values that a home does not keep.
	live *liveValues
}

type lockingStore interface {
	ports.Store
	ports.Locks
}

type auditLog interface {
	ports.AuditTrail
	ports.AuditArchive
	Close() error
}

// sealedFiles are the files beside the store that cannot have been written without a key.
var sealedFiles = []string{"security_audit*.jsonl", "security_audit.jsonl.head", "backups/*.backup", "toolgate.db.damaged-*"}

// storeURLFromEnv keeps the variable's value, since opening a home removes the variable.
var storeURLFromEnv = sync.OnceValue(func() secret.Text { return secret.New(strings.TrimSpace(os.Getenv(storeVariable))) })

func openStorage(dir string, loadConfig func(dir string) (config.Config, error), database pgstore.Options) (s *storage, err error) {
	s = &storage{live: takeLiveValues()}
	if s.dir, err = localdisk.Abs(cmp.Or(dir, os.Getenv(DirVariable), "~/.toolgate")); err != nil {
		return nil, problem.New(problem.Invalid, "find the home: %w", err).With(problem.Advise("name one").Set("home", ""))
	}
	if s.config, err = loadConfig(s.dir); err != nil {
		return nil, err
	}
	if s.keyFile, err = localdisk.Abs(cmp.Or(os.Getenv(keyFileVariable), s.path("keyfile"))); err != nil {
		return nil, err
	}
	if url := storeURLFromEnv(); !url.IsZero() {
		s.config.Store.URL = url
	}

	keys := vault.NeverReplaceKey(keyfile.New(s.keyFile), os.DirFS(s.dir), sealedFiles)
	if s.config.Store.URL.IsZero() {
		s.store = boltstore.New(s.storeFile())
		s.vault, s.agents = vault.New(s.store, keys), tomlconfig.NewAgents(s.dir)
	} else {
		database.CheckEmpty = s.checkNoStoreFile
		s.database = pgstore.New(s.config.Store.URL, database)
		s.store, s.vault = s.database, vault.New(s.database, keys)
		s.agents = tomlconfig.NewStoredAgents(s.dir, s.vault, s.store)
		for _, name := range append(pgstore.SecretVariables(), storeVariable) {
			err = errors.Join(err, os.Unsetenv(name))
		}
	}
	s.audit = &monitoredLog{auditLog: s.openAudit(context.Background(), s.vault)}
	return s, err
}

func (s *storage) path(names ...string) string { return filepath.Join(s.dir, filepath.Join(names...)) }

func (s *storage) configFile() string { return s.path("config.toml") }
func (s *storage) storeFile() string  { return s.path("toolgate.db") }
func (s *storage) auditFile() string  { return s.path("security_audit.jsonl") }

// workspace returns an agent's workspace, even that of the default agent before its first use.
func (s *storage) workspace(agent string) string {
	if owner, err := s.agents.Get(agent); err == nil {
		return owner.Workspace
	}
	return s.path("workspaces", agent)
}

// openAudit returns the audit log, whose key comes from v.
func (s *storage) openAudit(ctx context.Context, v *vault.Vault) auditLog {
	key := func() ([]byte, error) { return v.DeriveKey(ctx, "audit") }
	if s.database != nil {
		return s.database.AuditLog(key)
	}
	return auditlog.New(s.auditFile(), key, auditlog.Options{RotateAt: int64(s.config.Audit.MaxSizeMiB) << 20})
}

// checkNoStoreFile refuses to start afresh in an empty database while the home has a store file.
func (s *storage) checkNoStoreFile() error {
	if _, err := os.Lstat(s.storeFile()); err == nil && !s.restoring {
		return fmt.Errorf("the store's database is empty, but this home has a store in %s. To move it, run `toolgate backup FILE` without the store's URL "+
			"and `toolgate restore FILE` with it. To start afresh, move that file away", s.storeFile())
	}
	return nil
}

func (s *storage) accounts() *accounts.Directory {
	users := accounts.New(s.vault, s.audit, time.Now)
	users.Issuer = s.config.Gateway.SSO.Issuer
	if s.database != nil {
		users.UseSharedStore(s.database.CatchUp)
	}
	return users
}

// stderrLogs holds the end of each server's log.
func (s *storage) stderrLogs() stdio.Tails {
	return stdio.Tails{Dir: s.path("stderr"), Sealer: func() (ports.Sealer, error) { return s.vault.Sealer(context.Background(), "stderr") }}
}

// saveInstructions keeps a server's instructions for the merged view.
func (s *storage) saveInstructions(ctx context.Context, record server.Record, instructions string) {
	merge.SaveInstructions(ctx, s.vault, s.agents, record, instructions)
}
