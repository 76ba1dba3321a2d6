package approval

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/policy/statement"
	"github.com/toolgate/toolgate/core/rawjson"
)

// These keep a summary short. It says how much it leaves out.
const (
	maxQuoted  = 120 // characters of one value
	maxListed  = 3   // values of one kind
	maxDetails = 6   // further arguments
)

// Phrase is a part of a [Summary].
type Phrase struct {
	Text string
	// Quoted is set for a value from the call, whose Text is in quotes and escaped.
	Quoted bool
}

// Summary is a sentence that says who wants to do what, and to what. Its words are Toolgate's
// own: nothing comes from the tool's description, and each value from the call is in quotes.
type Summary []Phrase

func (s Summary) String() string {
	var text strings.Builder
	for _, phrase := range s {
		text.WriteString(phrase.Text)
	}
	return text.String()
}

// Wrap breaks the sentence into lines of at most width characters, and indents all but the first.
// It breaks a quoted value only if that is longer than a line.
func (s Summary) Wrap(width int) []string {
	const indent = "  "
	words := []string{""}
	for _, phrase := range s {
		parts := []string{phrase.Text}
		if !phrase.Quoted {
			parts = strings.Split(phrase.Text, " ")
		}
		words[len(words)-1] += parts[0]
		words = append(words, parts[1:]...)
	}
	var lines []string
	line := []rune(words[0])
	for _, word := range words[1:] {
		if runes := []rune(word); len(line)+1+len(runes) <= width || len(indent)+len(runes) > width && len(line) < width-1 {
			line = append(append(line, ' '), runes...)
		} else {
			lines, line = append(lines, string(line)), []rune(indent+word)
		}
		for len(line) > width {
			lines, line = append(lines, string(line[:width])), append([]rune(indent), line[width:]...)
		}
	}
	return append(lines, string(line))
}

// Summarize returns the sentence with which a card opens.
func (c Card) Summarize() Summary {
	var (
		s          Summary
		arguments  = c.Arguments.Object()
		recipients = recipientsIn(leavesOf(nil, c.Arguments), c.has(policy.Send))
		statements = statementFields.in(arguments)
		said       rawjson.Object // has the arguments that the main clause shows
		target     rawjson.Object // has the one with which the details begin
		wants      = "wants"
		effect     string // is a second sentence, for when the first does not say what the effect is
	)
	if isGitTool(c.Tool) {
		arguments = withPathAsRepository(arguments)
	}
	if !c.IsOpen() {
		wants = "wanted"
	}
	s.say("Agent " + c.Agent + " " + wants + " to ")
	if slices.ContainsFunc(fieldNames{"force", "forcewithlease"}.in(arguments), func(m rawjson.Member) bool { return string(m.Value) != "false" }) {
		s.say("force ")
	}
	switch edits := c.Diff().Edits; {
	case len(statements) > 0 && c.has(policy.Admin):
		s.describeStatements(statements, c.has(policy.Delete))
		said = statements
	case isRequest(arguments):
		s.say("send a ")
		s.list(valuesOf(methodFields.in(arguments)))
		s.say(" request to ")
		s.list(valuesOf(urlFields.in(arguments)))
		said = slices.Concat(methodFields, urlFields).in(arguments)
	case len(edits) > 0 && !slices.Contains([]policy.Effect{policy.Send, policy.Publish, policy.Purchase}, c.Effect):
		s.describeEdits(edits)
		said = slices.Concat(pathFields, fieldNames{"files"}).in(arguments)
	case c.Effect == policy.Send && len(recipients) > 0:
		s.say(c.verb("send a message"))
	default:
		said, target, effect = s.describeAction(c, arguments)
	}
	s.describeDetails(c, arguments, said, target)
	s.describeRecipients(recipients)
	s.describeAttachments(arguments)
	s.describeRepository(arguments)
	s.say(" with " + c.Server + ".")
	if isIdentifier(c.Tool) {
		s.say(c.Tool)
	} else {
		s.quoteText(c.Tool)
	}
	if c.isOnlyHinted() {
		effect = " Its server marks this tool as destructive."
	}
	if c.Unrecognised {
		effect = " Toolgate cannot tell whether that is harmless, so it counts as admin."
	}
	s.say("." + effect)
	return s
}

// isOnlyHinted reports whether the call's most dangerous effect comes from an annotation alone.
func (c Card) isOnlyHinted() bool { return c.Hinted && c.Effect == policy.Delete }

func (c Card) has(effect policy.Effect) bool {
	return c.Effect == effect || slices.Contains(c.Effects, effect)
}

var methodFields, urlFields = fieldNames{"method", "httpmethod"}, fieldNames{"url", "uri", "endpoint"}

// isRequest reports whether the arguments are those of an HTTP request.
func isRequest(arguments rawjson.Object) bool {
	_, method := onlyText(arguments, methodFields)
	return urlFields.in(arguments) != nil && slices.Contains([]string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"}, strings.ToUpper(method))
}

// describeStatements says what the call runs. Neither a long text nor many statements can hide that it deletes.
func (s *Summary) describeStatements(members rawjson.Object, deletes bool) {
	var values []rawjson.Value
	for _, m := range members {
		if m.Value.IsArray() && (fieldNames{"command", "cmd"}).has(m.Name()) {
			values = append(values, joinWords(m.Value.Elements()))
		} else {
			values = append(values, elements(m.Value)...)
		}
	}
	var statements, deleting []rawjson.Value
	for _, value := range valuesOf(fieldNames{"sql", "statement", "statements", "query"}.in(members)) {
		text, _ := value.Text()
		for _, one := range statement.SplitSQL(text) {
			if statements = append(statements, rawjson.String(one)); statement.SQL.Summarize(one).Destroys {
				deleting = append(deleting, rawjson.String(one))
			}
		}
	}
	isCut := len(values) > maxListed || slices.ContainsFunc(values, func(v rawjson.Value) bool { return len(v) > maxQuoted })
	switch several := len(statements) > 1 && len(members) == 1; {
	case several && len(deleting) == 1:
		s.say(fmt.Sprintf("run %d statements, including 1 that deletes, ", len(statements)))
		values = deleting
	case several && len(deleting) > 1:
		s.say(fmt.Sprintf("run %d statements, including %d that delete, ", len(statements), len(deleting)))
		values = deleting
	case deletes && (isCut || several):
		s.say("run something that may delete, ")
	case several:
		s.say(fmt.Sprintf("run %d statements, ", len(statements)))
		values = statements
	default:
		s.say("run ")
		s.list(values)
		return
	}
	s.list(values)
	s.say(",")
}

// joinWords writes the words of a command as a shell would read them.
func joinWords(values []rawjson.Value) rawjson.Value {
	words := make([]string, len(values))
	for i, value := range values {
		word, isText := value.Text()
		if !isText {
			word = string(value)
		}
		if words[i] = word; word == "" || strings.ContainsAny(word, " '") {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return rawjson.String(strings.Join(words, " "))
}

func (s *Summary) describeAttachments(arguments rawjson.Object) {
	var names []rawjson.Value
	for _, member := range arguments {
		if !hasWord(member.Name(), "attachment", "attachments") || isEmpty(member.Value) || string(member.Value) == "false" {
			continue
		}
		for _, value := range elements(member.Value) {
			if named := slices.Concat(pathFields, fieldNames{"name", "url"}).in(value.Object()); named != nil {
				value = named[0].Value
			}
			names = append(names, value)
		}
	}
	if names != nil {
		s.say(", attaching ")
		s.list(names)
		s.say(",")
	}
}

// withPathAsRepository renames the argument "path" of a Git tool, which says where the tool acts and not on what.
func withPathAsRepository(arguments rawjson.Object) rawjson.Object {
	paths := fieldNames{"path"}.in(arguments)
	if len(paths) == 1 && repositoryFields.in(arguments) == nil {
		return arguments.Without(paths[0].Name()).With("repo_path", paths[0].Value)
	}
	return arguments
}

// effectVerbs has, for each effect, the words for any call that has it, and then the more exact
// verbs that a tool's name may pick. A name can so never make a call sound milder than its effect.
var effectVerbs = map[policy.Effect][]string{
	policy.Read:     {"read", "search", "list"},
	policy.Draft:    {"draft"},
	policy.Modify:   {"change", "create", "add", "update", "move", "rename", "commit"},
	policy.Send:     {"send", "upload", "share", "forward"},
	policy.Publish:  {"publish", "push", "merge", "deploy", "post"},
	policy.Purchase: {"spend money on", "buy", "pay", "refund", "transfer"},
	policy.Delete:   {"delete or overwrite", "delete", "remove", "drop", "discard", "cancel", "stop", "uninstall"},
	policy.Admin:    {"run or administer", "run", "grant", "revoke", "deactivate", "disable"},
}

// effectSentences follow a sentence whose verb is the tool's name, which may sound harmless.
var effectSentences = map[policy.Effect]string{
	policy.Send:     " That sends something to others.",
	policy.Publish:  " That publishes.",
	policy.Purchase: " That spends money.",
	policy.Delete:   " That deletes or overwrites.",
	policy.Admin:    " That runs something or changes access.",
}

// verb returns the verb of the card's effect that the tool's name has, or a switch such as
// "delete" that the call turns on, or else the fallback.
func (c Card) verb(fallback string) string {
	words := wordsOf(c.Tool)
	for _, member := range c.Arguments.Object() {
		if member.Value.IsTrue() {
			words = append(words, member.Name())
		}
	}
	for _, word := range words {
		if slices.Index(effectVerbs[c.Effect], word) > 0 {
			return word
		}
	}
	return fallback
}

// targetFields name what a call acts on, the most telling first.
var targetFields = slices.Concat(pathFields, fieldNames{
	"source", "url", "uri", "amount", "pullnumber", "mergerequestiid", "issuenumber", "issuekey", "table", "tablename", "collection",
	"branch", "branchname", "tag", "tagname", "target", "ref", "stashref", "name", "names", "entitynames", "title", "subject", "key", "id", "ids", "query", "element",
})

// describeAction says what the call does, and to what. It returns the arguments that it shows, or else
// the target that it leaves to the details, and a sentence about the effect if its own words do not name that.
func (s *Summary) describeAction(c Card, arguments rawjson.Object) (said, target rawjson.Object, effect string) {
	targets := targetsIn(arguments)
	target = targets[:min(len(targets), 1)]
	isPath := len(target) > 0 && pathFields.has(target[0].Name())
	// A tool may act on what is in a table, or on what a query finds.
	isContainer := len(target) > 0 && fieldNames{"table", "tablename", "collection", "query"}.has(target[0].Name()) && !hasWord(c.Tool, wordsOf(target[0].Name())[0])
	verb, words := c.verb(""), strings.Join(wordsOf(c.Tool), " ")
	if isIdentifier(c.Tool) && words != "" && (len(target) == 0 || isContainer || verb == "" && (!isPath || c.Effect != policy.Delete || c.Hinted)) {
		s.say(words)
		if verb == "" || !hasWord(c.Tool, verb) {
			effect = effectSentences[c.Effect]
		}
		return nil, target, effect
	}
	if verbs := effectVerbs[c.Effect]; verb == "" && verbs != nil && !c.Unrecognised && !c.isOnlyHinted() {
		verb = verbs[0]
	}
	s.say(cmp.Or(verb, "use") + " ")
	switch {
	case len(target) == 0:
		s.say("something")
	case isPath:
		said = pathFields.in(arguments)
	default:
		said = fieldNames{normalize(target[0].Name())}.in(arguments)
		s.say(target[0].Name() + " ")
	}
	s.list(valuesOf(said))
	if arguments.Get(verb).IsTrue() {
		said = said.With(verb, arguments.Get(verb))
	}
	return said, nil, ""
}

// describeDetails lists in parentheses the arguments that no other part of the sentence shows, apart
// from texts. It begins with those that matter most, and counts those that it has no room for.
func (s *Summary) describeDetails(c Card, arguments, said, target rawjson.Object) {
	hasRepository := repositoryFields.in(arguments) != nil
	var ranked [4][]leaf
	left := 0
	leaves := leavesOf(nil, arguments.Value())
	for _, m := range arguments {
		if m.Value.IsObject() && policy.IsUnset(m.Value) { // An empty filter selects everything.
			leaves = append(leaves, leaf{[]string{m.Name()}, m.Value})
		}
	}
	for _, l := range leaves {
		top := l.path[0]
		switch {
		case target.Get(top) != nil && l.isNameable():
			ranked[0] = append(ranked[0], l)
		case said.Get(top) != nil, top == "force", namesText(l.name()), l.isRecipient(c.has(policy.Send)),
			repositoryFields.has(top), hasRepository && ownerFields.has(top), hasWord(top, "attachment", "attachments"):
		case !l.isNameable() || namesSecret(l.field()):
			left++
		case slices.Contains(c.Deciding, l.field()):
			ranked[1] = append(ranked[1], l)
		case len(l.value) > maxQuoted:
			left++
		case l.value.IsTrue() || isOuterPlace(l.name()) || isInnerPlace(l.name()):
			ranked[2] = append(ranked[2], l)
		default:
			ranked[3] = append(ranked[3], l)
		}
	}
	details, separator := slices.Concat(ranked[:]...), " ("
	for _, l := range details[:min(len(details), maxDetails)] {
		s.say(separator + l.field() + " ")
		s.list(elements(l.value))
		separator = ", "
	}
	switch left += max(len(details)-maxDetails, 0); {
	case len(details) > 0 && left > 0:
		s.say(fmt.Sprintf(", and %d more)", left))
	case len(details) > 0:
		s.say(")")
	case left == 1:
		s.say(" (1 more argument)")
	case left > 1:
		s.say(fmt.Sprintf(" (%d more arguments)", left))
	}
}

// targetsIn returns the arguments that name what a call acts on, the most telling first.
func targetsIn(arguments rawjson.Object) rawjson.Object {
	targets := targetFields.in(arguments)
	for _, member := range arguments {
		name := member.Name()
		isID := strings.HasSuffix(name, "_id") || strings.HasSuffix(name, "Id") || strings.HasSuffix(name, "_ids") || strings.HasSuffix(name, "Ids")
		if isID && isIdentifier(name) && !isEmpty(member.Value) && !repositoryFields.has(name) && !namesRecipients(name) {
			targets = append(targets, member)
		}
	}
	return targets
}

func (s *Summary) describeEdits(edits []Edit) {
	verb := "write "
	if !slices.ContainsFunc(edits, func(e Edit) bool { return !e.Empties }) {
		verb = "empty "
	}
	var paths []rawjson.Value
	for _, edit := range edits {
		if !edit.Whole {
			verb = "edit "
		}
		if path := rawjson.String(edit.Path); edit.Path != "" && (paths == nil || !paths[len(paths)-1].Is(edit.Path)) {
			paths = append(paths, path)
		}
	}
	s.say(verb)
	if paths == nil {
		s.say("files")
	}
	s.list(paths)
}

// splitAddresses takes apart a string that holds several addresses, so that each is counted.
func splitAddresses(v rawjson.Value) (addresses []rawjson.Value) {
	text, _ := v.Text()
	if strings.Count(text, "@") < 2 {
		return []rawjson.Value{v}
	}
	for address := range strings.FieldsFuncSeq(text, func(c rune) bool { return c == ',' || c == ';' || c == '\n' }) {
		if address = strings.TrimSpace(address); address != "" {
			addresses = append(addresses, rawjson.String(address))
		}
	}
	return addresses
}

func (s *Summary) describeRecipients(recipients []leaf) {
	addresses := addressesOf(recipients)
	if len(addresses) == 0 {
		return
	}
	s.say(" to ")
	if len(addresses) > 1 { // The number comes first, so that no long address can push the others out of sight.
		s.say(fmt.Sprintf("%d recipients, ", len(addresses)))
		defer s.say(",")
	}
	s.list(addresses)
	blind := addressesOf(slices.DeleteFunc(slices.Clone(recipients), func(l leaf) bool { return !hasWord(l.field(), "bcc", "bccs") }))
	if len(addresses) > maxListed && len(blind) > 0 {
		s.say(", with a blind copy to ")
		s.list(blind)
	}
}

func (s *Summary) describeRepository(arguments rawjson.Object) {
	repositories := valuesOf(repositoryFields.in(arguments))
	if repositories == nil {
		return
	}
	s.say(" in ")
	s.list(repositories)
	if owners := valuesOf(ownerFields.in(arguments)); owners != nil {
		s.say(" of ")
		s.list(owners)
	}
}

func valuesOf(members rawjson.Object) (values []rawjson.Value) {
	for _, member := range members {
		values = append(values, elements(member.Value)...)
	}
	return values
}

func (s *Summary) say(words string) {
	if last := len(*s) - 1; last >= 0 && (*s)[last].Text == "," {
		words = strings.TrimPrefix(words, ",")
	}
	*s = append(*s, Phrase{Text: words})
}

func (s *Summary) list(values []rawjson.Value) {
	for i, value := range values {
		switch {
		case i == maxListed:
			s.say(fmt.Sprintf(" and %d more", len(values)-i))
			return
		case i > 0 && i == len(values)-1:
			s.say(" and ")
		case i > 0:
			s.say(", ")
		}
		if text, ok := value.Text(); ok {
			s.quoteText(text)
		} else if value.IsTrue() || value.IsNumber() && len(value) <= maxQuoted {
			*s = append(*s, Phrase{string(value), true})
		} else {
			s.quoteText(string(value.Canonical()))
		}
	}
}

func (s *Summary) quoteText(text string) {
	shown := fmt.Sprintf("%.*s", maxQuoted, text)
	*s = append(*s, Phrase{plaintext.Quote(shown), true})
	if rest := utf8.RuneCountInString(text) - maxQuoted; rest > 0 {
		s.say(fmt.Sprintf(" (CUT SHORT: %d more characters)", rest))
	}
}
