package admin

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
)

// The methods that put a client's servers behind the gate. They edit the user's own
// files, so only a command has them. A set-up is reviewed, tried and then applied.
var (
	SetupReview      = reads("setup.review", LocalUser, call.reviewSetup)
	SetupTry         = reads("setup.try", LocalUser, call.trySetup)
	SetupApply       = changes("setup.apply", LocalUser, call.applySetup)
	SetupUndoPreview = reads("setup.undo.preview", LocalUser, call.previewUndo)
	SetupUndo        = changes("setup.undo", LocalUser, call.undoSetup)
	SetupBackups     = changes("setup.backups", LocalUser, call.writeEntryBackups)
)

// ClientSetup names a client's config, and holds what has been settled about it so far.
type ClientSetup struct {
	Setup *install.Setup
	// Values and Unconfined are for the review: see [install.Setup.Review].
	Values     registry.Values
	Unconfined []string
	// Plan is the result of the step before.
	Plan install.SetupPlan
}

func (p ClientSetup) subject() (server.ID, error) { return agentNamed(p.Setup.Importer.Agent) }

func (p ClientSetup) describe(record *audit.Record) error { //nolint:unparam // It implements auditedChange.
	if file := p.Setup.Options.Local; file != nil {
		record.Detail = filepath.Join(file.Dir, file.Name)
	}
	return nil
}

func (c call) reviewSetup(ctx context.Context, p ClientSetup) (install.SetupPlan, error) {
	if _, err := c.agent(p.Setup.Importer.Agent); err != nil {
		return install.SetupPlan{}, err
	}
	return p.Setup.Review(ctx, p.Values, p.Unconfined)
}

func (call) trySetup(ctx context.Context, p ClientSetup) (install.SetupPlan, error) {
	return p.Setup.Try(ctx, p.Plan)
}

// SetupResult says what became of each entry, also if applying has failed.
type SetupResult struct {
	Steps []install.SetupStep
	// Exposed names the entries whose secrets are also elsewhere in the file.
	Exposed []string
}

func (c call) applySetup(ctx context.Context, p ClientSetup) (SetupResult, error) {
	p.Plan.Steps = slices.Clone(p.Plan.Steps)
	exposed, err := p.Setup.Apply(ctx, p.Plan, c.caller.Name)
	return SetupResult{p.Plan.Steps, exposed}, err
}

func (call) previewUndo(ctx context.Context, p ClientSetup) (install.Undone, error) {
	return p.Setup.Undo(ctx, true)
}

func (call) undoSetup(ctx context.Context, p ClientSetup) (install.Undone, error) {
	return p.Setup.Undo(ctx, false)
}

// EntryBackups names an agent, and the folder that gets the kept versions of its .mcp.json.
type EntryBackups struct {
	OfAgent
	Dir string
}

func (p EntryBackups) describe(record *audit.Record) error { //nolint:unparam // It implements auditedChange.
	record.Detail = p.Dir
	return nil
}

func (c call) writeEntryBackups(ctx context.Context, p EntryBackups) ([]string, error) {
	return c.Servers.Entries.WriteBackups(ctx, p.Agent, p.Dir)
}
