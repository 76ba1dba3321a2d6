package audit

import "slices"

// unrecordedError is the log's failure to take the record of a change that has been made.
type unrecordedError struct{ cause error }

func (e unrecordedError) Error() string {
	return "the change was made, but is not in the audit log: " + e.cause.Error()
}

func (e unrecordedError) Unwrap() error { return e.cause }

// Unrecorded marks the log's error as that of a change which was made all the same. Nil stays nil.
func Unrecorded(err error) error {
	if err == nil {
		return nil
	}
	return unrecordedError{err}
}

// Done reports whether a change was made in full: err is nil, or says only that it is [Unrecorded].
func Done(err error) bool {
	switch err := err.(type) { //nolint:errorlint // an error that wraps it says more than that
	case nil, unrecordedError:
		return true
	case interface{ Unwrap() []error }:
		return !slices.ContainsFunc(err.Unwrap(), func(part error) bool { return !Done(part) })
	}
	return false
}
