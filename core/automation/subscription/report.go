package subscription

import (
	"cmp"
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
)

// Status says whether the server has accepted a feed, or all the feeds of a subscription.
type Status string

// The statuses.
const (
	// Pending has not been accepted by the server yet.
	Pending    Status = "pending"
	Active     Status = "active"
	Terminated Status = "terminated"
)

// Health sums up a subscription by its worst problem.
type Health string

// The values of Health, from best to worst.
const (
	Healthy Health = "ok"
	// Gapped means that events were skipped or unreadable in the last day.
	Gapped  Health = "gap"
	Failing Health = "failing"
	// Unavailable means that the agent is paused, or that the server is disconnected or needs a
	// sign-in.
	Unavailable Health = "server_unavailable"
)

// gapVisibleFor is how long a gap affects a subscription's health.
const gapVisibleFor = 24 * time.Hour

// DeliveryStatus is what a server reports about its webhook deliveries, without any free text.
type DeliveryStatus struct {
	Active       bool      `json:"active"`
	Throttled    bool      `json:"throttled,omitzero"`
	LastDelivery time.Time `json:"last_delivery,omitzero"`
	FailedSince  time.Time `json:"failed_since,omitzero"`
	// LastError is one of the six reasons that the protocol defines, or empty.
	LastError string `json:"last_error,omitzero"`
}

// DeliveryErrors has the protocol's reasons for a failed delivery, each with its meaning in plain words.
var DeliveryErrors = map[string]string{
	"connection_refused": "the connection was refused", "timeout": "no answer came in time", "tls_error": "its TLS certificate or handshake failed",
	"http_4xx": "the request was rejected", "http_5xx": "the gateway or its proxy failed", "challenge_failed": "the challenge was not answered",
}

// FeedStatus is the part of a [Feed] that may be shown.
type FeedStatus struct {
	Name      string        `json:"name"`
	Arguments rawjson.Value `json:"arguments"`
	Status    Status        `json:"status"`
	// Problem is why the last attempt failed, or the feed ended. It may quote the server.
	Problem  string           `json:"problem,omitzero"`
	Remedies []problem.Remedy `json:"remedies,omitempty"`
	Failures int              `json:"failures,omitzero"`
	// Unlisted is set if the server's listing no longer has the name.
	Unlisted bool `json:"unlisted,omitzero"`
	// Heard is when the server last answered, and Due is when the next request will be made.
	Heard          time.Time       `json:"last_heard,omitzero"`
	Due            time.Time       `json:"due,omitzero"`
	RefreshBefore  time.Time       `json:"refresh_before,omitzero"`
	DeliveryStatus *DeliveryStatus `json:"delivery_status,omitzero"`
	Received       int             `json:"received"`
	LastEvent      time.Time       `json:"last_event,omitzero"`
	Gaps           int             `json:"gaps,omitzero"`
	// Unreadable counts the events that could not be read. Each of them is also a gap.
	Unreadable int `json:"unreadable,omitzero"`
	// Throttled is when, to the minute, an event was last refused for coming too fast.
	Throttled time.Time `json:"throttled,omitzero"`
	LastGap   time.Time `json:"last_gap,omitzero"`
	// GapReason says why the events of the last gap were skipped.
	GapReason string `json:"gap_reason,omitzero"`
}

// Report is a subscription as it is shown. It holds no secret and no cursor.
type Report struct {
	ID       string    `json:"id"`
	Agent    string    `json:"agent"`
	Server   string    `json:"server"`
	Names    []string  `json:"event_types"`
	Mode     Mode      `json:"mode"`
	Delivery Delivery  `json:"delivery"`
	Created  time.Time `json:"created"`
	// Status is Terminated if all feeds are, Pending if any feed is, and otherwise Active.
	Status Status `json:"status"`
	Health Health `json:"health"`
	// Problem explains a Health that is failing or worse. It may quote the server.
	Problem  string           `json:"problem,omitzero"`
	Remedies []problem.Remedy `json:"remedies,omitempty"`
	// NextTry is when a running gateway next tries a name that is failing. It is zero if a try is under
	// way, or none will be made.
	NextTry time.Time `json:"next_try,omitzero"`
	// Gap is set if events were ever skipped or unreadable. GapReason says why, for the last time.
	Gap       bool      `json:"gap"`
	GapReason string    `json:"gap_reason,omitzero"`
	Received  int       `json:"received"`
	LastEvent time.Time `json:"last_event,omitzero"`
	// Callback is the address that the server has been given.
	Callback     string       `json:"callback,omitzero"`
	HasServerKey bool         `json:"has_server_key,omitzero"`
	Feeds        []FeedStatus `json:"feeds"`
}

// Report sums up the feeds. Unavailable is why the server cannot be used now, or nil.
func (s Subscription) Report(now time.Time, feeds []Feed, unavailable error) Report {
	r := Report{
		ID: s.ID, Agent: s.Agent, Server: s.Server, Names: s.Names, Mode: s.Mode, Delivery: s.Delivery, Created: s.Created,
		Status: Terminated, Health: Healthy, HasServerKey: len(s.ServerKey) > 0,
	}
	var lastGap time.Time
	for _, f := range feeds {
		r.Feeds = append(r.Feeds, f.FeedStatus)
		r.Callback, r.Gap, r.Received = cmp.Or(r.Callback, f.Callback), r.Gap || !f.LastGap.IsZero(), r.Received+f.Received
		r.LastEvent = slices.MaxFunc([]time.Time{r.LastEvent, f.LastEvent}, time.Time.Compare)
		if f.Status != Terminated && r.Status != Pending {
			r.Status = f.Status
		}
		if now.Sub(f.LastGap) < gapVisibleFor {
			r.Health = Gapped
		}
		if f.LastGap.After(lastGap) {
			lastGap, r.GapReason = f.LastGap, f.GapReason
		}
		reason := f.currentProblem(now)
		if reason != "" && r.Problem == "" {
			r.Problem, r.Remedies = f.Name+": "+reason, f.Remedies
		}
		if reason != "" && f.Due.After(now) && (r.NextTry.IsZero() || f.Due.Before(r.NextTry)) {
			r.NextTry = f.Due
		}
	}
	switch {
	case unavailable != nil:
		flat := problem.Flatten(unavailable, nil)
		r.Health, r.Problem, r.Remedies, r.NextTry = Unavailable, flat.Error(), flat.Remedies, time.Time{}
	case r.Problem != "":
		r.Health = Failing
	}
	return r
}

// Cause returns the Problem with only its own remedies.
func (r Report) Cause() *problem.Problem { return problem.FromText(r.Problem, r.Remedies) }

// Err returns the Problem with its remedies and those that any failing subscription has, or nil if
// there is no problem.
func (r Report) Err() error {
	p := r.Cause()
	switch {
	case r.Problem == "":
		return nil
	case r.Health == Unavailable:
		return p
	case r.Status == Terminated:
		return p.With(problem.Do("ask the server for it again", problem.RetrySubscription, r.Agent, r.ID), problem.Do("end it", problem.Unsubscribe, r.Agent, r.ID))
	}
	return p.With(problem.Do("try it now", problem.RetrySubscription, r.Agent, r.ID))
}

// currentProblem returns what is wrong with the feed, or "".
func (f Feed) currentProblem(now time.Time) string {
	switch status := f.DeliveryStatus; {
	case f.Problem != "":
		return f.Problem
	case f.Unlisted:
		return "the server no longer lists this event"
	case !f.RefreshBefore.IsZero() && !now.Before(f.RefreshBefore):
		return "the subscription has expired at the server; a running gateway renews it"
	case status != nil && (!status.Active || !status.FailedSince.IsZero()):
		return "the server cannot deliver to the callback (" + cmp.Or(DeliveryErrors[status.LastError], "for an unknown reason") + "): check the public address"
	}
	return ""
}
