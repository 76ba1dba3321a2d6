package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
)

// Op compares a field with a condition's value.
type Op string

// The operators.
const (
	Eq       Op = "eq"
	Neq      Op = "neq"
	In       Op = "in"
	Gt       Op = "gt"
	Gte      Op = "gte"
	Lt       Op = "lt"
	Lte      Op = "lte"
	Contains Op = "contains" // a string holds the text, or an array the element
	Glob     Op = "glob"
	Within   Op = "within" // a path is the folder or lies below it
)

// check returns an error unless op can compare a field with want.
func (op Op) check(want rawjson.Value) error {
	switch op {
	case Eq, Neq, Contains:
		return op.needs(isScalar(want), "a string, a number, true or false")
	case In:
		choices := want.Elements()
		scalars := !slices.ContainsFunc(choices, func(v rawjson.Value) bool { return !isScalar(v) })
		return op.needs(len(choices) > 0 && scalars, "a list of one or more strings, numbers or booleans")
	case Gt, Gte, Lt, Lte:
		return op.needs(want.IsNumber(), "a number, without quotes")
	case Glob:
		pattern, ok := want.Text()
		if !ok {
			return op.needs(false, "a string")
		}
		return checkGlob(pattern)
	case Within:
		folder, _ := want.Text()
		_, ok := cleanPath(folder)
		return op.needs(ok, `an absolute path such as "/srv/data", without "~" or variables`)
	case "":
		return errors.New("the condition needs an op")
	}
	return fmt.Errorf("unknown op %q", string(op))
}

func (op Op) needs(has bool, what string) error {
	if has {
		return nil
	}
	return fmt.Errorf("the value for %s must be %s", string(op), what)
}

// test assumes that want has passed check.
func (op Op) test(got, want rawjson.Value) truth {
	switch op {
	case Eq:
		return equal(got, want)
	case Neq:
		return yes - equal(got, want)
	case In:
		return oneOf(got, want.Elements())
	case Gt, Gte, Lt, Lte:
		order, ok := compareNumbers(got, want)
		if !ok {
			return doubt
		}
		return known(order > 0 && (op == Gt || op == Gte) || order < 0 && (op == Lt || op == Lte) || order == 0 && (op == Gte || op == Lte))
	}
	if op == Contains && got.IsArray() {
		result := no
		for _, element := range got.Elements() {
			result = max(result, equal(element, want))
		}
		return result
	}

	text, isText := got.Text()
	operand, wantsText := want.Text()
	switch {
	case !isText || !wantsText:
		return doubt
	case op == Glob:
		return glob(operand, text)
	case op == Within:
		return within(operand, text)
	}
	return known(strings.Contains(text, operand))
}

func equal(a, b rawjson.Value) truth {
	if isBool(a) && isBool(b) {
		return known(a.IsTrue() == b.IsTrue())
	}
	if order, ok := compareNumbers(a, b); ok {
		return known(order == 0)
	}
	if text, ok := a.Text(); ok && b.IsString() {
		return known(b.Is(text))
	}
	return doubt
}

// oneOf is in doubt only if got compares with none of the choices.
func oneOf(got rawjson.Value, choices []rawjson.Value) truth {
	result := doubt
	for _, choice := range choices {
		switch equal(got, choice) {
		case yes:
			return yes
		case no:
			result = no
		}
	}
	return result
}

func isBool(v rawjson.Value) bool { return v.IsTrue() || string(v) == "false" }

func isScalar(v rawjson.Value) bool { return v.IsString() || v.IsNumber() || isBool(v) }
