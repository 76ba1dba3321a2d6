package policy

import (
	"reflect"
	"slices"
)

// Extent says how many of a tool's calls something holds for.
type Extent uint8

// These are the extents.
const (
	NoCall Extent = iota
	// SomeCalls depends on the arguments, or on what the session has read.
	SomeCalls
	EveryCall
)

// Transition is one way in which another policy judges some of a tool's calls differently.
type Transition struct {
	Before Verdict `json:"before"`
	After  Verdict `json:"after"`
	// Rule gives the later verdict.
	Rule string `json:"rule"`
	Lane Lane   `json:"lane"`
	// Effects are those of the calls, if the tool has other kinds of call that do not change in this way.
	Effects []Effect `json:"effects,omitempty"`
	// Conditional is set if only some of these calls change. BySession is then set if that
	// depends on what the session has read, and not on the arguments.
	Conditional bool `json:"conditional"`
	BySession   bool `json:"by_session"`
}

// Differs says for which calls of a tool another policy gives another verdict, in the same
// lane, and how. If effect is not zero, it looks only at the kinds of call that have that effect now.
func (e Evaluator) Differs(other *Policy, tool Tool, effect Effect) (Extent, []Transition) {
	next := other.In(e.lane)
	before, after := e.policy.classify(tool).possible(), other.classify(tool).possible()
	has := func(kind callEffects) bool { return kind.all.has(effect) }
	narrowed := len(before) > 1 && slices.ContainsFunc(before, has)

	var same, different bool
	var transitions []Transition
	for i := range max(len(before), len(after)) {
		// A policy that sets the tool's effect has one kind of call in place of all the label's.
		was, will := before[min(i, len(before)-1)], after[min(i, len(after)-1)]
		if narrowed && !has(was) {
			continue
		}
		old, changed := e.conditionalRules(tool, was), next.conditionalRules(tool, will)
		suppositions := slices.Concat([]Rule{{}}, old, changed)
		var found []Transition
		for _, supposed := range suppositions {
			if a, b := e.suppose(tool, was, supposed), next.suppose(tool, will, supposed); a.Verdict != b.Verdict {
				found = append(found, Transition{Before: a.Verdict, After: b.Verdict, Rule: b.Rule, Lane: e.lane})
			}
		}
		same, different = same || len(found) < len(suppositions), different || len(found) > 0
		for _, t := range found {
			t.Conditional = len(found) < len(suppositions)
			t.BySession = t.Conditional && !slices.ContainsFunc(suppositions, func(r Rule) bool { return len(r.When) > 0 })
			if len(before) > 1 {
				t.Effects = []Effect{was.distinctive()}
			}
			transitions = addTransition(transitions, t)
		}
		// A call may meet several conditions at once, which are not all tried.
		different = different || len(old)+len(changed) > 1 && !slices.Equal(Describe(old), Describe(changed))
	}
	switch {
	case !different:
		return NoCall, nil
	case same:
		return SomeCalls, transitions
	case len(transitions) == 1 && !narrowed: // Every kind of call changes alike.
		transitions[0].Effects = nil
	}
	return EveryCall, transitions
}

// suppose decides a call that meets the conditions of one rule and no others. If that rule has
// After, the session has read from every tool.
func (e Evaluator) suppose(tool Tool, effects callEffects, supposed Rule) Decision {
	met := func(r *Rule) truth { return truthOf(reflect.DeepEqual(r.When, supposed.When)) }
	var history History = nothingRead{}
	if len(supposed.After) > 0 {
		history = nil
	}
	return e.tighten(e.decide(tool, effects, met), tool, effects, met, history)
}

// distinctive returns the effect by which to name a kind of call. A statement that deletes
// also has the effect of any other statement, so it is named by that.
func (e callEffects) distinctive() Effect {
	if e.all.has(Delete) {
		return Delete
	}
	return e.all.mostDangerous()
}

// addTransition joins a transition with one that has the same verdicts, if there is one.
func addTransition(all []Transition, t Transition) []Transition {
	at := slices.IndexFunc(all, func(other Transition) bool { return other.Before == t.Before && other.After == t.After })
	if at < 0 {
		return append(all, t)
	}
	all[at].Effects = (setOfAll(all[at].Effects) | setOfAll(t.Effects)).list()
	return all
}

// conditionalRules returns the rules that hold for only some such calls of a tool.
func (e Evaluator) conditionalRules(tool Tool, effects callEffects) []Rule {
	return slices.DeleteFunc(slices.Clone(e.policy.Rules), func(r Rule) bool {
		return len(r.When) == 0 && len(r.After) == 0 || r.concerns(tool, effects.all) == no
	})
}

type nothingRead struct{}

func (nothingRead) HasRead(Selector) (string, bool) { return "", false }
