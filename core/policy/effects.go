package policy

import (
	"cmp"
	"slices"

	"github.com/toolgate/toolgate/core/rawjson"
)

// Source says where a tool's declared effect comes from.
type Source string

// These are the sources, in the order in which they are consulted.
const (
	FromSettings Source = "settings"
	FromProfile  Source = "profile"
	FromHints    Source = "annotations"
	// FromDefault is the source of Modify for a tool of which nothing is known.
	FromDefault Source = "default"
)

// Effects returns the effects of a call that has no arguments: the declared one, and then the others.
func (p *Policy) Effects(tool Tool) []Effect { return p.EffectsOf(Call{Tool: tool}) }

// EffectsOf returns a call's declared effect, and then its others.
func (p *Policy) EffectsOf(call Call) []Effect {
	return p.classify(call.Tool).of(call.Arguments).list()
}

// IsUnrecognised reports whether a call has Admin only because nothing says what kind of change it makes.
func (p *Policy) IsUnrecognised(call Call) bool {
	return p.classify(call.Tool).of(call.Arguments).unrecognised
}

// DeletesOnlyByHint reports whether nothing but the server's annotation says that a call deletes.
func (p *Policy) DeletesOnlyByHint(call Call) bool {
	c := p.classify(call.Tool)
	isHinted := c.source == FromHints && c.declared == Delete
	c.declared = Modify
	return isHinted && !c.of(call.Arguments).all.has(Delete)
}

// PossibleEffects returns every effect that some call of a tool could have.
func (p *Policy) PossibleEffects(tool Tool) []Effect {
	var all effectSet
	for _, effects := range p.classify(tool).possible() {
		all |= effects.all
	}
	return all.list()
}

// SourceOf says where a tool's declared effect comes from.
func (p *Policy) SourceOf(tool Tool) Source { return p.classify(tool).source }

// DecidingFields returns the arguments on which a tool's effects depend, each once.
func (p *Policy) DecidingFields(tool Tool) (fields []string) {
	c := p.classify(tool)
	if !c.varies() {
		return nil
	}
	for _, each := range c.label.Cases {
		fields = append(fields, each.Field)
	}
	if field := c.label.Statement.Field; field != "" {
		fields = append(fields, field)
	}
	slices.Sort(fields)
	return slices.Compact(fields)
}

// classification is all that is known of a tool's effects before a call's arguments are.
type classification struct {
	source Source
	// declared is zero if the label gives the effect.
	declared Effect
	guessed  effectSet
	// label is nil unless it gives the effect, or adds guessed ones.
	label *Label
}

func (p *Policy) classify(tool Tool) classification {
	if effect := p.settingFor(tool); effect != 0 {
		return classification{source: FromSettings, declared: effect}
	}
	c := classification{source: FromDefault, declared: Modify}
	switch {
	case tool.Label != nil:
		return classification{source: FromProfile, label: tool.Label}
	case tool.Hints.Destructive:
		c.source, c.declared = FromHints, Delete
	case tool.Hints.ReadOnly && p.Trusts(tool.Server):
		return classification{source: FromHints, declared: Read}
	}
	if tool.Guess == nil {
		c.guessed = suggestedBy(tool.Name)
	} else {
		c.guessed, c.label = tool.Guess.effects, &tool.Guess.byArguments
	}
	return c
}

// settingFor returns the effect that ToolEffects gives a tool, or zero. Its selectors rank as
// those of rules do, with the more dangerous effect in place of the stricter verdict.
func (p *Policy) settingFor(tool Tool) Effect {
	if effect, named := p.ToolEffects[Selector{tool.Server, tool.Name}]; named || len(p.ToolEffects) == 0 {
		return effect
	}
	var at [levels]effectSet
	for selector, effect := range p.ToolEffects {
		if selector.IsPattern() && selector.Matches(tool.Server, tool.Name) {
			at[selector.level()] |= setOf(effect)
		}
	}
	return cmp.Or(cmp.Or(at[patternLevel], at[serverLevel])|at[serversLevel], at[everythingLevel]).mostDangerous()
}

func (c classification) varies() bool { return c.label != nil && c.label.varies() }

// of returns the effects of one call. It reads the arguments only if they matter.
func (c classification) of(arguments rawjson.Value) callEffects {
	switch {
	case c.varies():
		return c.with(c.label.effectsOf(arguments.Object()))
	case c.label != nil:
		return c.with(setOf(c.label.Effect))
	}
	return c.with(0)
}

// possible returns the effects of each kind of call, starting with one that has no arguments.
func (c classification) possible() []callEffects {
	kinds := []callEffects{c.of(nil)}
	if c.varies() {
		for _, set := range c.label.possible() {
			kinds = append(kinds, c.with(set))
		}
	}
	return kinds
}

// with returns the effects of a call to which the label gives these.
func (c classification) with(labelled effectSet) callEffects {
	labelled &^= setOf(0)
	declared := cmp.Or(c.declared, labelled.mostDangerous(), Modify)
	// A call that does anything else is not a read.
	all := setOf(declared) | (c.guessed|labelled)&^setOf(Read)
	if all.has(unrecognised) {
		return callEffects{declared, all&^setOf(unrecognised) | setOf(Admin), !all.has(Admin)}
	}
	return callEffects{declared: declared, all: all}
}

// callEffects are the effects of one call. The declared one is among them all.
type callEffects struct {
	declared Effect
	all      effectSet
	// unrecognised is set if Admin is among them only because the change is not known to be ordinary.
	unrecognised bool
}

func (e callEffects) list() []Effect {
	return slices.Insert((e.all &^ setOf(e.declared)).list(), 0, e.declared)
}

type effectSet uint16

func setOf(e Effect) effectSet { return 1 << e }

func (s effectSet) has(e Effect) bool { return s&setOf(e) != 0 }

func (s effectSet) list() (effects []Effect) {
	for e := Read; e <= Admin; e++ {
		if s.has(e) {
			effects = append(effects, e)
		}
	}
	return effects
}

// mostDangerous returns zero for the empty set.
func (s effectSet) mostDangerous() Effect {
	for _, e := range slices.Backward(byDanger) {
		if s.has(e) {
			return e
		}
	}
	return 0
}

func setOfAll(effects []Effect) (s effectSet) {
	for _, e := range effects {
		s |= setOf(e)
	}
	return s
}
