package policy

import (
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/policy/statement"
	"github.com/toolgate/toolgate/core/rawjson"
)

// Label says what the calls of one tool do.
type Label struct {
	// Effect is that of a call for which no case holds, and whose statement is not a read.
	Effect    Effect
	Cases     []Case
	Statement Statement
}

// webAddress matches the addresses that make a browser load an ordinary page, or none. Any other may
// run a script in the open page, show a local file or open the browser's settings.
const webAddress = `(?i)^\s*(https?://|about:blank$|$)`

// Case gives an effect to the calls whose Field has one of the Values, or a text that fits Matches
// and Unless. With none of the three, it holds whenever the field is given.
type Case struct {
	Field  string
	Values []rawjson.Value
	// Matches is a regular expression that the text must match, and Unless one that it must not.
	// Either may be empty. Of a list, one text that fits is enough.
	Matches, Unless string
	// Absent makes it hold also if the field is not given, where one of the Values is the default.
	Absent bool
	// OffWith names a switch, such as one for a dry run. The case does not hold if that is plainly true.
	OffWith string
	Effect  Effect
}

// Statement names the argument that holds a query or a command. The zero value names none.
type Statement struct {
	Field    string
	Language statement.Language
}

// varies reports whether the effect depends on the arguments.
func (l *Label) varies() bool { return len(l.Cases) > 0 || l.Statement.Field != "" }

// effectsOf returns the effects of all the cases that hold, or else the label's own. A case
// that is in doubt adds its effect, and takes none away.
func (l *Label) effectsOf(arguments rawjson.Object) effectSet {
	var sure, doubtful effectSet
	for _, c := range l.Cases {
		switch c.holds(arguments) {
		case yes:
			sure |= setOf(c.Effect)
		case doubt:
			doubtful |= setOf(c.Effect)
		}
	}
	own := setOf(l.Effect)
	if l.Statement.Field != "" {
		switch summary := l.Statement.summarize(arguments); {
		case summary.Read:
			own = setOf(Read)
		case summary.Destroys:
			own |= setOf(Delete)
		}
	} else if sure != 0 {
		own = 0
	}
	return own | sure | doubtful
}

// possible returns the effects of each kind of call that the label tells apart.
func (l *Label) possible() []effectSet {
	sets := []effectSet{setOf(l.Effect)}
	if l.Statement.Field != "" {
		sets = append(sets, setOf(Read), setOf(l.Effect)|setOf(Delete))
	}
	for _, c := range l.Cases {
		sets = append(sets, setOf(c.Effect))
	}
	return sets
}

// holds differs from a condition in that a missing field is no doubt: the label's own effect
// says what the server does without it.
func (c Case) holds(arguments rawjson.Object) truth {
	if c.OffWith != "" && lookUp(arguments, c.OffWith).IsTrue() {
		return no
	}
	return judgeField(arguments, c.Field, c.holdsFor)
}

func (c Case) holdsFor(got rawjson.Value) truth {
	switch {
	case got.IsNull():
		return truthOf(c.Absent)
	case c.Matches != "" || c.Unless != "":
		return c.fitsAny(got)
	case len(c.Values) == 0:
		return yes
	}
	text, _ := got.Text()
	resembles := func(v rawjson.Value) bool {
		want, isText := v.Text()
		return isText && strings.EqualFold(strings.TrimSpace(text), want)
	}
	result := oneOf(got, c.Values)
	if result == no && slices.ContainsFunc(c.Values, resembles) {
		return doubt
	}
	return result
}

// fitsAny is [Case.fits] for any element of a list, or for any other value.
func (c Case) fitsAny(got rawjson.Value) truth {
	if !got.IsArray() {
		return c.fits(got)
	}
	result := no
	for _, element := range got.Elements() {
		result = max(result, c.fits(element))
	}
	return result
}

// fits is in doubt about anything but a text.
func (c Case) fits(got rawjson.Value) truth {
	text, isText := got.Text()
	matches, matchesErr := compileRegexp(c.Matches)
	unless, unlessErr := compileRegexp(c.Unless)
	if !isText || matchesErr != nil || unlessErr != nil {
		return doubt
	}
	return truthOf(matches.MatchString(text) && (c.Unless == "" || !unless.MatchString(text)))
}

func (s Statement) summarize(arguments rawjson.Object) statement.Summary {
	value := lookUp(arguments, s.Field)
	text, isText := value.Text()
	if !isText { // It may be a list of statements, or stand under two spellings of the field.
		return statement.Summary{Destroys: s.Language.MayDestroy(string(arguments.Value()))}
	}
	summary := s.Language.Summarize(text)
	if s.Language == statement.Shell && slices.ContainsFunc(arguments, s.mayAlterCommand) {
		summary.Read = false
	}
	return summary
}

// mayAlterCommand reports whether another argument could change what a command runs, as further
// words, variables or another shell would.
func (s Statement) mayAlterCommand(m rawjson.Member) bool {
	if m.Is(s.Field) || m.Value.IsNull() || m.Value.IsNumber() || isBool(m.Value) {
		return false
	}
	switch strings.ToLower(strings.ReplaceAll(m.Name(), "_", "")) {
	case "cwd", "dir", "directory", "workdir", "workingdir", "workingdirectory", "description", "reason", "origin":
		return false
	}
	return true
}
