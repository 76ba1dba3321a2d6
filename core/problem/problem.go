// Package problem is the error that people read: what failed, a code, and the
// remedies as data. It names no command, flag or page. Each interface words the
// remedies its own way, through [Describe] or [Remedies].
package problem

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Code is the kind of a problem, for programs and metrics.
type Code string

// The codes.
const (
	Invalid      Code = "invalid"       // an input or a setting is wrong
	NotFound     Code = "not_found"     // what was named does not exist
	Conflict     Code = "conflict"      // something else is in the way, or has changed meanwhile
	Denied       Code = "denied"        // a rule, a guard or a person does not allow it
	SignInNeeded Code = "sign_in"       // a server has no usable credentials
	ReviewNeeded Code = "review_needed" // a person must look at it first
	Unavailable  Code = "unavailable"   // a server, a program or the store does not work now
)

// Problem is an error with its remedies.
type Problem struct {
	Code Code
	// Err says what failed.
	Err error
	// Field names the parameter that is at fault, if one is.
	Field string
	// Remedies are alternatives: any one of them may mend the problem.
	Remedies []Remedy
}

// New returns a problem whose message is formatted as by [fmt.Errorf].
func New(code Code, format string, args ...any) *Problem {
	return &Problem{Code: code, Err: fmt.Errorf(format, args...)}
}

// With returns a copy of the problem that also has these remedies.
func (p *Problem) With(remedies ...Remedy) *Problem {
	with := *p
	with.Remedies = slices.Concat(p.Remedies, remedies)
	return &with
}

// Error says what failed, and gives each remedy's advice.
func (p *Problem) Error() string { return p.Err.Error() + advise(p.Remedies, nil) }

// Unwrap returns what failed.
func (p *Problem) Unwrap() error { return p.Err }

// InField returns err as the fault of the named parameter, with the same text. Nil stays nil.
func InField(name string, err error) error {
	if err == nil {
		return nil
	}
	code := CodeOf(err)
	if code == "" {
		code = Invalid
	}
	return &Problem{Code: code, Err: err, Field: name}
}

// CodeOf returns the code of the outermost problem in err, or "" if there is none.
func CodeOf(err error) Code {
	if p, ok := errors.AsType[*Problem](err); ok {
		return p.Code
	}
	return ""
}

// FieldOf returns the parameter that caused err, or "".
func FieldOf(err error) string {
	for _, p := range problems(err) {
		if p.Field != "" {
			return p.Field
		}
	}
	return ""
}

// Remedies returns the remedies of every problem in err.
func Remedies(err error) (remedies []Remedy) {
	for _, p := range problems(err) {
		remedies = append(remedies, p.Remedies...)
	}
	return remedies
}

// Wording is how one interface words a remedy. It returns "" to leave out one that
// the interface cannot offer. A nil Wording gives the advice alone.
type Wording func(Remedy) string

type wordingKey struct{}

// WithWording returns the context of a request whose sender reads remedies in this wording.
func WithWording(ctx context.Context, wording Wording) context.Context {
	return context.WithValue(ctx, wordingKey{}, wording)
}

// WordingOf returns the wording that [WithWording] has put into ctx, or else the fallback.
func WordingOf(ctx context.Context, fallback Wording) Wording {
	if wording, _ := ctx.Value(wordingKey{}).(Wording); wording != nil {
		return wording
	}
	return fallback
}

// Describe returns the text of err with each remedy in the given wording,
// however deeply its problem is wrapped or joined.
func Describe(err error, wording Wording) string {
	return rewrite(err, func(remedies []Remedy) string { return advise(remedies, wording) })
}

// Message returns the text of err without its remedies, for a caller that shows or stores [Remedies] apart.
func Message(err error) string { return rewrite(err, func([]Remedy) string { return "" }) }

// CutRemedies takes the remedies of err out of a text that was made from [Describe] with this wording.
func CutRemedies(text string, err error, wording Wording) string {
	for _, p := range problems(err) {
		text = strings.Replace(text, advise(p.Remedies, wording), "", 1)
	}
	return text
}

// rewrite finds each problem's text in the text of err, and gives it another ending.
func rewrite(err error, ending func([]Remedy) string) string {
	var text strings.Builder
	rest := err.Error()
	for _, p := range outermost(err) {
		if before, after, found := strings.Cut(rest, p.Error()); found {
			text.WriteString(before + rewrite(p.Err, ending) + ending(p.Remedies))
			rest = after
		}
	}
	return text.String() + rest
}

func advise(remedies []Remedy, wording Wording) string {
	var text strings.Builder
	separator := ": "
	for _, remedy := range remedies {
		if wording != nil {
			remedy.Advice = wording(remedy)
		}
		if remedy.Advice != "" {
			text.WriteString(separator + remedy.Advice)
			separator = ", or "
		}
	}
	return text.String()
}

// problems returns the problems in err, each before those that it wraps.
func problems(err error) (found []*Problem) {
	for _, p := range outermost(err) {
		found = append(append(found, p), problems(p.Err)...)
	}
	return found
}

// outermost returns the problems in err that no other problem wraps.
func outermost(err error) (found []*Problem) {
	switch err := err.(type) { //nolint:errorlint // this is the unwrapping
	case *Problem:
		return []*Problem{err}
	case interface{ Unwrap() error }:
		return outermost(err.Unwrap())
	case interface{ Unwrap() []error }:
		for _, cause := range err.Unwrap() {
			found = append(found, outermost(cause)...)
		}
	}
	return found
}
