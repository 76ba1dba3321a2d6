package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/automation/autopilot"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/ports"
)

// Level says how much a finding matters.
type Level string

// The levels.
const (
	OK Level = "ok"
	// Skipped is a check that another finding kept from running.
	Skipped Level = "skipped"
	// Warning is what works, or may be intended, but deserves a look.
	Warning Level = "warning"
	// Fault is what cannot work, or gives other users a way in.
	Fault Level = "fault"
)

// Finding is the result of one check. A warning or a fault is a [problem.Problem], with its code and its remedies.
type Finding struct {
	Level  Level  `json:"level"`
	Check  string `json:"check"`
	Agent  string `json:"agent,omitzero"`
	Server string `json:"server,omitzero"`
	// Client is the config that the finding is about, if any. Server is then the name of its entry.
	Client ports.ClientPlace `json:"client,omitzero"`
	// Source is the rule or the responsibility that the finding is about, if any.
	autopilot.Source
	Detail string `json:"detail"`
	// Mend is the remedies as one sentence.
	Mend     string           `json:"mend,omitzero"`
	Code     problem.Code     `json:"code,omitzero"`
	Remedies []problem.Remedy `json:"remedies,omitempty"`
}

// IsProblem reports whether the finding is a fault or a warning.
func (f Finding) IsProblem() bool { return f.Level == Fault || f.Level == Warning }

// AwaitsDecision reports whether the finding is about calls, an install request or changed tools that wait for a person.
func (f Finding) AwaitsDecision() bool {
	return f.Level == Warning && slices.Contains([]string{"approvals", "requests", "reviews"}, f.Check)
}

// Report holds the findings about the home, and then those about each agent.
type Report []Finding

// Healthy reports whether there is no fault.
func (r Report) Healthy() bool { return r.Count(Fault) == 0 }

// Count returns how many findings have this level.
func (r Report) Count(level Level) (n int) {
	for _, f := range r {
		if f.Level == level {
			n++
		}
	}
	return n
}

// A topic adds findings about one thing to the report.
type topic struct {
	checker *checker
	check   string
	id      server.ID
	source  autopilot.Source
	client  ports.ClientPlace
}

func (c *checker) about(check string) topic { return topic{checker: c, check: check} }

func (t topic) of(id server.ID) topic {
	t.id = id
	return t
}

func (t topic) in(client ports.ClientPlace) topic {
	t.client = client
	return t
}

func (t topic) ofAgent(name string) topic { return t.of(server.ID{Agent: name}) }

func (t topic) ok(detail string) { t.add(Finding{Level: OK, Detail: detail}) }

func (t topic) skip(reason string) { t.add(Finding{Level: Skipped, Detail: reason}) }

// suggest warns of a set-up that stops nothing and may be intended, so it is no open problem.
func (t topic) suggest(err error, remedies ...problem.Remedy) {
	if t.checker.givesAdvice {
		t.warn(err, remedies...)
	}
}

func (t topic) warn(err error, remedies ...problem.Remedy) { t.addProblem(Warning, err, remedies) }

func (t topic) fail(err error, remedies ...problem.Remedy) { t.addProblem(Fault, err, remedies) }

// addProblem reports err with its own remedies and then the given ones.
func (t topic) addProblem(level Level, err error, more []problem.Remedy) {
	remedies := problem.Remedies(err)
	for _, remedy := range more {
		if remedy.Action == "" || !slices.ContainsFunc(remedies, func(r problem.Remedy) bool { return r.Action == remedy.Action }) {
			remedies = append(remedies, remedy)
		}
	}
	t.add(Finding{
		Level: level, Detail: problem.Message(err), Code: cmp.Or(problem.CodeOf(err), problem.Unavailable),
		Remedies: remedies, Mend: sentence(remedies, t.checker.Wording),
	})
}

func (t topic) add(f Finding) {
	f.Check, f.Agent, f.Server, f.Source, f.Client = t.check, t.id.Agent, t.id.Name, t.source, t.client
	t.checker.report = append(t.checker.report, f)
}

// sentence words remedies as one sentence. One that ends in JSON, to be copied, gets no full stop.
func sentence(remedies []problem.Remedy, wording problem.Wording) string {
	if len(remedies) == 0 {
		return ""
	}
	text := strings.TrimPrefix(problem.Describe(problem.New("", "").With(remedies...), wording), ": ")
	if !strings.HasSuffix(text, "}") {
		text += "."
	}
	return strings.ToUpper(text[:1]) + text[1:]
}

func advise(format string, args ...any) problem.Remedy {
	return problem.Advise(fmt.Sprintf(format, args...))
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
