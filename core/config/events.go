package config

import "time"

// Events is the table [mcp_events].
type Events struct {
	// PublicBaseURL is where servers reach the gateway. Empty means the gateway's PublicURL.
	PublicBaseURL string
	// MaxAge is how far back a server is asked to replay, beside any wait that Toolgate chose.
	MaxAge    time.Duration
	PollFloor time.Duration
	// MaxPollSubscriptions holds for the whole home, and WebhookRate, a minute, for each subscription.
	MaxPollSubscriptions, WebhookRate int
	// Each subscription keeps so many events, of so many bytes together, for so long.
	KeepEvents, KeepBytes int
	KeepFor               time.Duration
}

func defaultEvents() Events {
	return Events{
		MaxAge: 5 * time.Minute, PollFloor: 5 * time.Second, MaxPollSubscriptions: 20, WebhookRate: 120,
		KeepEvents: 100_000, KeepBytes: 128 << 20, KeepFor: 30 * 24 * time.Hour,
	}
}
