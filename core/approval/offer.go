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
	// Scope is a digest that is the same for the calls of one kind, which are those that the
	// narrowest rule would cover, whatever their switches. It is empty if the answer cannot be "for this session".
	Scope string `json:"scope,omitzero"`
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

// Offer works out the answers for the call. It offers only rules that would stop the question.
func (a Asked) Offer() (o Offer) {
	rule, named := a.Policy.Narrowest(a.Call)
	o.Switches = Switches(a.Call, a.Schema)
	switch {
	case a.Call.Discloses:
		o.NoAlways = "the call carries a redacted value"
	case !named:
		o.NoAlways = "a rule cannot name this tool"
	case slices.ContainsFunc(rule.When, func(c policy.Condition) bool {
		return c.Op != policy.Eq && c.Op != policy.Exactly && !(policy.Conditions{c}).Match(a.Call.Arguments)
	}):
		o.NoAlways = "a server could read the arguments in more than one way"
	}
	if o.NoAlways != "" {
		return o
	}
	rule.When = canonical(union(rule.When, a.holdRehearsal()))
	for _, r := range append(a.Policy.In(policy.Normal).AskRules(a.Call), rule) {
		for _, c := range r.When {
			if c.Field != "" && !slices.Contains(o.Deciding, c.Field) {
				o.Deciding = append(o.Deciding, c.Field)
			}
		}
	}
	o.Scope, o.Covers = digestWords(ruleText(rule)), a.describeScope(rule)
	mayStore := !slices.ContainsFunc(rule.When, func(c policy.Condition) bool {
		return (c.Op == policy.Eq || c.Op == policy.Exactly) && slices.ContainsFunc(elements(c.Value), func(v rawjson.Value) bool { return !a.mayStore(c.Field, v) })
	})
	off, on := a.holdSwitches(o.Switches)
	forms := []AllowRule{{Covers: o.Covers, Suggested: true, When: off}}
	if statements := a.statements(rule); len(statements) > 0 {
		same, ok := a.restrict(rule, restriction{chosen: statements, isOpen: isIncidental, words: "the same statement"})
		o.Scope, o.Covers, mayStore = digestWords(o.Scope, a.settings()), "the same statement and arguments", mayStore && ok
		if ok {
			o.Covers = same.Values
		}
		forms[0].Covers, forms[0].When = o.Covers, same.When
	} else {
		restrictions, widest := a.restrictions(rule), 0
		if code := a.code(rule); len(code) > 0 { // The rule for this very text comes before that for any code.
			widest = 1 + slices.IndexFunc(restrictions, func(r AllowRule) bool { return code[0].Is(r.Fields[0]) })
		}
		forms = slices.Insert(restrictions, widest, forms[0])
	}
	switch {
	case a.After:
		o.NoAlways = "a rule asks because of what the session has read, and no allow rule outranks that"
	case !mayStore:
		o.NoAlways = "the rule would have to hold a long text or a secret"
	default:
		rule.When = union(rule.When, on)
		o.Always, o.NoAlways = a.allowRules(rule, forms)
	}
	return o
}

// settings returns a text that is the same for calls that differ only in their switches and in incidental arguments.
func (a Asked) settings() string {
	return string(slices.DeleteFunc(slices.Clone(a.Call.Arguments.Object()), func(m rawjson.Member) bool {
		return policy.IsUnset(m.Value) || m.Value.IsTrue() || isIncidental(m.Name())
	}).Value().Canonical())
}

func (a Asked) describeScope(rule policy.Rule) string {
	calls := ""
	for _, c := range rule.When {
		if kind, _ := c.Value.Text(); c.Op == policy.SQL {
			calls = describeKind(kind)
		}
	}
	if len(a.code(rule)) > 0 {
		calls = "any code"
	}
	switch choices := a.describeChoices(rule); {
	case choices != "":
		return cmp.Or(calls, "calls") + " with " + choices + ", anywhere"
	case calls != "":
		return calls
	case len(switchesOf(a.Call.Tool, a.Schema)) > 0:
		return "calls with no switch turned on, anywhere"
	case len(rule.Only) > 0:
		return "this tool's " + joinEffects(rule.Only, " and ") + " calls"
	}
	return "all calls of this tool"
}

// describeChoices names the values by which a rule picks what the tool does, and the switches that the call sets.
func (a Asked) describeChoices(rule policy.Rule) string {
	var choices []string
	for _, c := range rule.When {
		var s Summary
		switch name := c.Field[strings.LastIndexByte(c.Field, '.')+1:]; {
		case !isIdentifier(name), c.Op == policy.Eq && (c.Value.IsTrue() || statementFields.has(name) && slices.Contains(a.Effects, policy.Admin)):
		case c.Op == policy.Given && c.Value.IsTrue():
			choices = append(choices, "any "+name)
		case c.Op == policy.Eq && a.mayStore(c.Field, c.Value):
			s.list(elements(c.Value))
			choices = append(choices, name+" "+s.String())
		case c.Op == policy.Eq:
			choices = append(choices, "the same "+name)
		}
	}
	for i, field := range Switches(a.Call, a.Schema) {
		switch {
		case i == maxDetails:
			return strings.Join(append(choices, "further switches"), " and ")
		case string(a.Call.Arguments.Get(field)) == "false":
			choices = append(choices, field+" off")
		case leaf{path: strings.Split(field, ".")}.isNameable():
			choices = append(choices, field)
		}
	}
	return strings.Join(choices, " and ")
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
func (a Asked) allowRules(narrowest policy.Rule, forms []AllowRule) (rules []AllowRule, refusal string) {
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
