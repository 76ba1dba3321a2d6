package server

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/store/secret"
)

const (
	maxHeaders    = 16
	maxHeaderSize = 16 << 10 // name and value together
)

// reservedHeaders belong to Toolgate or to the transport. A star ends a prefix.
var reservedHeaders = [...]string{
	"Accept", "Accept-Encoding", "Connection", "Content-Encoding", "Content-Length",
	"Content-Type", "Expect", "Host", "Keep-Alive", "Last-Event-ID", "TE", "Trailer",
	"Transfer-Encoding", "Upgrade", "Mcp-*", "Proxy-*", "Sec-*",
}

// Header is an extra header that goes with every MCP request to a remote server.
type Header struct {
	Name  string      `json:"name"`
	Value secret.Text `json:"value"`
	// Secret marks a value that was declared secret, whatever it looks like.
	Secret bool `json:"secret,omitzero"`
}

// IsAuthorization reports whether h is the Authorization header. It is sent as
// written, unless the request bears a token.
func (h Header) IsAuthorization() bool { return strings.EqualFold(h.Name, "Authorization") }

// ParseHeader reads "Name: value". Its errors quote neither part, since what
// stands before a colon may be half of a key that was pasted without a name.
func ParseHeader(line string) (Header, error) {
	name, value, found := strings.Cut(line, ":")
	if !found {
		return Header{}, errors.New(`invalid header: write it as "Name: value"`)
	}
	h := Header{Name: strings.TrimSpace(name), Value: secret.New(strings.TrimSpace(value))}
	if err := h.check(); err != nil {
		return Header{}, fmt.Errorf("invalid header: %w", err)
	}
	return h, nil
}

// CheckHeaders returns an error unless headers can be one server's extra
// headers. The error points at a header by its position.
func CheckHeaders(headers []Header) error {
	if len(headers) > maxHeaders {
		return fmt.Errorf("a server takes at most %d extra headers, not %d", maxHeaders, len(headers))
	}
	for i, h := range headers {
		if err := h.check(); err != nil {
			return fmt.Errorf("header %d is invalid: %w", i+1, err)
		}
		sameName := func(other Header) bool { return strings.EqualFold(other.Name, h.Name) }
		if first := slices.IndexFunc(headers[:i], sameName); first >= 0 {
			return fmt.Errorf("headers %d and %d have the same name: give it once, with commas between its values", first+1, i+1)
		}
	}
	return nil
}

// IsHeaderName reports whether name is an HTTP token.
func IsHeaderName(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(c rune) bool {
		return c <= ' ' || c > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, c)
	})
}

// IsHeaderValue reports whether value is printable ASCII throughout.
func IsHeaderValue(value string) bool {
	return !strings.ContainsFunc(value, func(c rune) bool { return c < ' ' || c > '~' })
}

func (h Header) check() error {
	value := h.Value.Reveal()
	switch reserved := reservedEntry(h.Name); {
	case !IsHeaderName(h.Name):
		return errors.New(`its name must be letters, digits and marks such as "-", without spaces or quotes`)
	case reserved != "":
		return fmt.Errorf("%s is reserved for Toolgate and the transport; leave it out", reserved)
	case strings.TrimSpace(value) == "":
		return errors.New("its value is empty; if it comes from a variable, check that the variable is set")
	case !IsHeaderValue(value):
		return errors.New("its value must be printable ASCII on one line; look for curly quotes or invisible characters")
	case len(h.Name)+len(value) > maxHeaderSize:
		return fmt.Errorf("it is longer than %d KiB", maxHeaderSize>>10)
	}
	return nil
}

// reservedEntry returns the entry of reservedHeaders that covers name, or "".
func reservedEntry(name string) string {
	for _, reserved := range reservedHeaders {
		prefix, open := strings.CutSuffix(reserved, "*")
		if strings.EqualFold(name, reserved) || open && strings.EqualFold(name[:min(len(name), len(prefix))], prefix) {
			return reserved
		}
	}
	return ""
}

// SetTypedHeader returns headers with the one that line gives, in place of any
// of the same name. It reads a bridge's command line, where Accept and
// Content-Type are ignored, since the transport sets them.
func SetTypedHeader(headers []Header, line string) ([]Header, error) {
	name, _, _ := strings.Cut(line, ":")
	name = strings.TrimSpace(name)
	if reserved := reservedEntry(name); reserved == "Accept" || reserved == "Content-Type" {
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
