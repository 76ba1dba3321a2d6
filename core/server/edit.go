package server

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/aymanbagabas/go-udiff/lcs"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/store/secret"
)

// Part is a sort of thing in a record that an [Edit] changes.
type Part string

// The parts.
const (
	VariablePart Part = "variable"
	HeaderPart   Part = "header"
	ArgumentPart Part = "argument"
)

// EditAction says what an [Edit] does. The zero value sets a variable, a header or an argument.
type EditAction string

// The other actions.
const (
	Remove EditAction = "remove"
	// Insert adds an argument before the numbered one, or without a number at the end.
	Insert EditAction = "insert"
)

// Edit is a change to one variable, header or argument.
type Edit struct {
	Part   Part       `json:"part"`
	Action EditAction `json:"action"`
	// Name is a variable's or a header's. Number is an argument's, from 1, as it is before any of the edits.
	Name   string      `json:"name"`
	Number int         `json:"number"`
	Value  secret.Text `json:"value"`
	// Secret declares the value secret, whatever it looks like. One that replaces such a value is secret too.
	Secret bool `json:"secret"`
}

// Subject names what is edited. It is safe to show once [Record.Edited] has accepted the edit.
func (e Edit) Subject() string {
	switch {
	case e.Part != ArgumentPart:
		return e.Name
	case e.Action == Insert && e.Number == 0:
		return "at the end"
	case e.Action == Insert:
		return fmt.Sprint("before ", e.Number)
	}
	return fmt.Sprint(e.Number)
}

const (
	maxEdits = 100
	// maxEditValue is the longest argument or variable that Linux lets a program be started with.
	maxEditValue = 128<<10 - 1
)

// Edited returns a copy of the record with the edits made, and all else kept. Setting a live variable gives it a
// stored value wherever it is used. No error quotes a value or an unknown name, which may be a mistyped secret.
func (r Record) Edited(edits []Edit) (_ Record, err error) {
	if len(edits) > maxEdits {
		return r, fmt.Errorf("make at most %d changes at once", maxEdits)
	}
	next := r.mapTexts(r.live(), func(text string) string { return text })
	var arguments []Edit
	for i, e := range edits {
		twice := e.Action != Insert && slices.ContainsFunc(edits[:i], func(other Edit) bool {
			return other.Action != Insert && other.Part == e.Part && (other.Subject() == e.Subject() || e.Part == HeaderPart && strings.EqualFold(other.Name, e.Name))
		})
		switch err = e.check(); {
		case err != nil:
		case twice:
			err = fmt.Errorf("the same %s is named twice", e.Part)
		case e.Part == VariablePart:
			next, err = next.withVariable(e)
		case e.Part == HeaderPart && next.Remote != nil:
			err = next.editHeader(e)
		case e.Part == ArgumentPart && next.Command != nil:
			arguments = append(arguments, e)
		case next.Remote != nil:
			err = fmt.Errorf("server %s is remote, so it has headers and no arguments", r.Name)
		default:
			err = fmt.Errorf("server %s is local, so it has variables and arguments, and no headers", r.Name)
		}
		if err != nil {
			return r, err
		}
	}
	if next.Command != nil {
		err = next.editArguments(arguments)
		next.Command.carryMarks(r.Command, edits)
	}
	return next, cmp.Or(err, next.checkReferences(edits))
}

// referencePattern matches a reference to a variable in the forms that clients use, and has its name as the first group.
var referencePattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\{(?:env:)?([A-Za-z_]\w*)(?::-[^}]*)?\}`) })

// IsReference reports whether a text is one reference to a variable, whether or not that is live.
func IsReference(text string) bool { return text != "" && referencePattern().FindString(text) == text }

// checkReferences refuses a value that looks as if it were filled in at each start, and would be stored as plain text.
// An argument may name one of the command's own variables, which a shell or the program itself expands.
func (r Record) checkReferences(edits []Edit) error {
	for _, e := range edits {
		for _, match := range referencePattern().FindAllStringSubmatch(e.Value.Reveal(), -1) {
			isLive := match[0] == Reference(match[1]) && len(r.live().In(match[0])) > 0
			if !isLive && (e.Part != ArgumentPart || r.Command.Getenv(match[1]) == "") {
				return problem.New(problem.Invalid, "a value refers to a variable that server %s does not take from its client, so the reference itself would be stored", r.Name).With(
					problem.Advise("give the value itself"), problem.Do("see which variables are live", problem.ShowServer, r.Agent, r.Name))
			}
		}
	}
	return nil
}

func (e Edit) check() error {
	switch value := e.Value.Reveal(); {
	case !slices.Contains([]Part{VariablePart, HeaderPart, ArgumentPart}, e.Part):
		return errors.New("a change is to a variable, a header or an argument")
	case e.Action != "" && e.Action != Remove && (e.Action != Insert || e.Part != ArgumentPart):
		return errors.New("a change sets or removes, or inserts an argument")
	case len(e.Name)+len(value) >= maxEditValue:
		return errors.New("a value must be shorter than 128 KiB")
	case strings.ContainsRune(value, 0):
		return errors.New("a value cannot hold a NUL character")
	}
	return nil
}

func (r Record) withVariable(e Edit) (Record, error) {
	if _, err := ParseVariable(e.Name+"=", nil); err != nil || strings.Contains(e.Name, "=") {
		return r, errors.New(`a variable's name is ASCII, with no space and no "="`)
	}
	var wasLive bool
	if e.Action != Remove {
		var err error
		if r, wasLive, err = r.WithStored(e.Name, e.Value); err != nil || wasLive && r.Remote != nil {
			return r, err
		}
	}
	if r.Remote != nil {
		return r, fmt.Errorf("server %s is remote, so it has headers, and no such variable", r.Name)
	}
	c, named := r.Command, func(v Variable) bool { return v.Name == e.Name }
	switch at := slices.IndexFunc(c.Env, named); {
	case e.Action == Remove && at < 0:
		return r, r.errLacks("no such variable")
	case e.Action == Remove:
		c.Env = slices.DeleteFunc(c.Env, named)
	case at >= 0:
		changed := Variable{Name: e.Name, Value: e.Value, Secret: e.Secret || c.Env[at].Secret || c.isDeclared(secret.New(c.Getenv(e.Name)))}
		c.Env = slices.Insert(slices.DeleteFunc(c.Env, named), at, changed)
	case !wasLive:
		c.Env = append(c.Env, Variable{Name: e.Name, Value: e.Value, Secret: e.Secret})
	}
	return r, nil
}

func (r Record) errLacks(what string) error {
	return problem.New(problem.NotFound, "server %s has %s", r.Name, what).With(problem.Do("see what it has", problem.ShowServer, r.Agent, r.Name))
}

// editHeader changes the record's Remote. The Authorization header of a server with a bearer token is that token.
func (r Record) editHeader(e Edit) error {
	remote, header := r.Remote, Header{Name: e.Name, Value: secret.New(strings.TrimSpace(e.Value.Reveal())), Secret: e.Secret}
	named := func(h Header) bool { return strings.EqualFold(h.Name, e.Name) }
	scheme, token, _ := strings.Cut(header.Value.Reveal(), " ")
	reconnect := problem.Do("change how it signs in", problem.ConnectServer, r.Agent, r.Name)
	switch at := slices.IndexFunc(remote.Headers, named); {
	case e.Action == Remove && at >= 0:
		remote.Headers = slices.Delete(remote.Headers, at, at+1)
	case slices.ContainsFunc(remote.HeaderCommand.Printed, named):
		return problem.New(problem.Conflict, "the header command of %s prints that header", r.Name).With(reconnect)
	case header.IsAuthorization() && remote.Auth == AuthBearer && e.Action != Remove && strings.EqualFold(scheme, "bearer") && token != "" && IsHeaderValue(token):
		remote.Token = secret.New(strings.TrimSpace(token))
	case header.IsAuthorization() && remote.Auth == AuthBearer:
		return problem.New(problem.Conflict, "server %s is sent its token in that header", r.Name).With(problem.Advise(`write a new one as "Bearer TOKEN"`), reconnect)
	case header.IsAuthorization() && remote.Auth != AuthNone:
		return problem.New(problem.Conflict, "server %s is sent its sign-in in that header", r.Name).With(reconnect)
	case e.Action == Remove:
		return r.errLacks("no such header")
	case header.check() != nil:
		return fmt.Errorf("invalid header: %w", header.check())
	case at >= 0:
		remote.Headers[at].Value, remote.Headers[at].Secret = header.Value, e.Secret || remote.Headers[at].Secret
	default:
		remote.Headers = append(remote.Headers, header)
	}
	return CheckHeaders(remote.Headers)
}

// editArguments changes the record's Command.
func (r Record) editArguments(edits []Edit) error {
	c := r.Command
	inserted, kept := make([][]secret.Text, len(c.Args)+1), make([][]secret.Text, len(c.Args)+1)
	for i, arg := range c.Args {
		kept[i] = []secret.Text{arg}
	}
	for _, e := range edits {
		switch at := cmp.Or(e.Number, len(c.Args)+1) - 1; {
		case at < 0 || at > len(c.Args) || at == len(c.Args) && e.Action != Insert:
			return r.errLacks(fmt.Sprintf("no argument %d", e.Number))
		case e.Action == Insert:
			inserted[at] = append(inserted[at], e.Value)
		case e.Action == Remove:
			kept[at] = nil
		default:
			if kept[at] = []secret.Text{e.Value}; c.isDeclared(c.Args[at]) {
				c.Declared = append(slices.Clip(c.Declared), e.Value)
			}
		}
	}
	c.Args = nil
	for i := range kept {
		c.Args = append(append(c.Args, inserted[i]...), kept[i]...)
	}
	return nil
}

func (c *Command) isDeclared(value secret.Text) bool {
	return slices.ContainsFunc(c.Declared, func(s secret.Text) bool { return isPartOf(s, []secret.Text{value}) })
}

// Values returns the arguments and the values of the variables.
func (c *Command) Values() []secret.Text {
	values := slices.Clone(c.Args)
	for _, v := range c.Env {
		values = append(values, v.Value)
	}
	return values
}

func isPartOf(part secret.Text, values []secret.Text) bool {
	return !part.IsZero() && slices.ContainsFunc(values, func(value secret.Text) bool { return strings.Contains(value.Reveal(), part.Reveal()) })
}

// carryMarks brings Declared and Typed up to date with the edits that have made this command of another.
func (c *Command) carryMarks(before *Command, edits []Edit) {
	untouched := slices.DeleteFunc(before.Values(), func(value secret.Text) bool { return !slices.ContainsFunc(c.Values(), value.Equal) })
	c.Declared, c.Typed = slices.Clone(c.Declared), partsAmong(c.Typed, untouched)
	for _, e := range edits {
		if e.Action != Remove && e.Secret && (e.Part == ArgumentPart || c.Getenv(e.Name) != e.Value.Reveal()) {
			c.Declared = append(c.Declared, e.Value)
		}
		if e.Action != Remove && c.Author == Publisher && !e.Value.IsZero() {
			c.Typed = append(c.Typed, e.Value)
		}
	}
	c.Declared = slices.DeleteFunc(c.Declared, func(s secret.Text) bool { return !isPartOf(s, c.Values()) })
}

// partsAmong returns those of the typed values that are in one of the values. A typed value may be a list.
func partsAmong(typed, values []secret.Text) (kept []secret.Text) {
	for _, list := range typed {
		for text := range strings.FieldsFuncSeq(list.Reveal(), func(r rune) bool { return r == 0 || r == '\n' || r == '\r' }) {
			if part := secret.New(text); isPartOf(part, values) && !slices.ContainsFunc(kept, part.Equal) {
				kept = append(kept, part)
			}
		}
	}
	return kept
}

// WithEditsOf returns a new version's command with the changes that have made edited of base, which is the old
// version's as it was installed. Where both have changed something the edit wins, unless the new value holds one of wins.
func (c Command) WithEditsOf(base, edited *Command, wins []secret.Text) Command {
	prevails := func(values ...secret.Text) bool {
		return slices.ContainsFunc(wins, func(part secret.Text) bool { return isPartOf(part, values) })
	}
	ours, theirs := align(base.Args, edited.Args), align(base.Args, c.Args)
	c.Args = nil
	for i, own := range ours {
		added := slices.DeleteFunc(own.before, func(arg secret.Text) bool { return slices.ContainsFunc(theirs[i].before, arg.Equal) })
		if !own.changed || theirs[i].changed && prevails(theirs[i].becomes...) {
			own = theirs[i]
		}
		c.Args = slices.Concat(c.Args, theirs[i].before, added, own.becomes)
	}
	c.Env = slices.Clone(c.Env)
	for _, v := range slices.Concat(base.Env, edited.Env) {
		named := func(other Variable) bool { return other.Name == v.Name }
		was, is := slices.IndexFunc(base.Env, named), slices.IndexFunc(edited.Env, named)
		unedited := was >= 0 && is >= 0 && base.Env[was].Value.Equal(edited.Env[is].Value) && base.Env[was].Secret == edited.Env[is].Secret
		if unedited || c.Getenv(v.Name) != base.Getenv(v.Name) && prevails(secret.New(c.Getenv(v.Name))) {
			continue
		}
		if c.Env = slices.DeleteFunc(c.Env, named); is >= 0 {
			c.Env = append(c.Env, edited.Env[is])
		}
	}
	given := slices.DeleteFunc(partsAmong(c.Typed, c.Values()), func(part secret.Text) bool { return isPartOf(part, base.Typed) })
	c.Typed = partsAmong(slices.Concat(given, edited.Typed), c.Values())
	c.Declared = slices.DeleteFunc(slices.Concat(c.Declared, edited.Declared), func(s secret.Text) bool { return !isPartOf(s, c.Values()) })
	return c
}

// fate is what has become of one argument in another version of a command, and what stands before it there.
type fate struct {
	before, becomes []secret.Text
	changed         bool
}

// align returns the fate of each of the base's arguments, and one more for what follows the last.
func align(base, other []secret.Text) []fate {
	texts := func(args []secret.Text) []string { return (&Command{Args: args}).Words()[1:] }
	fates := make([]fate, len(base)+1)
	for i := range base {
		fates[i].becomes = base[i : i+1]
	}
	for _, d := range lcs.DiffLines(texts(base), texts(other)) {
		added := other[d.ReplStart:d.ReplEnd]
		for i := d.Start; i < d.End; i++ {
			n := min(1, len(added))
			fates[i].becomes, fates[i].changed, added = added[:n], true, added[n:]
		}
		fates[d.End].before = append(fates[d.End].before, added...)
	}
	return fates
}
