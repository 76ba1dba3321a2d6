package install

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
)

// Limits on what requests can take up in the store.
const (
	MaxOpenRequests = 200
	MaxOpenPerUser  = 20
	// MaxClosedRequests are remembered, the latest ones.
	MaxClosedRequests = 200
	// MaxRequestValues is the size of a request's values together, in bytes.
	MaxRequestValues = 256 << 10
	maxReason        = 1000
)

var (
	requests = vault.Declare[Request]("install_requests", vault.OwnerInValue(func(r Request) vault.Owner { return vault.Owner{Agent: r.Agent} }), vault.KeepUnlessLost).Holding("install requests")
	// requestPlans holds the plan, and so the values, of each open request.
	requestPlans = vault.Declare[Spec]("install_request_plans", vault.OwnerInValue(func(p Spec) vault.Owner { return vault.Owner{Agent: p.ID.Agent} }), vault.KeepUnlessLost)
)

// Request files a plan for approval, and starts nothing. One that the scan
// blocks is refused at once, since nobody could approve it. Approvers see what
// [Installer.Review] returns for the same plan and secrets.
func (in *Installer) Request(ctx context.Context, plan Spec, by User, secrets ...string) (r Request, err error) {
	if plan.Scan, err = Scan(plan.Candidate, plan.Values, in.Machine); err != nil {
		return r, err
	}
	if err := cmp.Or(by.check(), plan.ID.Check(), plan.Err()); err != nil {
		return r, err
	}
	var size int
	for _, value := range plan.Values {
		size += len(value.Reveal())
	}
	if size > MaxRequestValues {
		return r, fmt.Errorf("a request's values may take up %d KiB together", MaxRequestValues>>10)
	}
	review, err := in.Review(plan, secrets...)
	if err != nil {
		return r, err
	}
	now := in.Now()
	r = Request{ID: strings.ToLower(rand.Text()[:12]), Preview: review.Preview, By: by, State: AwaitsManager, Created: now, Expires: now.Add(RequestTTL)}
	return r, in.Vault.Update(ctx, func(tx vault.Tx) error {
		all, err := sweep(tx, now)
		if err != nil {
			return err
		}
		if err := roomFor(r, all); err != nil {
			return err
		}
		if err := errors.Join(requests.Put(tx, r.ID, r), requestPlans.Put(tx, r.ID, plan)); err != nil {
			return err
		}
		return in.Audit.Append(r.audit(audit.InstallRequested, by))
	})
}

func roomFor(r Request, all []Request) error {
	var open, own int
	for _, other := range all {
		if other.State.Open() {
			if open++; other.By.is(r.By) {
				own++
			}
		}
	}
	if open >= MaxOpenRequests || own >= MaxOpenPerUser {
		return fmt.Errorf("too many install requests are open (the limits are %d, and %d a person): have some decided first", MaxOpenRequests, MaxOpenPerUser)
	}
	return nil
}

// sweep drops the values of closed requests and the oldest of those requests, and
// returns the others, newest first.
func sweep(tx vault.Tx, now time.Time) (kept []Request, err error) {
	all, err := listRequests(tx, now)
	var closed int
	for _, r := range all {
		if !r.State.Open() {
			err = errors.Join(err, requestPlans.Delete(tx, r.ID))
			if closed++; closed > MaxClosedRequests {
				err = errors.Join(err, requests.Delete(tx, r.ID))
				continue
			}
			if r.dropValues() {
				err = errors.Join(err, requests.Put(tx, r.ID, r))
			}
		}
		kept = append(kept, r)
	}
	return kept, err
}

func listRequests(tx vault.Tx, now time.Time) ([]Request, error) {
	all, err := requests.List(tx, "")
	for i := range all {
		if all[i].expire(now); all[i].State.Open() { // the first version stored doubtful values whole
			all[i].Preview = all[i].review(nil).Preview
		}
	}
	slices.SortStableFunc(all, func(a, b Request) int { return b.Created.Compare(a.Created) })
	return all, err
}

// Requests returns what a user may see, newest first. A member sees only their own.
func (in *Installer) Requests(ctx context.Context, viewer User) (all []Request, err error) {
	if err := viewer.check(); err != nil {
		return nil, err
	}
	var stale bool
	err = in.Vault.View(ctx, func(tx vault.Tx) (err error) {
		all, err = listRequests(tx, in.Now())
		stale = slices.ContainsFunc(all, func(r Request) bool {
			return !r.State.Open() && (r.dropValues() || requestPlans.Keys(tx, r.ID) != nil)
		})
		return err
	})
	if stale && err == nil {
		err = in.Vault.Update(ctx, func(tx vault.Tx) (err error) {
			all, err = sweep(tx, in.Now())
			return err
		})
	}
	return slices.DeleteFunc(all, func(r Request) bool { return viewer.Role == accounts.Member && !viewer.is(r.By) }), err
}

// FindRequest returns one of those that [Installer.Requests] would.
func (in *Installer) FindRequest(ctx context.Context, viewer User, id string) (Request, error) {
	all, err := in.Requests(ctx, viewer)
	if at := slices.IndexFunc(all, func(r Request) bool { return r.ID == id }); at >= 0 {
		return all[at], err
	}
	return Request{}, cmp.Or(err, ErrNoRequest)
}

// Approve passes a request on or, for an administrator, installs the very plan
// that was filed, once. If that fails, the request stays as it was.
func (in *Installer) Approve(ctx context.Context, id string, by User, noProbe bool) (r Request, outcome Result, err error) {
	if r, err = in.FindRequest(ctx, by, id); err != nil {
		return r, outcome, err
	}
	unlock, err := in.Locks.Lock(ctx, "install request/"+r.ID) // else two approvals would both start the server
	if err != nil {
		return r, outcome, err
	}
	defer unlock()
	decision := Decision{By: by, Approved: true, Time: in.Now()}
	var plan Spec
	var next Request
	err = in.Vault.View(ctx, func(tx vault.Tx) (err error) {
		if next, err = decided(tx, id, decision); err == nil {
			plan, _, err = requestPlans.Get(tx, id)
		}
		return err
	})
	commit := func(tx vault.Tx) (err error) {
		r, err = in.commit(tx, id, decision)
		return err
	}
	switch {
	case err != nil:
	case next.State == Installed:
		outcome, err = in.install(ctx, plan, Options{By: by.Name, NoProbe: noProbe}, commit)
	default:
		err = in.Vault.Update(ctx, commit)
	}
	return r, outcome, err
}

// Deny closes a request and drops its values.
func (in *Installer) Deny(ctx context.Context, id string, by User, reason string) (r Request, err error) {
	if len(reason) > maxReason {
		return r, fmt.Errorf("a reason may be %d bytes long", maxReason)
	}
	err = in.Vault.Update(ctx, func(tx vault.Tx) (err error) {
		r, err = in.commit(tx, id, Decision{By: by, Reason: reason, Time: in.Now()})
		return err
	})
	return r, err
}

func decided(tx vault.Tx, id string, decision Decision) (Request, error) {
	r, found, err := requests.Get(tx, id)
	if err != nil || !found {
		return r, cmp.Or(err, ErrNoRequest)
	}
	err = r.decide(decision)
	return r, err
}

func (in *Installer) commit(tx vault.Tx, id string, decision Decision) (Request, error) {
	r, err := decided(tx, id, decision)
	if err != nil {
		return r, err
	}
	if !r.State.Open() {
		r.dropValues()
	}
	if err := requests.Put(tx, id, r); err != nil {
		return r, err
	}
	if _, err := sweep(tx, decision.Time); err != nil {
		return r, err
	}
	return r, in.Audit.Append(r.audit(audit.InstallDecided, decision.By))
}

func (r Request) audit(event audit.Event, by User) audit.Record {
	return audit.Record{Event: event, Agent: r.Agent, Server: r.Name, Verdict: string(r.State), By: by.Name, Detail: r.ID}
}
