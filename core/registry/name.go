package registry

import (
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/core/server"
)

// Clients join a server's name with each tool's and allow 64 characters in all.
const maxProposedName = 40

// ProposeName turns a registry name, a package, an image or a host into a valid
// server name, without the words that every server has. If nothing else is left
// of the last segment, the publisher's name serves: "com.stripe/mcp" is "stripe".
func ProposeName(source string) string {
	for _, segment := range slices.Backward(strings.Split(source, "/")) {
		if name := shorten(segment); name != "" {
			return name
		}
	}
	return "unnamed"
}

func shorten(segment string) string {
	filler := strings.Fields("mcp server servers modelcontextprotocol")
	words := strings.FieldsFunc(strings.ToLower(segment), func(r rune) bool { return !strings.ContainsRune(alphanumeric, r) })
	if strings.Contains(segment, ".") {
		filler = append(filler, strings.Fields("ai api app cloud co com dev io net org www")...)
		if len(words) > 2 && words[0] == "io" && (words[1] == "github" || words[1] == "gitlab") {
			words = words[2:]
		}
	}
	words = slices.DeleteFunc(words, func(word string) bool { return slices.Contains(filler, word) })
	name := strings.Join(words, "-")
	if slices.Contains(strings.Fields("api cli core docs main public remote service sse tools v1"), name) {
		return ""
	}
	return truncateName(name)
}

func truncateName(name string) string {
	return strings.TrimRight(name[:min(len(name), maxProposedName)], "-_")
}

// SanitizeName returns a name that a user chose, changed only as far as a server's name must be.
func SanitizeName(name string) string {
	if server.CheckName("server", name) == nil {
		return name
	}
	words := strings.FieldsFunc(name, func(r rune) bool { return !strings.ContainsRune(alphanumeric, r) })
	if len(words) == 0 {
		return "unnamed"
	}
	return truncateName(strings.Join(words, "-"))
}

// UniqueName returns name, numbered if it is among those taken. Case does not
// tell names apart, since some file systems and clients ignore it.
func UniqueName(name string, taken []string) string {
	unique := name
	for n := 2; slices.ContainsFunc(taken, func(other string) bool { return strings.EqualFold(other, unique) }); n++ {
		unique = truncateName(name) + "-" + strconv.Itoa(n)
	}
	return unique
}
