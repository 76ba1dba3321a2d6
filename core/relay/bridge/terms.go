package bridge

import (
	"cmp"
	"context"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
)

// Identify returns the ID by which rules know the server, given the agent and the
// server name that the client's config names. Either may be empty. The ID has no
// agent if no rules apply.
//
// Rules match a server by its name, so an agent cannot do without one. The default
// agent is the exception: the environment may name it for every process.
func Identify(agentName, serverName string) (server.ID, error) {
	switch {
	case agentName != "" && serverName != "":
		id := server.ID{Agent: agentName, Name: serverName}
		return id, id.Check()
	case agentName != "" && agentName != agent.Default:
		return server.ID{}, problem.New(problem.Invalid, "agent %s is named, and its rules need a name for this server", agentName).With(
			problem.Advise("give one").Set("server", "NAME"))
	}
	id := server.ID{Name: cmp.Or(serverName, "remote")}
	return id, server.CheckName("server", id.Name)
}

// Terms returns a gate's terms for the server. If its ID has an agent, the rules
// come from agentTerms. Otherwise the gate judges nothing, except that a lane still applies.
func (s *Server) Terms(agentTerms func(context.Context) (gate.Terms, error), lane policy.Lane) func(context.Context) (gate.Terms, error) {
	var withoutAgent gate.Terms
	if lane != policy.Normal {
		withoutAgent.Agent = &agent.Agent{}
	}
	return func(ctx context.Context) (terms gate.Terms, err error) {
		if s.config.ID.Agent == "" {
			terms = withoutAgent
		} else if terms, err = agentTerms(ctx); err != nil {
			return terms, err
		}
		terms.Server, err = s.Record(ctx)
		return terms, err
	}
}
