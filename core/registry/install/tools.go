package install

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/gate/pin"
	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
)

// firstStart allows for downloading an image, or a package that its launcher starts.
const firstStart = 5 * time.Minute

// Tools starts or contacts a plan's server once and returns its tools and instructions. It stores
// nothing, so for a hosted one Dial must be able to do without the store.
func (in *Installer) Tools(ctx context.Context, plan Spec) (gate.Probe, error) {
	record, err := in.prepare(&plan, "", false)
	if err != nil {
		return gate.Probe{}, err
	}
	if record.Command != nil {
		if err := in.preparePackage(ctx, record, true); err != nil {
			return gate.Probe{}, fmt.Errorf("%w: %w", ErrNoStart, err)
		}
	}
	return in.peek(ctx, record)
}

func (in *Installer) list(ctx context.Context, record server.Record) ([]rawjson.Object, error) {
	offer, err := in.peek(ctx, record)
	return offer.Tools, err
}

func (in *Installer) peek(ctx context.Context, record server.Record) (gate.Probe, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, firstStart+time.Minute, errors.New("it did not list its tools in time"))
	defer cancel()
	offer, err := gate.ProbeTools(ctx, gate.Config{Dial: in.Dial, StartTimeout: firstStart, Now: in.Now}, record)
	if err != nil {
		return gate.Probe{}, problem.New(problem.Unavailable, "%w: %s", ErrNoStart, redact.Scrub(problem.Message(err), record.Sensitive())).With(problem.Remedies(err)...)
	}
	return offer, nil
}

func (in *Installer) pin(ctx context.Context, id server.ID, tools []rawjson.Object) error {
	owner, err := in.Agents.Get(id.Agent)
	if err != nil {
		return err
	}
	definitions := make([]pin.Definition, len(tools))
	for i, tool := range tools {
		definitions[i] = pin.ParseDefinition(tool)
	}
	return in.Pins.Observe(ctx, id, definitions, true, true, owner.StrictPinning)
}
