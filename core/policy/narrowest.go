package policy

import (
	"slices"

	"github.com/toolgate/toolgate/core/rawjson"
)

// Narrowest returns the narrowest rule that allows calls of this kind. It names the tool, and holds
// the values of the arguments that pick what the tool does. Where the tool's effect depends on its
// arguments, it holds only for this call's effects, and only for SQL statements of the same kind,
// or else for the very same statement. It leaves open the switches that are off by default, and the
// choices for which the label has no case, so a caller that knows the tool's schema adds conditions for those.
//
// It reports false if no selector can name just this tool. Other rules may still outrank the
// rule, so a caller checks what the policy would then decide.
func (p *Policy) Narrowest(call Call) (Rule, bool) {
	rule := Rule{Tool: Selector{call.Tool.Server, call.Tool.Name}, Verdict: Allow}
	if parsed, _ := ParseSelector(rule.Tool.String()); parsed != rule.Tool || parsed.IsPattern() {
		return Rule{}, false
	}
	arguments := call.Arguments.Object()
	add := func(c Condition) {
		if c.Field != "" && !slices.ContainsFunc(rule.When, func(other Condition) bool { return other.Field == c.Field }) {
			rule.When = append(rule.When, c)
		}
	}
	if c := p.classify(call.Tool); c.varies() {
		effects := c.of(call.Arguments).all
		rule.Only = effects.list()
		add(c.label.Statement.sameKind(arguments))
		for _, each := range c.label.Cases {
			add(each.sameChoice(arguments, effects))
		}
	}
	return rule, true
}

// sameKind returns the condition that holds for statements like the call's. It has no field if the tool runs none.
func (s Statement) sameKind(arguments rawjson.Object) Condition {
	value := lookUp(arguments, s.Field)
	if value.IsNull() {
		return Condition{Field: s.Field, Op: Given, Value: rawjson.Encode(false)}
	}
	if kind := s.summarize(arguments).Kind; kind != "" {
		return Condition{Field: s.Field, Op: SQL, Value: rawjson.String(kind)}
	}
	if value.IsArray() {
		return Condition{Field: s.Field, Op: Exactly, Value: value}
	}
	return Condition{Field: s.Field, Op: Eq, Value: value}
}

// sameChoice returns the condition that holds for the calls that use a case's field as this one
// does. It returns none where the call's effects say enough.
func (c Case) sameChoice(arguments rawjson.Object, effects effectSet) Condition {
	same, holds := SameValues(arguments, c.Field), c.holds(arguments) != no
	isSwitch := len(c.Values) == 1 && isBool(c.Values[0])
	picksAction := len(c.Values) > 0 && !isSwitch
	isPattern := c.Matches != "" || c.Unless != ""
	switch {
	case !picksAction && !holds && (isPattern || !effects.has(c.Effect)), c.IsSwitch() && (c.Effect != Read && c.Effect != Modify || !holds):
		return Condition{}
	case isSwitch && holds == c.Absent: // The switch stands as it does when it is left out.
		return Condition{Field: c.Field, Op: Subset, Value: rawjson.Array(rawjson.Encode(c.Values[0].IsTrue() == holds))}
	case len(c.Values) == 0 && !isPattern && !isBlank(lookUp(arguments, c.Field)):
		return Condition{Field: c.Field, Op: Given, Value: rawjson.Encode(Case{Field: c.Field}.holds(arguments) != no)}
	}
	return same
}

// IsSwitch reports whether the case holds when a switch that is off by default is turned on.
func (c Case) IsSwitch() bool { return len(c.Values) == 1 && c.Values[0].IsTrue() && !c.Absent }
