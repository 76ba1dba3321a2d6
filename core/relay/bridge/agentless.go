package bridge

import (
	"context"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/policy"
)

// TermsWithoutAgent gives the terms for a server that no agent is named for: transparent
// ones, or in a lane those of an agent without rules.
func TermsWithoutAgent(lane policy.Lane) func(context.Context) (gate.Terms, error) {
	var terms gate.Terms
	if lane != policy.Normal {
		terms.Agent = &agent.Agent{}
	}
	return func(context.Context) (gate.Terms, error) { return terms, nil }
}
