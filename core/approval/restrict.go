package approval

import (
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/policy/statement"
	"github.com/toolgate/toolgate/core/rawjson"
)

// This file works out the ways to keep a rule to the values of a call. Each holds all of the call's
// arguments but a few that are known to be harmless, and admits no further one.

// suggestedFields name the places to which a rule is most often kept.
var suggestedFields = slices.Concat(
	fieldNames{"url", "uri", "table", "tablename", "collection", "database", "namespace", "branch", "branchname", "bucket"}, pathFields)

// restriction says how a rule is kept to a call.
type restriction struct {
	// chosen are the arguments that the person picks, which are held whatever their names.
	chosen []leaf
	// isOpen reports whether an argument of this name may have any value.
	isOpen func(name string) bool
	// words stand for the chosen arguments in the label, if their names and values should not.
	words string
	// when holds the chosen arguments, if it is not their values that are held.
	when policy.Conditions
}

// restrictions returns the ways to keep a rule to the call's values, the most useful first, and how
// many of them are offered before the rule that is kept to none.
func (a asked) restrictions(narrowest policy.Rule) (all []AllowRule, leading int) {
	if len(a.leaves) > maxRuleFields {
		return nil, 0
	}
	var taken []string
	add := func(way restriction, suggested bool) {
		if len(way.chosen) == 0 || slices.Contains(taken, way.chosen[0].field()) || len(all) > maxRules {
			return
		}
		r, ok := a.restrict(narrowest, way)
		for _, l := range way.chosen {
			taken = append(taken, l.field())
		}
		r.Fields, r.Suggested = a.namesOf(way.chosen), suggested
		switch same := slices.IndexFunc(all, func(other AllowRule) bool { return reflect.DeepEqual(other.When, r.When) }); {
		case !ok:
		case same >= 0:
			all[same].Fields = append(all[same].Fields, r.Fields...)
		default:
			all = append(all, r)
		}
	}
	for _, c := range narrowest.When {
		if at := slices.IndexFunc(a.leaves, func(l leaf) bool { return l.field() == c.Field }); c.Op == policy.SQL && at >= 0 {
			add(a.toTable(a.leaves[at]), true)
		}
		if c.Op != policy.Given {
			taken = append(taken, c.Field)
		}
	}
	before := len(all)
	add(restriction{chosen: a.code(narrowest), isOpen: isIncidental, words: "this very text"}, true)
	if len(all) > before {
		leading = len(all)
	}
	add(a.toRecipients(), true)
	if a.has(policy.Purchase) && len(all) == 0 {
		add(a.toPlace(slices.DeleteFunc(slices.Clone(a.leaves), func(l leaf) bool { return !hasWord(l.name(), "amount") })), true)
	}
	if a.has(policy.Send) || a.has(policy.Purchase) {
		leading = len(all)
	}
	if repository := repositoryFields.among(a.leaves); len(repository) > 0 {
		add(a.toPlace(slices.Concat(repository, ownerFields.among(a.leaves))), true)
	}
	for _, l := range suggestedFields.among(a.leaves) {
		add(a.toPlace([]leaf{l}), true)
	}
	for _, l := range a.leaves {
		if !namesText(l.name()) && !l.value.IsTrue() {
			add(a.toPlace([]leaf{l}), false)
		}
	}
	return all, leading
}

// namesOf returns the names by which a person picks some leaves. Recipients go by their outermost argument.
func (a asked) namesOf(leaves []leaf) (names []string) {
	for _, l := range leaves {
		name := shortName(l.field())
		if l.isRecipient(a.has(policy.Send)) {
			name = l.path[0]
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// toRecipients keeps a rule to all of the call's recipients.
func (a asked) toRecipients() restriction {
	var s Summary
	recipients := recipientsIn(a.leaves, a.has(policy.Send))
	if len(recipients) > 0 {
		s.list(addressesOf(recipients))
	}
	return restriction{chosen: recipients, isOpen: isItemOrText, words: s.String()}
}

func isItemOrText(name string) bool {
	return namesItem(name) || namesText(name) || namesThread(name) || isIncidental(name)
}

// code returns the arguments that hold code which the tool runs, and which the rule leaves open.
func (a asked) code(rule policy.Rule) []leaf {
	return slices.DeleteFunc(codeFields.among(a.leaves), func(l leaf) bool { return !a.has(policy.Admin) || holdsValue(rule, l.field()) })
}

// holdsValue reports whether a rule has a condition on the value of a field.
func holdsValue(rule policy.Rule, field string) bool {
	return slices.ContainsFunc(rule.When, func(c policy.Condition) bool { return c.Field == field && c.Op != policy.Given })
}

// statements returns the arguments with a command or a statement, unless the rule holds just its
// kind. Any other argument can change what such a text does.
func (a asked) statements(rule policy.Rule) []leaf {
	return slices.DeleteFunc(statementFields.among(a.leaves), func(l leaf) bool {
		isSame := slices.ContainsFunc(rule.When, func(c policy.Condition) bool {
			return c.Field == l.field() && (c.Op == policy.Eq || c.Op == policy.Exactly)
		})
		isStatement := isSame || !codeFields.has(l.name()) && !holdsValue(rule, l.field())
		return !isStatement || !a.has(policy.Admin)
	})
}

// toTable keeps a rule to the table that the call's statement changes.
func (a asked) toTable(l leaf) restriction {
	text, _ := l.value.Text()
	summary := statement.SQL.Summarize(text)
	table := rawjson.String(summary.Table)
	if !a.mayStore("", table) {
		return restriction{}
	}
	return restriction{
		chosen: []leaf{l}, words: describeKind(summary.Kind) + " on table " + plaintext.Quote(summary.Table),
		when:   policy.Conditions{{Field: l.field(), Op: policy.SQLTable, Value: table}},
		isOpen: func(name string) bool { return isIncidental(name) || fieldNames{"params", "parameters"}.has(name) },
	}
}

// toPlace keeps a rule to the values of some arguments. In a whole repository or database, a branch,
// file or table is the item. A place that is relative is no place to keep a rule to.
func (a asked) toPlace(chosen []leaf) restriction {
	switch {
	case len(chosen) == 0 || !a.isOuterPlace(chosen[0].name()):
		return restriction{chosen: chosen, isOpen: isItemOrText}
	case a.folderKind(chosen[0].name()) != "" && !isAbsolute(chosen[0].value):
		return restriction{}
	}
	return restriction{chosen: chosen, isOpen: func(name string) bool { return isItemOrText(name) || isInnerPlace(name) && !a.isOuterPlace(name) }}
}

func (a asked) isOuterPlace(name string) bool { return a.folderKind(name) != "" || isOuterPlace(name) }

// folderKind says what an argument names, if that is the folder in which the call acts.
func (a asked) folderKind(name string) string {
	switch {
	case name == "path" && isGitTool(a.Call.Tool.Name), normalize(name) == "repopath":
		return "repository"
	case fieldNames{"cwd", "workdir", "workingdir", "workingdirectory"}.has(name):
		return "folder"
	}
	return ""
}

// isAbsolute reports whether a value is an absolute path, of Unix or of Windows.
func isAbsolute(v rawjson.Value) bool {
	text, _ := v.Text()
	_, afterDrive, _ := strings.Cut(strings.ReplaceAll(text, `\`, "/"), ":")
	return path.IsAbs(text) || strings.Index(text, ":") == 1 && path.IsAbs(afterDrive)
}

// describeLooseFolder returns words for a label if the call leaves its folder to the server, where another call can change it.
func (a asked) describeLooseFolder() string {
	hasBase := repositoryFields.among(a.leaves) != nil
	places := slices.Clone(a.leaves)
	for _, p := range a.parameters {
		places = append(places, p.leaf)
	}
	isRelative := func(v rawjson.Value) bool { return !isAbsolute(v) }
	for _, l := range places {
		kind := a.folderKind(l.name())
		if kind != "" && slices.ContainsFunc(policy.ValuesAt(a.arguments, l.field()), isRelative) {
			return ", in any " + kind
		}
		hasBase = hasBase || kind != ""
	}
	if !hasBase && slices.ContainsFunc(pathFields.among(a.leaves), func(l leaf) bool { return slices.ContainsFunc(elements(l.value), isRelative) }) {
		return ", in any folder"
	}
	return ""
}

// restrict returns the conditions that a restriction adds to the narrowest rule, and their
// description. It reports false if no rule can hold one of the values.
func (a asked) restrict(narrowest policy.Rule, way restriction) (r AllowRule, ok bool) {
	r.When = way.when
	var phrases []string
	if way.words != "" {
		phrases = []string{way.words}
	}
	others := slices.DeleteFunc(slices.Clone(a.leaves), func(l leaf) bool {
		return slices.ContainsFunc(way.chosen, func(c leaf) bool { return c.field() == l.field() })
	})
	leaves := slices.Concat(way.chosen, others)
	for i, l := range leaves {
		if !l.isNameable() || i == maxRuleFields || len(r.When) > maxConditions {
			return r, false
		}
		switch isChosen := i < len(way.chosen); {
		case l.value.IsTrue(), holdsValue(narrowest, l.field()):
		case !isChosen && a.staysOpen(l, way):
			// Without its item, a call may act on all of them.
			given := policy.Conditions{{Field: l.field(), Op: policy.Given, Value: rawjson.Encode(true)}}
			if (namesItem(l.name()) || isInnerPlace(l.name()) && a.has(policy.Delete)) && given.MatchMembers(a.arguments) {
				r.When = append(r.When, given...)
			}
		default:
			when, phrase := a.keep(l)
			if when == nil {
				return r, false
			}
			if r.When = append(r.When, when...); !isChosen || way.words == "" {
				phrases = append(phrases, phrase)
			}
		}
	}
	slices.SortStableFunc(r.When, func(a, b policy.Condition) int { return strings.Compare(a.Field, b.Field) })
	r.When = append(r.When, a.admitOnly(way))
	r.When = append(r.When, a.switches.hold(nil)...)
	if choices := a.describeChoices(narrowest); choices != "" {
		phrases = append(phrases, "with "+choices)
	}
	r.When, r.Values = canonical(r.When), strings.Join(phrases, ", ")+a.describeLooseFolder()
	return r, true
}

// staysOpen reports whether a restriction lets a leaf have any plain value. The name or id of a
// repository, an owner or a recipient is no item.
func (a asked) staysOpen(l leaf, way restriction) bool {
	return way.isOpen(l.name()) && !l.isRecipient(false) && !slices.ContainsFunc(l.path[:len(l.path)-1], isOuterPlace) &&
		!slices.ContainsFunc(elements(l.value), rawjson.Value.IsObject)
}

// admitOnly returns the condition that admits no arguments but the call's, and the texts that the tool's schema lists.
func (a asked) admitOnly(way restriction) policy.Condition {
	var fields []string
	for _, l := range a.leaves {
		fields = append(fields, l.field())
	}
	for _, p := range a.parameters {
		name, parent := p.name(), strings.TrimSuffix(p.field(), p.name())
		if !namesText(name) && !namesThread(name) && !isIncidental(name) || p.mayBe("boolean") || p.mayBe("object") || p.isOpenObject {
			continue
		}
		hasLeafUnder := func(prefix string) bool {
			return slices.ContainsFunc(a.leaves, func(l leaf) bool { return strings.HasPrefix(l.field(), prefix) })
		}
		if a.staysOpen(p.leaf, way) && (parent == "" || hasLeafUnder(parent)) && !hasLeafUnder(p.field()+".") {
			fields = append(fields, p.field())
		}
	}
	slices.Sort(fields)
	return policy.Condition{Field: policy.AllArguments, Op: policy.Keys, Value: rawjson.Encode(slices.Compact(fields))}
}

// keep returns the conditions that hold a value or, if that is a URL, its host, and their
// description. It returns none if no rule can hold that.
func (a asked) keep(l leaf) (when policy.Conditions, phrase string) {
	field, name, values := l.field(), l.name(), elements(l.value)
	mayStore := func(v rawjson.Value) bool {
		return a.mayStore(field, v) || (codeFields.has(name) || commandFields.has(name)) && a.mayStoreCode(v)
	}
	var s Summary
	s.say(shortName(field) + " ")
	same := policy.SameValues(a.arguments, field)
	switch origin := originOf(l.value); {
	case origin != "" && a.mayStore(field, rawjson.String(strings.Replace(origin, "://", " ", 1))):
		when = policy.Conditions{{Field: field, Op: policy.Matches, Value: rawjson.String("^" + regexp.QuoteMeta(origin) + "([/?#]|$)")}}
		s.say("at ")
		values = []rawjson.Value{rawjson.String(origin)}
	case len(values) == 0 || len(values) > maxRuleValues || slices.ContainsFunc(values, func(v rawjson.Value) bool { return !mayStore(v) }):
		return nil, ""
	case !slices.ContainsFunc(policy.ValuesAt(a.arguments, field), rawjson.Value.IsArray), l.isRecipient(a.has(policy.Send)):
		when = policy.Conditions{same}
	case isInnerPlace(name): // Left out, such an argument may stand for everything.
		when = policy.Conditions{same, {Field: field, Op: policy.Contains, Value: values[0]}}
	default:
		when = policy.Conditions{{Field: field, Op: policy.Exactly, Value: l.value}}
	}
	if !when.MatchMembers(a.arguments) { // The elements of a list may differ in more ways than a condition can say.
		return nil, ""
	}
	s.list(values)
	return when, s.String()
}

// originOf returns the scheme, host and port of an HTTP URL that has no user name, or else "".
func originOf(v rawjson.Value) string {
	text, _ := v.Text()
	scheme, host, _ := strings.Cut(text, "://")
	if end := strings.IndexAny(host, "/?#"); end >= 0 {
		host = host[:end]
	}
	if scheme != "http" && scheme != "https" || host == "" || strings.ContainsAny(host, `@\ `) {
		return ""
	}
	return scheme + "://" + host
}

// mayStoreCode is like [asked.mayStore] for code, which may be longer and have several lines.
func (a asked) mayStoreCode(v rawjson.Value) bool {
	text, isText := v.Text()
	text = strings.NewReplacer("\n", " ", "\t", " ").Replace(text)
	return isText && len(text) <= maxRuleCode && a.mayStoreText(text, v)
}

func (a asked) mayStoreText(text string, v rawjson.Value) bool {
	// A URL's path and query count as secret.
	return text != "" && plaintext.Line(text) == text && !strings.Contains(text, "://") && !a.IsSecret(v)
}

// shortDecimal matches the numbers, such as prices, that TOML's floats hold to the last digit.
var shortDecimal = regexp.MustCompile(`^-?\d{1,9}\.\d{1,6}$`)

// mayStore reports whether an argument's value may be written into an agent's file.
func (a asked) mayStore(name string, v rawjson.Value) bool {
	if namesSecret(name) {
		return false
	}
	if n, isInteger := v.Int(); isInteger {
		return string(rawjson.Int(n)) == string(v)
	}
	if v.IsNumber() {
		return shortDecimal.Match(v)
	}
	text, isText := v.Text()
	if !isText {
		return v.IsTrue() || string(v) == "false"
	}
	return len(text) <= maxRuleValue && a.mayStoreText(text, v)
}
