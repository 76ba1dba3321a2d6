package install

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/gate/pin"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

const (
	// trialTime is longer than clients allow, and these servers have started before.
	trialTime    = 2 * time.Minute
	trialsAtOnce = 4
)

// Tried reports whether [Setup.Try] starts or contacts the step's server.
func (s SetupStep) Tried() bool {
	return s.Action == TakeOver && !s.repeats() && (s.Stored == nil || s.Unconnected)
}

// Try lists the tools of each server to be taken over, and stores nothing. One
// that does not work under Toolgate is then left alone.
func (s *Setup) Try(ctx context.Context, steps []SetupStep) error {
	var trials sync.WaitGroup
	turns := make(chan struct{}, trialsAtOnce)
	for i := range steps {
		if step := &steps[i]; step.Tried() {
			turns <- struct{}{}
			trials.Go(func() {
				defer func() { <-turns }()
				if err := s.try(ctx, step); err != nil {
					step.leave("it did not work under Toolgate: " + err.Error())
				}
			})
		}
	}
	trials.Wait()
	for i, step := range steps {
		if step.Action == TakeOver && step.repeats() {
			first := steps[slices.IndexFunc(steps, func(s SetupStep) bool { return s.Installable() && s.Spec.ID == step.Spec.ID })]
			steps[i].Action, steps[i].Reason = first.Action, first.Reason
		}
	}
	return ctx.Err()
}

func (s *Setup) try(ctx context.Context, step *SetupStep) (err error) {
	ctx, cancel := context.WithTimeout(ctx, trialTime)
	defer cancel()
	if step.Remote != nil {
		err = s.Importer.Try(ctx, step.ImportItem)
		if step.Unconnected = errors.Is(err, ErrNeedsSignIn); step.Unconnected {
			return nil
		}
	}
	if err == nil {
		step.Probe, err = s.Importer.Installs.Tools(ctx, step.Spec)
	}
	return err
}

// Verdicts says what the gate will make of a step's tools, as far as they are known.
func (s *Setup) Verdicts(ctx context.Context, step SetupStep, owner *agent.Agent) ([]gate.Explanation, error) {
	explainer := gate.Explainer{Agent: step.Spec.Amended(owner), Server: step.Spec.ID.Name, Listing: pin.Listing{Tools: step.Tools}}
	var err error
	if step.Stored != nil && step.Tools == nil {
		explainer.Listing, err = s.Importer.Installs.Pins.Listing(ctx, step.Spec.ID)
	}
	return explainer.Tools(), err
}

// secretsOf also returns those that are too short to look for in a tool's results.
func secretsOf(step SetupStep) []secret.Text {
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
	return slices.DeleteFunc(found, func(s secret.Text) bool { return len(s.Reveal()) < shortest })
}
