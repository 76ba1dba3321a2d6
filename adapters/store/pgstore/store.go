// Package pgstore keeps the store, its locks and the audit log in PostgreSQL 14
// or newer, for processes on any number of machines.
//
// Everything is in the schema "toolgate", which the first connection creates. Updates run one at a
// time under an advisory lock, and send a notification for each partition that they change. Each
// process keeps one long-lived session, which receives those notifications, holds the named locks,
// and sends a heartbeat four times a second. The database ends the sessions of a process that has
// been silent for five seconds.
//
// No error contains any part of the URL. A connection pooler must be in session mode, and is
// refused otherwise.
//
// Known gaps: another process's update shows in [Store.Revision] when its
// notification arrives, not when it commits.
// If an update fails while it commits, it may have taken effect.
package pgstore

import (
	"context"
	"path/filepath"

	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

// Options adapts a store to its use.
type Options struct {
	// ReadOnly is for diagnosis: nothing is created or written.
	ReadOnly bool
	// CheckEmpty, if set, is called for a database that holds no record yet. Its error refuses
	// that database.
	CheckEmpty func() error
}

// Store is a [ports.Store] and a [ports.Locks].
type Store struct {
	pool    *pool
	session *session
}

// New does not connect, and a URL that cannot be used fails each use. As with psql,
// the PG* variables and the password file supply what it leaves out; they are read now.
func New(url secret.Text, options Options) *Store {
	pool := newPool(url.Reveal(), options)
	return &Store{pool: pool, session: newSession(pool)}
}

// LacksAuthentication reports whether the database is reached over the network with neither a password nor a certificate.
func (s *Store) LacksAuthentication() bool {
	c := s.pool.config
	if c == nil || c.Password != "" || c.TLSConfig != nil && (c.TLSConfig.GetClientCertificate != nil || len(c.TLSConfig.Certificates) > 0) {
		return false
	}
	return !filepath.IsAbs(c.Host)
}

// Close releases the locks, waits for the transactions under way, and closes the connections.
func (s *Store) Close() {
	s.session.close()
	s.pool.conns.Close()
}

// View implements [ports.Store].
func (s *Store) View(ctx context.Context, read func(ports.Tx) error) error {
	return s.pool.withConn(ctx, s.pool.readers, []statement{sql(`begin isolation level repeatable read, read only`)}, func(c *conn, _ []rows) error {
		t := &tx{conn: c}
		if err := t.call(read); err != nil {
			return err
		}
		return t.commit()
	})
}

// Update implements [ports.Store]. Under a context from [Store.Lead], it commits
// only while that lock is held.
func (s *Store) Update(ctx context.Context, write func(ports.Tx) error) error {
	if s.pool.options.ReadOnly {
		return errReadOnly
	}
	begin := []statement{sql(`begin isolation level read committed`), limitIdleTime(idleLimit), lockUpdates()}
	return s.pool.withConn(ctx, s.pool.writers, begin, func(c *conn, _ []rows) error {
		t := &tx{conn: c, author: s.session.author(), written: map[change]bool{}}
		if err := t.call(write); err != nil {
			return err
		}
		if len(t.written) > 0 {
			t.pending = append(t.pending, fence(ctx)...)
		}
		err := t.commit()
		s.session.countOwnUpdate(t.written, err == nil)
		return err
	})
}
