package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/core/policy/statement"
	"github.com/toolgate/toolgate/core/rawjson"
)

// Op compares a field with a condition's value. An operator is a constant and an entry of
// [Ops], with a case in the method check, for the values that it takes, and one in the
// method compare, for what it means.
type Op string

// These are the operators.
const (
	Eq       Op = "eq"
	Neq      Op = "neq"
	In       Op = "in"
	Subset   Op = "subset" // a field that may be absent, a value or an array holds nothing but the listed values
	Gt       Op = "gt"
	Gte      Op = "gte"
	Lt       Op = "lt"
	Lte      Op = "lte"
	Contains Op = "contains" // a string holds the text, or an array the element
	Glob     Op = "glob"
	Within   Op = "within"    // a path is the folder or lies below it
	Matches  Op = "matches"   // a regular expression matches somewhere in a string
	SQL      Op = "sql"       // a string is one SQL statement of this kind
	SQLTable Op = "sql_table" // a string is one SQL statement that changes just this table
	Given    Op = "given"     // a field is there and not null, or the opposite
	Keys     Op = "keys"      // nothing is set within an object but plain values at the listed fields
	Off      Op = "off"       // the listed switches of an object, or all but some, are absent or false
	Exactly  Op = "exactly"   // an array has just these elements, in this order
)

// AllArguments is the field that stands for the whole object, with the operators [Keys] and [Off].
const AllArguments = "*"

// Ops returns every operator.
func Ops() []Op {
	return []Op{Eq, Neq, In, Subset, Gt, Gte, Lt, Lte, Contains, Glob, Within, Matches, SQL, SQLTable, Given, Keys, Off, Exactly}
}

// check returns an error unless op can compare a field with want.
func (op Op) check(want rawjson.Value) error {
	switch op {
	case Eq, Neq, Contains:
		return op.needs(isScalar(want), "a string, a number, true or false")
	case In, Subset, Exactly:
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
	case SQL:
		kind, _ := want.Text()
		return op.needs(statement.VerbOfKind(kind) != "", `"insert", "replace", "update", "update all", "delete", "delete all", "truncate", `+
			`"create", "alter" or "drop" followed by "table", "index" or "view", or "alter table" followed by "add", "drop" or "rename"`)
	case SQLTable:
		table, _ := want.Text()
		return op.needs(table != "", "the name of a table")
	case Given:
		return op.needs(isBool(want), "true or false")
	case Keys, Off:
		names := want.Elements()
		return op.needs(want.IsArray() && !slices.ContainsFunc(names, func(v rawjson.Value) bool { return !v.IsString() }), "a list of names")
	case Matches:
		pattern, ok := want.Text()
		if !ok {
			return op.needs(false, "a string")
		}
		_, err := compileRegexp(pattern)
		return err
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

// compare compares a field's value, got, with the condition's, want, which must have passed
// check. The result is doubt if the field is missing or of the wrong type.
func (op Op) compare(got, want rawjson.Value) truth {
	switch op {
	case Eq:
		return equal(got, want)
	case Neq:
		return not(equal(got, want))
	case In:
		return oneOf(got, want.Elements())
	case Subset:
		return max(truthOf(got.IsNull()), allOf(got, want.Elements()))
	case Given:
		return isGiven(got, want.IsTrue())
	case Keys:
		if !got.IsObject() {
			return doubt
		}
		return hasOnly(got, textsOf(want))
	case Off:
		return areOff(got, textsOf(want))
	case Exactly:
		return isExactly(got, want.Elements())
	case Gt, Gte, Lt, Lte:
		order, ok := compareNumbers(got, want)
		if !ok {
			return doubt
		}
		return truthOf(order > 0 && (op == Gt || op == Gte) || order < 0 && (op == Lt || op == Lte) || order == 0 && (op == Gte || op == Lte))
	}
	if op == Contains && got.IsArray() {
		result := no
		for _, element := range got.Elements() {
			result = max(result, equal(element, want))
		}
		return result
	}

	// The other operators compare two strings.
	text, isText := got.Text()
	operand, wantsText := want.Text()
	switch {
	case !isText || !wantsText:
	case op == Contains:
		return truthOf(strings.Contains(text, operand))
	case op == Glob:
		return glob(operand, text)
	case op == Within:
		return within(operand, text)
	case op == SQL:
		return isOfKind(statement.SQL.Summarize(text), operand)
	case op == SQLTable:
		if summary := statement.SQL.Summarize(text); summary.Read || summary.Table != "" {
			return truthOf(strings.EqualFold(summary.Table, operand))
		}
	case op == Matches:
		if re, err := compileRegexp(operand); err == nil {
			return truthOf(re.MatchString(text))
		}
	}
	return doubt
}

// isOfKind is in doubt whether a DELETE without WHERE is a "delete", and the like, so that a rule
// which stops the one stops the other, and a rule which allows the one does not allow the other.
func isOfKind(s statement.Summary, kind string) truth {
	switch {
	case s.Kind == kind, s.Verb == kind && kind == statement.AlterTable:
		return yes
	case s.Verb == kind, s.Verb == "" && !s.Read, s.Kind == "" && s.Verb == statement.VerbOfKind(kind):
		return doubt
	}
	return no
}

func textsOf(list rawjson.Value) (texts []string) {
	for _, element := range list.Elements() {
		text, _ := element.Text()
		texts = append(texts, text)
	}
	return texts
}

func isExactly(got rawjson.Value, want []rawjson.Value) truth {
	if !got.IsArray() {
		return doubt
	}
	elements := got.Elements()
	result := truthOf(len(elements) == len(want))
	for i := 0; i < len(want) && result != no; i++ {
		result = min(result, equal(elements[i], want[i]))
	}
	return result
}

func equal(a, b rawjson.Value) truth {
	if isBool(a) && isBool(b) {
		return truthOf(a.IsTrue() == b.IsTrue())
	}
	if order, ok := compareNumbers(a, b); ok {
		return truthOf(order == 0)
	}
	if text, ok := a.Text(); ok && b.IsString() {
		return truthOf(b.Is(text))
	}
	return doubt
}

// oneOf reports whether got equals one of the choices. The result is doubt only if it can be
// compared with none of them.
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

// allOf is [oneOf] for each element of an array, or for any other value.
func allOf(got rawjson.Value, choices []rawjson.Value) truth {
	if !got.IsArray() {
		return oneOf(got, choices)
	}
	result := yes
	for _, element := range got.Elements() {
		result = min(result, oneOf(element, choices))
	}
	return result
}

// isGiven is in doubt whether an empty value is given, since many servers take it for one that is left out.
func isGiven(got rawjson.Value, want bool) truth {
	if want && isBlank(got) {
		return doubt
	}
	return truthOf(got.IsNull() != want)
}

func isBlank(v rawjson.Value) bool { return v.Is("") || v.IsArray() && len(v.Elements()) == 0 }

func isBool(v rawjson.Value) bool { return v.IsTrue() || string(v) == "false" }

func isScalar(v rawjson.Value) bool { return v.IsString() || v.IsNumber() || isBool(v) }

// exponentBits leaves room to add a number's length to its exponent.
const exponentBits = 62

// decimal is sign × 0.digits × 10^exponent. Kept as text, it compares exactly
// and costs no more than its length, however large the exponent.
type decimal struct {
	sign     int
	digits   string // no zero at either end
	exponent int64
}

// compareNumbers compares two JSON numbers exactly. It reports false if either is not a
// number, or its exponent is too large.
func compareNumbers(a, b rawjson.Value) (order int, ok bool) {
	x, okX := parseDecimal(a)
	y, okY := parseDecimal(b)
	if x.sign != y.sign {
		return cmp.Compare(x.sign, y.sign), okX && okY
	}
	return x.sign * cmp.Or(cmp.Compare(x.exponent, y.exponent), strings.Compare(x.digits, y.digits)), okX && okY
}

func parseDecimal(v rawjson.Value) (decimal, bool) {
	if !v.IsNumber() {
		return decimal{}, false
	}
	d := decimal{sign: 1}
	text, negative := strings.CutPrefix(string(v), "-")
	if negative {
		d.sign = -1
	}
	if at := strings.IndexAny(text, "eE"); at >= 0 {
		exponent, err := strconv.ParseInt(text[at+1:], 10, exponentBits)
		if err != nil {
			return decimal{}, false
		}
		text, d.exponent = text[:at], exponent
	}
	whole, fraction, _ := strings.Cut(text, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	if digits == "" {
		return decimal{}, true
	}
	d.exponent += int64(len(digits) - len(fraction))
	d.digits = strings.TrimRight(digits, "0")
	return d, true
}
