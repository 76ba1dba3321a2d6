package address

import (
	"errors"
	"net/url"
	"strings"
)

// RedactError rewrites an error that is or wraps a [*url.Error], as every error of
// an HTTP client does, so that its text names the host in place of the whole
// URL. Other errors, and nil, come back as they are. Call it before such an
// error is shown, logged or stored.
func RedactError(err error) error {
	failure, ok := errors.AsType[*url.Error](err)
	if !ok {
		return err
	}
	return &concealed{text: strings.ReplaceAll(err.Error(), failure.Error(), describe(failure)), cause: err}
}

func describe(failure *url.Error) string {
	if failure.Op == "parse" {
		return errNoURL.Error()
	}
	cause := RedactError(failure.Err).Error()
	// After a refused redirect, the URL is the Location header and may be relative.
	if u, err := url.Parse(failure.URL); err == nil && u.Host != "" && !strings.Contains(cause, u.Host) {
		return u.Host + ": " + cause
	}
	return cause
}

type concealed struct {
	text  string
	cause error
}

func (e *concealed) Error() string { return e.text }
func (e *concealed) Unwrap() error { return e.cause }
