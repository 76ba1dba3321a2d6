package registry

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/toolgate/toolgate/core/server/address"
)

const (
	digits       = "0123456789"
	alphanumeric = digits + "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

func consistsOf(text, alphabet string) bool { return strings.Trim(text, alphabet) == "" }

// url keeps each value within the piece of the URL where its input stands.
func (f filling) url(t Template) (string, error) {
	var text string
	for i, part := range t {
		if part.Input == "" {
			text += part.Text.Reveal()
			continue
		}
		after := ""
		if i+1 < len(t) {
			after = t[i+1].Text.Reveal()
		}
		value, err := placeInURL(text, strings.TrimSpace(f[part.Input].value), after)
		if err != nil {
			return "", fmt.Errorf("the value of %s %w", part.Input, err)
		}
		text += value
	}
	_, err := address.Parse(text)
	return strings.TrimSpace(text), err
}

func placeInURL(before, value, after string) (string, error) {
	_, authority, _ := strings.Cut(before, "://")
	endsAuthority := after == "" || strings.ContainsAny(after[:1], "/?#")
	switch {
	case before == "" && !strings.HasPrefix(after, "://"):
		if _, err := address.Parse(value); err != nil || after != "" && strings.ContainsAny(value, "?#") {
			return "", errors.New("must be a URL such as https://mcp.example.com")
		}
		if strings.HasPrefix(after, "/") {
			value = strings.TrimRight(value, "/")
		}
		return value, nil
	case strings.ContainsAny(authority, "?#"):
		return url.QueryEscape(value), nil
	case strings.Contains(authority, "/"):
		return pathSegments(value)
	case strings.HasSuffix(authority, ":"):
		if value == "" || !consistsOf(value, digits) {
			return "", errors.New("must be a port number")
		}
		return value, nil
	case endsAuthority && strings.TrimRight(authority, alphanumeric+"]") != authority:
		// The host is complete, and "example.com" must not become "example.com.evil.test".
		if value != "" && value[0] != '/' {
			return "", errors.New(`must be a path that starts with "/"`)
		}
		return pathSegments(strings.Split(value, "/")...)
	}
	host, port, hasPort := strings.Cut(value, ":")
	if host == "" || !consistsOf(host, alphanumeric+".-_") || hasPort && (!endsAuthority || !consistsOf(port, digits)) {
		return "", errors.New("is part of the host's name: give letters, digits, dots and dashes, without https:// or a path")
	}
	return value, nil
}

func pathSegments(segments ...string) (string, error) {
	for i, segment := range segments {
		if segment == "." || segment == ".." {
			return "", errors.New("cannot be a dot or two in a URL's path")
		}
		segments[i] = url.PathEscape(segment)
	}
	return strings.Join(segments, "/"), nil
}
