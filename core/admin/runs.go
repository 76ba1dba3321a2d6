package admin

import (
	"cmp"
	"context"

	"github.com/toolgate/toolgate/core/automation/launch"
	"github.com/toolgate/toolgate/core/server"
)

// RunFilter selects a page of one agent's runs, or of everyone's.
type RunFilter struct {
	Agent string `json:"agent_id"`
	// Offset is how many of the newest to pass over.
	Offset int `json:"offset"`
	Limit  int `json:"limit"`
}

func (p RunFilter) subject() (server.ID, error) { return agentOrAll(p.Agent) }

// Runs are newest first.
type Runs struct {
	Runs []launch.Run `json:"runs"`
	// More is set if there are older ones.
	More bool `json:"more"`
}

// RunID names a run.
type RunID struct {
	ID string `json:"id"`
}

func (c call) listRuns(ctx context.Context, p RunFilter) (Runs, error) {
	if err := cmp.Or(within("limit", p.Limit, maxRecords), within("offset", p.Offset, maxOffset)); err != nil {
		return Runs{}, err
	}
	runs, err := c.Launcher().List(ctx, p.Agent)
	runs, limit := runs[min(p.Offset, len(runs)):], cmp.Or(p.Limit, defaultRecords)
	return Runs{runs[:min(limit, len(runs))], len(runs) > limit}, err
}

func (c call) showRun(ctx context.Context, p RunID) (launch.Report, error) {
	return c.Launcher().Show(ctx, p.ID)
}
