package install

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/admin/plan"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/gate/pin"
	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/core/store/secret"
)

const (
	// trialTime is longer than clients wait for a start, and these servers have started under a client before.
	trialTime    = 2 * time.Minute
	trialsAtOnce = 4
	// maxCause is how many characters of a failure a plan shows.
	maxCause = 200
)

// Consent is what a server is given only if a person agrees.
type Consent struct {
	// Committed is set for a server that only a repository describes, and that takes their consent to be started at all.
	Committed bool `json:"committed,omitzero"`
	// Unconfined is set on a system without a sandbox.
	Unconfined bool               `json:"unconfined,omitzero"`
	Paths      []sandbox.Withheld `json:"paths,omitempty"`
	// Folder is the [PresentFolder], if the server is tried there.
	Folder string `json:"folder,omitzero"`
}

// settleLimits gives a new local server the limits that were asked for, and then what it needs a person's consent to.
func (s *Setup) settleLimits(planned *SetupServer, req SetupRequest) error {
	spec := &planned.Spec
	if planned.Stored != nil || spec.Reach == nil {
		return nil
	}
	widen := func(more server.Limits) error {
		spec.Limits = spec.Limits.With(more)
		filled, err := s.Importer.Servers.Planner.Fill(*spec, nil)
		if err != nil {
			return fmt.Errorf("%s: %w", spec.ID.Name, err)
		}
		*spec = filled
		return nil
	}
	for name, limits := range req.Limits {
		if slices.ContainsFunc(planned.steps, func(step *SetupStep) bool { return step.isNamed(name) }) {
			if err := widen(limits); err != nil {
				return err
			}
		}
	}
	var more server.Limits
	switch reach := spec.Reach; {
	case !req.MayAsk && reach.OwnData != nil && !s.NoSandbox():
		planned.fail(errDataWouldBeHidden(reach.OwnData))
		return nil
	case !req.MayAsk || reach.Container || reach.Unconfined:
		return nil
	case s.NoSandbox() && spec.Limits.IsZero():
		planned.Consent, more.Unconfined = &Consent{Unconfined: true}, true
	case len(reach.Withheld)+len(reach.OwnData) > 0:
		planned.Consent = &Consent{Paths: slices.Concat(reach.Withheld, ownData(reach))}
		for _, withheld := range planned.Consent.Paths {
			more = more.With(withheld.Limits())
		}
	default:
		return nil
	}
	return widen(more)
}

// Tried reports whether [Setup.Try] starts or contacts the server.
func (s *SetupServer) Tried() bool {
	return s.Consent == nil && (s.Stored == nil || s.Unconnected && s.Remote != nil)
}

// Try completes a reviewed plan. It lists the tools of each server that is to be stored and needs no
// consent, and stores nothing. The entries of one that does not work under Toolgate are then left alone.
func (s *Setup) Try(ctx context.Context, p *SetupPlan) error {
	if err := s.tryAll(ctx, p, (*SetupServer).Tried); err != nil {
		return err
	}
	s.checkFiles(ctx, p)
	p.Plan = plan.New(p.changes(), p.basis)
	return nil
}

func (p *SetupPlan) changes() (changes plan.Changes) {
	for _, planned := range p.Servers {
		switch item := (plan.Item{Kind: plan.Server, Name: planned.Spec.ID.Name}); {
		case planned.Stored != nil || planned.Failure != nil:
		case planned.Replaces != nil:
			changes.Replaces = append(changes.Replaces, item)
		default:
			changes.Adds = append(changes.Adds, item)
		}
	}
	for _, step := range p.steps() {
		switch entry := (plan.Item{Kind: plan.Entry, Name: step.Key}); step.Action {
		case TakeOver:
			changes.Replaces = append(changes.Replaces, entry)
		case AddEntry:
			changes.Adds = append(changes.Adds, entry)
		case DropEntry, TakeBack, DropPrivate, DropMoved:
			changes.Deletes = append(changes.Deletes, entry)
		case KeepEntry, KeepMerged, LeaveAlone:
		}
	}
	for _, change := range p.StoredChanges {
		if change.Reason == nil && change.edits != nil {
			changes.Replaces = append(changes.Replaces, plan.Item{Kind: plan.Server, Name: change.Server})
		}
	}
	for _, name := range p.Restricted {
		changes.Affects = append(changes.Affects, plan.Item{Kind: plan.Server, Name: name, Outcome: "is then served only by its name"})
	}
	for _, hidden := range p.HiddenData {
		if hidden.Given {
			changes.Affects = append(changes.Affects, plan.Item{Kind: plan.Server, Name: hidden.Server, Outcome: "may then read and write " + strings.Join(hidden.Paths, ", ")})
		}
	}
	return changes
}

// tryAll tries the chosen servers, and works out the verdicts of all.
func (s *Setup) tryAll(ctx context.Context, p *SetupPlan, chosen func(*SetupServer) bool) error {
	var trials sync.WaitGroup
	slots := make(chan struct{}, trialsAtOnce)
	for _, planned := range p.Servers {
		if planned.Failure == nil && chosen(planned) {
			slots <- struct{}{}
			trials.Go(func() {
				defer func() { <-slots }()
				if err := s.try(ctx, planned); err != nil && !s.retryHere(planned, p.mayAsk) {
					planned.fail(err)
				}
			})
		}
	}
	if trials.Wait(); ctx.Err() != nil || len(p.Servers) == 0 {
		return ctx.Err()
	}
	owner, err := s.Importer.Servers.Settings.Agent(s.Importer.Agent)
	for _, planned := range p.Servers {
		if err == nil && planned.Failure == nil && (planned.Verdicts == nil || chosen(planned)) {
			planned.Verdicts, err = s.verdicts(ctx, planned, owner)
		}
	}
	return err
}

func (s *Setup) try(ctx context.Context, planned *SetupServer) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, trialTime, errors.New("it did not list its tools in time"))
	defer cancel()
	if planned.Remote != nil {
		err = s.Importer.tryServer(ctx, planned.ImportItem)
		if planned.Unconnected = errors.Is(err, errNeedsSignIn); planned.Unconnected {
			return s.Importer.Servers.Variables.storeAddress(&planned.ImportItem)
		} else if errors.Is(err, errOnlyWithClient) {
			return nil
		}
	}
	if err == nil {
		planned.Probe, err = s.installerFor(planned).Tools(ctx, planned.Spec)
	}
	return err
}

// fail leaves the server's entries alone. A remedy that would give it more is made into one of set-up's.
func (s *SetupServer) fail(err error) {
	failure := problem.Flatten(err, redact.OutputScrubber(s.record))
	reason := briefly(failure)
	for i, remedy := range reason.Remedies {
		if s.Command != nil && remedy.Action == "" && len(remedy.Options) > 0 {
			reason.Remedies[i].Options = nil
			for _, option := range remedy.Options {
				reason.Remedies[i] = reason.Remedies[i].Set(option.Name, strings.TrimSuffix(s.Spec.ID.Name+"="+option.Value, "="))
			}
		}
	}
	if len(reason.Remedies) == 0 && strings.Contains(failure.Error(), "\n") {
		reason = reason.With(problem.Advise("see its output").Set("verbose", ""))
	} else if len(reason.Remedies) == 0 {
		reason = reason.With(problem.Advise("check its entry, and run the set-up again"))
	}
	s.Failure = failure
	for _, step := range s.steps {
		step.leave(reason)
	}
}

// briefly returns the first line of an error, with its remedies. What a program has printed begins on the second.
func briefly(err error) *problem.Problem {
	flat := problem.Flatten(err, nil)
	cause, _, _ := strings.Cut(flat.Err.Error(), "\n")
	for _, general := range []error{ErrNoStart, mcp.ErrSessionLost} {
		cause = strings.TrimPrefix(cause, general.Error()+": ")
	}
	cause = strings.TrimRight(strings.TrimSuffix(strings.TrimSuffix(cause, "; its last output was:"), sandbox.PlainRemedy), ":. ")
	if characters := []rune(cause); len(characters) > maxCause {
		cause = string(characters[:maxCause]) + "..."
	}
	return problem.New(flat.Code, "%s", cause).With(slices.Clone(flat.Remedies)...)
}

func (s *Setup) verdicts(ctx context.Context, planned *SetupServer, owner *agent.Agent) (_ []gate.Explanation, err error) {
	record, listing := planned.record, pin.Listing{Tools: planned.Tools}
	if planned.Stored == nil {
		owner = planned.Spec.Amended(owner.Amended(planned.inheritance(owner)))
	} else if record = *planned.Stored; planned.Tools == nil {
		listing, err = s.Importer.Servers.config.Pins.Listing(ctx, record.ID)
	}
	return gate.NewExplainer(owner, record, listing).Tools(), err
}

// secretsOf returns the secrets of an entry that is taken over, including those that are too short to be
// redacted from a tool's results.
func secretsOf(step *SetupStep) []secret.Text {
	const shortest = 6
	record, err := step.Spec.Candidate.Resolve(step.Spec.Values)
	if err != nil || step.Action != TakeOver {
		return nil
	}
	found := record.Secrets()
	named := func(name string, value secret.Text) {
		if server.IsSecretName(name) {
			found = append(found, value)
		}
	}
	if record.Remote != nil {
		found = append(found, record.Remote.Token, record.Remote.OAuth.Settings.Client.Secret)
		for _, header := range record.Remote.Headers {
			named(header.Name, header.Value)
		}
	} else {
		for _, variable := range record.Command.Env {
			named(variable.Name, variable.Value)
		}
		for _, argument := range step.Command.Args {
			for _, part := range slices.Concat(argument.Words...) {
				if part.Secret {
					found = append(found, part.Text)
				}
			}
		}
	}
	return slices.DeleteFunc(found, func(s secret.Text) bool {
		return len(s.Reveal()) < shortest || server.Live{Variables: step.Spec.Live()}.IsOnlyReferences(s.Reveal())
	})
}
