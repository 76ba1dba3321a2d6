package subscription

import (
	"cmp"
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/rawjson"
)

// Status is where a feed, or a subscription, stands with its server.
type Status string

// The statuses.
const (
	// Pending has not been accepted by the server yet.
	Pending    Status = "pending"
	Active     Status = "active"
	Terminated Status = "terminated"
)

// Health is the worst that is known of a subscription.
type Health string

// The healths, from good to bad.
const (
	Healthy Health = "ok"
	// Gapped says that events were skipped or unreadable in the last day.
	Gapped  Health = "gap"
	Failing Health = "failing"
	// Unavailable is a server that is paused or disconnected, or needs a sign-in.
	Unavailable Health = "server_unavailable"
)

const gapMemory = 24 * time.Hour

// DeliveryStatus is what is kept of a server's account of its webhook deliveries.
type DeliveryStatus struct {
	Active       bool      `json:"active"`
	Throttled    bool      `json:"throttled,omitzero"`
	LastDelivery time.Time `json:"last_delivery,omitzero"`
	FailedSince  time.Time `json:"failed_since,omitzero"`
	// LastError is one of the protocol's six words, or empty.
	LastError string `json:"last_error,omitzero"`
}

// FeedStatus is the part of a [Feed] that may be shown.
type FeedStatus struct {
	Name      string        `json:"name"`
	Arguments rawjson.Value `json:"arguments"`
	Status    Status        `json:"status"`
	// Problem is why the last attempt failed, or the feed ended. It may quote the server.
	Problem  string `json:"problem,omitzero"`
	Failures int    `json:"failures,omitzero"`
	// Unlisted says that the server's list no longer has the name.
	Unlisted bool `json:"unlisted,omitzero"`
	// Heard is when the server last answered, and Due when it is asked next.
	Heard          time.Time       `json:"last_heard,omitzero"`
	Due            time.Time       `json:"due,omitzero"`
	RefreshBefore  time.Time       `json:"refresh_before,omitzero"`
	DeliveryStatus *DeliveryStatus `json:"delivery_status,omitzero"`
	Received       int             `json:"received"`
	LastEvent      time.Time       `json:"last_event,omitzero"`
	Gaps           int             `json:"gaps,omitzero"`
	// Unreadable counts the occurrences that could not be stored, each of which is a gap too.
	Unreadable int `json:"unreadable,omitzero"`
	// Throttled is when, to the minute, an event was last refused for coming too fast.
	Throttled time.Time `json:"throttled,omitzero"`
	LastGap   time.Time `json:"last_gap,omitzero"`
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
	// Status is terminated once every feed is, and else pending while any is.
	Status Status `json:"status"`
	Health Health `json:"health"`
	// Problem explains a Health that is failing or worse. It may quote the server.
	Problem string `json:"problem,omitzero"`
	// Gap says that events were skipped or unreadable, however long ago.
	Gap       bool      `json:"gap"`
	Received  int       `json:"received"`
	LastEvent time.Time `json:"last_event,omitzero"`
	// Callback is the address that the server has been given.
	Callback     string       `json:"callback,omitzero"`
	HasServerKey bool         `json:"has_server_key,omitzero"`
	Feeds        []FeedStatus `json:"feeds"`
}

// Report sums up the feeds. Unavailable is why the server cannot be asked now, or nil.
func (s Subscription) Report(now time.Time, feeds []Feed, unavailable error) Report {
	r := Report{
		ID: s.ID, Agent: s.Agent, Server: s.Server, Names: s.Names, Mode: s.Mode, Delivery: s.Delivery, Created: s.Created,
		Status: Terminated, Health: Healthy, HasServerKey: len(s.ServerKey) > 0,
	}
	for _, f := range feeds {
		r.Feeds = append(r.Feeds, f.FeedStatus)
		r.Callback, r.Gap, r.Received = cmp.Or(r.Callback, f.Callback), r.Gap || !f.LastGap.IsZero(), r.Received+f.Received
		r.LastEvent = slices.MaxFunc([]time.Time{r.LastEvent, f.LastEvent}, time.Time.Compare)
		if f.Status != Terminated && r.Status != Pending {
			r.Status = f.Status
		}
		if now.Sub(f.LastGap) < gapMemory {
			r.Health = Gapped
		}
		if trouble := f.trouble(now); trouble != "" {
			r.Problem = cmp.Or(r.Problem, f.Name+": "+trouble)
		}
	}
	switch {
	case unavailable != nil:
		r.Health, r.Problem = Unavailable, unavailable.Error()
	case r.Problem != "":
		r.Health = Failing
	}
	return r
}

func (f Feed) trouble(now time.Time) string {
	switch status := f.DeliveryStatus; {
	case f.Problem != "":
		return f.Problem
	case f.Unlisted:
		return "the server no longer lists this event"
	case !f.RefreshBefore.IsZero() && !now.Before(f.RefreshBefore):
		return "it has lapsed at the server; a running gateway renews it"
	case status != nil && (!status.Active || !status.FailedSince.IsZero()):
		return "the server cannot deliver to the callback (" + cmp.Or(status.LastError, "it gives no known reason") + "): check the public address"
	}
	return ""
}
