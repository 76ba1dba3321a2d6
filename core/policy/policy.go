// Package policy decides what an agent may do with a tool.
//
// A decision depends only on the policy, the lane, the tool and its arguments,
// and never on the order of the rules. Doubt about an argument can make a
// verdict stricter and never more lenient.
//
// Known gaps: effects come from what a server says and from English words in a
// tool's name, so a tool can do more than its effects show. Paths are compared
// as text, so a symbolic link can lead out of a folder.
package policy

import (
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/core/rawjson"
)

// What a [Decision] names when no rule decided.
const (
	noRule   = "no rule matched"
	laneRule = "the explore lane allows only tools whose effect is read"
)

// Policy is one agent's rules. The zero value restricts nothing. It is safe
// for concurrent use as long as nobody changes it.
type Policy struct {
	Rules []Rule
	// TrustedReadHintServers are believed when they call a tool read-only.
	TrustedReadHintServers []string
	// ToolEffects replaces what a tool's hints and name suggest.
	ToolEffects map[Selector]Effect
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

// Restricts reports whether any rule or a lane applies.
func (p *Policy) Restricts(lane Lane) bool { return lane != Normal || len(p.Rules) > 0 }

// Decide judges one call. It reads the arguments, which must be valid JSON or
// absent, only if a rule about this tool has conditions.
func (p *Policy) Decide(lane Lane, tool Tool, arguments rawjson.Value) Decision {
	var members rawjson.Object
	return p.judge(lane, tool, func(r *Rule) truth {
		if members == nil {
			members = arguments.Object()
		}
		return r.When.all(members, 1)
	})
}

// Asking returns every ask rule that may apply to a call, whichever of them decides.
func (p *Policy) Asking(tool Tool, arguments rawjson.Value) (rules []Rule) {
	effects, members := p.Effects(tool), arguments.Object()
	for _, r := range p.Rules {
		concerned := r.Verdict == Ask && (r.Effect == 0 || slices.Contains(effects, r.Effect)) && r.selects(tool) != no
		if concerned && (len(r.When) == 0 || r.When.all(members, 1) != no) {
			rules = append(rules, r)
		}
	}
	return rules
}

// SameFor reports whether two policies have the same settings for a tool,
// whatever its hints are. A rule for an effect counts for every tool.
func (p *Policy) SameFor(other *Policy, server, name string) bool {
	tool := Tool{Server: server, Name: name, Hints: Hints{ReadOnly: true}}
	rules := func(p *Policy) (texts []string) {
		for _, r := range p.Rules {
			if r.selects(tool) != no {
				texts = append(texts, fmt.Sprintf("%s %q", r, r.When))
			}
		}
		slices.Sort(texts)
		return texts
	}
	return slices.Equal(rules(p), rules(other)) && slices.Equal(p.Effects(tool), other.Effects(tool))
}

// Preview judges a tool for a listing. The verdict is the one for a call that
// meets no rule's conditions. If that is Block, it is the best that a call
// could get, so Block means that no arguments would let the tool through.
func (p *Policy) Preview(lane Lane, tool Tool) Decision {
	supposing := func(met *Rule) Decision {
		return p.judge(lane, tool, func(r *Rule) truth { return known(r == met) })
	}
	usual := supposing(nil)
	best, conditional := usual, false
	for i := range p.Rules {
		if r := &p.Rules[i]; len(r.When) > 0 && r.selects(tool) != no {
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

// DecideServer judges a server's resources and prompts, which only a block of
// all its tools, without conditions or exceptions, shuts off. Using them is reading,
// so every lane may.
func (p *Policy) DecideServer(server string) Decision {
	var block *Rule
	for i := range p.Rules {
		r := &p.Rules[i]
		if r.Verdict == Block && r.level() == serverLevel && r.Effect == 0 && len(r.Except) == 0 && r.selects(Tool{Server: server}) != no {
			block = stricter(block, r)
		}
	}
	return decisionOf(block, 0)
}

// Effects returns a tool's declared effect, then those that its name suggests.
func (p *Policy) Effects(tool Tool) []Effect {
	declared, final := p.declared(tool)
	effects := []Effect{declared}
	if final {
		return effects
	}
	suggested := suggestedBy(tool.Name)
	for e := Read; e <= Admin; e++ {
		if e != declared && suggested.has(e) {
			effects = append(effects, e)
		}
	}
	return effects
}

// declared returns the effect that the settings or the hints give a tool. If it
// is final, the tool's name adds none.
func (p *Policy) declared(tool Tool) (effect Effect, final bool) {
	for _, name := range [...]string{tool.Name, EveryTool} {
		if e, ok := p.ToolEffects[Selector{tool.Server, name}]; ok {
			return e, true
		}
	}
	switch {
	case tool.Hints.Destructive:
		return Delete, false
	case tool.Hints.ReadOnly && slices.Contains(p.TrustedReadHintServers, tool.Server):
		return Read, true
	}
	return Modify, false
}

// judge asks met about the conditions of each rule that concerns the tool.
func (p *Policy) judge(lane Lane, tool Tool, met func(*Rule) truth) Decision {
	declared, final := p.declared(tool)
	if lane != Normal && declared != Read {
		return Decision{Verdict: Block, Effect: declared, Rule: laneRule}
	}
	effects := setOf(declared)
	var sure, doubtful ranking
	for i := range p.Rules {
		r := &p.Rules[i]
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
	return decisionOf(sure.winnerDespite(doubtful), declared)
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
