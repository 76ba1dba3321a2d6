// Package httpfail reads the failure of an outbound request: what it means to a person, and when the
// request may be tried again.
package httpfail

import (
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"
)

// Explain replaces the network's part of an error's text, such as "dial tcp 10.0.0.1:443: connect:
// connection refused", with plain words. The result still wraps err. Other errors come back as they are.
func Explain(err error) error {
	reword := func(part error, words string) error {
		return explained{strings.Replace(err.Error(), part.Error(), words, 1), err}
	}
	op, isOp := errors.AsType[*net.OpError](err)
	if isOp && op.Op == "proxyconnect" {
		return reword(op, "the proxy in HTTPS_PROXY cannot be used: "+Explain(op.Err).Error())
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		var part error = lookup
		if isOp {
			part = op
		}
		if lookup.IsNotFound {
			return reword(part, "the name "+lookup.Name+" was not found")
		}
		return reword(part, "the name "+lookup.Name+" could not be looked up, so this machine may be offline")
	}
	switch {
	case !isOp:
		return err
	case op.Op == "dial" && op.Timeout():
		return reword(op, "it is down or cannot be reached (no connection was made in time)")
	case op.Op == "dial":
		return reword(op, "it is down or cannot be reached ("+systemText(op)+")")
	case op.Op == "read", op.Op == "write":
		return reword(op, "the connection broke ("+systemText(op)+")")
	}
	return err
}

func systemText(op *net.OpError) string {
	if call, ok := errors.AsType[*os.SyscallError](op); ok {
		return call.Err.Error()
	}
	return op.Err.Error()
}

type explained struct {
	text  string
	cause error
}

func (e explained) Error() string { return e.text }
func (e explained) Unwrap() error { return e.cause }

// IsTemporary reports whether a request failed on the network, and so may succeed later. A refusal by
// the address guard and an untrusted certificate are not temporary.
func IsTemporary(err error) bool {
	timeout, canTimeOut := errors.AsType[net.Error](err)
	_, isOp := errors.AsType[*net.OpError](err)
	_, isLookup := errors.AsType[*net.DNSError](err)
	return isOp || isLookup || canTimeOut && timeout.Timeout() || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// RetryAfter returns the wait that an answer asks for, as seconds or as a date, or 0 if it asks for none.
func RetryAfter(header http.Header) time.Duration {
	const longest = 24 * time.Hour
	text := header.Get("Retry-After")
	if date, err := http.ParseTime(text); err == nil {
		return min(max(time.Until(date), 0), longest)
	}
	if seconds, _ := strconv.ParseFloat(text, 64); seconds > 0 {
		return time.Duration(min(seconds, longest.Seconds()) * float64(time.Second))
	}
	return 0
}
