package agent

import (
	"maps"
	"reflect"
	"slices"

	"github.com/toolgate/toolgate/core/policy"
)

// Clauses are settings that can be added and removed one by one.
type Clauses struct {
	Rules          []policy.Rule
	TrustedServers []string
	ToolEffects    map[policy.Selector]policy.Effect
	RestoreTools   []policy.Selector
}

// Amendment removes clauses and then adds others. Removing one that is not there
// exactly so, or adding one that is, changes nothing. A tool that has an effect
// keeps it, unless that is removed.
type Amendment struct{ Remove, Add Clauses }

// Amended returns a copy of the agent with an amendment made.
func (a Agent) Amended(m Amendment) *Agent {
	p := &a.Policy
	p.Rules = amend(p.Rules, m.Remove.Rules, m.Add.Rules)
	p.TrustedReadHintServers = amend(p.TrustedReadHintServers, m.Remove.TrustedServers, m.Add.TrustedServers)
	a.Redaction.RestoreTools = amend(a.Redaction.RestoreTools, m.Remove.RestoreTools, m.Add.RestoreTools)

	effects := map[policy.Selector]policy.Effect{}
	maps.Copy(effects, m.Add.ToolEffects)
	for tool, effect := range p.ToolEffects {
		if m.Remove.ToolEffects[tool] != effect {
			effects[tool] = effect
		}
	}
	if p.ToolEffects = effects; len(effects) == 0 {
		p.ToolEffects = nil
	}
	return &a
}

func amend[T any](list, remove, add []T) (amended []T) {
	has := func(list []T, item T) bool {
		return slices.ContainsFunc(list, func(other T) bool { return reflect.DeepEqual(item, other) })
	}
	for _, item := range list {
		if !has(remove, item) {
			amended = append(amended, item)
		}
	}
	for _, item := range add {
		if !has(amended, item) {
			amended = append(amended, item)
		}
	}
	return amended
}
