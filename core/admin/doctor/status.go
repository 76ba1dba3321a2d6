package doctor

import (
	"context"
	"maps"
	"slices"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
)

// The checks whose findings are about what bypasses the gate, or may do so.
const (
	ungatedCheck = "ungated"
	unreadCheck  = "unread"
)

// Status is the state of a home at a glance. Each open problem is in one of its three reports.
type Status struct {
	// InUse is false for a home that holds nothing yet. Nothing else has then been looked at.
	InUse   bool             `json:"in_use"`
	Servers []server.Summary `json:"servers"`
	// Clients are the titles of those whose configs were read.
	Clients []string `json:"clients"`
	Broken  Report   `json:"broken"`
	// Waiting is what a person must decide or sign in to.
	Waiting Report `json:"waiting"`
	// Ungated are the clients' entries that bypass the gate, and the configs that could not be read.
	Ungated Report `json:"ungated"`
}

// Status returns the open problems of the home and its clients, for one agent or for all. It leaves
// out the checks that write a file, start a process, ask the registry or read the whole audit log.
func (d *Doctor) Status(ctx context.Context, only string) Status {
	quick := *d
	quick.Writable = func() error { return nil }
	quick.Isolation = func() (weaker, err error) { return nil, nil }
	quick.SlowChecks = SlowChecks{
		VerifyAudit: func(context.Context) (audit.Report, error) { return audit.Report{}, nil },
		Withdrawals: func(context.Context, []server.Record) ([]install.Withdrawal, error) { return nil, nil },
	}
	c := &checker{Doctor: &quick, only: only}
	status := Status{Servers: []server.Summary{}, Clients: []string{}, Broken: Report{}, Waiting: Report{}, Ungated: Report{}}
	if status.InUse = c.Database != nil || !c.missing(c.Paths.Store) || !c.missing(c.Paths.Audit); !status.InUse {
		return status
	}
	for _, f := range c.run(ctx) {
		switch {
		case !f.IsProblem():
		case f.Check == ungatedCheck, f.Check == unreadCheck:
			status.Ungated = append(status.Ungated, f)
		case f.AwaitsDecision(), f.Check == projectsCheck, f.Code == problem.SignInNeeded:
			status.Waiting = append(status.Waiting, f)
		default:
			status.Broken = append(status.Broken, f)
		}
	}
	for _, record := range c.records() {
		summary := record.Summary()
		summary.Failure = c.failures[record.ID]
		status.Servers = append(status.Servers, summary)
	}
	status.Clients = append(status.Clients, c.inventory.Titles()...)
	return status
}

// records returns the servers of the agents that are checked.
func (c *checker) records() (records []server.Record) {
	for _, name := range slices.Sorted(maps.Keys(c.servers)) {
		if c.only == "" || c.only == name {
			records = append(records, c.servers[name]...)
		}
	}
	return records
}
