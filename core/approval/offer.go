package approval

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/policy/statement"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/configtext"
)

// These bound what an answer writes into an agent's file, and what a pending card stores for that.
const (
	maxRuleValue  = 200  // bytes of one value
	maxRuleValues = 10   // values of one condition
	maxRuleCode   = 2000 // bytes of code
	maxConditions = 32
	maxRuleFields = 100 // of a call whose values a rule can be kept to
	maxRules      = 8
	maxSuggested  = 2
)

// Offer has the answers to a call that outlast it.
type Offer struct {
	// Scope is a digest that is the same for calls that are alike in all that a lasting answer holds, whatever
	// their switches. It is empty if the answer cannot be "for this session".
	Scope string `json:"scope,omitzero"`
	// When has the conditions for the calls that "for this session" covers. It is empty if they would
	// hold a long text or a secret, and the Scope then stands for them.
	When policy.Conditions `json:"when,omitempty"`
	// Covers describes those calls, as in "INSERT statements".
	Covers string `json:"covers,omitzero"`
	// Switches are the call's, as [Switches] returns them.
	Switches []string `json:"switches,omitempty"`
	// Deciding names the arguments on which the question, or the call's kind, depends.
	Deciding []string `json:"deciding,omitempty"`
	// Always has the rules that the answer "always" can add, while the card is pending.
	Always []AllowRule `json:"always,omitempty"`
	// NoAlways says why there is no rule for all the calls of this kind.
	NoAlways string `json:"no_always,omitzero"`
}

// AllowRule is a rule that allows the tool of a card.
type AllowRule struct {
	// Text is the rule as agent.toml has it.
	Text string `json:"rule"`
	// Fields are the arguments to whose present values the rule is kept, if any.
	Fields []string `json:"only,omitempty"`
	// Values describes those values to a person.
	Values string `json:"values,omitzero"`
	// Covers is that of the [Offer], for the rule that is kept to no value.
	Covers string `json:"covers,omitzero"`
	// Suggested is set for the few rules that a form with little room should offer.
	Suggested bool              `json:"suggested,omitzero"`
	When      policy.Conditions `json:"when,omitempty"`
	Effects   []policy.Effect   `json:"effects,omitempty"`
}

// Label names the answer that adds the rule.
func (r AllowRule) Label() string {
	switch {
	case r.Values != "":
		return "Always, only for " + r.Values
	case r.Covers != "":
		return "Always: " + r.Covers
	}
	return "Always"
}

// Asked is a call that the rules ask about.
type Asked struct {
	Policy *policy.Policy
	// Call has the arguments as the agent sent them, and Restored those that the rules saw.
	Call     policy.Call
	Restored rawjson.Value
	Effects  []policy.Effect
	// After is set if a rule asks because of what the session has read.
	After bool
	// Schema is that of the tool's arguments.
	Schema rawjson.Value
	// IsSecret reports whether a string is, or holds, a secret or a placeholder.
	IsSecret func(rawjson.Value) bool
}

// asked adds what is worked out once about the call.
type asked struct {
	Asked
	arguments  rawjson.Object
	leaves     []leaf
	parameters []parameter
	switches   switchState
}

func (a asked) has(effect policy.Effect) bool { return slices.Contains(a.Effects, effect) }

// Offer works out the answers for the call. It offers only rules that would stop the question.
func (a Asked) Offer() Offer {
	parameters := parametersOf(a.Schema)
	return asked{a, a.Call.Arguments.Object(), leavesOf(nil, a.Call.Arguments), parameters, switchesOf(a.Call, parameters)}.offer()
}

func (a asked) offer() (o Offer) {
	rule, named := a.Policy.Narrowest(a.Call)
	o.Switches = a.switches.names(a.Call.Arguments)
	if o.NoAlways = a.refusal(rule, named); o.NoAlways != "" {
		return o
	}
	rule.When = canonical(union(a.holdChoices(rule), a.switches.holdRehearsal(a.arguments)))
	for _, r := range append(a.Policy.In(policy.Normal).AskRules(a.Call), rule) {
		for _, c := range r.When {
			if c.Field != "" && !slices.Contains(o.Deciding, c.Field) {
				o.Deciding = append(o.Deciding, c.Field)
			}
		}
	}
	widest, mayStore := AllowRule{Covers: a.describeScope(rule), Suggested: true, When: canonical(a.switches.hold(a.switches.off))}, a.mayStoreAll(rule.When)
	o.Scope = digestWords(ruleText(policy.Rule{Tool: rule.Tool, Verdict: rule.Verdict, When: rule.When}))
	way, isKept := a.leastRestriction(rule)
	if isKept {
		kept, ok := a.restrict(rule, way)
		o.Scope, widest.Covers, widest.When = digestWords(o.Scope, a.settings(way)), "the same arguments", kept.When
		if mayStore = mayStore && ok; ok {
			widest.Covers = kept.Values
		}
	}
	if o.Covers = widest.Covers; mayStore {
		o.When = union(rule.When, widest.When)
	}
	switch {
	case a.After:
		o.NoAlways = "a rule asks because of what the session has read, and no allow rule outranks that"
	case !mayStore:
		o.NoAlways = "the rule would have to hold a long text or a secret"
	case isKept:
		o.Always, o.NoAlways = a.allowRules(rule, []AllowRule{widest})
	default:
		restrictions, leading := a.restrictions(rule)
		o.Always, o.NoAlways = a.allowRules(rule, slices.Insert(restrictions, leading, widest))
	}
	return o
}

// refusal says why no answer can outlast the call, if none can.
func (a asked) refusal(narrowest policy.Rule, named bool) string {
	switch {
	case a.Call.Discloses:
		return "the call carries a redacted value"
	case !named:
		return "a rule cannot name this tool"
	case !a.switches.isComplete || len(choiceFields.among(a.leaves)) > maxRuleFields || len(a.switches.on) > maxRuleFields:
		return "the arguments are too many or nest too deep for a rule"
	case a.mixesKinds():
		return "the elements of a list do different things, and a rule would let them be combined in other ways"
	case slices.ContainsFunc(a.holdChoices(narrowest), func(c policy.Condition) bool {
		return c.Op != policy.Eq && c.Op != policy.Exactly && !(policy.Conditions{c}).MatchMembers(a.arguments)
	}):
		return "a server could read the arguments in more than one way"
	}
	return ""
}

// mixesKinds reports whether the elements of a list differ in more than a rule can hold, which tests
// each field by itself. Otherwise a forced archive beside a plain purge would vouch for a forced purge.
func (a asked) mixesKinds() bool {
	varies := func(field string) bool {
		return len(slices.CompactFunc(policy.ValuesAt(a.arguments, field), func(x, y rawjson.Value) bool {
			return policy.IsUnset(x) && policy.IsUnset(y) || slices.Equal(x, y)
		})) > 1
	}
	choices := slices.DeleteFunc(choiceFields.among(a.leaves), func(l leaf) bool { return !varies(l.field()) })
	if len(choices) != 1 || len(a.leaves) > maxRuleFields {
		return len(choices) > 0
	}
	return slices.ContainsFunc(a.leaves, func(l leaf) bool { return l.isRecipient(true) && varies(l.field()) }) ||
		slices.ContainsFunc(slices.Concat(a.switches.on, a.switches.turnedOff), func(name string) bool {
			field, _, _ := strings.Cut(name, "=") // A flag is named by its field and its text.
			return varies(field)
		})
}

// holdChoices returns a rule's conditions, and one for each further argument that picks what the call
// does. One that the tool's schema lists and the call leaves out must stay out.
func (a asked) holdChoices(rule policy.Rule) policy.Conditions {
	when, places := slices.Clone(rule.When), choiceFields.among(a.leaves)
	for _, p := range a.parameters {
		values := policy.ValuesAt(a.arguments, p.field())
		isUnset := !slices.ContainsFunc(values, func(v rawjson.Value) bool { return !isEmpty(v) })
		if choiceFields.has(p.name()) && values != nil && isUnset && !p.mayBe("boolean") {
			places = append(places, p.leaf)
		}
	}
	for _, l := range places {
		if !l.value.IsTrue() && !slices.ContainsFunc(when, func(c policy.Condition) bool { return c.Field == l.field() }) {
			when = append(when, policy.SameValues(a.arguments, l.field()))
		}
	}
	return when
}

// leastRestriction reports whether even the widest answer is kept to the call's values, and how. So it is
// for a command, and for a call that could carry off what the session has read.
func (a asked) leastRestriction(rule policy.Rule) (restriction, bool) {
	if statements := a.statements(rule); len(statements) > 0 {
		return restriction{chosen: statements, isOpen: isIncidental, words: "the same statement"}, true
	}
	way := a.toRecipients()
	hasDestination := len(way.chosen) > 0 || urlFields.among(a.leaves) != nil || a.has(policy.Send)
	way.words = "calls only for " + way.words
	if len(way.chosen) == 0 {
		way.words = "calls to the same place"
	}
	return way, a.After && hasDestination
}

// mayStoreAll reports whether the values of some conditions, and the call's switches, may be written into an agent's file.
func (a asked) mayStoreAll(when policy.Conditions) bool {
	return !slices.ContainsFunc(a.switches.on, func(name string) bool { return !a.mayStoreSwitch(name) }) &&
		!slices.ContainsFunc(when, func(c policy.Condition) bool {
			values := elements(c.Value)
			return c.Op != policy.Given && c.Op != policy.SQL && slices.ContainsFunc(values, func(v rawjson.Value) bool { return !v.Is("") && !a.mayStore(c.Field, v) }) ||
				c.Op != policy.Exactly && len(values) > maxRuleValues
		})
}

func (a asked) mayStoreSwitch(name string) bool {
	_, flag, _ := strings.Cut(name, "=")
	return a.mayStore(flag, rawjson.String(name))
}

// settings returns a text that is the same for calls that differ only in their switches and in what a restriction leaves open.
func (a asked) settings(way restriction) string {
	var parts []string
	for _, l := range a.leaves {
		if !l.value.IsTrue() && !a.staysOpen(l, way) || l.isRecipient(a.has(policy.Send)) {
			values := policy.ValuesAt(a.arguments, l.field())
			values = slices.DeleteFunc(append(values, l.value), rawjson.Value.IsNull)
			parts = append(parts, string(rawjson.Array(append(values, rawjson.Encode(l.path))...).Canonical()))
		}
	}
	slices.Sort(parts)
	return strings.Join(parts, "\n")
}

func (a asked) describeScope(rule policy.Rule) string {
	calls := ""
	for _, c := range rule.When {
		if kind, _ := c.Value.Text(); c.Op == policy.SQL {
			calls = describeKind(kind)
		}
	}
	if len(a.code(rule)) > 0 {
		calls = "any code"
	}
	example := slices.IndexFunc(a.switches.off, isPlainSwitch)
	switch choices := a.describeChoices(rule); {
	case choices != "":
		return cmp.Or(calls, "any call") + " with " + choices
	case calls != "":
		return calls
	case example >= 0:
		return "any call without an option such as " + shortName(a.switches.off[example])
	case len(rule.Only) > 0:
		return "this tool's " + joinEffects(rule.Only, " and ") + " calls"
	}
	return "all calls of this tool"
}

// describeChoices names the values by which a rule picks what the tool does, and the switches that the call sets.
func (a asked) describeChoices(rule policy.Rule) string {
	var choices []string
	for _, c := range rule.When {
		var s Summary
		values := elements(c.Value)
		isValue := slices.Contains([]policy.Op{policy.Eq, policy.In, policy.Subset}, c.Op) &&
			slices.ContainsFunc(values, func(v rawjson.Value) bool { return !v.IsTrue() && !policy.IsUnset(v) })
		switch name := c.Field[strings.LastIndexByte(c.Field, '.')+1:]; {
		case !isIdentifier(name), isValue && statementFields.has(name) && a.has(policy.Admin):
		case c.Op == policy.Given && c.Value.IsTrue():
			choices = append(choices, "any "+name)
		case isValue && !slices.ContainsFunc(values, func(v rawjson.Value) bool { return !a.mayStore(c.Field, v) }):
			s.list(values)
			choices = append(choices, name+" "+s.String())
		case isValue:
			choices = append(choices, "the same "+name)
		}
	}
	return strings.Join(append(choices, a.switches.describe(a.arguments, a.mayStoreSwitch)...), " and ")
}

// describeKind names the SQL statements of a kind.
func describeKind(kind string) string {
	statements := strings.ToUpper(statement.VerbOfKind(kind)) + " statements"
	switch kind {
	case statement.Replace:
		return statements + " that replace rows"
	case statement.UpdateAll, statement.DeleteAll:
		return statements + " without WHERE"
	case "update", "delete":
		return statements + " with WHERE"
	}
	return strings.ToUpper(kind) + " statements"
}

// allowRules adds the conditions of each form to the narrowest rule, and returns the rules that would stop the question.
func (a asked) allowRules(narrowest policy.Rule, forms []AllowRule) (rules []AllowRule, refusal string) {
	suggested := 0
	for _, r := range forms {
		rule := narrowest
		rule.When = union(rule.When, r.When)
		rule, err := a.Policy.FitAllow(rule, a.Effects, a.Restored)
		if err != nil && r.Fields == nil {
			refusal = err.Error()
		}
		if err != nil || len(rules) == maxRules {
			continue
		}
		if r.Suggested && r.Fields != nil {
			suggested++
			r.Suggested = suggested <= maxSuggested
		}
		r.Text, r.When, r.Effects = ruleText(rule), rule.When, rule.Only
		rules = append(rules, r)
	}
	return rules, refusal
}

// union returns the first conditions, and then those of the second that are new.
func union(first, second policy.Conditions) policy.Conditions {
	all := slices.Clone(first)
	for _, c := range second {
		if !slices.ContainsFunc(all, func(other policy.Condition) bool { return reflect.DeepEqual(other, c) }) {
			all = append(all, c)
		}
	}
	return all
}

// canonical spells the values of conditions as they are when read from an agent's file.
func canonical(when policy.Conditions) policy.Conditions {
	when = slices.Clone(when)
	for i, c := range when {
		values := elements(c.Value)
		for j, value := range values {
			if text, ok := value.Text(); ok {
				values[j] = rawjson.String(text)
			}
		}
		if c.Value.IsArray() {
			when[i].Value = rawjson.Array(values...)
		} else {
			when[i].Value = values[0]
		}
	}
	return when
}

// ruleText writes a rule as an agent's file has it.
func ruleText(rule policy.Rule) string { return configtext.TOMLValue(rule.Encode()) }

// RuleFor returns the rule that the answer "always" adds to a policy, if it is kept to the
// values of some fields, and the rule's text.
func (c Card) RuleFor(p *policy.Policy, fields []string) (policy.Rule, string, error) {
	chosen, err := c.choose(fields)
	if err != nil {
		return policy.Rule{}, "", err
	}
	rule := policy.Rule{Tool: policy.Selector{Server: c.Server, Tool: c.Tool}, Verdict: policy.Allow}
	for _, r := range chosen {
		rule.Only, rule.When = r.Effects, union(rule.When, canonical(r.When))
	}
	if rule, err = p.FitAllow(rule, c.Effects, c.Arguments); err != nil {
		return rule, "", fmt.Errorf("the rules have changed since the call was made, and now %w", err)
	}
	return rule, ruleText(rule), nil
}

// choose returns the offered rule for each field, or the one that is kept to no field.
func (c Card) choose(fields []string) (chosen []AllowRule, err error) {
	var possible []string
	for _, r := range c.Always {
		if possible = append(possible, r.Fields...); len(fields)+len(r.Fields) == 0 || slices.ContainsFunc(r.Fields, func(f string) bool { return slices.Contains(fields, f) }) {
			chosen = append(chosen, r)
		}
	}
	unknown := slices.IndexFunc(fields, func(field string) bool { return !slices.Contains(possible, field) })
	switch {
	case len(c.Always) == 0 && c.NoAlways == "":
		return nil, problem.InField("always", errors.New("the request has no rule to offer"))
	case len(c.Always) == 0:
		return nil, problem.InField("always", errors.New(c.NoAlways))
	case unknown >= 0 && possible == nil:
		return nil, problem.InField("only", errors.New("the call has no short argument, other than a secret, to keep a rule to"))
	case unknown >= 0:
		return nil, problem.InField("only", fmt.Errorf("a rule cannot be kept to %.64q, but to any of these: %s", fields[unknown], strings.Join(possible, ", ")))
	case chosen == nil:
		return nil, problem.InField("only", fmt.Errorf("%s, unless it is kept to one of these arguments: %s", c.NoAlways, strings.Join(possible, ", ")))
	}
	return chosen, nil
}

// SessionID returns the name under which cards and grants know a [policy.Principal]'s session.
// Approvers see it, so it is a digest. It is empty if the session is not known.
func SessionID(session string) string {
	if session == "" {
		return ""
	}
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(session)))
}
