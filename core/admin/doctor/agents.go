package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/automation/toolloop"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
)

// agentNames returns the agents to check, with those whose servers have outlived their settings.
func (c *checker) agentNames() []string {
	if c.Database != nil && c.stored == nil {
		c.about("rules").skip("they are in the store")
		return nil
	}
	names, err := c.Agents.List()
	if err != nil {
		c.about("rules").fail(err, advise("make the home's agents folder one that this user can read"))
	}
	for _, id := range c.storedIDs() {
		names = append(names, id.Agent)
	}
	switch {
	case c.only == "":
		return slices.Compact(slices.Sorted(slices.Values(names)))
	case c.only == agent.Default && !slices.Contains(names, c.only):
		return nil // The default agent is made on first use.
	}
	return []string{c.only}
}

// agentState finds what stops an agent's calls. It returns the agent's settings, or nil if they cannot be read.
func (c *checker) agentState(name string) *agent.Agent {
	rules := c.about("rules").ofAgent(name)
	owner, err := c.Agents.Get(name)
	switch {
	case errors.Is(err, agent.ErrUnknown):
		rules.fail(problem.New(problem.NotFound, "its agent.toml is missing, so its calls are refused"),
			advise("restore the file from a backup"), problem.Do("start from the default rules", problem.AddAgent, "", name))
	case err != nil:
		rules.fail(problem.New(problem.Invalid, "its calls are refused, since its settings cannot be read: %w", err),
			advise("correct the file"), problem.Do("replace it", problem.ApplyPolicy, name, "FILE"))
	}
	if slices.Contains(c.paused, name) {
		rules.warn(problem.New(problem.Denied, "it is paused, so its calls and runs are refused"), problem.Do("resume it", problem.ResumeAgent, "", name))
	}
	for _, record := range c.servers[name] {
		c.serverState(record)
	}
	if err != nil {
		return nil
	}
	return owner
}

// agentSetup checks how an agent and its servers are set up. The owner is nil if its settings cannot be read.
func (c *checker) agentSetup(ctx context.Context, name string, owner *agent.Agent) {
	if rules := c.about("rules").ofAgent(name); owner != nil && len(owner.Policy.Rules) == 0 {
		rules.suggest(problem.New(problem.Invalid, "it has no rules, so every call is allowed"), advise("add action_rules under [capabilities] in %s", c.Paths.Rules(name)))
	} else if owner != nil {
		rules.ok(count(len(owner.Policy.Rules), "rule") + " in " + c.Paths.Rules(name))
	}
	for _, record := range c.servers[name] {
		if record.Status == server.Disabled || c.unused[record.ID] {
			continue
		}
		if record.Remote != nil {
			c.remoteSetup(record)
		} else if c.givesAdvice {
			c.reach(record)
		}
	}
	if owner != nil {
		workspaceServers := c.workspace(owner, c.servers[name])
		c.unknownServers(owner, workspaceServers)
		c.afterRules(ctx, owner, workspaceServers)
	}
}

// unknownServers finds the typo that leaves a rule without effect. Rules may also
// name the workspace's own servers, which a run or a wrapping entry puts under them.
func (c *checker) unknownServers(owner *agent.Agent, workspaceServers []string) {
	for _, name := range owner.NamedServers() {
		inAfter := slices.ContainsFunc(owner.Policy.AfterSelectors(), func(s policy.Selector) bool { return s.Server == name }) // afterRules reports it.
		if id := (server.ID{Agent: owner.Name, Name: name}); c.isUnknown(id) && !slices.Contains(workspaceServers, name) && !inAfter {
			c.about("rules").of(id).suggest(problem.New(problem.NotFound, "the rules name a server that the agent does not have"),
				advise("take it out of %s", c.Paths.Rules(owner.Name)), problem.Do("look up its spelling", problem.ListServers, owner.Name))
		}
	}
}

// modelKey reports a key that no longer belongs to the agent's endpoint. The owner is nil if its settings cannot be read.
func (c *checker) modelKey(ctx context.Context, owner *agent.Agent) {
	if owner == nil || owner.Run.OpenAI.BaseURL.IsZero() || !c.hasRecords() {
		return
	}
	if err := toolloop.CheckKey(ctx, c.Vault, owner); err != nil {
		c.about("model").ofAgent(owner.Name).fail(fmt.Errorf("its runs with the openai runtime fail: %w", err),
			problem.Do("store the key again", problem.SetModelKey, owner.Name))
	}
}
