package audit

// The events of approvals. Their Detail starts with the card's id.
const (
	// ToolApproval has the Verdict approved, denied or expired.
	ToolApproval Event = "third_party_tool_approval"
	// StandingApproval has the Verdict granted or revoked.
	StandingApproval Event = "third_party_tool_standing_approval"
	// WebhookChanged has the Verdict set or removed, and no Detail.
	WebhookChanged Event = "approval_webhook_changed"
)
