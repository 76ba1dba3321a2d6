package policy

import (
	"cmp"
	"slices"
)

// Rule gives a verdict to calls, chosen by Tool or by Effect. The zero value
// blocks every call.
type Rule struct {
	Tool Selector
	// Except names tools that a rule for all of a server's tools leaves to the other rules.
	Except  []string
	Effect  Effect
	When    Conditions
	Verdict Verdict
}

// String names the rule, as in "block effect delete" or "allow tool
// github.create_issue when owner eq". It leaves out the conditions' values,
// because agents and logs see it.
func (r Rule) String() string {
	var name string
	switch {
	case r.Effect == 0 && r.Tool == Selector{}:
		name = r.Verdict.String() + " every tool"
	case r.Effect == 0:
		name = r.Verdict.String() + " tool " + r.Tool.Server + "." + r.Tool.Tool
	case r.Tool == Selector{}:
		name = r.Verdict.String() + " effect " + r.Effect.String()
	default:
		name = r.Verdict.String() + " effect " + r.Effect.String() + " of tool " + r.Tool.String()
	}
	if len(r.Except) > 0 {
		name += " with exceptions"
	}
	if len(r.When) > 0 {
		name += " when " + r.When.describe(" and ")
	}
	return name
}

// Conditional reports whether the rule holds only for some arguments, or leaves some tools out.
func (r Rule) Conditional() bool { return len(r.When) > 0 || len(r.Except) > 0 }

func (r *Rule) selects(tool Tool) truth {
	if r.Tool == (Selector{}) {
		return yes
	}
	if slices.Contains(r.Except, tool.Name) {
		return no
	}
	return r.Tool.match(tool.Server, tool.Name)
}

// level says how specific a rule is. A higher level outranks a lower one.
type level uint8

const (
	effectLevel level = iota
	serverLevel
	toolLevel
	serverWhenLevel
	toolWhenLevel
	levels
)

func (r *Rule) level() level {
	switch conditional := len(r.When) > 0; {
	case r.Tool == Selector{}:
		return effectLevel
	case r.Tool.Tool == EveryTool && conditional:
		return serverWhenLevel
	case r.Tool.Tool == EveryTool:
		return serverLevel
	case conditional:
		return toolWhenLevel
	}
	return toolLevel
}

// ranking holds the strictest matching rule of each level.
type ranking [levels]*Rule

func (k *ranking) add(r *Rule) { k[r.level()] = stricter(k[r.level()], r) }

// winner returns the rule that decides, or nil. That is the most specific one, with two
// exceptions. Conditional rules for a tool and for its whole server rank equally, so the
// stricter decides. And a rule for a whole server never lifts the block of a named tool or of
// an effect.
func (k *ranking) winner() *Rule {
	if k[toolWhenLevel] != nil {
		return stricter(k[toolWhenLevel], k[serverWhenLevel])
	}
	specific := cmp.Or(k[serverWhenLevel], k[toolLevel], k[serverLevel], k[effectLevel])
	if floor := cmp.Or(k[toolLevel], k[effectLevel]); verdictOf(floor) == Block && verdictOf(specific) != Block {
		return floor
	}
	return specific
}

// winnerWithDoubtful returns the rule that decides when some rules may or may not match. Such
// a rule counts only if that makes the verdict stricter. Otherwise a call could leave out an
// argument to meet an ask rule's conditions, and so lift a block.
func (k *ranking) winnerWithDoubtful(doubtful ranking) *Rule {
	winner := k.winner()
	for _, r := range doubtful {
		if r == nil {
			continue
		}
		supposed := *k
		supposed.add(r)
		if rival := supposed.winner(); verdictOf(rival) < verdictOf(winner) {
			winner = rival
		}
	}
	return winner
}

func verdictOf(r *Rule) Verdict {
	if r == nil {
		return Allow
	}
	return r.Verdict
}

// stricter returns the rule with the stricter verdict. It breaks a tie by name, so that the
// order of the rules never matters.
func stricter(a, b *Rule) *Rule {
	switch {
	case a == nil || b == nil:
		return cmp.Or(a, b)
	case a.Verdict < b.Verdict, a.Verdict == b.Verdict && a.String() <= b.String():
		return a
	}
	return b
}
