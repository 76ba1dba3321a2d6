package policy

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
)

// This file finds values in a call's arguments, in the same way at every depth.

// maxValueDepth keeps a walk through all the arguments linear in their size.
const maxValueDepth = 16

// judgeField tests the value of a field, which is nil if it is missing. Where the index * leads to
// several values, the result is doubt unless they agree. So it is if servers may read the field differently.
func judgeField(object rawjson.Object, field string, test func(rawjson.Value) truth) truth {
	step, rest, _ := strings.Cut(field, ".")
	if step == "*" || object.CheckUnambiguous(step) != nil {
		return doubt
	}
	return descend(object.Get(step), rest, test)
}

func descend(value rawjson.Value, path string, test func(rawjson.Value) truth) truth {
	switch {
	case path == "", value.IsNull():
		return test(value)
	case value.IsObject():
		return judgeField(value.Object(), path, test)
	case !value.IsArray(): // Some servers parse a string that holds an object.
		return doubt
	}
	step, rest, _ := strings.Cut(path, ".")
	elements := value.Elements()
	if step != "*" {
		at, err := strconv.Atoi(step)
		if err != nil || at < 0 {
			return doubt
		}
		elements = elements[min(at, len(elements)):]
		elements = elements[:min(1, len(elements))]
	}
	if len(elements) == 0 {
		return test(nil)
	}
	result := descend(elements[0], rest, test)
	for _, element := range elements[1:] {
		if descend(element, rest, test) != result {
			return doubt
		}
	}
	return result
}

// ValuesAt returns each value that a field leads to, with nil for a missing one. It returns none if
// servers may read the field differently.
func ValuesAt(object rawjson.Object, field string) (values []rawjson.Value) {
	if judgeField(object, field, func(v rawjson.Value) truth { values = append(values, v); return yes }) != yes {
		return nil
	}
	return values
}

// lookUp returns nil unless a field leads to just one value.
func lookUp(object rawjson.Object, field string) rawjson.Value {
	if values := ValuesAt(object, field); len(values) == 1 {
		return values[0]
	}
	return nil
}

// SameValues returns the condition that holds a field to the values that it has in these arguments.
// Of a list, a later call may have fewer.
func SameValues(arguments rawjson.Object, field string) Condition {
	var distinct []rawjson.Value
	op, seen := In, map[string]bool{}
	for _, value := range ValuesAt(arguments, field) {
		found := []rawjson.Value{value}
		if value.IsNull() || value.IsArray() {
			op, found = Subset, value.Elements()
		}
		if value.IsArray() && len(found) == 0 { // A condition's list cannot be empty.
			found = []rawjson.Value{rawjson.String("")}
		}
		for _, v := range found {
			if !seen[string(v)] {
				seen[string(v)], distinct = true, append(distinct, v)
			}
		}
	}
	switch {
	case len(distinct) == 0:
		return Condition{Field: field, Op: Given, Value: rawjson.Encode(false)}
	case len(distinct) == 1 && op == In:
		return Condition{Field: field, Op: Eq, Value: distinct[0]}
	}
	return Condition{Field: field, Op: op, Value: rawjson.Array(distinct...)}
}

// walk visits a value and, wherever visit reports true, those within it. It reports false if some lie
// too deep. In the field that it passes, a name that could be taken for a path is in quotes.
func walk(value rawjson.Value, field string, depth int, visit func(field string, value rawjson.Value) bool) bool {
	if !visit(field, value) || !value.IsObject() && !value.IsArray() {
		return true
	}
	if depth == maxValueDepth {
		return false
	}
	if field != "" {
		field += "."
	}
	complete := true
	for _, element := range value.Elements() {
		complete = walk(element, field+"*", depth+1, visit) && complete
	}
	for _, m := range value.Object() {
		const longest = 128
		name := m.Name()
		if len(name) > longest { // Each field within would repeat it.
			complete = false
			continue
		}
		if name == "" || strings.ContainsAny(name, `.*!="`) {
			name = strconv.Quote(name)
		}
		complete = walk(m.Value, field+name, depth+1, visit) && complete
	}
	return complete
}

// IsUnset reports whether a value is missing, null, false or an empty string, or else an object or a
// list of objects with nothing but such values. An operator of a query, as in {"$ne": null}, is set.
func IsUnset(v rawjson.Value) bool { return hasOnly(v, nil) == yes }

// hasOnly reports whether all that is set within a value lies at the fields, and is a plain value or a list of them.
func hasOnly(value rawjson.Value, fields []string) truth {
	result := yes
	complete := walk(value, "", 0, func(field string, v rawjson.Value) bool {
		switch {
		case result == no:
		case slices.Contains(fields, field):
			result = truthOf(!v.IsObject() && !slices.ContainsFunc(v.Elements(), func(e rawjson.Value) bool { return !isScalar(e) }))
		case v.IsObject(), v.IsArray():
			return true
		default:
			isElement, isOperator := strings.HasSuffix(field, "*"), strings.Contains(field, "$")
			result = truthOf(!isElement && !isOperator && (v.IsNull() || v.Is("") || string(v) == "false"))
		}
		return false
	})
	if !complete {
		return min(result, doubt)
	}
	return result
}

// flagPattern matches an option of a command line.
var flagPattern = regexp.MustCompile(`^--?[A-Za-z]`)

// SwitchesOn names, in order, all that is turned on within a value: the field of each true, and
// FIELD=TEXT for each flag, such as "--force" in a list. It reports false if it could not look everywhere.
func SwitchesOn(value rawjson.Value) (names []string, complete bool) {
	complete = walk(value, "", 0, func(field string, v rawjson.Value) bool {
		list, isElement := strings.CutSuffix(field, ".*")
		isFlags := strings.EqualFold(list[strings.LastIndexByte(list, '.')+1:], "flags")
		if v.IsTrue() {
			names = append(names, field)
		} else if isElement || isFlags {
			if text, _ := v.Text(); text != "" && (isFlags || flagPattern.MatchString(text)) {
				names = append(names, list+"="+text)
			}
		}
		return true
	})
	slices.Sort(names)
	return slices.Compact(names), complete
}

// These are the special entries in the list of [Off].
const (
	// EverySwitch stands for all that [SwitchesOn] finds.
	EverySwitch = "*"
	// Except goes before a switch that may be on in spite of [EverySwitch].
	Except = "!"
)

// areOff is in doubt about a value such as 1 or "yes" in a listed switch, which some servers take for true.
func areOff(object rawjson.Value, names []string) truth {
	if !object.IsObject() && !object.IsNull() {
		return doubt
	}
	result, members := yes, object.Object()
	for _, name := range names {
		switch outer, isWhole := strings.CutSuffix(name, ".*"); {
		case strings.HasPrefix(name, Except):
		case name == EverySwitch:
			on, complete := SwitchesOn(object)
			if slices.ContainsFunc(on, func(s string) bool { return !slices.Contains(names, Except+s) }) {
				return no
			}
			result = min(result, max(doubt, truthOf(complete)))
		case isWhole: // A string could hide switches from EverySwitch.
			result = min(result, judgeField(members, outer, func(v rawjson.Value) truth {
				return max(doubt, truthOf(v.IsNull() || v.IsObject() || v.IsArray()))
			}))
		default:
			result = min(result, Case{Field: name, Values: []rawjson.Value{rawjson.Value("false")}, Absent: true}.holds(members))
		}
	}
	return result
}
