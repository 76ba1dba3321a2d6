package policy

import (
	"slices"

	"github.com/toolgate/toolgate/core/rawjson"
)

// These are the built-in rules, which a [Decision] names when none of the policy's decided.
const (
	noRule          = "no rule matched"
	laneRule        = "the explore lane allows only tools whose effect is read"
	heldRule        = "block a tool that awaits review"
	lookalikeRule   = "block another spelling of a tool's name: write it exactly as it is listed"
	placeholderRule = "ask for a placeholder in a tool outside restore_tools"
)

// Evaluator applies a policy in one lane. The gate, the lists that a client gets
// and every explanation ask it, so they cannot disagree. It costs nothing to make.
type Evaluator struct {
	policy *Policy
	lane   Lane
}

// In returns the policy's evaluator for a lane.
func (p *Policy) In(lane Lane) Evaluator { return Evaluator{p, lane} }

// Decide judges one call in a lane. It is short for asking the [Evaluator].
func (p *Policy) Decide(lane Lane, tool Tool, arguments rawjson.Value) Decision {
	return p.In(lane).Decide(Call{Tool: tool, Arguments: arguments})
}

// Call is a tool call to decide.
type Call struct {
	Tool Tool
	// Arguments must be valid JSON, or absent.
	Arguments rawjson.Value
	// Discloses is set if the call would send values that were redacted to a tool that
	// the agent's settings do not name for that. Such a call needs a person's approval.
	Discloses bool
}

// Decision is a verdict and its reason.
type Decision struct {
	Verdict Verdict
	// Effect is the one that the deciding rule names, or else the declared one.
	// Resources and prompts have none.
	Effect Effect
	// Rule names what decided, as [Rule.String] does. It holds no argument.
	Rule string
	// Conditional marks a preview whose verdict some arguments would change.
	Conditional bool
}

// Decide judges one call. It reads the arguments only if a rule about this tool has conditions.
func (e Evaluator) Decide(call Call) Decision {
	var members rawjson.Object
	decision := e.decide(call.Tool, func(r *Rule) truth {
		if members == nil {
			members = call.Arguments.Object()
		}
		return r.When.all(members, 1)
	})
	if call.Discloses && decision.Verdict == Allow {
		decision.Verdict, decision.Rule = Ask, placeholderRule
	}
	return decision
}

// AskRules returns every ask rule that may apply to a call, whichever of them decides.
func (e Evaluator) AskRules(call Call) (rules []Rule) {
	effects, members := e.policy.Effects(call.Tool), call.Arguments.Object()
	for _, r := range e.policy.Rules {
		concerned := r.Verdict == Ask && (r.Effect == 0 || slices.Contains(effects, r.Effect)) && r.selects(call.Tool) != no
		if concerned && (len(r.When) == 0 || r.When.all(members, 1) != no) {
			rules = append(rules, r)
		}
	}
	return rules
}

// Preview judges a tool without knowing the arguments. The verdict is the one for
// a call that meets no rule's conditions. If that is Block, it is the best that a
// call could get, so Block means that no arguments would let the tool through.
func (e Evaluator) Preview(tool Tool) Decision {
	supposing := func(met *Rule) Decision {
		return e.decide(tool, func(r *Rule) truth { return truthOf(r == met) })
	}
	usual := supposing(nil)
	best, conditional := usual, false
	for i := range e.policy.Rules {
		if r := &e.policy.Rules[i]; len(r.When) > 0 && r.selects(tool) != no {
			d := supposing(r)
			conditional = conditional || d.Verdict != usual.Verdict
			better := d.Verdict > best.Verdict || d.Verdict == best.Verdict && d.Rule < best.Rule
			if usual.Verdict == Block && d.Verdict != Block && better {
				best = d
			}
		}
	}
	best.Conditional = conditional
	return best
}

// Lists reports whether a tool is shown to the agent, which it is if some call of it could run.
func (e Evaluator) Lists(tool Tool) bool { return e.Preview(tool).Verdict != Block }

// DecideServer judges a server's resources and prompts. Only a block of all its
// tools, without conditions or exceptions, blocks them. Using them is reading, so
// every lane may.
func (e Evaluator) DecideServer(server string) Decision {
	var block *Rule
	for i := range e.policy.Rules {
		r := &e.policy.Rules[i]
		if r.Verdict == Block && r.level() == serverLevel && r.Effect == 0 && len(r.Except) == 0 && r.selects(Tool{Server: server}) != no {
			block = stricter(block, r)
		}
	}
	return decisionOf(block, 0)
}

// HidesServer reports whether the agent can use nothing of a server, whatever the
// server lists. Such a server need not be started for a listing.
func (e Evaluator) HidesServer(server string) bool {
	outranksBlock := func(r Rule) bool {
		return r.Verdict != Block && r.level() > serverLevel && r.Tool.Server == server
	}
	return e.DecideServer(server).Verdict == Block && !slices.ContainsFunc(e.policy.Rules, outranksBlock)
}

// Restricts reports whether any rule or a lane applies.
func (e Evaluator) Restricts() bool { return e.lane != Normal || len(e.policy.Rules) > 0 }

// decide ranks the rules that concern the tool. It calls met to learn whether the
// conditions of one hold.
func (e Evaluator) decide(tool Tool, met func(*Rule) truth) Decision {
	declared, final := e.policy.declared(tool)
	switch {
	case tool.Held:
		return Decision{Verdict: Block, Effect: declared, Rule: heldRule}
	case tool.Lookalike:
		return Decision{Verdict: Block, Effect: declared, Rule: lookalikeRule}
	case e.lane != Normal && declared != Read:
		return Decision{Verdict: Block, Effect: declared, Rule: laneRule}
	}
	effects := setOf(declared)
	var sure, doubtful ranking
	for i := range e.policy.Rules {
		r := &e.policy.Rules[i]
		if r.Effect != 0 && !final {
			effects, final = effects|suggestedBy(tool.Name), true
		}
		if r.Effect != 0 && !effects.has(r.Effect) {
			continue
		}
		matches := r.selects(tool)
		if matches != no && len(r.When) > 0 {
			matches = min(matches, met(r))
		}
		switch matches {
		case yes:
			sure.add(r)
		case doubt:
			doubtful.add(r)
		}
	}
	return decisionOf(sure.winnerWithDoubtful(doubtful), declared)
}

func decisionOf(r *Rule, effect Effect) Decision {
	if r == nil {
		return Decision{Verdict: Allow, Effect: effect, Rule: noRule}
	}
	if r.Effect != 0 {
		effect = r.Effect
	}
	return Decision{Verdict: r.Verdict, Effect: effect, Rule: r.String()}
}
