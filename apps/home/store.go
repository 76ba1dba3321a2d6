package home

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/toolgate/toolgate/adapters/store/auditlog"
	"github.com/toolgate/toolgate/adapters/store/boltstore"
	"github.com/toolgate/toolgate/adapters/store/pgstore"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

// Store is bbolt's file in the home, or PostgreSQL.
type Store interface {
	ports.Store
	ports.Locks
}

// AuditLog is a file in the home, or a table beside the store.
type AuditLog interface {
	ports.AuditTrail
	ports.AuditArchive
	Close() error
}

// Replicated reports whether the store is PostgreSQL, which other machines may share.
func (h *Home) Replicated() bool { return h.database != nil }

// beginRestore lets an empty database be used though the home has a store of its
// own. Call it before the first use of the store.
func (h *Home) beginRestore() { h.restoring = true }

func (h *Home) storeFile() string { return filepath.Join(h.Dir, "toolgate.db") }

func (h *Home) auditFile() string { return filepath.Join(h.Dir, "security_audit.jsonl") }

func (h *Home) auditLog(key func() ([]byte, error)) AuditLog {
	if h.Replicated() {
		return h.database.AuditLog(key)
	}
	return auditlog.New(h.auditFile(), key, auditlog.Options{RotateAt: int64(h.Config.Audit.MaxSizeMiB) << 20})
}

func (h *Home) wireStore(use pgstore.Options) error {
	if url := strings.TrimSpace(os.Getenv(storeVariable)); url != "" {
		h.Config.Store.URL = secret.New(url)
	}
	if h.Config.Store.URL.IsZero() {
		h.Store = boltstore.New(h.storeFile())
		return nil
	}
	use.CheckEmpty = h.leftBehind
	h.database = pgstore.New(h.Config.Store.URL, use)
	h.Store = h.database
	for _, name := range append(pgstore.SecretVariables(), storeVariable) {
		if err := os.Unsetenv(name); err != nil { // so that no child inherits it, however it is started
			return err
		}
	}
	return nil
}

// keepDatabase does what a shared store needs for the length of a command.
func (h *Home) keepDatabase() (end func()) {
	if !h.Replicated() {
		return func() {}
	}
	ctx, stop := context.WithCancel(context.Background())
	var chores sync.WaitGroup
	chores.Go(func() { h.SignIn.RetryUnsaved(ctx) })
	return func() {
		stop()
		chores.Wait()
		h.database.Close()
	}
}

// leftBehind objects to starting afresh in a database while the home holds a store.
func (h *Home) leftBehind() error {
	if _, err := os.Lstat(h.storeFile()); err == nil && !h.restoring {
		return fmt.Errorf("the store's database is empty, but this home has a store in %s. To move it, run `toolgate backup FILE` without the store's URL "+
			"and `toolgate restore FILE` with it. To start afresh, move that file away", h.storeFile())
	}
	return nil
}
