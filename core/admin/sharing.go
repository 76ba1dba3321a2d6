package admin

import (
	"context"
	"errors"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
)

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
	if err := c.Installer.Share(ctx, p.id(), p.With, c.caller.Name); err != nil {
		return Shared{}, err
	}
	with, err := c.Installer.Borrowers(ctx, p.id())
	return Shared{with}, err
}

// Unshare names some of a server's borrowers, or else All.
type Unshare struct {
	Share
	All bool `json:"all"`
}

// Unshared names the agents that have lost a server.
type Unshared struct {
	Agents []string `json:"agents"`
}

func (c call) unshare(ctx context.Context, p Unshare) (Unshared, error) {
	if p.All && len(p.With) > 0 {
		return Unshared{}, problem.InField("with", errors.New("either name agents or ask for all"))
	}
	if err := p.check(); err != nil && !p.All {
		return Unshared{}, err
	}
	agents, err := c.Installer.Unshare(ctx, p.id(), p.With, c.caller.Name)
	for _, name := range agents {
		err = errors.Join(err, c.Tails.Remove(server.ID{Agent: name, Name: p.Name}))
	}
	return Unshared{agents}, err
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
	return None{}, c.Installer.HandOver(ctx, p.id(), p.To, c.caller.Name)
}
