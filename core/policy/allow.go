package policy

import (
	"errors"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/core/rawjson"
)

// FitAllow checks a rule from [Policy.Narrowest], which may have further conditions, before it is
// added for a call with these effects and arguments. It returns the rule to add, which lets the
// call through and lifts no block of any call. Its error says in a few words why there is none.
//
// Rules with After play no part, since no allow rule outranks them.
func (p *Policy) FitAllow(rule Rule, effects []Effect, arguments rawjson.Value) (Rule, error) {
	tool := Tool{Server: rule.Tool.Server, Name: rule.Tool.Tool}
	call := p.knownEffects(tool, effects)
	if p.In(Normal).decide(tool, call, meets(arguments)).Verdict == Block {
		return Rule{}, errors.New("a rule blocks this call")
	}
	decide := func() Decision { return p.with(rule).In(Normal).decide(tool, call, meets(arguments)) }
	// With Only, the rule outranks a plain ask rule for the tool. It also keeps the block of an
	// effect in force if the tool comes to have that effect.
	blocksEffect := slices.ContainsFunc(p.Rules, func(r Rule) bool { return r.Verdict == Block && r.Effect != 0 })
	if len(rule.Only) == 0 && (blocksEffect || decide().Verdict != Allow) {
		rule.Only = call.all.list()
	}
	if decision := decide(); decision.Verdict != Allow {
		return Rule{}, fmt.Errorf("the rule %q would outrank it", decision.Rule)
	}
	if block := p.liftedBlock(rule, tool, call.all); block != "" {
		return Rule{}, fmt.Errorf("it would lift the rule %q for other calls", block)
	}
	return rule, nil
}

// Allows reports whether the rules without After allow a call of a tool with these effects and arguments.
func (p *Policy) Allows(server, name string, effects []Effect, arguments rawjson.Value) bool {
	tool := Tool{Server: server, Name: name}
	return len(effects) > 0 && p.In(Normal).decide(tool, p.knownEffects(tool, effects), meets(arguments)).Verdict == Allow
}

// knownEffects returns the effects that a call had when it was judged, unless the settings give its tool one.
func (p *Policy) knownEffects(tool Tool, effects []Effect) callEffects {
	all := setOfAll(effects)
	if effect := p.settingFor(tool); effect != 0 {
		all = setOf(effect)
	}
	return callEffects{declared: all.mostDangerous(), all: all}
}

func (p *Policy) with(rule Rule) *Policy {
	extended := *p
	extended.Rules = append(slices.Clip(p.Rules), rule)
	return &extended
}

// liftedBlock names a rule that blocks some call, with these effects or fewer, that the added
// rule would let through.
func (p *Policy) liftedBlock(added Rule, tool Tool, effects effectSet) string {
	var fixed rawjson.Object // has the arguments that are the same in all the calls that the added rule is for
	for _, c := range added.When {
		if c.Op == Eq {
			fixed = fixed.With(c.Field, c.Value)
		}
	}
	extended := p.with(added)
	rules := extended.Rules
	before := *extended
	before.Rules = rules[:len(rules)-1]
	for i := range before.Rules {
		block := &rules[i]
		if block.Verdict != Block || block.When.all(fixed, 1) == no {
			continue
		}
		met := func(r *Rule) truth { return truthOf(r == block || r == &rules[len(rules)-1]) }
		for some := effects; some != 0; some = (some - 1) & effects {
			call := callEffects{declared: some.mostDangerous(), all: some}
			if was := before.In(Normal).decide(tool, call, met); was.Verdict == Block && extended.In(Normal).decide(tool, call, met).Verdict != Block {
				return was.Rule
			}
		}
	}
	return ""
}
