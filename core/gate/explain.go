package gate

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/gate/pin"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/profile"
)

// Explanation is what the gate would do with a tool, and why.
type Explanation struct {
	Server string `json:"server"`
	Tool   string `json:"tool"`
	// Effect is the most dangerous of the Effects, which are those of a call without arguments unless some were given.
	Effect  policy.Effect   `json:"effect"`
	Effects []policy.Effect `json:"effects"`
	// EffectFrom is "settings", "profile", "annotations", "guess" or "annotations and guess".
	EffectFrom string `json:"effect_from"`
	// Unrecognised is set if the guess gives admin only because it does not know the change for an ordinary one.
	Unrecognised bool `json:"unrecognised,omitzero"`
	// Profile is the title and the version of the profile, if the effects come from one.
	Profile string `json:"profile,omitzero"`
	// DependsOn names the arguments that can change the effects.
	DependsOn []string       `json:"effect_depends_on,omitempty"`
	Verdict   policy.Verdict `json:"verdict"`
	Rule      string         `json:"rule"`
	// Conditional is set if some arguments would get another verdict.
	Conditional bool `json:"conditional"`
	// Verdict is that for a session which has read nothing. AsksAfter and BlocksAfter select
	// the tools whose results make it stricter.
	AsksAfter   []string `json:"asks_after,omitempty"`
	BlocksAfter []string `json:"blocks_after,omitempty"`
	// Listed is false for a tool that the server's listing lacks.
	Listed bool `json:"listed"`
	// Standing is the standing approval under which the call would run without asking.
	// If no arguments were given, it may cover only some calls of a conditional tool.
	Standing *approval.Grant `json:"standing,omitzero"`
}

// AfterReading says, in words that follow the verdict and "but", how reading changes it. It is empty if it does not.
func (e Explanation) AfterReading() string {
	var parts []string
	if len(e.AsksAfter) > 0 {
		parts = append(parts, "asks after "+strings.Join(e.AsksAfter, " or "))
	}
	if len(e.BlocksAfter) > 0 {
		parts = append(parts, "is blocked after "+strings.Join(e.BlocksAfter, " or "))
	}
	return strings.Join(parts, ", and ")
}

// EffectSource says, in words that follow "from", where the effects come from.
func (e Explanation) EffectSource() string {
	if e.Unrecognised {
		return "a guess, which counts a change that it does not recognise as admin"
	}
	switch policy.Source(e.EffectFrom) {
	case policy.FromSettings:
		return "your settings"
	case policy.FromProfile:
		return "the profile of " + e.Profile
	}
	return strings.NewReplacer("annotations", "the server's annotations", "guess", "a guess").Replace(e.EffectFrom)
}

// Explainer applies an agent's present settings to a stored listing. It describes each
// tool and asks the evaluator just as the gate does for a call.
type Explainer struct {
	Agent   *agent.Agent
	Lane    policy.Lane
	Server  string
	Listing pin.Listing
	// Grants are the agent's standing approvals. They hold for the server as it was set up at Updated,
	// and with the present values of its live variables.
	Grants  []approval.Grant
	Updated time.Time

	filling *server.Filling
	profile *profile.Profile
	wording problem.Wording
}

// NewExplainer returns the explainer for a server's listing, in the normal lane and without standing approvals.
func NewExplainer(owner *agent.Agent, record server.Record, listing pin.Listing) Explainer {
	return Explainer{Agent: owner, Server: record.Name, Listing: listing, Updated: record.Updated, filling: record.Filling, profile: profile.Of(&record)}
}

// ExplainStored returns the explainer for the config's terms, in the lane of the context's
// principal. It never contacts the server, so the listing may be empty.
func ExplainStored(ctx context.Context, config Config) (e Explainer, err error) {
	if config.Pins == nil {
		return e, errNoPins
	}
	terms, err := config.Terms(ctx)
	if err != nil {
		return e, err
	}
	e = NewExplainer(terms.Agent, *terms.Server, pin.Listing{})
	e.Lane, e.wording = policy.PrincipalOf(ctx, config.Lane).Lane, problem.WordingOf(ctx, config.Wording)
	if config.Inbox != nil {
		if e.Grants, err = config.Inbox.Grants(ctx, terms.Server.Agent); err != nil {
			return e, err
		}
	}
	e.Listing, err = config.Pins.Listing(ctx, terms.Server.ID)
	return e, err
}

// Explain is like [ExplainStored], but lists the server if there is no stored listing or a
// fresh one is wanted. If that fails, the explainer beside the error has the stored listing.
func Explain(ctx context.Context, config Config, fresh bool) (Explainer, error) {
	e, err := ExplainStored(ctx, config)
	if err != nil || !fresh && !e.Listing.Time.IsZero() {
		return e, err
	}
	switch err := RefreshTools(ctx, config); {
	case err == nil:
		return ExplainStored(ctx, config)
	case e.Listing.Time.IsZero():
		return e, fmt.Errorf("%s: %w", e.Server, err)
	default:
		return e, fmt.Errorf("%s: only its listing of %s can be shown: %w", e.Server, e.Listing.Time.Local().Format(time.DateTime), err)
	}
}

// Tools explains every listed tool.
func (e Explainer) Tools() []Explanation {
	explanations := make([]Explanation, len(e.Listing.Tools))
	for i, tool := range e.Listing.Tools {
		info := newToolInfo(tool, e.Listing.Time)
		explanations[i] = e.explain(info.definition.Name, info, nil)
	}
	return explanations
}

// Call explains one call. Without arguments it gives the verdict for a listing. It does
// not restore placeholders, so a rule's conditions see them as they are written.
func (e Explainer) Call(name string, arguments rawjson.Value) Explanation {
	return e.explain(name, lookUp(e.listed(), name), arguments)
}

func (e Explainer) listed() map[string]*toolInfo {
	tools := make(map[string]*toolInfo, len(e.Listing.Tools))
	for _, tool := range e.Listing.Tools {
		info := newToolInfo(tool, e.Listing.Time)
		tools[info.definition.Name] = info
	}
	return tools
}

// Unmatched returns the tools that the rules name on this server but that it does not
// list. They are probably typos.
func (e Explainer) Unmatched() (names []string) {
	for _, name := range e.Agent.Policy.NamedTools(e.Server) {
		selected := func(tool rawjson.Object) bool {
			listed, _ := tool.Get("name").Text()
			return policy.Selector{Server: e.Server, Tool: name}.Matches(e.Server, listed)
		}
		if !slices.ContainsFunc(e.Listing.Tools, selected) {
			names = append(names, name)
		}
	}
	return names
}

func (e Explainer) terms() *snapshot {
	record := &server.Record{ID: server.ID{Name: e.Server}, Updated: e.Updated, Filling: e.filling}
	return &snapshot{Terms: Terms{Server: record, Agent: e.Agent, Pins: &e.Listing.Pins}, profile: e.profile}
}

func (e Explainer) explain(name string, info *toolInfo, arguments rawjson.Value) Explanation {
	terms := e.terms()
	tool, held := terms.describeTool(name, info)
	judged := policy.Call{Tool: tool, Arguments: arguments, Discloses: terms.discloses(name, arguments), History: readFrom{}}
	rules := e.Agent.Policy.In(e.Lane)
	decision := rules.Preview(tool)
	if arguments != nil {
		decision = rules.Decide(judged)
		if outdated := terms.checkAgainstChange(info.definition, arguments); outdated != nil && decision.Verdict != policy.Block {
			decision.Verdict, decision.Rule = policy.Block, outdatedRule+": "+problem.Describe(outdated, e.wording)
		}
	}
	explanation := Explanation{
		Server: e.Server, Tool: name, Effects: e.Agent.Policy.EffectsOf(judged),
		EffectFrom: effectFrom(&e.Agent.Policy, tool), DependsOn: e.Agent.Policy.DecidingFields(tool),
		Verdict: decision.Verdict, Rule: decision.Rule, Conditional: decision.Conditional, Listed: info.definition.Name != "",
		Unrecognised: e.Agent.Policy.IsUnrecognised(judged),
	}
	if explanation.Effect = policy.MostDangerous(explanation.Effects); explanation.EffectFrom == string(policy.FromProfile) {
		explanation.Profile = e.profile.String()
	}
	if held != nil {
		explanation.Rule += ": " + problem.Describe(held, e.wording)
	}
	switches := approval.Switches(judged, info.definition.InputSchema())
	for _, grant := range e.Grants {
		forAllSessions := grant.Session == "" && grant.Server == e.Server && grant.Tool == name
		if forAllSessions && !judged.Discloses && (arguments == nil || grant.CoversKind(explanation.Effects, switches)) && (decision.Conditional ||
			decision.Verdict == policy.Ask && grant.Rule == decision.Rule && grant.RulesDigest == terms.rulesDigest(rules.AskRules(judged))) {
			explanation.Standing = &grant
		}
	}
	explanation.addAfterRules(rules, judged)
	return explanation
}

// readFrom is the history of a session that has read from one selector's tools. The zero value has read nothing.
type readFrom policy.Selector

// HasRead implements [policy.History].
func (r readFrom) HasRead(selector policy.Selector) (source string, read bool) {
	return "", selector == policy.Selector(r)
}

// addAfterRules notes the selectors whose results would tighten the verdict, or outrank the standing approval.
func (e *Explanation) addAfterRules(rules policy.Evaluator, call policy.Call) {
	if e.Verdict == policy.Block {
		return
	}
	for _, rule := range rules.AfterRules(call.Tool) {
		for _, selector := range rule.After {
			verdict := rule.Verdict
			if call.History = readFrom(selector); call.Arguments != nil {
				decision := rules.Decide(call)
				if verdict = decision.Verdict; !decision.After {
					continue
				}
			}
			if verdict == policy.Block {
				e.BlocksAfter = append(e.BlocksAfter, selector.String())
			} else if e.Verdict == policy.Allow || e.Conditional || e.Standing != nil {
				e.AsksAfter = append(e.AsksAfter, selector.String())
			}
		}
	}
	e.AsksAfter, e.BlocksAfter = slices.Compact(slices.Sorted(slices.Values(e.AsksAfter))), slices.Compact(slices.Sorted(slices.Values(e.BlocksAfter)))
}

func effectFrom(rules *policy.Policy, tool policy.Tool) string {
	switch source := rules.SourceOf(tool); {
	case source == policy.FromDefault:
		return "guess"
	case source == policy.FromHints && len(rules.PossibleEffects(tool)) > 1:
		return "annotations and guess"
	default:
		return string(source)
	}
}
