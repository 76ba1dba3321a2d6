package address

import (
	"errors"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/core/problem"
)

const maxHostLength = 253

var errNoURL = errors.New("that is not a valid URL: write it like https://mcp.example.com/mcp")

// Parse reads an http or https URL. Unlike [url.Parse], it does not quote it in an error.
func Parse(text string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil {
		return nil, errNoURL
	}
	if err := checkForm(u); err != nil {
		return nil, err
	}
	return u, nil
}

// Origin returns a URL's scheme, host and port in one spelling. It is safe to show.
func Origin(u *url.URL) string {
	host, port := strings.ToLower(u.Hostname()), u.Port()
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	if port == "" || u.Scheme == "https" && port == "443" || u.Scheme == "http" && port == "80" {
		return u.Scheme + "://" + host
	}
	return u.Scheme + "://" + host + ":" + port
}

// IsLoopback reports whether host means this machine whatever DNS says.
func IsLoopback(host string) bool {
	if host = canonical(host); host == "localhost" || strings.HasSuffix(host, ".localhost") {
		return true
	}
	addr, err := netip.ParseAddr(host)
	return err == nil && addr.IsLoopback()
}

func canonical(host string) string { return strings.ToLower(strings.TrimSuffix(host, ".")) }

func checkForm(u *url.URL) error {
	if u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" {
		return errNoURL
	}
	if u.User != nil {
		return problem.New(problem.Invalid, "a URL cannot hold a user name or password").With(problem.GiveToken, problem.GiveHeader)
	}
	if port := u.Port(); port != "" {
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
			return errors.New("a URL's port is a number from 1 to 65535")
		}
	}
	if addr, err := netip.ParseAddr(u.Hostname()); (err != nil || addr.Zone() != "") && !isHostName(u.Hostname()) {
		return errors.New("a URL's host is a name in ASCII (the xn-- form of an international one) or an address in its usual spelling")
	}
	return nil
}

// isHostName refuses what a proxy or a browser could take for an address, such
// as 127.1, 0x7f000001 or digits of another script.
func isHostName(host string) bool {
	var last string
	for label := range strings.SplitSeq(canonical(host), ".") {
		if label == "" || strings.ContainsFunc(label, notInLabel) {
			return false
		}
		last = label
	}
	hex, isHex := strings.CutPrefix(last, "0x")
	numeric := strings.Trim(last, "0123456789") == "" || isHex && strings.Trim(hex, "0123456789abcdef") == ""
	return !numeric && len(host) <= maxHostLength
}

func notInLabel(c rune) bool {
	return (c < 'a' || c > 'z') && (c < '0' || c > '9') && c != '-' && c != '_'
}

// ParseOrigin reads a scheme, a host and perhaps a port, and returns them in the form of [Origin].
func ParseOrigin(text string) (string, error) {
	u, err := Parse(text)
	if err != nil || strings.Trim(u.Path, "/") != "" || u.RawQuery != "" || u.Fragment != "" {
		return "", errors.New("write an origin like https://tools.example.com or http://nas:18889, with no path and no wildcard")
	}
	return Origin(u), nil
}

// RedactError rewrites an error that is or wraps a [*url.Error], as every error of
// an HTTP client does, so that its text names the host in place of the whole
// URL. Other errors, and nil, come back as they are. Call it before such an
// error is shown, logged or stored.
func RedactError(err error) error {
	failure, ok := errors.AsType[*url.Error](err)
	if !ok {
		return err
	}
	return &redactedError{text: strings.ReplaceAll(err.Error(), failure.Error(), describe(failure)), cause: err}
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

type redactedError struct {
	text  string
	cause error
}

func (e *redactedError) Error() string { return e.text }
func (e *redactedError) Unwrap() error { return e.cause }
