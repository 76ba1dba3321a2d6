package approval

import (
	"bytes"
	"slices"
	"strings"
	"unicode"

	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
)

// fieldNames are the names that servers give to one kind of argument, as [normalize] writes them.
type fieldNames []string

// These are the kinds of argument that tell a person most about a call.
var (
	// recipientFields are those that [namesRecipients] cannot tell by one word.
	recipientFields = fieldNames{
		"to", "toaddress", "toaddresses", "toemail", "toemails", "tonumber", "tolist", "sendto", "forwardto",
		"channel", "channels", "channelid", "channelname", "chatid", "roomid", "phonenumber",
	}
	commandFields    = fieldNames{"command", "commands", "cmd"}
	codeFields       = fieldNames{"script", "code", "sourcecode", "javascript", "function", "expression"}
	ownerFields      = fieldNames{"owner", "org", "organization", "workspace"}
	repositoryFields = fieldNames{"repo", "repository", "reponame", "reposlug", "repopath", "projectid", "projectkey", "project"}
	pathFields       = fieldNames{"path", "filepath", "filename", "file", "paths", "directory", "relativepath"}
	statementFields  = fieldNames{"sql", "statement", "statements", "command", "commands", "cmd", "script", "code", "function", "expression", "query"}
)

// choiceFields pick what a call does, even where all the choices have one effect.
var choiceFields = fieldNames{"action", "actions", "operation", "operations", "op", "method", "subcommand", "permission", "permissions", "role", "roles"}

// normalize makes repo_path, repoPath and repo-path the same.
func normalize(name string) string { return strings.ToLower(separators.Replace(name)) }

var separators = strings.NewReplacer("_", "", "-", "")

func (f fieldNames) has(name string) bool { return slices.Contains(f, normalize(name)) }

// in returns the members that have one of the names and are not empty, in the order of the names.
func (f fieldNames) in(object rawjson.Object) (found rawjson.Object) {
	for _, member := range object {
		if f.has(member.Name()) && !isEmpty(member.Value) {
			found = append(found, member)
		}
	}
	slices.SortStableFunc(found, func(a, b rawjson.Member) int {
		return slices.Index(f, normalize(a.Name())) - slices.Index(f, normalize(b.Name()))
	})
	return found
}

// among is like [fieldNames.in] for leaves at any depth.
func (f fieldNames) among(leaves []leaf) (found []leaf) {
	for _, name := range f {
		for _, l := range leaves {
			if normalize(l.name()) == name {
				found = append(found, l)
			}
		}
	}
	return found
}

// wordsOf splits a name such as cc_emails or extraRecipients into its words, in lower case.
func wordsOf(name string) []string {
	var spaced strings.Builder
	previous := ' '
	for _, c := range name {
		if !unicode.IsLetter(c) || unicode.IsUpper(c) && unicode.IsLower(previous) {
			spaced.WriteByte(' ')
		}
		if previous = c; unicode.IsLetter(c) {
			spaced.WriteRune(unicode.ToLower(c))
		}
	}
	return strings.Fields(spaced.String())
}

func hasWord(name string, words ...string) bool {
	return slices.ContainsFunc(wordsOf(name), func(word string) bool { return slices.Contains(words, word) })
}

// isInnerPlace reports whether an argument names something within a repository, a database or the like.
func isInnerPlace(name string) bool {
	words := wordsOf(strings.TrimSuffix(strings.TrimSuffix(name, "Name"), "_name"))
	return !repositoryFields.has(name) && (pathFields.has(name) || len(words) > 0 && slices.Contains(
		[]string{"branch", "branches", "ref", "refs", "tag", "tags", "base", "head", "path", "paths", "table", "collection"}, words[len(words)-1]))
}

// isOuterPlace reports whether an argument names a repository, a database or the like, or where that is.
func isOuterPlace(name string) bool {
	return repositoryFields.has(name) || !isInnerPlace(name) && hasWord(name, "owner", "org", "organization", "workspace", "repo", "repository", "project",
		"remote", "host", "hostname", "server", "url", "uri", "endpoint", "account", "tenant", "region", "cluster", "context", "namespace",
		"environment", "database", "db", "schema", "connection", "bucket", "cwd", "dir", "workdir")
}

func namesSecret(name string) bool {
	name = normalize(name)
	return slices.ContainsFunc([]string{"password", "passwd", "passphrase", "secret", "token", "credential", "apikey", "privatekey", "accesskey", "authorization", "cookie"},
		func(word string) bool { return strings.Contains(name, word) })
}

func isGitTool(name string) bool { return strings.HasPrefix(name, "git_") }

func namesRecipients(name string) bool {
	return recipientFields.has(name) || hasWord(name, "cc", "ccs", "bcc", "bccs", "recipient", "recipients", "attendees", "invitees", "guests", "participants")
}

// namesMessageText reports whether an argument is what a message says, and so sends it to nobody.
func namesMessageText(name string) bool {
	words := wordsOf(name)
	return len(words) > 0 && !namesRecipients(name) &&
		slices.Contains([]string{"subject", "title", "body", "text", "html", "markdown", "content", "message", "caption", "comment", "description"}, words[len(words)-1])
}

// namesText reports whether an argument carries the text of a message, a commit or an edit.
func namesText(name string) bool {
	return namesMessageText(name) || fieldNames{"oldstring", "newstring", "oldstr", "newstr", "patch", "diff", "summary", "committitle"}.has(name)
}

// namesThread reports whether an argument says which message a message answers.
func namesThread(name string) bool {
	return fieldNames{"threadts", "threadid", "messagethreadid", "inreplyto", "references", "replytomessageid"}.has(name)
}

// namesItem reports whether an argument plainly names the one thing that a call acts on, and not its kind, its place or a person.
func namesItem(name string) bool {
	name = normalize(name)
	for _, ending := range []string{"number", "ids", "iid", "id", "key"} {
		if kind, found := strings.CutSuffix(name, ending); found && slices.Contains([]string{"issue", "pull", "pullrequest", "mergerequest", "message", "comment", "page", "event", "task", "ticket"}, kind) {
			return true
		}
	}
	return slices.Contains([]string{"name", "names", "id", "ids", "sha"}, name)
}

// isIncidental reports whether an argument changes nothing about what a command does.
func isIncidental(name string) bool {
	return hasWord(name, "timeout") || fieldNames{"description", "reason", "element"}.has(name)
}

// maxArgumentDepth is how many objects and lists deep the arguments are taken apart.
const maxArgumentDepth = 12

// leaf is an argument, or a value within one, that is not taken apart any further.
type leaf struct {
	// path has the names that lead to it, and "*" for the elements of an array of objects.
	path []string
	// value is an array of all the values, if the elements of an array have different ones.
	value rawjson.Value
}

func (l leaf) field() string { return strings.Join(l.path, ".") }

func (l leaf) name() string { return l.path[len(l.path)-1] }

// isNameable reports whether a rule, or a sentence without quotes, can have the leaf's field.
func (l leaf) isNameable() bool {
	return l.name() != "*" && l.path[0] != "*" && !slices.ContainsFunc(l.path, func(step string) bool { return step != "*" && !isIdentifier(step) })
}

// isRecipient reports whether the leaf names recipients. In a call that sends, so does any that
// holds a mail address, apart from the sender's and the message's text.
func (l leaf) isRecipient(sends bool) bool {
	isSender := slices.ContainsFunc(l.path, func(step string) bool { return hasWord(step, "from", "sender") })
	return !l.value.IsTrue() && (slices.ContainsFunc(l.path, namesRecipients) ||
		sends && !isSender && !namesText(l.name()) && !namesThread(l.name()) && slices.ContainsFunc(elements(l.value), holdsAddress))
}

// leavesOf returns the values that are set in some objects, all of which lie at one path.
func leavesOf(path []string, objects ...rawjson.Value) (leaves []leaf) {
	var names []string
	values := map[string][]rawjson.Value{}
	for _, object := range objects {
		for _, m := range object.Object() {
			if name := m.Name(); !policy.IsUnset(m.Value) || m.Value.Is("") && namesText(name) || strings.HasPrefix(name, "$") {
				if values[name] == nil {
					names = append(names, name)
				}
				values[name] = append(values[name], m.Value)
			}
		}
	}
	for _, name := range names {
		here, inner := append(slices.Clip(path), name), values[name]
		l := leaf{here, inner[0]}
		flat := flatten(inner)
		if slices.ContainsFunc(inner, func(v rawjson.Value) bool { return !bytes.Equal(v, l.value) }) {
			l.value = rawjson.Array(flat...)
		}
		if inner[0].IsArray() {
			here = append(slices.Clip(here), "*")
		}
		var deeper []leaf
		if len(here) < maxArgumentDepth && !slices.ContainsFunc(flat, func(v rawjson.Value) bool { return !v.IsObject() }) {
			deeper = leavesOf(here, flat...)
		}
		if deeper == nil {
			deeper = []leaf{l}
		}
		leaves = append(leaves, deeper...)
	}
	return leaves
}

// addressesOf returns the values of some recipients. Of one that is an object with an address, it leaves out the rest.
func addressesOf(recipients []leaf) (values []rawjson.Value) {
	hasAddress := map[string]bool{}
	parent := func(l leaf) string { return strings.TrimSuffix(l.field(), l.name()) }
	for _, l := range recipients {
		hasAddress[parent(l)] = hasAddress[parent(l)] || slices.ContainsFunc(elements(l.value), holdsAddress)
	}
	for _, l := range recipients {
		if all := elements(l.value); namesRecipients(l.name()) || !hasAddress[parent(l)] || slices.ContainsFunc(all, holdsAddress) {
			for _, value := range all {
				values = append(values, splitAddresses(value)...)
			}
		}
	}
	return values
}

// recipientsIn returns the leaves that name recipients, "to" first.
func recipientsIn(leaves []leaf, sends bool) []leaf {
	var first, others []leaf
	for _, l := range leaves {
		switch {
		case slices.ContainsFunc(l.path, recipientFields.has) && !l.value.IsTrue():
			first = append(first, l)
		case l.isRecipient(sends):
			others = append(others, l)
		}
	}
	return append(first, others...)
}

// holdsAddress reports whether a value is a string with a mail address in it, and no URL or path.
func holdsAddress(v rawjson.Value) bool {
	text, _ := v.Text()
	for word := range strings.FieldsSeq(text) {
		if user, domain, _ := strings.Cut(word, "@"); user != "" && strings.Contains(domain, ".") && !strings.Contains(word, "/") {
			return true
		}
	}
	return false
}

func isEmpty(v rawjson.Value) bool {
	return v.IsNull() || v.Is("") || v.IsArray() && len(v.Elements()) == 0
}

// elements returns the elements of an array, and any other value alone.
func elements(v rawjson.Value) []rawjson.Value {
	if v.IsArray() {
		return v.Elements()
	}
	return []rawjson.Value{v}
}

// flatten returns the [elements] of each value.
func flatten(values []rawjson.Value) (flat []rawjson.Value) {
	for _, value := range values {
		flat = append(flat, elements(value)...)
	}
	return flat
}

// isIdentifier reports whether a name can stand in a sentence without quotes.
func isIdentifier(name string) bool {
	const longest = 64
	return name != "" && len(name) <= longest && !strings.ContainsFunc(name, func(c rune) bool {
		return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && c != '_' && c != '-'
	})
}
