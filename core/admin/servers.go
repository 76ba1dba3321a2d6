package admin

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/admin/plan"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
)

// The methods for listing, disabling, removing and sharing servers.
var (
	ServerList           = reads("servers.list", Admins, call.listServers)
	ServerDisable        = stops("servers.disable", Admins, call.disable)
	ServerEnable         = changes("servers.enable", Admins, call.enable)
	ServerRemovePreview  = reads("servers.remove.preview", Admins, call.previewRemoval)
	ServerRemove         = stops("servers.remove", Admins, call.removeServer)
	ServerShare          = changes("servers.share", Admins, call.share)
	ServerUnsharePreview = reads("servers.unshare.preview", Admins, call.previewUnshare)
	ServerUnshare        = changes("servers.unshare", Admins, call.unshare)
	ServerHandOver       = changes("servers.hand_over", Admins, call.handOver)
)

// OfServer names an agent's server.
type OfServer struct {
	Agent string `json:"agent_id"`
	Name  string `json:"name"`
}

func (p OfServer) subject() (server.ID, error) { return serverNamed(p.Agent, "name", p.Name) }

func (p OfServer) id() server.ID { return server.ID{Agent: p.Agent, Name: p.Name} }

func (c call) server(ctx context.Context, id server.ID) (record server.Record, err error) {
	err = c.Vault.View(ctx, func(tx vault.Tx) error {
		record, err = vault.Server(tx, id)
		return err
	})
	return record, err
}

// statusAsStored returns the status of a server that has just been stored. One that was disabled still is.
func (c call) statusAsStored(ctx context.Context, record server.Record) server.Status {
	if stored, err := c.server(ctx, record.ID); err == nil && stored.Status == server.Disabled {
		return server.Disabled
	}
	return record.Status
}

// Servers lists local and remote servers, by agent and name.
type Servers struct {
	Servers []server.Summary `json:"servers"`
}

func (c call) listServers(ctx context.Context, p AnyAgent) (list Servers, err error) {
	list.Servers, err = c.Servers.Records.Summaries(ctx, p.Agent)
	return list, err
}

// Switched is a server that has been disabled or enabled.
type Switched struct {
	server.Summary
	// Changed is not set if it was so already.
	Changed bool `json:"changed"`
}

func (c call) disable(ctx context.Context, p OfServer) (Switched, error) {
	summary, changed, err := c.Servers.Records.SetDisabled(ctx, p.id(), true, c.caller.Name)
	return Switched{summary, changed}, err
}

func (c call) enable(ctx context.Context, p OfServer) (Switched, error) {
	summary, changed, err := c.Servers.Records.SetDisabled(ctx, p.id(), false, c.caller.Name)
	return Switched{summary, changed}, err
}

// RemoveServer names a server to remove.
type RemoveServer struct {
	OfServer
	// Digest, from a preview, refuses the removal if it would now do something else.
	Digest string `json:"digest"`
}

// RemovedServer says what was deleted.
type RemovedServer struct {
	plan.Changes
	// Data names the folders and files that still hold a local server's data.
	Data []string `json:"data,omitempty"`
	// AfterRules are the rules that wait for a result from a server of this name. They stay, and
	// will not notice the same server under another name.
	AfterRules []string `json:"after_rules,omitempty"`
}

// previewRemoval gives a plan also for a damaged server, which must be removable,
// and an empty one for an unknown server, whose removal may have been cut short.
func (c call) previewRemoval(ctx context.Context, p OfServer) (planned plan.Plan, err error) {
	id, trust := p.id(), c.Servers.Settings.TrustIn(p.Name, p.Agent)
	err = c.Vault.View(ctx, func(tx vault.Tx) error {
		record, _, damaged := vault.Servers.Get(tx, id.Key())
		if damaged != nil {
			record = server.Record{ID: id}
		}
		owned, _ := ownedItems(tx, id) // The removal itself reports what else may be in its way.
		planned = plan.ForServer(record, server.Record{}, append(owned, trust...)...)
		return vault.Servers.CheckUnshared(tx, id)
	})
	return planned.With(nil, c.Work.PlanItems(ctx, id)), err
}

func (c call) removeServer(ctx context.Context, p RemoveServer) (RemovedServer, error) {
	planned, err := c.previewRemoval(ctx, p.OfServer)
	if err := cmp.Or(err, planned.Check(p.Digest)); err != nil {
		return RemovedServer{}, err
	}
	data, err := c.Servers.Remover.Remove(ctx, p.id(), c.caller.Name)
	if !audit.Done(err) {
		return RemovedServer{}, err
	}
	removed := RemovedServer{Changes: planned.Changes, Data: data}
	if owner, err := c.Agents.Get(p.Agent); err == nil {
		for _, rule := range owner.Policy.Rules {
			if slices.ContainsFunc(rule.After, func(s policy.Selector) bool { return strings.EqualFold(s.Server, p.Name) }) {
				removed.AfterRules = append(removed.AfterRules, rule.String())
			}
		}
	}
	return removed, errors.Join(err, c.Tails.Remove(p.id()))
}

// Share names an agent's own server, and other agents.
type Share struct {
	OfServer
	With []string `json:"with"`
}

func (p Share) check() error {
	if len(p.With) == 0 {
		return problem.InField("with", errors.New("name at least one agent"))
	}
	for _, name := range p.With {
		if err := server.CheckName("agent", name); err != nil {
			return problem.InField("with", err)
		}
	}
	return nil
}

// Shared names the agents that borrow a server now.
type Shared struct {
	With []string `json:"shared_with"`
}

func (c call) share(ctx context.Context, p Share) (Shared, error) {
	if err := p.check(); err != nil {
		return Shared{}, err
	}
	if err := c.Servers.Sharing.Share(ctx, p.id(), p.With, c.caller.Name); err != nil {
		return Shared{}, err
	}
	var shared Shared
	err := c.Vault.View(ctx, func(tx vault.Tx) error {
		shared.With = vault.Servers.SharedWith(tx, p.id())
		return nil
	})
	return shared, err
}

// Unshare names some of a server's borrowers, unless All is set.
type Unshare struct {
	Share
	All bool `json:"all"`
	// Digest, from a preview, refuses to delete anything that the preview did not name.
	Digest string `json:"digest"`
}

// Unshared names the agents that have lost a server.
type Unshared struct {
	Agents []string `json:"agents"`
	plan.Changes
}

// previewUnshare names the subscriptions and the trust that the borrowers would lose along with the server.
func (c call) previewUnshare(ctx context.Context, p Unshare) (planned plan.Plan, err error) {
	if p.All && len(p.With) > 0 {
		return planned, problem.InField("with", errors.New("either name agents or ask for all"))
	}
	if err := p.check(); err != nil && !p.All {
		return planned, err
	}
	var changes plan.Changes
	var losers []string
	err = c.Vault.View(ctx, func(tx vault.Tx) error {
		losers = slices.DeleteFunc(vault.Servers.SharedWith(tx, p.id()), func(name string) bool { return !p.All && !slices.Contains(p.With, name) })
		for _, name := range losers {
			owned, _ := ownedItems(tx, server.ID{Agent: name, Name: p.Name}) // The removal itself reports what may be in its way.
			changes.Deletes = append(changes.Deletes, owned...)
		}
		return nil
	})
	changes.Deletes = append(changes.Deletes, c.Servers.Settings.TrustIn(p.Name, losers...)...)
	changes.Affects = c.Work.PlanItems(ctx, serverOfEach(p.Name, losers)...)
	return plan.New(changes, losers), err
}

func (c call) unshare(ctx context.Context, p Unshare) (Unshared, error) {
	planned, err := c.previewUnshare(ctx, p)
	if err := cmp.Or(err, planned.Check(p.Digest)); err != nil {
		return Unshared{}, err
	}
	agents, err := c.Servers.Sharing.Unshare(ctx, p.id(), p.With, c.caller.Name)
	for _, name := range agents {
		err = errors.Join(err, c.Tails.Remove(server.ID{Agent: name, Name: p.Name}))
	}
	return Unshared{agents, planned.Changes}, err
}

// HandOver names an agent's own server, and the borrower that is to own it.
type HandOver struct {
	OfServer
	To string `json:"to"`
}

func (c call) handOver(ctx context.Context, p HandOver) (None, error) {
	if err := server.CheckName("agent", p.To); err != nil {
		return None{}, problem.InField("to", err)
	}
	return None{}, c.Servers.Sharing.HandOver(ctx, p.id(), p.To, c.caller.Name)
}
