package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
)

// maxNesting is how many lists of conditions may lie within one another, the
// outermost included.
const maxNesting = 8

// truth is the result of a condition: no, doubt or yes. They are ordered so that "and" is min
// and "or" is max.
type truth uint8

const (
	no truth = iota
	doubt
	yes
)

// not swaps yes and no, and keeps doubt.
func not(t truth) truth { return yes - t }

func truthOf(fact bool) truth {
	if fact {
		return yes
	}
	return no
}

// Condition is one of three things: a test of a field, a list under All, or a list under Any.
// If it fails [Condition.Check], its result is doubt.
type Condition struct {
	// Field is a path of member names and array indexes, joined by dots. With the index *, each element is tested.
	Field string        `json:"field,omitzero"`
	Op    Op            `json:"op,omitzero"`
	Value rawjson.Value `json:"value,omitzero"`

	All Conditions `json:"all,omitempty"`
	Any Conditions `json:"any,omitempty"`
}

// Conditions hold when every one of them does.
type Conditions []Condition

// Match reports whether an object meets the conditions beyond doubt.
func (cs Conditions) Match(object rawjson.Value) bool { return cs.MatchMembers(object.Object()) }

// MatchMembers is [Conditions.Match] for an object that has been read already.
func (cs Conditions) MatchMembers(object rawjson.Object) bool { return cs.all(object, 1) == yes }

// Check returns an error if the condition, or one within it, cannot be judged.
func (c Condition) Check() error { return c.check(1) }

func (c *Condition) check(depth int) error {
	if err := c.checkShape(depth); err != nil {
		return err
	}
	for _, inner := range slices.Concat(c.All, c.Any) {
		if err := inner.check(depth + 1); err != nil {
			return err
		}
	}
	return nil
}

func (c *Condition) checkShape(depth int) error {
	test := c.Field != "" || c.Op != "" || c.Value != nil
	all, some := len(c.All) > 0, len(c.Any) > 0
	switch {
	case depth > maxNesting:
		return fmt.Errorf("conditions nest deeper than %d levels", maxNesting)
	case all != some && !test:
		return nil
	case all || some || !test:
		return errors.New("a condition is one of three things: field, op and value; a list under all; or a list under any")
	case c.Field == "" || c.Field[0] == '.' || strings.HasSuffix(c.Field, ".") || strings.Contains(c.Field, ".."):
		return errors.New(`field must be a name, or names joined by dots as in "repository.owner"`)
	}
	return c.Op.check(c.Value)
}

func (cs Conditions) all(object rawjson.Object, depth int) truth {
	result := yes
	for i := 0; i < len(cs) && result != no; i++ {
		result = min(result, cs[i].judge(object, depth))
	}
	return result
}

func (c *Condition) judge(object rawjson.Object, depth int) truth {
	switch {
	case c.checkShape(depth) != nil:
		return doubt
	case len(c.All) > 0:
		return c.All.all(object, depth+1)
	case len(c.Any) > 0:
		result := no
		for i := 0; i < len(c.Any) && result != yes; i++ {
			result = max(result, c.Any[i].judge(object, depth+1))
		}
		return result
	case (c.Op == Keys || c.Op == Off) && c.Field == AllArguments:
		return c.Op.compare(object.Value(), c.Value)
	}
	return judgeField(object, c.Field, func(got rawjson.Value) truth { return c.Op.compare(got, c.Value) })
}

// describe names the conditions, with or without their values. It sorts them, so that moving a
// condition does not rename its rule.
func (cs Conditions) describe(conjunction string, values bool) string {
	parts := make([]string, len(cs))
	for i, c := range cs {
		switch {
		case len(c.All) > 0:
			parts[i] = "(" + c.All.describe(" and ", values) + ")"
		case len(c.Any) > 0:
			parts[i] = "(" + c.Any.describe(" or ", values) + ")"
		case values:
			parts[i] = c.Field + " " + string(c.Op) + " " + string(c.Value)
		default:
			parts[i] = c.Field + " " + string(c.Op)
		}
	}
	slices.Sort(parts)
	return strings.Join(parts, conjunction)
}
