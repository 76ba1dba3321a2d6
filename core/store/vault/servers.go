package vault

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/xrash/smetrics"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
)

// Servers holds every agent's servers, each under its [server.ID.Key].
var Servers = ServerTable(Declare[server.Record]("servers", RemovedBy(serverRemover{}), FromBackup).Holding(ServerRows).Naming("server KEY", "status"))

// serverRemover refuses to remove a server that other agents share.
type serverRemover struct{}

func (serverRemover) Remove(tx Tx, id server.ID) error {
	if id.Name != "" {
		return Servers.Delete(tx, id.Key())
	}
	if err := Servers.CheckUnshared(tx, id); err != nil {
		return err
	}
	return Servers.rows().deleteAll(tx, Servers.Keys(tx, id.Key()))
}

// ServerTable is a table of servers, which agents can share. The row of an agent that a server is
// shared with holds only the owner's name. Reading it gives the owner's server as it is now, so
// there is no copy that could go stale.
type ServerTable string

func (t ServerTable) rows() Table[server.Record] { return Table[server.Record](t) }

// Has reports whether an agent has a server, even a damaged one.
func (t ServerTable) Has(tx Tx, key string) bool { return t.rows().Has(tx, key) }

// Keys returns the keys that have a prefix, in order.
func (t ServerTable) Keys(tx Tx, prefix string) []string { return t.rows().Keys(tx, prefix) }

// Get returns a server, and whether there is one.
func (t ServerTable) Get(tx Tx, key string) (server.Record, bool, error) {
	row, found, err := t.rows().Get(tx, key)
	if err == nil {
		row, err = t.resolve(tx, row)
	}
	return row, found, err
}

// List returns the servers whose keys have a prefix, in the order of their keys.
func (t ServerTable) List(tx Tx, prefix string) ([]server.Record, error) {
	rows, err := t.rows().List(tx, prefix)
	for i := 0; i < len(rows) && err == nil; i++ {
		rows[i], err = t.resolve(tx, rows[i])
	}
	if err != nil {
		return nil, err
	}
	return rows, nil
}

func (t ServerTable) resolve(tx Tx, row server.Record) (server.Record, error) {
	if row.Owner == "" {
		return row, nil
	}
	shared, found, err := t.rows().Get(tx, row.OwnerID().Key())
	if err == nil && (!found || shared.Owner != "") {
		err = fmt.Errorf("agent %s no longer has the server %s that it shared with %s", row.Owner, row.Name, row.Agent)
	}
	shared.ID, shared.Owner, shared.Created = row.ID, row.Owner, row.Created
	return shared, err
}

// CheckNameFree returns an error if the agent has a server of that name in any letter
// case, which some clients and disks disregard.
func (t ServerTable) CheckNameFree(tx Tx, id server.ID) error {
	prefix := server.ID{Agent: id.Agent}.Key()
	for _, key := range t.Keys(tx, prefix) {
		if name := strings.TrimPrefix(key, prefix); strings.EqualFold(name, id.Name) {
			return problem.New(problem.Conflict, "agent %s already has a server %s", id.Agent, name).With(
				problem.Advise("choose another name"), problem.Advise("change or remove that one"))
		}
	}
	return nil
}

// Put stores an agent's own server. It never replaces one that another agent shares with it, and
// adds none whose name differs from another's only in letter case. Whether a stored server is
// disabled changes only through [ServerTable.SetDisabled].
func (t ServerTable) Put(tx Tx, key string, record server.Record) error {
	if record.Filling != nil {
		return errors.New("a server whose live variables are filled in is never stored")
	}
	if !t.Has(tx, key) {
		if err := t.CheckNameFree(tx, record.ID); err != nil {
			return err
		}
	}
	stored, found, damaged := t.rows().Get(tx, key) // a damaged one may be replaced
	if err := stored.CheckOwn(); err != nil {
		return err
	}
	if err := record.CheckOwn(); err != nil {
		return err
	}
	if t == Servers && t.Has(tx, key) && record.WithDisabled(false).Status != server.Disconnected && !stored.SameTarget(record) {
		if err := t.tellRetargeted(tx, record); err != nil {
			return err
		}
	}
	if found && damaged == nil {
		record = record.WithDisabled(stored.Status == server.Disabled)
	}
	return t.rows().Put(tx, key, record)
}

// SetDisabled switches an agent's own server off or on, and changes nothing else of it.
func (t ServerTable) SetDisabled(tx Tx, stored server.Record, disabled bool) error {
	if err := stored.CheckOwn(); err != nil {
		return err
	}
	return t.rows().Put(tx, stored.Key(), stored.WithDisabled(disabled))
}

// Retargeter is a [Remover] whose rows must also change when a server gets another address or command.
type Retargeter interface {
	// Retarget is called for the server's owner and for each borrower, in the transaction that
	// stores the change. It may be called more than once.
	Retarget(tx Tx, id server.ID, at time.Time) error
}

func (t ServerTable) tellRetargeted(tx Tx, record server.Record) (err error) {
	agents := append(t.SharedWith(tx, record.ID), record.Agent)
	for _, declared := range declarations {
		if custom, is := declared.Owner.(*customOwner); is {
			if r, is := custom.Remover.(Retargeter); is {
				for _, agent := range agents {
					err = errors.Join(err, r.Retarget(tx, server.ID{Agent: agent, Name: record.Name}, record.Updated))
				}
			}
		}
	}
	return err
}

// Delete removes a server, even a damaged one, unless it is shared with other agents.
func (t ServerTable) Delete(tx Tx, key string) error {
	agent, name, _ := strings.Cut(key, "/")
	if err := t.CheckUnshared(tx, server.ID{Agent: agent, Name: name}); err != nil {
		return err
	}
	return t.rows().Delete(tx, key)
}

// CheckUnshared returns an error if a server is shared with other agents, and so cannot be
// removed. If id.Name is empty, it checks all of the agent's servers.
func (t ServerTable) CheckUnshared(tx Tx, id server.ID) error {
	borrowers := map[string][]string{}
	for _, key := range t.Keys(tx, "") {
		if _, name, _ := strings.Cut(key, "/"); id.Name == "" || name == id.Name {
			if row, _, damaged := t.rows().Get(tx, key); damaged == nil && row.Owner != "" && row.Owner == id.Agent {
				borrowers[name] = append(borrowers[name], row.Agent)
			}
		}
	}
	if len(borrowers) > 0 {
		return server.StillShared(id.Agent, borrowers)
	}
	return nil
}

// SharedWith names, in order, the agents that a server is shared with.
func (t ServerTable) SharedWith(tx Tx, id server.ID) (agents []string) {
	for _, key := range t.Keys(tx, "") {
		if _, name, _ := strings.Cut(key, "/"); name != id.Name {
			continue
		}
		if row, _, damaged := t.rows().Get(tx, key); damaged == nil && row.Owner != "" && row.Owner == id.Agent {
			agents = append(agents, row.Agent)
		}
	}
	return agents
}

// PutShared stores the row of an agent that a server is shared with. It uses only the record's ID,
// Owner and Created.
func (t ServerTable) PutShared(tx Tx, share server.Record) error {
	return t.rows().Put(tx, share.Key(), server.Record{ID: share.ID, Owner: share.Owner, Created: share.Created})
}

// HandOver moves a shared server to next.Agent, and shares it with its previous owner. Updated
// does not change, so no session ends.
func (t ServerTable) HandOver(tx Tx, next server.Record) error {
	from := next.OwnerID()
	for _, agent := range append(t.SharedWith(tx, from), from.Agent) {
		row, _, err := t.rows().Get(tx, server.ID{Agent: agent, Name: from.Name}.Key())
		if row.Owner = next.Agent; err == nil {
			err = t.PutShared(tx, row)
		}
		if err != nil {
			return err
		}
	}
	next.Owner = ""
	return t.rows().Put(tx, next.Key(), next)
}

// Server returns a stored server, or an error that says how to get one.
func Server(tx Tx, id server.ID) (server.Record, error) {
	record, found, err := Servers.Get(tx, id.Key())
	if err != nil || found {
		return record, err
	}
	var hint string
	if nearest := nearestName(tx, id); nearest != "" {
		hint = " (did you mean " + nearest + "?)"
	}
	return record, problem.New(problem.NotFound, "agent %s has no server %s%s", id.Agent, id.Name, hint).With(
		problem.Do("see its servers", problem.ListServers, id.Agent),
		problem.Do("add a local one", problem.AddServer, id.Agent, id.Name),
		problem.Do("connect a remote one", problem.ConnectServer, id.Agent, id.Name, "URL"))
}

// nearestName returns the agent's server that a name is probably a misspelling or the start of, or "".
func nearestName(tx Tx, id server.ID) (nearest string) {
	const shortestStart = 3
	prefix, typed := server.ID{Agent: id.Agent}.Key(), strings.ToLower(id.Name)
	best := math.MaxInt
	for _, key := range Servers.Keys(tx, prefix) {
		name := strings.ToLower(key[len(prefix):])
		distance := smetrics.WagnerFischer(typed, name, 1, 1, 2)
		near := distance <= (len(typed)+len(name))/3 || len(typed) >= shortestStart && strings.HasPrefix(name, typed)
		if near && distance < best {
			nearest, best = key[len(prefix):], distance
		}
	}
	return nearest
}
