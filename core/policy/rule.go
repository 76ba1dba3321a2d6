package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
)

// Rule gives a verdict to calls, chosen by Tool or by Effect. The zero value
// blocks every call.
type Rule struct {
	Tool Selector
	// Except names tools that a rule with a pattern leaves to the other rules.
	Except []string
	Effect Effect
	When   Conditions
	// Only keeps an allow rule to the calls that have no other effects. It ranks as a condition does.
	Only []Effect
	// After makes an ask or block rule hold only once the session has had a result from one
	// of these tools. From then on no other rule outranks it.
	After   []Selector
	Verdict Verdict
}

// String names the rule, as in "block effect delete" or "allow tool
// github.create_issue when owner eq". It leaves out the conditions' values,
// because agents and logs see it.
func (r Rule) String() string { return r.describe(false) }

// WithValues is like [Rule.String] but has the conditions' values, for those who may read the policy.
func (r Rule) WithValues() string { return r.describe(true) }

func (r Rule) describe(values bool) string {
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
		name += " when " + r.When.describe(" and ", values)
	}
	if len(r.Only) > 0 {
		name += " only for " + joinSorted(r.Only, " and ")
	}
	if len(r.After) > 0 {
		name += " after " + joinSorted(r.After, " or ")
	}
	return name
}

// Encode returns the rule with the keys that it has in an agent's file.
func (r Rule) Encode() rawjson.Value {
	var table rawjson.Object
	if r.Tool != (Selector{}) {
		table = table.With("tool", rawjson.String(r.Tool.String()))
	}
	if len(r.Except) > 0 {
		table = table.With("except", rawjson.Encode(r.Except))
	}
	if r.Effect != 0 {
		table = table.With("effect", rawjson.String(r.Effect.String()))
	}
	if len(r.When) > 0 {
		table = table.With("when", encodeConditions(r.When))
	}
	if len(r.Only) > 0 {
		table = table.With("only", rawjson.Encode(r.Only))
	}
	if len(r.After) > 0 {
		var selectors []rawjson.Value
		for _, selector := range r.After {
			selectors = append(selectors, rawjson.String(selector.String()))
		}
		table = table.With("after", rawjson.Array(selectors...))
	}
	return table.With("verdict", rawjson.String(r.Verdict.String())).Value()
}

func encodeConditions(conditions Conditions) rawjson.Value {
	var tables []rawjson.Value
	for _, c := range conditions {
		var table rawjson.Object
		switch {
		case len(c.All) > 0:
			table = table.With("all", encodeConditions(c.All))
		case len(c.Any) > 0:
			table = table.With("any", encodeConditions(c.Any))
		default:
			table = table.With("field", rawjson.String(c.Field)).With("op", rawjson.String(string(c.Op))).With("value", c.Value)
		}
		tables = append(tables, table.Value())
	}
	return rawjson.Array(tables...)
}

func joinSorted[T fmt.Stringer](items []T, conjunction string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = item.String()
	}
	slices.Sort(texts)
	return strings.Join(texts, conjunction)
}

// Conditional reports whether the rule holds only for some arguments or sessions, or leaves some tools out.
func (r Rule) Conditional() bool {
	return len(r.When) > 0 || len(r.Except) > 0 || len(r.Only) > 0 || len(r.After) > 0
}

// concerns reports whether the rule is about such a call of a tool, apart from When and After.
func (r *Rule) concerns(tool Tool, effects effectSet) truth {
	if r.Effect != 0 && !effects.has(r.Effect) || len(r.Only) > 0 && effects&^setOfAll(r.Only) != 0 {
		return no
	}
	return r.selects(tool)
}

// applies is like concerns, and also asks met whether the rule's conditions hold.
func (r *Rule) applies(tool Tool, effects effectSet, met func(*Rule) truth) truth {
	result := r.concerns(tool, effects)
	if result != no && len(r.When) > 0 {
		return min(result, met(r))
	}
	return result
}

// inForce reports whether the rule holds for a session with this history, and because of which result.
func (r *Rule) inForce(history History) (source string, holds bool) {
	if len(r.After) == 0 || history == nil {
		return "", true
	}
	for _, selector := range r.After {
		if source, read := history.HasRead(selector); read {
			return source, true
		}
	}
	return "", false
}

func (r *Rule) selects(tool Tool) truth {
	if r.Tool == (Selector{}) {
		return yes
	}
	if slices.Contains(r.Except, tool.Name) {
		return no
	}
	return r.Tool.match(tool.Server, tool.Name)
}

func (r *Rule) level() level {
	plain := r.Tool.level()
	switch {
	case len(r.When) == 0 && len(r.Only) == 0, plain == effectLevel:
		return plain
	case plain == toolLevel:
		return toolWhenLevel
	case r.Tool.SpansServers():
		return serversWhenLevel
	}
	return serverWhenLevel
}

// ranking holds the strictest matching rule of each level.
type ranking [levels]*Rule

func (k *ranking) add(r *Rule) { k[r.level()] = stricter(k[r.level()], r) }

// winner returns the rule that decides, or nil. That is the most specific one, and of two that
// are as specific, the stricter. All conditional rules rank equally. So do a pattern for
// several servers and the most specific pattern within one.
func (k *ranking) winner() *Rule {
	conditional := stricter(k[serverWhenLevel], k[serversWhenLevel])
	if k[toolWhenLevel] != nil {
		return stricter(k[toolWhenLevel], conditional)
	}
	withinServer := cmp.Or(k[patternLevel], k[serverLevel])
	specific := cmp.Or(conditional, k[toolLevel], stricter(withinServer, k[serversLevel]), k[everythingLevel], k[effectLevel])

	// A pattern lifts no block, except that of its own whole server or of everything.
	if k[serverWhenLevel] != nil {
		withinServer = k[patternLevel]
	}
	floor := cmp.Or(k[toolLevel], stricter(k[effectLevel], stricter(withinServer, k[serversLevel])))
	if verdictOf(floor) == Block && verdictOf(specific) != Block {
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
