package merge

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/toolgate/toolgate/core/rawjson"
)

const (
	// maxName leaves 16 of the 64 characters that model APIs allow for the client's own
	// prefix, such as "mcp__toolgate__".
	maxName = 48
	// maxPlainServer is the length of the longest server name that is used unchanged as a prefix.
	maxPlainServer = 24
	// digestMark separates a digest from the rest of a name. A name that contains it is never used unchanged.
	digestMark = "___"
	// scheme starts a merged URI. What follows it is opaque, so no client normalizes it.
	scheme = "toolgate:"
	// The URI of an MCP App's page must keep pageScheme, so its merged form starts with
	// pagePrefix. That makes the server's name part of the host, which a ".." cannot leave.
	pageScheme, pagePrefix = "ui://", "ui://toolgate."
)

// prefixOf returns the prefix for the names of a server's tools and prompts. A prefix ends at
// its first run of several underscores, so no server's prefix starts another server's names.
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

// alias returns the merged name of a tool or prompt. That is the prefix and the name if every
// client accepts the result. Otherwise it is a shortened, safe form that ends in a digest of the name.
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

// backendOf returns the backend whose prefix starts an alias, and the rest of the alias.
func backendOf(backends []*backend, alias string) (*backend, string) {
	for _, b := range backends {
		if rest, hasPrefix := strings.CutPrefix(alias, b.prefix); hasPrefix && rest != "" && rest[0] != '_' {
			return b, rest
		}
	}
	return nil, ""
}

// prepend puts text before the content of a JSON string, and keeps the string's bytes. The
// text must need no escapes.
func prepend(text string, value rawjson.Value) rawjson.Value {
	if !value.IsString() {
		return value
	}
	return append(append(append(make(rawjson.Value, 0, len(text)+len(value)), '"'), text...), value[1:]...)
}

// qualify puts the server's name before an id that the server chose.
func (b *backend) qualify(id rawjson.Value) rawjson.Value { return prepend(b.name+"/", id) }

// qualifyURI puts the server's name into a URI or a URI template.
func (b *backend) qualifyURI(uri rawjson.Value) rawjson.Value {
	text, _ := uri.Text()
	if rest, isPage := strings.CutPrefix(text, pageScheme); isPage {
		return rawjson.String(pagePrefix + b.name + "/" + rest)
	}
	return prepend(scheme+b.name+"/", uri)
}

// unqualify undoes qualify if prefix is empty, and qualifyURI if prefix is the scheme. The
// backend is nil if the value names none of them.
func unqualify(backends []*backend, prefix string, qualified rawjson.Value) (*backend, string) {
	text, _ := qualified.Text()
	var restored string
	if prefix == scheme && strings.HasPrefix(text, pagePrefix) {
		prefix, restored = pagePrefix, pageScheme
	}
	text, hasPrefix := strings.CutPrefix(text, prefix)
	name, original, divided := strings.Cut(text, "/")
	if !hasPrefix || !divided {
		return nil, ""
	}
	return findBackend(backends, name), restored + original
}
