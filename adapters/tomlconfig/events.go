package tomlconfig

import (
	"time"

	"github.com/toolgate/toolgate/core/config"
	"github.com/toolgate/toolgate/core/subscription"
)

const inEvents section = "under [mcp_events]"

var eventsKeys = []string{
	"public_base_url", "max_age_ms", "poll_floor_ms", "max_poll_subscriptions", "webhook_rate_per_minute",
	"keep_events", "keep_mib", "keep_days",
}

func readEvents(n node, c *config.Events) {
	const day = 24 * time.Hour
	span := func(key string, unit, fallback, least, most time.Duration) time.Duration {
		return unit * time.Duration(n.get(key).integer(int(fallback/unit), int(least/unit), int(most/unit)))
	}
	public := n.get("public_base_url")
	if c.PublicBaseURL = public.text(); c.PublicBaseURL != "" {
		public.check(subscription.CheckPublicURL(c.PublicBaseURL))
	}
	c.MaxAge = span("max_age_ms", time.Millisecond, c.MaxAge, time.Second, 7*day)
	c.PollFloor = span("poll_floor_ms", time.Millisecond, c.PollFloor, time.Second, subscription.MaxPollWait)
	c.MaxPollSubscriptions = n.get("max_poll_subscriptions").integer(c.MaxPollSubscriptions, 1, maxCount)
	c.WebhookRate = n.get("webhook_rate_per_minute").integer(c.WebhookRate, 1, maxCount)
	c.KeepEvents = n.get("keep_events").integer(c.KeepEvents, 1, maxCount)
	c.KeepBytes = n.get("keep_mib").integer(c.KeepBytes>>20, 1, maxCount) << 20
	c.KeepFor = span("keep_days", day, c.KeepFor, day, 3650*day)
}
