package doctor

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/gate/gatestore"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// keyAndStore checks the key and the store apart, so that a fault is reported for the right one. It then reads the store.
func (c *checker) keyAndStore(ctx context.Context) {
	key, store := c.about("key"), c.about("store")
	storeErr := c.Store.View(ctx, func(tx ports.Tx) error {
		if c.storeIsEmpty = c.missing(c.Paths.Store); c.Database != nil {
			c.storeIsEmpty = len(tx.Tables()) == 0
		}
		return nil
	})
	_, keyErr := c.Keys.Load()
	noKeyYet := errors.Is(keyErr, fs.ErrNotExist) && c.storeIsEmpty
	if noKeyYet {
		keyErr = nil
	}
	if keyErr == nil && storeErr == nil {
		keyErr = c.readStore(ctx)
	}
	switch {
	case keyErr != nil:
		key.fail(keyErr, advise("restore %s from a backup", c.Paths.Key), advise("set TOOLGATE_KEY_FILE"),
			advise("if the key is lost, move the home away and connect the servers again"))
	case noKeyYet:
		key.ok("there is none yet; the first change makes it")
	default:
		key.ok(c.Paths.Key)
	}
	switch {
	case storeErr != nil && c.Database != nil:
		store.fail(storeErr, advise("make the database usable, since every call is refused until then"))
	case storeErr != nil:
		store.fail(storeErr, advise("find out why %s does not open, since every call is refused until it does", c.Paths.Store),
			problem.Do("if it is damaged, restore a backup", problem.Restore, "", "FILE").Set("replace", ""))
	case keyErr != nil:
		store.skip("its servers cannot be read without the key")
	case c.Database != nil:
		store.ok("PostgreSQL answers, and holds " + count(len(c.stored), "server"))
	case !c.storeIsEmpty:
		store.ok("it opens, and holds " + count(len(c.stored), "server"))
	case !c.missing(c.Paths.Audit):
		store.warn(problem.New(problem.NotFound, "%s is gone, though the home has been used", c.Paths.Store),
			problem.Do("restore a backup", problem.Restore, "", "FILE"), advise("add the servers again"))
	default:
		store.ok("nothing is stored yet")
	}
}

// readStore reads the servers and the pauses.
func (c *checker) readStore(ctx context.Context) error {
	return c.Vault.View(ctx, func(tx vault.Tx) error {
		c.stored, c.servers, c.paused = map[string]error{}, map[string][]server.Record{}, vault.PausedAgents.Keys(tx, "")
		c.failures = map[server.ID]*server.Failure{}
		for _, key := range vault.Servers.Keys(tx, "") {
			record, _, err := vault.Servers.Get(tx, key)
			if c.stored[key] = err; err == nil {
				c.servers[record.Agent] = append(c.servers[record.Agent], install.WithAuthor(tx, record))
				c.failures[record.ID] = gatestore.LoadFailure(tx, record)
			}
		}
		return nil
	})
}

// storedIDs takes the ids from the keys, which a damaged record still has.
func (c *checker) storedIDs() (ids []server.ID) {
	for _, key := range slices.Sorted(maps.Keys(c.stored)) {
		owner, name, _ := strings.Cut(key, "/")
		ids = append(ids, server.ID{Agent: owner, Name: name})
	}
	return ids
}

// isUnknown reports whether the store was read and has no such server.
func (c *checker) isUnknown(id server.ID) bool {
	_, stored := c.stored[id.Key()]
	return c.stored != nil && !stored
}

func (c *checker) damagedRecords() {
	for _, id := range c.storedIDs() {
		if err := c.stored[id.Key()]; err != nil && (c.only == "" || c.only == id.Agent) {
			c.about("store").of(id).fail(err, problem.Do("add the server again after removing it", problem.RemoveServer, id.Agent, id.Name))
		}
	}
}

func (c *checker) database() {
	if c.Database == nil {
		return
	}
	t := c.about("store")
	if c.Database.NoPassword && c.stored != nil {
		t.suggest(problem.New(problem.Invalid, "the database asks for no password, so an agent or a local server could change it"),
			advise("require scram-sha-256 in pg_hba.conf, and put the password in the store's URL"))
	}
	if !c.missing(c.Paths.Store) && c.stored != nil {
		t.suggest(problem.New(problem.Conflict, "%s is not in use, but a command without the store's URL would use it", c.Paths.Store),
			advise("move it out of the home once its content is in the database"))
	}
	for _, name := range c.Database.IgnoredFiles {
		file := filepath.Join(c.Paths.Home, name)
		c.about("rules").suggest(problem.New(problem.Conflict, "%s is ignored, since the rules are in the database", file),
			advise("delete it"), problem.Do("if it is the newer text, first apply it", problem.ApplyPolicy, path.Base(path.Dir(name)), file))
	}
}

func (c *checker) audit(ctx context.Context) {
	switch verified, err := c.VerifyAudit(ctx); {
	case err != nil && (c.stored == nil || c.storeIsEmpty):
		c.about("audit").skip("its chain cannot be checked without the key and the store")
	case err != nil:
		c.about("audit").fail(err, advise("make the log a file that this user can read and write, since calls are refused until then"))
	case c.Database != nil:
		c.auditChain(verified)
	default:
		c.auditChain(verified, advise("start a new chain by moving %s and the files named after it away", c.Paths.Audit))
	}
}

func (c *checker) auditChain(verified audit.Report, more ...problem.Remedy) {
	if err := verified.Err(); err != nil {
		investigate := problem.Do("find out who can write to the log, and list every changed place", problem.VerifyAudit, "")
		c.about("audit").fail(problem.New(problem.ReviewNeeded, "%w", err), append([]problem.Remedy{investigate}, more...)...)
		return
	}
	c.about("audit").ok("the chain of " + count(verified.Records, "record") + " is intact")
}
