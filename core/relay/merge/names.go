package merge

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
)

const (
	// maxName leaves 16 of the 64 characters that model APIs take to the client, as for "mcp__toolgate__".
	maxName = 48
	// maxPlainServer is the longest name of a server that stands unchanged before its tools.
	maxPlainServer = 24
	// digestMark comes before or after a digest, and in no name that stands unchanged.
	digestMark = "___"
	// scheme opens a merged URI. What follows is opaque, so no client normalizes it.
	scheme = "toolgate:"
	// The page of an MCP App must keep pageScheme, so its merged URI opens with
	// pageOpening. The server's name is part of the host, which no ".." can leave.
	pageScheme, pageOpening = "ui://", "ui://toolgate."
)

// prefixOf returns what opens the names of a server's tools and prompts. It ends
// with the name's first run of underscores, so no server's opens another's names.
func prefixOf(server string) string {
	if len(server) <= maxPlainServer && server[0] > '9' && !strings.HasSuffix(server, "_") {
		return server + "__"
	}
	short := strings.TrimRight(server[:min(len(server), 10)], "_")
	if short[0] <= '9' {
		short = "s" + short
	}
	return short + "-" + digest(server) + digestMark
}

// alias is the name itself after the prefix if that is safe, and otherwise ends in a digest of it.
func alias(prefix, name string) string {
	safe := strings.TrimLeft(strings.Map(func(c rune) rune {
		if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' {
			return c
		}
		return '_'
	}, name), "_")
	if safe == name && name != "" && len(prefix)+len(name) <= maxName && !strings.Contains(name, digestMark) {
		return prefix + name
	}
	start, suffix := prefix+cmp.Or(safe, "x"), digestMark+digest(name)
	return start[:min(len(start), maxName-len(suffix))] + suffix
}

func digest(name string) string { return fmt.Sprintf("%.4x", sha256.Sum256([]byte(name))) }

// ownerOf returns the member whose prefix opens an alias, and the rest of it.
func ownerOf(members []*member, alias string) (*member, string) {
	for _, m := range members {
		if rest, opens := strings.CutPrefix(alias, m.prefix); opens && rest != "" && rest[0] != '_' {
			return m, rest
		}
	}
	return nil, ""
}

// prepend puts text, which needs no escapes, before a string and leaves its bytes alone.
func prepend(text string, value rawjson.Value) rawjson.Value {
	if !value.IsString() {
		return value
	}
	return append(append(append(make(rawjson.Value, 0, len(text)+len(value)), '"'), text...), value[1:]...)
}

// mark makes an id that a server chose its own.
func (m *member) mark(id rawjson.Value) rawjson.Value { return prepend(m.name+"/", id) }

// markURI does the same for a URI or a template.
func (m *member) markURI(uri rawjson.Value) rawjson.Value {
	text, _ := uri.Text()
	if rest, isPage := strings.CutPrefix(text, pageScheme); isPage {
		return rawjson.String(pageOpening + m.name + "/" + rest)
	}
	return prepend(scheme+m.name+"/", uri)
}

// unmark undoes mark, or markURI if opening is the scheme. The member is nil if the mark is nobody's.
func unmark(members []*member, opening string, marked rawjson.Value) (*member, string) {
	text, _ := marked.Text()
	var restored string
	if opening == scheme && strings.HasPrefix(text, pageOpening) {
		opening, restored = pageOpening, pageScheme
	}
	text, opens := strings.CutPrefix(text, opening)
	name, original, divided := strings.Cut(text, "/")
	if !opens || !divided {
		return nil, ""
	}
	return find(members, name), restored + original
}
