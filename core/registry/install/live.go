package install

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

// standInValue takes the place of a value that only the client has, when a server is tried.
const standInValue = "toolgate-trial"

// Variables fills in servers' live variables from the environment of this process.
type Variables struct {
	environment func() server.Environment
	protected   scan.ProtectedFolders
	trialFolder string
	// inPresentProject is [Config.InPresentProject].
	inPresentProject func(value, project string) bool
}

// FromPresentProject returns those of a local server's variables whose values here lead into the present folder's project,
// unless that is the server's own. A value that only a client has is here because a person has given it, and does not count.
func (vs *Variables) FromPresentProject(variables []server.LiveVariable, project string) []server.LiveVariable {
	environment := vs.present()
	if environment == nil || vs.inPresentProject == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(variables), func(v server.LiveVariable) bool {
		value, set := environment(v)
		return v.ClientOnly || !set || !vs.inPresentProject(value, project)
	})
}

func (vs *Variables) present() server.Environment {
	if vs.environment == nil {
		return nil
	}
	return vs.environment()
}

// of returns the variables as a candidate's client has them, which may keep some in a file of its own.
func (vs *Variables) of(c registry.Candidate) *Variables {
	own, environment := *vs, vs.present()
	own.environment = func() server.Environment {
		return func(v server.LiveVariable) (string, bool) {
			if at := slices.IndexFunc(c.Inputs, func(input registry.Input) bool { return input.Name == v.Name && !input.Present.IsZero() }); at >= 0 {
				return c.Inputs[at].Present.Reveal(), true
			}
			return v.ValueIn(environment)
		}
	}
	return &own
}

// Fill is [server.Record.Fill], and also scans a local server's command with the values in it.
func (vs *Variables) Fill(record server.Record) server.Record { return vs.fill(record, vs.present()) }

func (vs *Variables) fill(stored server.Record, environment server.Environment) server.Record {
	filled := stored.Fill(environment)
	if stored.Filling != nil || filled.Filling == nil || filled.Filling.Err != nil || filled.Command == nil {
		return filled
	}
	if err := scan.CheckFilled(stored, filled.Command, vs.protected); err != nil {
		stored.Filling = filled.Filling
		stored.Filling.Err = problem.New(problem.Denied, "server %s is not started with the present value of %s: %s",
			stored.Name, server.References(stored.Filling.Variables), redact.OutputScrubber(filled)(err.Error())).With(problem.Advise("give it another value"))
		return stored
	}
	return filled
}

// Filled wraps the function that gives a server's terms. It fills in the server once for each change to it.
func (vs *Variables) Filled(read func(context.Context) (gate.Terms, error)) func(context.Context) (gate.Terms, error) {
	return withChangedServer(read, func(_ context.Context, record server.Record) (server.Record, error) { return vs.Fill(record), nil })
}

// unset returns the live variables of a record that have neither a value here nor a default.
func (vs *Variables) unset(record server.Record) []server.LiveVariable {
	environment := vs.present()
	return slices.DeleteFunc(record.LiveVariables(), func(v server.LiveVariable) bool {
		_, set := v.ValueIn(environment)
		return set
	})
}

// forTrial is [Variables.Fill] with a stand-in for each value that is needed and that only the client has.
func (vs *Variables) forTrial(record server.Record) server.Record {
	environment := vs.present()
	return vs.fill(record, func(v server.LiveVariable) (string, bool) {
		switch value, set := v.ValueIn(environment); {
		case set, v.IfUnset == server.Omit && !v.Secret:
			return value, set
		case v.ClientOnly && manifest.IsProjectFolder(v.Name):
			return vs.trialFolder, true
		}
		return standInValue, true
	})
}

// checkTriable returns an error if a variable is unset without which a trial cannot show that the server will work:
// one that names its host, which the address guard may refuse, or a file, which the sandbox may withhold.
func (vs *Variables) checkTriable(record server.Record) error {
	for _, v := range vs.unset(record) {
		inHost := record.Remote != nil && slices.ContainsFunc(record.Remote.LiveHost(), func(other server.LiveVariable) bool { return other.Name == v.Name })
		if inHost || record.Command != nil && namesFile(v) {
			return vs.explainUnset(record, fmt.Errorf("what %s names must be checked", server.Reference(v.Name)))
		}
	}
	return nil
}

func namesFile(v server.LiveVariable) bool {
	endings := strings.Fields("CERT CONFIG CREDENTIALS DIR DIRECTORY FILE FOLDER HOME PATH ROOT SOCK SOCKET")
	return !manifest.IsProjectFolder(v.Name) && slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(strings.ToUpper(v.Name), ending) })
}

// explainUnset adds to the error of a trial which values were missing in it.
func (vs *Variables) explainUnset(record server.Record, err error) error {
	unset := vs.unset(record)
	if err == nil || len(unset) == 0 {
		return err
	}
	remedy := problem.Advise("set " + unset[0].NameInTerminal() + " in this terminal and try again, which does not store it")
	return problem.New(problem.Invalid, "there is no value for %s here: %w", server.References(unset), err).With(remedy)
}

// bound returns a record that is about to be stored, tied to the address that it has here.
func (vs *Variables) bound(record server.Record) server.Record {
	return record.Bound(vs.present(), secret.New(rand.Text()))
}

// storeAddress gives the live variables of a remote server's URL their present values, since a sign-in is for one address.
func (vs *Variables) storeAddress(item *ImportItem) error {
	spec := &item.Spec
	vs = vs.of(spec.Candidate)
	record, err := spec.resolve()
	if err != nil || item.Stored != nil || !record.Remote.HasLiveURL() {
		return err
	}
	values := registry.Values{}
	maps.Copy(values, spec.Values)
	for _, v := range record.Remote.Live.In(record.Remote.URL.Reveal()) {
		value, _ := v.ValueIn(vs.present())
		if value == "" {
			return vs.explainUnset(record, errNeedsSignIn)
		}
		values[v.Name] = secret.New(value)
		item.NotLive = append(slices.Clip(item.NotLive), server.Reference(v.Name)+" is stored with its present value, since a sign-in is for one address")
	}
	spec.Values = values
	return nil
}

// beforeStoring returns a stored remote server as its entry describes it, with references in place of the values
// that were stored for it. It reports false unless those are the present values, since others may mean another server.
func (vs *Variables) beforeStoring(from Spec, stored server.Record) (_ server.Record, found bool) {
	if from.Candidate.Remote == nil || stored.Remote == nil {
		return stored, false
	}
	if was, err := from.resolve(); err != nil || !was.SameTarget(stored) {
		return stored, false
	}
	from.Values = maps.Clone(from.Values)
	for _, input := range from.Candidate.Inputs {
		if given := from.Values[input.Name]; input.Live != nil && !given.IsZero() {
			if value, _ := input.Live.ValueIn(vs.present()); value != given.Reveal() {
				return stored, false
			}
			delete(from.Values, input.Name)
			found = true
		}
	}
	template, err := from.resolve()
	return template, found && err == nil
}

// Live returns the variables whose values the server will take from its client at each start.
func (p Spec) Live() (variables []server.LiveVariable) {
	for _, input := range p.Candidate.Inputs {
		if input.Live != nil && p.Values[input.Name].IsZero() {
			variables = append(variables, *input.Live)
		}
	}
	return variables
}

// passedOn returns the variables that the step's entry must hand on to its relay.
func (s *SetupStep) passedOn() (passed []manifest.PassedVariable) {
	if s.Action == AddEntry {
		for _, v := range s.Stored.LiveVariables() {
			if !v.ClientOnly {
				passed = append(passed, manifest.PassedVariable{LiveVariable: v})
			}
		}
		return passed
	}
	if s.Action != TakeOver {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(s.Passed), func(v manifest.PassedVariable) bool { return !s.Spec.Values[v.Name].IsZero() })
}
