package address

import (
	"errors"
	"strings"
)

// ParseOrigin reads a scheme, a host and perhaps a port, and spells them as [Origin] does.
func ParseOrigin(text string) (string, error) {
	u, err := Parse(text)
	if err != nil || strings.Trim(u.Path, "/") != "" || u.RawQuery != "" || u.Fragment != "" {
		return "", errors.New("write an origin like https://tools.example.com or http://nas:18889, with no path and no wildcard")
	}
	return Origin(u), nil
}
