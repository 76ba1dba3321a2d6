package admin

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/admin/doctor"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/retry"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/ports"
)

// The methods for the state of the whole home.
var (
	OverviewShow = reads("overview.show", SignedIn, call.overview)
	DoctorCheck  = reads("doctor.check", Admins, call.diagnose)
)

// Overview is what needs the caller now. It holds only what other methods would show them.
type Overview struct {
	Approvals []approval.Card `json:"approvals"`
	Requests  []Request       `json:"requests"`
	// Problems are the open problems, which [DoctorCheck] also reports. They include the waiting decisions.
	Problems doctor.Report `json:"problems"`
	// Unconnected are the servers that take no calls until somebody connects them.
	Unconnected  []server.Summary `json:"unconnected"`
	BrokenAgents []Agent          `json:"broken_agents"`
	// Reviews, Agents and Servers are counts.
	Reviews int `json:"reviews"`
	Agents  int `json:"agents"`
	Servers int `json:"servers"`
}

func (c call) overview(ctx context.Context, _ None) (o Overview, err error) {
	if o.Requests, err = c.requestsToDecide(ctx); err != nil {
		return o, err
	}
	if Approvers.Includes(c.caller) {
		pending, err := c.listCards(ctx, CardFilter{State: approval.Pending})
		if o.Approvals = pending.Cards; err != nil {
			return o, err
		}
	}
	if !Admins.Includes(c.caller) {
		return o, nil
	}
	o.Problems = c.openProblems(ctx)
	agents, agentsErr := c.listAgents(ctx, None{})
	servers, serversErr := c.listServers(ctx, AnyAgent{})
	reviews, reviewsErr := c.listReviews(ctx, AnyAgent{})
	o.Agents, o.Servers, o.Reviews = len(agents.Agents), len(servers.Servers), len(reviews.Reviews)
	o.BrokenAgents = slices.DeleteFunc(agents.Agents, func(a Agent) bool { return a.Problem == "" })
	o.Unconnected = slices.DeleteFunc(servers.Servers, func(s server.Summary) bool { return s.Status != server.NeedsSignIn && s.Status != server.Disconnected })
	if err := errors.Join(agentsErr, serversErr, reviewsErr); o.Problems.Healthy() || errors.Is(err, ports.ErrUnreachable) {
		return o, err
	}
	return o, nil // A damaged record must not hide the list that reports it.
}

// openProblems goes by the latest verification of the audit log and the registry's latest answers, and asks for neither.
func (c call) openProblems(ctx context.Context) doctor.Report {
	verified := func(context.Context) (audit.Report, error) { return c.verified(), nil }
	return c.OpenProblems(ctx, doctor.SlowChecks{VerifyAudit: verified, Withdrawals: c.knownWithdrawals})
}

func (c call) verified() audit.Report { return *cmp.Or(c.lastVerified.Load(), &audit.Report{}) }

func (c call) knownWithdrawals(ctx context.Context, records []server.Record) ([]install.Withdrawal, error) {
	return install.KnownWithdrawals(ctx, c.Vault, *cmp.Or(c.withdrawn.Load(), new([]install.Withdrawal)), records)
}

// askRegistry notes which installed versions have been withdrawn. Where it gets no answer, the earlier one holds.
func (c call) askRegistry(ctx context.Context) {
	records, err := c.Servers.Records.List(ctx, "")
	if err != nil {
		return
	}
	found, err := install.Withdrawals(ctx, c.Vault, c.Registry, records)
	if err != nil || slices.ContainsFunc(found, func(w install.Withdrawal) bool { return w.Failure != nil }) {
		earlier, _ := c.knownWithdrawals(ctx, records)
		found = append(found, earlier...)
	}
	c.withdrawn.Store(&found)
}

// slowCheckInterval is how often a gateway makes the checks that take too long for each overview.
const slowCheckInterval = time.Hour

// WatchProblems verifies the audit log and asks the registry about the installed versions, now and
// then regularly until ctx ends, so that what they find becomes an open problem without anybody asking.
func (api *API) WatchProblems(ctx context.Context) {
	c := api.anonymousCall()
	for running := true; running; running = retry.Sleep(ctx, slowCheckInterval) {
		_, _ = c.verifyAudit(ctx, None{}) // A log that cannot be read cannot be written either, which is reported.
		c.askRegistry(ctx)
	}
}

// Diagnosis is the result of every check, made with the gateway's user and PATH.
type Diagnosis struct {
	Healthy  bool          `json:"healthy"`
	Findings doctor.Report `json:"findings"`
}

func (c call) diagnose(ctx context.Context, p AnyAgent) (Diagnosis, error) {
	report := c.Diagnose(ctx, p.Agent)
	brokenChain := slices.ContainsFunc(report, func(f doctor.Finding) bool { return f.Check == "audit" && f.Level == doctor.Fault })
	if brokenChain != (c.verified().Err() != nil) {
		_, _ = c.verifyAudit(ctx, None{}) // This only brings the open problems up to date.
	}
	if known := c.withdrawn.Load(); known != nil && len(*known) > 0 || slices.ContainsFunc(report, func(f doctor.Finding) bool { return f.Check == "registry" && f.Level != doctor.Skipped }) {
		c.askRegistry(ctx)
	}
	return Diagnosis{report.Healthy(), report}, ctx.Err()
}
