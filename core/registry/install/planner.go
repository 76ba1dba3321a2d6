package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// Planner slots orders into specs. It stores and starts nothing.
type Planner struct {
	store
	agents    ports.Agents
	entries   *Entries
	protected scan.ProtectedFolders
	variables *Variables
	// ResolvePaths and Reach are those of the [Config].
	ResolvePaths func(server.Command) (server.Command, error)
	Reach        func(server.Record) sandbox.Reach
}

// Order says what to install, and for whom.
type Order struct {
	Agent string
	// Name must be free. If it is empty, the candidate's is made unique.
	Name      string
	Candidate registry.Candidate
	Values    registry.Values
	// NoEntry leaves the workspace's .mcp.json alone, for a caller that writes the entry elsewhere.
	NoEntry bool
	// Own is set if the candidate comes from the user's own config, and not from a publisher.
	Own    bool
	Limits server.Limits
}

// NewSpec settles an order's name and scans its command. The spec may be blocked by the scan, or lack
// values: see [Spec.Err].
func (pl *Planner) NewSpec(ctx context.Context, order Order) (Spec, error) {
	name, err := pl.freeName(ctx, order)
	if err != nil {
		return Spec{}, err
	}
	spec := Spec{ID: server.ID{Agent: order.Agent, Name: name}, Candidate: order.Candidate, NoEntry: order.NoEntry}
	if spec.Author, spec.Limits = server.Publisher, order.Limits; order.Own {
		spec.Author = server.User
	}
	return pl.Fill(spec, order.Values)
}

// Fill adds values to a spec, scans it again, and works out what the server would be given.
func (pl *Planner) Fill(spec Spec, values registry.Values) (_ Spec, err error) {
	all := registry.Values{}
	maps.Copy(all, spec.Values)
	maps.Copy(all, values)
	spec.Values = all
	if spec.Scan, err = Scan(spec.Candidate, spec.Values, pl.protected); err != nil {
		return Spec{}, err
	}
	if spec.Candidate.Command == nil {
		if !spec.Limits.IsZero() {
			return Spec{}, fmt.Errorf("server %s is remote, and only a local one is confined", spec.ID.Name)
		}
		return spec, nil
	}
	partial := spec
	partial.Candidate = withPlaceholders(spec.Candidate, spec.Values)
	record, err := partial.resolve()
	if err == nil {
		err = CheckLimits(record.Command)
	}
	if err != nil {
		return Spec{}, err
	}
	if record = pl.variables.of(spec.Candidate).forTrial(record); record.Filling != nil && record.Filling.Err != nil {
		return Spec{}, record.Filling.Err
	}
	if resolved, err := pl.ResolvePaths(*record.Command); err == nil { // A missing program is reported only when the spec is installed.
		record.Command = &resolved
	}
	spec.Reach = new(pl.Reach(record))
	return spec, nil
}

func (pl *Planner) freeName(ctx context.Context, order Order) (string, error) {
	id := server.ID{Agent: order.Agent, Name: cmp.Or(order.Name, registry.SanitizeName(order.Candidate.Name))}
	if err := id.Check(); err != nil {
		return "", err
	}
	owner, err := pl.agents.Get(id.Agent)
	if err != nil && (id.Agent != agent.Default || !errors.Is(err, agent.ErrUnknown)) {
		return "", err
	}
	var taken []string
	err = pl.vault.View(ctx, func(tx vault.Tx) error {
		taken = serverNames(tx, id.Agent)
		return nil
	})
	if err != nil {
		return "", err
	}
	for proposed := id.Name; ; taken = append(taken, id.Name) {
		if id.Name = registry.UniqueName(proposed, taken); order.Name != "" && id.Name != order.Name {
			return "", errTaken(server.ID{Agent: id.Agent, Name: order.Name})
		}
		if owner == nil || order.NoEntry {
			return id.Name, nil
		}
		if _, err := pl.entries.Prepare(ctx, id, order.Candidate.Command != nil); order.Name != "" || !errors.Is(err, ports.ErrForeignEntry) {
			return id.Name, err
		}
	}
}

// recordFor returns the server that a spec describes, running in dir if that is set. It scans the spec
// again, since a caller can change one. With noProbe a missing program is no error, since it may be
// installed later.
func (pl *Planner) recordFor(spec *Spec, dir string, noProbe bool) (record server.Record, err error) {
	if spec.Scan, err = Scan(spec.Candidate, spec.Values, pl.protected); err != nil {
		return record, err
	}
	if err := errors.Join(spec.ID.Check(), spec.Err()); err != nil {
		return record, err
	}
	record, err = spec.resolve()
	if record = pl.variables.of(spec.Candidate).bound(record); err != nil || record.Command == nil {
		return record, err
	}
	record.Command.Dir = cmp.Or(dir, record.Command.Dir)
	switch resolved, err := pl.ResolvePaths(*record.Command); {
	case err == nil:
		record.Command = &resolved
	case !noProbe:
		return record, fmt.Errorf("%w: %w", ErrNoStart, err)
	}
	return record, nil
}

// FindDuplicate returns the name of the agent's local server that has the same package and values as a
// spec, or "" if there is none. Its answer can confirm a guess at a secret.
func (pl *Planner) FindDuplicate(ctx context.Context, spec Spec) (name string, err error) {
	given := func(p Spec) registry.Values {
		values := maps.Clone(p.Values)
		maps.DeleteFunc(values, func(_ string, value secret.Text) bool { return value.IsZero() || isOldDataFile(p.ID, value) })
		return values
	}
	var all []source
	err = pl.vault.View(ctx, func(tx vault.Tx) (err error) {
		all, err = sources.List(tx, server.ID{Agent: spec.ID.Agent}.Key())
		return err
	})
	for _, from := range all {
		a, b := from.Spec.Candidate, spec.Candidate
		if a.Command != nil && a.Origin == b.Origin && slices.Equal(a.Display(nil).Args, b.Display(nil).Args) &&
			maps.EqualFunc(given(from.Spec), given(spec), secret.Text.Equal) {
			return from.Spec.ID.Name, nil
		}
	}
	return "", err
}

// isOldDataFile recognises the value that store format 1 has for a data file which the user did not name.
func isOldDataFile(id server.ID, value secret.Text) bool {
	return filepath.Base(value.Reveal()) == ".toolgate-"+id.Name+".jsonl"
}
