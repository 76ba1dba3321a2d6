package approval

import (
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
)

// This file works out which switches a call sets: its boolean arguments and flags, at any depth. No
// lasting answer covers a call that sets one which the approved call did not.

// switchState sorts a tool's switches by what one call does with them.
type switchState struct {
	// on are those that the call turns on, whether or not the tool's schema lists them.
	on []string
	// off are the listed ones that it plainly leaves off, and unclear the other listed ones that are off by default.
	off, unclear []string
	// keptOn and turnedOff are those that are on by default.
	keptOn, turnedOff []string
	// isComplete is set unless the arguments nest too deep to find all switches.
	isComplete bool
}

func switchesOf(call policy.Call, parameters []parameter) (s switchState) {
	s.on, s.isComplete = policy.SwitchesOn(call.Arguments)
	arguments := call.Arguments.Object()
	var listed []string
	add := func(field string, isOnByDefault bool) {
		if slices.Contains(listed, field) {
			return
		}
		switch listed = append(listed, field); {
		case isOnByDefault && (policy.Conditions{staysOn(field)}).MatchMembers(arguments):
			s.keptOn = append(s.keptOn, field)
		case isOnByDefault:
			s.turnedOff = append(s.turnedOff, field)
		case areOff([]string{field}).MatchMembers(arguments):
			s.off = append(s.off, field)
		default:
			s.unclear = append(s.unclear, field)
		}
	}
	for _, p := range parameters {
		switch {
		case p.mayBe("boolean"):
			add(p.field(), p.isTrueByDefault())
		case p.isOpenObject:
			add(strings.TrimSuffix(p.field(), ".*")+".*", false)
		}
	}
	if call.Tool.Label != nil {
		for _, c := range call.Tool.Label.Cases {
			if c.IsSwitch() {
				add(c.Field, false)
			}
		}
	}
	s.on = slices.DeleteFunc(s.on, func(name string) bool { return slices.Contains(s.keptOn, name) || slices.Contains(s.turnedOff, name) })
	return s
}

// Switches names the switches that a call sets to other than their default.
func Switches(call policy.Call, schema rawjson.Value) []string {
	return switchesOf(call, parametersOf(schema)).names(call.Arguments)
}

func (s switchState) names(arguments rawjson.Value) (names []string) {
	if !s.isComplete || len(s.on) > maxRuleFields { // A digest then stands for just these arguments.
		return []string{digestWords(string(arguments))}
	}
	for _, name := range slices.Concat(s.on, s.turnedOff) {
		if !isPlainSwitch(name) { // It may be long, or hold a secret.
			name = digestWords(name)
		}
		names = append(names, name)
	}
	for _, name := range s.unclear { // A value such as 1 does not vouch for true.
		names = append(names, name+"?")
	}
	return names
}

// isPlainSwitch reports whether a switch is a field that a sentence can name without quotes.
func isPlainSwitch(name string) bool { return leaf{path: strings.Split(name, ".")}.isNameable() }

func staysOn(field string) policy.Condition {
	return policy.Condition{Field: field, Op: policy.Subset, Value: rawjson.Encode([]bool{true})}
}

func areOff(names []string) policy.Conditions {
	return policy.Conditions{{Field: policy.AllArguments, Op: policy.Off, Value: rawjson.Encode(names)}}
}

// hold returns the conditions that let a later call set no further switch. They name the listed
// ones too, so that a value such as 1 does not pass for off.
func (s switchState) hold(listed []string) policy.Conditions {
	names := append([]string{policy.EverySwitch}, listed...)
	for _, name := range slices.Concat(s.on, s.keptOn, s.turnedOff) {
		names = append(names, policy.Except+name)
	}
	when := areOff(names)
	for _, field := range s.keptOn {
		when = append(when, staysOn(field))
	}
	return when
}

// describe names the switches that the call sets.
func (s switchState) describe(arguments rawjson.Object, mayShow func(string) bool) (names []string) {
	for _, name := range s.on {
		_, flag, isFlag := strings.Cut(name, "=")
		switch {
		case isFlag && isIdentifier(flag) && mayShow(name):
			names = append(names, flag)
		case isPlainSwitch(name):
			names = append(names, shortName(name))
		default:
			names = append(names, "the same option")
		}
	}
	for _, field := range s.unclear {
		isSet := slices.ContainsFunc(policy.ValuesAt(arguments, field), func(v rawjson.Value) bool { return !policy.IsUnset(v) })
		if isSet && isPlainSwitch(field) && !slices.Contains(s.on, field) {
			names = append(names, shortName(field))
		}
	}
	for _, field := range s.turnedOff {
		names = append(names, shortName(field)+" off")
	}
	if names = slices.Compact(names); len(names) > maxDetails {
		return append(names[:maxDetails], "further options")
	}
	return names
}

// shortName writes a field for a sentence.
func shortName(field string) string { return strings.ReplaceAll(field, ".*", "") }

// holdRehearsal returns conditions that keep on the switches with which a call does less, such as dryRun.
func (s switchState) holdRehearsal(arguments rawjson.Object) (when policy.Conditions) {
	for _, name := range s.on {
		field, flag, isFlag := strings.Cut(name, "=")
		c := policy.Condition{Field: field, Op: policy.Eq, Value: rawjson.Encode(true)}
		if isFlag {
			c.Op, c.Value = policy.Contains, rawjson.String(flag)
		} else {
			flag = field[strings.LastIndexByte(field, '.')+1:]
		}
		// In a list, a call is a rehearsal only if each element is.
		if hasWord(flag, "dry", "dryrun", "draft", "preview", "simulate") && (policy.Conditions{c}).MatchMembers(arguments) {
			when = append(when, c)
		}
	}
	return when
}

// maxParameters bounds the part of a schema that is read. The nearest parameters come first.
const maxParameters = 300

// parameter is a place in the arguments that a tool's schema describes.
type parameter struct {
	leaf
	// schemas are the alternatives for its value.
	schemas []rawjson.Value
	// isOpenObject is set if it may be an object whose members are not among the parameters.
	isOpenObject bool
}

func (p parameter) mayBe(kind string) bool {
	return slices.ContainsFunc(p.schemas, func(schema rawjson.Value) bool {
		return slices.ContainsFunc(elements(schema.Get("type")), func(v rawjson.Value) bool { return v.Is(kind) })
	})
}

func (p parameter) isTrueByDefault() bool {
	return slices.ContainsFunc(p.schemas, func(schema rawjson.Value) bool { return schema.Get("default").IsTrue() })
}

// parametersOf lists a schema's parameters at every depth, through objects, lists and references.
func parametersOf(root rawjson.Value) []parameter {
	definitions := slices.Concat(root.Get("$defs").Object(), root.Get("definitions").Object())
	all := []parameter{{schemas: alternativesOf(root, definitions)}}
	for i := 0; i < len(all); i++ {
		known, path := len(all), slices.Clip(all[i].path)
		add := func(step string, schema rawjson.Value) {
			if len(path) < maxArgumentDepth && len(all) <= maxParameters && schema.IsObject() {
				all = append(all, parameter{leaf: leaf{path: append(path, step)}, schemas: alternativesOf(schema, definitions)})
			}
		}
		refers := false
		for _, schema := range all[i].schemas {
			for _, m := range schema.Get("properties").Object() {
				if isIdentifier(m.Name()) {
					add(m.Name(), m.Value)
				}
			}
			if path != nil {
				add("*", schema.Get("items"))
			}
			refers = refers || schema.Get("$ref") != nil
		}
		all[i].isOpenObject = len(all) == known && (refers || all[i].mayBe("object"))
	}
	return all[1:]
}

// alternativesOf returns a schema with those that it offers or refers to, and no reference that it could follow.
func alternativesOf(schema rawjson.Value, definitions rawjson.Object) []rawjson.Value {
	const most = 32
	all := []rawjson.Value{schema}
	for i := 0; i < len(all) && len(all) < most; i++ {
		members := all[i].Object()
		reference, _ := members.Get("$ref").Text()
		if target := definitions.Get(reference[strings.LastIndexByte(reference, '/')+1:]); target != nil {
			all[i] = members.Without("$ref").Value()
			all = append(all, target)
		}
		all = slices.Concat(all, members.Get("anyOf").Elements(), members.Get("oneOf").Elements(), members.Get("allOf").Elements())
	}
	return all
}
