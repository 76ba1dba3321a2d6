package admin

import (
	"context"
	"errors"
	"slices"

	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/vault"
)

// OfAgent names an agent.
type OfAgent struct {
	Agent string `json:"agent_id"`
}

func (p OfAgent) subject() (server.ID, error) { return agentNamed(p.Agent) }

// AnyAgent names an agent, or is empty for all.
type AnyAgent struct {
	Agent string `json:"agent_id"`
}

func (p AnyAgent) subject() (server.ID, error) { return agentOrAll(p.Agent) }

// agent returns an agent's settings, and makes the default one on first use.
func (c call) agent(name string) (*agent.Agent, error) {
	found, err := c.Installer.Agent(name)
	if errors.Is(err, agent.ErrUnknown) {
		err = problem.InField("agent_id", err)
	}
	return found, err
}

// checkTarget vouches for the agent that an install is for. Why its settings
// cannot be read is for administrators: the error quotes them.
func (c call) checkTarget(name string) error {
	switch _, err := c.Agents.Get(name); {
	case err == nil, errors.Is(err, agent.ErrUnknown) && name == agent.Default:
		return nil
	case Admins.Includes(c.caller):
		return problem.InField("agent_id", err)
	}
	return problem.InField("agent_id", errors.New("that agent does not exist, or an administrator must mend its settings"))
}

// AgentNameList is all that a member learns of the agents: whom to ask an install for.
type AgentNameList struct {
	Agents []string `json:"agents"`
}

func (c call) agentNames(context.Context, None) (AgentNameList, error) {
	names, err := c.Agents.List()
	if len(names) == 0 {
		names = []string{agent.Default}
	}
	return AgentNameList{names}, err
}

// Agent describes one agent.
type Agent struct {
	Name      string       `json:"agent"`
	Workspace string       `json:"workspace"`
	Runtime   string       `json:"runtime"`
	Approvers []string     `json:"approvers"`
	Paused    *vault.Pause `json:"paused,omitzero"`
	Limits    agent.Limits `json:"limits"`
	// Problem says why its settings cannot be read, which stops its calls.
	Problem string `json:"problem,omitzero"`
}

// Agents lists the agents by name.
type Agents struct {
	Agents []Agent `json:"agents"`
}

func (c call) listAgents(ctx context.Context, _ None) (list Agents, err error) {
	names, err := c.Agents.List()
	if err != nil {
		return list, err
	}
	users, err := c.Accounts.Users(ctx)
	paused, unread := c.Installer.Paused(ctx)
	for _, name := range names {
		described := c.describeAgent(name, users)
		described.Paused = paused[name]
		list.Agents = append(list.Agents, described)
	}
	return list, errors.Join(err, unread)
}

func (c call) describeAgent(name string, users []accounts.User) Agent {
	described := Agent{Name: name}
	for _, user := range users {
		if slices.Contains(user.Approves, name) {
			described.Approvers = append(described.Approvers, user.Name)
		}
	}
	if found, err := c.Agents.Get(name); err != nil {
		described.Problem = err.Error()
	} else {
		described.Workspace, described.Runtime, described.Limits = found.Workspace, found.Runtime, found.Limits
	}
	return described
}

// NewAgent gets a workspace in the home unless it names one.
type NewAgent struct {
	Agent     string `json:"agent_id"`
	Workspace string `json:"workspace"`
}

func (p NewAgent) subject() (server.ID, error) { return agentNamed(p.Agent) }

func (c call) addAgent(_ context.Context, p NewAgent) (Agent, error) {
	if err := checkAbsolute("workspace", p.Workspace); err != nil {
		return Agent{}, err
	}
	switch _, err := c.Agents.Create(p.Agent, p.Workspace); {
	case errors.Is(err, agent.ErrExists):
		return Agent{}, problem.InField("agent_id", err)
	case err != nil:
		return Agent{}, err
	}
	return c.describeAgent(p.Agent, nil), nil
}

func (c call) removeAgent(ctx context.Context, p OfAgent) (install.RemovedAgent, error) {
	removed, err := c.Installer.RemoveAgent(ctx, p.Agent, c.caller.Name)
	if err != nil && removed.Servers == nil {
		return install.RemovedAgent{}, err
	}
	return removed, errors.Join(err, c.Tails.Remove(server.ID{Agent: p.Agent}))
}

// PauseResult is false if the agent was already as it was asked to be.
type PauseResult struct {
	Changed bool `json:"changed"`
}

func (c call) pause(ctx context.Context, p OfAgent) (PauseResult, error) {
	changed, err := c.Installer.Pause(ctx, p.Agent, c.caller.Name)
	return PauseResult{changed}, err
}

func (c call) resume(ctx context.Context, p OfAgent) (PauseResult, error) {
	changed, err := c.Installer.Resume(ctx, p.Agent, c.caller.Name)
	return PauseResult{changed}, err
}
