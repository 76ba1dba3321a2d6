// Package field ties an error to the input that caused it, so that a form can
// show it in the right place.
package field

import "errors"

type fault struct {
	error
	name string
}

func (f fault) Unwrap() error { return f.error }

// InField returns err with the same text, as the fault of the named parameter. Nil stays nil.
func InField(name string, err error) error {
	if err == nil {
		return nil
	}
	return fault{err, name}
}

// FieldOf returns the parameter that err is blamed on, or "".
func FieldOf(err error) string {
	f, _ := errors.AsType[fault](err)
	return f.name
}
