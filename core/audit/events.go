package audit

// The events of MCP Events. Detail is the subscription's id, and then perhaps a
// fixed word, an event name that an administrator gave, and "count=N".
const (
	SubscriptionCreated Event = "mcp_event_subscription_created"
	SubscriptionRotated Event = "mcp_event_subscription_rotated"
	SubscriptionRevoked Event = "mcp_event_subscription_revoked"
	RefreshFailed       Event = "mcp_event_subscription_refresh_failed"
	EventDelivered      Event = "mcp_event_delivered"
	EventRejected       Event = "mcp_event_delivery_rejected"
	EventControl        Event = "mcp_event_control"
)
