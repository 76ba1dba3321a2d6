package install

import (
	"context"
	"errors"
	"time"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/gate/gatestore"
	"github.com/toolgate/toolgate/core/gate/pin"
	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/ports"
)

// firstStartTimeout allows for downloading an image, or a package that its launcher starts.
const firstStartTimeout = 5 * time.Minute

// lister asks servers for their tools, and pins what they list.
type lister struct {
	variables        *Variables
	dial             ports.Dial
	log              func(server.ID) func(server.LogEntry)
	now              func() time.Time
	agents           ports.Agents
	pins             *gatestore.Pins
	saveInstructions func(ctx context.Context, record server.Record, instructions string)
}

func (l *lister) list(ctx context.Context, record server.Record) ([]rawjson.Object, error) {
	listing, err := l.probe(ctx, record)
	return listing.Tools, err
}

func (l *lister) probe(ctx context.Context, record server.Record) (gate.Probe, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, firstStartTimeout+time.Minute, errors.New("it did not list its tools in time"))
	defer cancel()
	record = l.variables.Fill(record)
	config := gate.Config{Dial: l.dial, StartTimeout: firstStartTimeout, Now: l.now}
	if l.log != nil {
		config.Log = l.log(record.ID)
	}
	listing, err := gate.ProbeTools(ctx, config, record)
	if err != nil {
		scrub := redact.OutputScrubber(record)
		failure := problem.New(problem.Unavailable, "%w: %s", ErrNoStart, scrub(problem.Message(err))).With(problem.Remedies(err)...)
		return gate.Probe{}, problem.WithStoredForm(failure, err, scrub)
	}
	listing.Instructions = redact.Scrub(listing.Instructions, record.Secrets()) // The stored record lacks the live ones.
	return listing, nil
}

func (l *lister) pin(ctx context.Context, id server.ID, tools []rawjson.Object) error {
	owner, err := l.agents.Get(id.Agent)
	if err != nil {
		return err
	}
	definitions := make([]pin.Definition, len(tools))
	for i, tool := range tools {
		definitions[i] = pin.ParseDefinition(tool)
	}
	return l.pins.Observe(ctx, id, definitions, true, true, owner.StrictPinning)
}
