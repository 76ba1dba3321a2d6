package server

import (
	"errors"
	"slices"
	"strings"
)

// SetTypedHeader returns headers with the one that line gives, in place of any
// of its name. It is for a bridge's command line, whose Accept and Content-Type
// are left to the transport.
func SetTypedHeader(headers []Header, line string) ([]Header, error) {
	name, _, _ := strings.Cut(line, ":")
	name = strings.TrimSpace(name)
	if reserved := reservation(name); reserved == "Accept" || reserved == "Content-Type" {
		return headers, nil
	}
	header, err := ParseHeader(line)
	if err != nil {
		return nil, err
	}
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
