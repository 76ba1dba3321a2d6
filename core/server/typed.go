package server

import (
	"errors"
	"slices"
	"strings"
)

// SetTypedHeader returns headers with the one that line gives, in place of any
// of its name. It is for a bridge's command line, which unlike [ParseHeader]
// may carry Authorization and Cookie, and whose Accept and Content-Type are
// left to the transport.
func SetTypedHeader(headers []Header, line string) ([]Header, error) {
	name, value, _ := strings.Cut(line, ":")
	name = strings.TrimSpace(name)
	switch reservation(name) {
	case "Accept", "Content-Type":
		return headers, nil
	case "Authorization", "Cookie":
		line = "Unreserved:" + value
	}
	header, err := ParseHeader(line)
	if err != nil {
		return nil, err
	}
	header.Name = name
	headers = slices.DeleteFunc(slices.Clone(headers), func(other Header) bool { return strings.EqualFold(other.Name, name) })
	if len(headers) >= 4*maxHeaders {
		return nil, errors.New("there are more than 64 headers")
	}
	return append(headers, header), nil
}

// HeaderLines returns the lines of text that are neither blank nor a # comment.
func HeaderLines(text string) (lines []string) {
	for line := range strings.FieldsFuncSeq(text, func(c rune) bool { return c == '\n' || c == '\r' }) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "#") {
			lines = append(lines, line)
		}
	}
	return lines
}

// IsAuthorization reports whether h is the Authorization header.
func (h Header) IsAuthorization() bool { return strings.EqualFold(h.Name, "Authorization") }
