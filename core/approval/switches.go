package approval

import (
	"slices"

	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
)

// This file works out which of a tool's switches, its boolean arguments, a call sets. No lasting
// answer covers a call that sets one which the approved call did not.

// toolSwitch is a boolean argument of a tool.
type toolSwitch struct {
	field         string
	isOnByDefault bool
}

// Switches returns the fields of the switches that a call sets to other than their default. It
// counts any value that is true, whether or not the schema of the tool's arguments lists it.
func Switches(call policy.Call, schema rawjson.Value) (fields []string) {
	var byDefault []string
	for _, s := range switchesOf(call.Tool, schema) {
		if !s.atDefault().Match(call.Arguments) {
			fields = append(fields, s.field)
		} else if s.isOnByDefault {
			byDefault = append(byDefault, s.field)
		}
	}
	for _, l := range leavesOf(nil, call.Arguments) {
		if slices.ContainsFunc(elements(l.value), rawjson.Value.IsTrue) && !slices.Contains(byDefault, l.field()) {
			fields = append(fields, l.field())
		}
	}
	slices.Sort(fields)
	if fields = slices.Compact(fields); len(fields) > maxRuleFields { // A digest then stands for just this set.
		return []string{digestWords(fields...)}
	}
	return fields
}

func (s toolSwitch) atDefault() policy.Conditions {
	if s.isOnByDefault {
		return policy.Conditions{{Field: s.field, Op: policy.Subset, Value: rawjson.Encode([]bool{true})}}
	}
	return areOff(s.field)
}

func areOff(fields ...string) policy.Conditions {
	if len(fields) == 0 {
		return nil
	}
	return policy.Conditions{{Field: policy.AllArguments, Op: policy.Off, Value: rawjson.Encode(fields)}}
}

// switchesOf returns the switches that a tool's schema or label lists.
func switchesOf(tool policy.Tool, schema rawjson.Value) []toolSwitch {
	switches := switchesIn(nil, schema)
	if tool.Label != nil {
		for _, c := range tool.Label.Cases {
			if c.IsSwitch() && !slices.ContainsFunc(switches, func(s toolSwitch) bool { return s.field == c.Field }) {
				switches = append(switches, toolSwitch{field: c.Field})
			}
		}
	}
	return switches
}

func switchesIn(path []string, schema rawjson.Value) (switches []toolSwitch) {
	for _, m := range schema.Get("properties").Object() {
		switch l := (leaf{path: append(slices.Clip(path), m.Name())}); {
		case !l.isNameable():
		case isSwitch(m.Value):
			// A condition cannot say that a nested switch is on or that its object is missing.
			if isOn := m.Value.Get("default").IsTrue(); !isOn || path == nil {
				switches = append(switches, toolSwitch{l.field(), isOn})
			}
		case m.Value.Get("properties") != nil && len(path) < maxArgumentDepth:
			switches = append(switches, switchesIn(l.path, m.Value)...)
		case mayHoldObjects(m.Value): // Its switches cannot be named one by one, so they count as one.
			switches = append(switches, toolSwitch{field: l.field() + ".*"})
		}
	}
	return switches
}

// isSwitch reports whether a schema allows a boolean.
func isSwitch(schema rawjson.Value) bool {
	return slices.ContainsFunc(choicesOf(schema), func(choice rawjson.Value) bool { return hasType(choice, "boolean") })
}

// mayHoldObjects reports whether a schema allows an object or a list of them, or refers to a schema that might.
func mayHoldObjects(schema rawjson.Value) bool {
	isObject := func(choice rawjson.Value) bool { return hasType(choice, "object") || choice.Get("$ref") != nil }
	return slices.ContainsFunc(choicesOf(schema), func(choice rawjson.Value) bool {
		return isObject(choice) || slices.ContainsFunc(choicesOf(choice.Get("items")), isObject)
	})
}

func choicesOf(schema rawjson.Value) []rawjson.Value {
	return slices.Concat([]rawjson.Value{schema}, schema.Get("anyOf").Elements(), schema.Get("oneOf").Elements(), schema.Get("allOf").Elements())
}

func hasType(schema rawjson.Value, kind string) bool {
	return slices.ContainsFunc(elements(schema.Get("type")), func(v rawjson.Value) bool { return v.Is(kind) })
}

// holdSwitches returns the conditions that keep at their defaults the switches which the call does
// not set: one for those that are off, and one for each that is on.
func (a Asked) holdSwitches(set []string) (off, on policy.Conditions) {
	var fields []string
	for _, s := range switchesOf(a.Call.Tool, a.Schema) {
		switch {
		case slices.Contains(set, s.field):
		case s.isOnByDefault:
			on = append(on, s.atDefault()...)
		default:
			fields = append(fields, s.field)
		}
	}
	return areOff(fields...), on
}

// holdRehearsal returns conditions that keep on the switches with which a call does less, such as dryRun.
func (a Asked) holdRehearsal() (when policy.Conditions) {
	for _, m := range a.Call.Arguments.Object() {
		if m.Value.IsTrue() && isIdentifier(m.Name()) && hasWord(m.Name(), "dry", "dryrun", "draft", "preview", "simulate") {
			when = append(when, policy.Condition{Field: m.Name(), Op: policy.Eq, Value: m.Value})
		}
	}
	return when
}
