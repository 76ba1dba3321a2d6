package admin

import (
	"context"
	"strings"

	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
)

// The methods that put the clients' servers behind the gate. They edit the user's own
// files, so only a command has them. A set-up is reviewed, tried and then applied.
var (
	SetupReview      = reads("setup.review", LocalUser, call.reviewSetup)
	SetupTry         = reads("setup.try", LocalUser, call.trySetup)
	SetupApply       = changes("setup.apply", LocalUser, call.applySetup)
	SetupUndoPreview = reads("setup.undo.preview", LocalUser, call.previewUndo)
	SetupUndo        = changes("setup.undo", LocalUser, call.undoSetup)
	SetupBackups     = changes("setup.backups", LocalUser, call.writeEntryBackups)
)

// ClientSetup says which clients to set up, and holds what has been settled about it so far.
type ClientSetup struct {
	Setup *install.Setup
	install.SetupRequest
	// Plan is the result of the step before. Applying notes in it what was done, also if that fails.
	Plan *install.SetupPlan
}

func (p ClientSetup) subject() (server.ID, error) { return agentNamed(p.Setup.Importer.Agent) }

func (p ClientSetup) describe(record *audit.Record) error {
	if p.Plan == nil && p.Client == "" {
		record.Detail = "all clients"
		return nil
	} else if p.Plan == nil {
		files, err := p.Setup.Files(p.SetupRequest)
		if err == nil {
			record.Detail = files[0].Place().Path
		}
		return err
	}
	var changed []string
	for _, file := range p.Plan.Files {
		if file.Changes {
			changed = append(changed, file.Path)
		}
	}
	if p.Plan.Restricted != nil {
		changed = append(changed, "no longer offered everywhere: "+strings.Join(p.Plan.Restricted, " "))
	}
	record.Detail = strings.Join(changed, ", ")
	return nil
}

func (c call) reviewSetup(ctx context.Context, p ClientSetup) (*install.SetupPlan, error) {
	if _, err := c.agent(p.Setup.Importer.Agent); err != nil {
		return nil, err
	}
	return p.Setup.Review(ctx, p.SetupRequest)
}

func (call) trySetup(ctx context.Context, p ClientSetup) (*install.SetupPlan, error) {
	return p.Plan, p.Setup.Try(ctx, p.Plan)
}

func (c call) applySetup(ctx context.Context, p ClientSetup) (*install.SetupPlan, error) {
	return p.Plan, p.Setup.Apply(ctx, p.Plan, c.caller.Name)
}

func (call) previewUndo(ctx context.Context, p ClientSetup) ([]install.Undone, error) {
	return p.Setup.Undo(ctx, p.SetupRequest, true)
}

func (call) undoSetup(ctx context.Context, p ClientSetup) ([]install.Undone, error) {
	return p.Setup.Undo(ctx, p.SetupRequest, false)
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
